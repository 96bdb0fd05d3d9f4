"""`tagloom check`: all that can be known of a scenario, or of a stored schedule, without a run."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .. import scheduler
from ..common.errors import InputError
from ..sim.run import preflight
from .run import prepare
from .scenario import ScenarioSource, load_scenario

MOST_SHOWN = 10


def check(scenario: ScenarioSource, schedule: Path | str | None = None) -> list[str]:
    """Describe what a run would start from, without running it.

    Args:
        scenario: A `Scenario`, a file, a bundled scenario's name, or the file's keys as a dictionary.
        schedule: A stored schedule to check against the scenario.

    Returns:
        Lines of text: the nodes, links and tags, the shortest period that works, and any notes and
        warnings.

    Raises:
        InputError: A run would refuse the scenario, or the schedule breaks a rule.

    Example:
        >>> check("office")[2]
        '46 tags, 0 of them unreachable.'
    """
    scenario = load_scenario(scenario)
    if scenario.network is None and schedule is None:
        return [f"{scenario.source} is valid. It has no network to check."]
    with scenario.locating(), _unlogged():
        setup = prepare(scenario)
        scheduler.find_scheduler(scenario.scheduler)
        warnings, shortest_period_s = preflight(setup)
        problem = scheduler.Problem.from_network(setup.network, setup.tags, setup.carrier, setup.scheduling)
    network, unreachable = setup.network, setup.problem.unreachable
    lines = [
        f"{scenario.source} is valid.",
        f"{len(network):,} nodes, {problem.links.nnz // 2:,} links that can carry a carrier, "
        f"root {', '.join(network.ids[root] for root in network.roots)}.",
        f"{len(setup.tags):,} tags, {len(unreachable):,} of them unreachable.",
        *(f"    {tag} on {host}: {reason}" for tag, host, reason in unreachable[:MOST_SHOWN]),
        *([f"The shortest period that works is about {shortest_period_s:g} s."] if shortest_period_s else []),
        *(f"Note: {note}" for note in (*network.notes, *setup.tags.notes)),
        *(f"Warning: {warning}" for warning in warnings),
    ]
    return [*lines, _check_schedule(problem, Path(schedule))] if schedule else lines


@contextmanager
def _unlogged() -> Iterator[None]:
    """A run logs these warnings as it starts, long before its results. Here they are the result."""
    log = logging.getLogger("tagloom.sim.mesh")
    log.disabled = True
    try:
        yield
    finally:
        log.disabled = False


def _check_schedule(problem: scheduler.Problem, path: Path) -> str:
    stored = scheduler.read_schedule(path)
    if violations := scheduler.check(problem, stored):
        shown = "".join(f"\n    {violation.message}" for violation in violations[:MOST_SHOWN])
        raise InputError(f"{path} breaks the rules in {len(violations):,} places; schedule again:{shown}")
    return f"{path} is valid: {stored.carriers:,} carriers in {stored.length:,} slots."
