"""The one entry point: run a scheduler, check what it made, and attach the bounds."""

from collections import Counter
from typing import Any

from ..common.errors import InputError, TagloomError
from ..common.plugins import Choice
from .checker import OPTIONAL_RULES, Violation, check
from .draft import Draft
from .positioned.batches import in_batches
from .problem import Problem
from .registry import SCHEDULERS, Scheduler, keywords_for, run_foreign, scheduler_with_options
from .result import Result


def solve(
    problem: Problem,
    name: str | Scheduler = "gnn",
    seed: int = 0,
    previous: Result | None = None,
    **options: Any,
) -> Result:
    """Schedule `problem`, and check the schedule.

    Args:
        problem: The nodes, links and tags, with the rules.
        name: A built-in's name or `file.py:function`, with any options as in `gnn[effort=4]`, or a function.
        seed: The same seed gives the same schedule.
        previous: A scheduler that can do so changes few nodes' cells against this schedule or, under the
            lifetime objective, plans the cycle after it.
        **options: For the scheduler. They take precedence over those in `name`.

    Returns:
        The schedule, with lower bounds and the tags that cannot be read.

    Raises:
        InputError: The scheduler, an option or the seed is wrong.
        TagloomError: The scheduler failed, or made an invalid schedule.

    Example:
        >>> import networkx as nx
        >>> from tagloom.scheduler import Problem
        >>> problem = Problem.from_networkx(nx.path_graph(3), {"t1": 0, "t2": 2})
        >>> solve(problem, "tagalong").slots[0].carriers
        ('1',)
    """
    from .bounds import carrier_bound, length_bound, nothing_to_save
    from .cover.lifetime import duty_after

    if seed < 0:
        raise InputError(f"the seed is {seed}; use 0 or more")
    scheduler, written = scheduler_with_options(name) if isinstance(name, str) else (name, {})
    label = label_of(name)
    keywords = keywords_for(label, scheduler, written | options, previous)
    built_in = SCHEDULERS.get(Choice.parse(name).name) if isinstance(name, str) else None
    published = built_in is not None and built_in.published

    def drafted(part: Problem) -> Draft:
        if not built_in:
            return run_foreign(label, scheduler, part, seed, keywords)
        made: Any = scheduler(part, seed, **keywords)
        return made if isinstance(made, Draft) else Draft(made)

    if not problem.demand.any():
        draft = Draft([])
    elif problem.pairs is not None and (published or not built_in):
        draft = in_batches(problem, drafted, ("collision",) if published else ("collision", "margin"))
    else:
        draft = drafted(problem)
    broken = _judge(label, check(problem, draft.slots), lenient=published)
    bound = carrier_bound(problem) if draft.lower_bound is None else draft.lower_bound
    ignored = _unknown_preferences(label, problem) if published else []
    rotating = problem.settings.objective == "lifetime"
    return Result(
        label,
        tuple(draft.slots),
        bound,
        length_bound(problem, bound),
        problem.unreachable,
        sum(violation.rule == "margin" for violation in broken),
        (*draft.notes, *nothing_to_save(problem), *_unknown_rules(label, broken), *ignored),
        duty_after(draft.slots, previous) if rotating else {},
        1 + (previous.cycles if previous else 0) if rotating else 0,
    )


def label_of(name: str | Scheduler) -> str:
    """What results call a scheduler. A plug-in's folder is left out, so that they do not depend on it."""
    return Choice.parse(name).label if isinstance(name, str) else getattr(name, "__name__", "custom")


def _judge(label: str, violations: list[Violation], lenient: bool) -> list[Violation]:
    """Refuse the schedule, or return the violations that are tolerated."""
    if fatal := [v for v in violations if not lenient or v.rule not in OPTIONAL_RULES]:
        more = f" (and {len(fatal) - 1} more)" if len(fatal) > 1 else ""
        raise TagloomError(f"scheduler {label} made an invalid schedule: {fatal[0].message}{more}")
    return violations


def _unknown_rules(label: str, broken: list[Violation]) -> list[str]:
    settings = {"readers": "reader_limit_dbm", "cells": "max_cells", "length": "max_length"}
    return [
        f"{label} does not know {settings[rule]}, which its schedule breaks ({count} in all)."
        for rule, count in Counter(violation.rule for violation in broken).items()
        if rule in settings
    ]


def _unknown_preferences(label: str, problem: Problem) -> list[str]:
    settings = problem.settings
    asked = {"costs": settings.costs, "urgent": settings.urgent, "lifetime": settings.objective == "lifetime"}
    return [ignored_preference(label, name) for name, value in asked.items() if value]


def ignored_preference(label: str, setting: str) -> str:
    """The note on a published scheduler's result that it does not know `setting`."""
    return f"{label} takes no account of {setting}."
