"""Given the previous schedule and a changed problem, a valid schedule that changes few nodes' cells."""

import math
from collections.abc import Sequence

import numpy as np

from ...common.kernels import Ints
from ..checker import check
from ..problem import Problem
from ..result import Result, Slot
from .anneal import OldSchedule, anneal
from .assignment import ReadAssignment
from .packer import empty_state, fits_in_state

# Chosen: what a repair may give up in order to change fewer nodes.
COST_SLACK = 1.02  # a repair may cost this much of a fresh schedule
LENGTH_SLACK = 1.15  # and grow to this much of its length
MAX_STRETCH = 1.5  # or stay as long as it was, up to this much


def repair(
    assignment: ReadAssignment,
    previous: Result,
    fresh: Sequence[Slot],
    effort: float,
    rng: np.random.Generator,
) -> Sequence[Slot] | None:
    """The repaired slots, or None if none are found that are nearly as good as `fresh`."""
    problem = assignment.problem
    budget, early = COST_SLACK * carrier_cost(problem, fresh), _urgent_slots(problem, fresh)
    length = allowed_length(problem, previous, fresh)
    old = previous.slots[:length]
    if (
        not check(problem, old)
        and carrier_cost(problem, old) <= budget
        and _urgent_slots(problem, old) <= early
    ):
        return old
    if not fits_in_state(assignment.effects, length):
        return None
    state = empty_state(assignment.effects, assignment.urgent, length, early)
    old_slot = _old_slots(assignment, old, early)
    old_schedule = _old_schedule(assignment, previous, old_slot, state.total.shape)
    if (emissions := anneal(state, old_schedule, budget, effort, rng)) is None:
        return None
    # A changed host starts over, so that its urgent tags come first.
    starts_over = (old_schedule.differences > 0) & (
        np.bincount(problem.hosts, problem.urgent, len(problem.nodes)) > 0
    )
    row, slot, _ = assignment.effects.chances(emissions)
    still_clear = np.isin(assignment.row_of[problem.hosts] * length + old_slot, row * length + slot)
    repaired = assignment.slots(emissions, np.where(still_clear & ~starts_over[problem.hosts], old_slot, -1))
    changes = [len(Result("", tuple(slots)).changed_nodes(previous)) for slots in (repaired, fresh)]
    return repaired if changes[0] <= changes[1] else fresh


def allowed_length(problem: Problem, previous: Result, fresh: Sequence[Slot]) -> int:
    """The most slots that a repair may have."""
    length = max(previous.length, math.ceil(LENGTH_SLACK * len(fresh)))
    length = min(length, math.ceil(MAX_STRETCH * len(fresh)))
    return min(length, problem.settings.max_length or length)


def carrier_cost(problem: Problem, slots: Sequence[Slot]) -> float:
    return problem.costs[[problem.node_index[node] for slot in slots for node in slot.carriers]].sum()


def _urgent_slots(problem: Problem, slots: Sequence[Slot]) -> int:
    """How many slots pass until the last urgent tag is read."""
    urgent = set(problem.settings.urgent)
    return max((n for n, slot in enumerate(slots, 1) if any(r.tag in urgent for r in slot.reads)), default=0)


def _old_slots(assignment: ReadAssignment, slots: Sequence[Slot], early: int) -> Ints:
    """For each tag, the slot in which it could stay, or -1 if it is new, has moved or would be late."""
    problem = assignment.problem
    old_slot = np.full(len(problem.tags), -1)
    for number, slot in enumerate(slots):
        for host, tag in {read.host: read.tag for read in slot.reads}.items():
            t = problem.tag_index.get(tag)
            if t is not None and problem.nodes[problem.hosts[t]] == host:
                old_slot[t] = -1 if problem.urgent[t] and number >= early else number
    return old_slot


def _old_schedule(
    assignment: ReadAssignment, previous: Result, old_slot: Ints, shape: tuple[int, ...]
) -> OldSchedule:
    """Against an empty state, every old cell is missing, and every new tag is a difference too."""
    problem, cover = assignment.problem, assignment.cover
    read, emitted = np.zeros(shape, bool), np.zeros((len(cover), shape[1]), bool)
    staying = assignment.tags[old_slot[assignment.tags] >= 0]
    read[assignment.row_of[problem.hosts[staying]], old_slot[staying]] = True
    columns: dict[str, list[int]] = {}
    for column, node in enumerate(cover.owner):
        columns.setdefault(problem.nodes[node], []).append(column)
    for number, slot in enumerate(previous.slots[: shape[1]]):
        readers = cover.matrix @ read[: len(assignment.hosts), number].astype(int)
        for node in filter(columns.__contains__, slot.carriers):
            emitted[max(columns[node], key=readers.__getitem__), number] = True
    cells = previous.cells()
    differences = np.array([len(cells.get(node, ())) for node in problem.nodes])
    differences += problem.demand - np.bincount(problem.hosts[staying], minlength=len(problem.nodes))
    host = np.concatenate([assignment.hosts, assignment.hosts[assignment.urgent > 0]])
    return OldSchedule(emitted, read, host, differences)
