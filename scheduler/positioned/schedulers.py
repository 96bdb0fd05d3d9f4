"""What `greedy`, `search`, `gnn` and `optimal` do where tags have positions.

The lifetime objective here rotates carriers by surcharges alone.
"""

import math
from collections.abc import Sequence

import numpy as np

from ...common.errors import InputError, TagloomError
from ...common.kernels import Floats, Ints
from ..bounds import carrier_bound, length_bound
from ..checker import check
from ..cover.lifetime import MAX_SURCHARGE
from ..draft import FRESH_NOTE, UNPROVED_NOTE, Draft, slots_from_arrays
from ..packing.repair import COST_SLACK, allowed_length, carrier_cost
from ..problem import Problem
from ..result import Result, Slot
from .choice import Matching, greedy_choice, improved
from .program import exact_choice
from .slots import packed


def schedule_positioned(
    problem: Problem,
    seed: int,
    previous: Result | None,
    effort: float = 1.0,
    polish: bool = True,
    work_limit: float | None = None,
) -> Draft:
    """Choose hosts and carriers, with HiGHS too if there is a `work_limit`, and pack them into slots."""
    rng, bins, cells = np.random.default_rng(seed), problem.bins, problem.cells
    rotating = problem.settings.objective == "lifetime"
    cost = _with_wear(problem, previous) if rotating else problem.costs
    bound, notes = carrier_bound(problem), ()
    if (cap := problem.settings.max_length) is not None and cap < (shortest := length_bound(problem, bound)):
        raise InputError(f"max_length is {cap}, but no schedule has fewer than {shortest} slots; raise it")
    matching = _completed(problem, np.full(len(problem.tags), -1), cost) or problem.first_matching
    proved = bound * cost[bins.carrier].min()
    if polish:
        matching = improved(bins, matching, cost, proved, effort, int(rng.integers(2**32)))
    if work_limit is not None and matching.uses @ cost > proved + 1e-6:
        matching, proved = exact_choice(bins, matching, cost, cells, work_limit)
        bound = max(bound, math.ceil(proved - 1e-6)) if (cost == 1).all() else bound
        notes = (UNPROVED_NOTE,) if matching.uses @ cost > proved + 1e-6 else ()
    fresh = _slots(problem, matching, np.full(len(problem.tags), -1), bound, effort, rng)
    if cap is not None and len(fresh) > cap:
        raise TagloomError(
            f"found no schedule of at most {cap} slots; at the fewest carriers the shortest has "
            f"{len(fresh)}; "
            "raise max_length"
        )
    if previous is None or rotating:
        return Draft(fresh, bound, notes)
    repaired = _repaired(problem, previous, fresh, rng)
    return Draft(fresh, bound, (*notes, FRESH_NOTE)) if repaired is None else Draft(repaired, bound, notes)


def _with_wear(problem: Problem, previous: Result | None) -> Floats:
    """Surcharge each node by how many of the busiest node's cycles its wear is ahead of the least."""
    if previous is None or not previous.cycles:
        return problem.costs
    wear = problem.costs * [previous.duty.get(node, 0) for node in problem.nodes]
    ahead = (wear - wear[problem.bins.carrier].min()) * previous.cycles / max(wear.max(), 1e-12)
    return problem.costs * np.exp(np.clip(ahead, 0, MAX_SURCHARGE))


def _completed(problem: Problem, option: Ints, cost: Floats) -> Matching | None:
    """These options, with every other reachable tag added, or None if the nodes run out of cells that way."""
    start, wanted = Matching.of(problem.bins, option, problem.cells), problem.first_matching.option >= 0
    matching = greedy_choice(problem.bins, start, wanted, cost)
    return matching if np.array_equal(matching.option >= 0, wanted) and matching.room.min() >= 0 else None


def _slots(
    problem: Problem, matching: Matching, old_slot: Ints, bound: int, effort: float, rng: np.random.Generator
) -> list[Slot]:
    tags, options = problem.queue, problem.options
    shortest = length_bound(problem, bound)
    option, slot = packed(problem, matching.option[tags], old_slot[tags], shortest, effort, rng)
    return slots_from_arrays(
        problem, options.tag[option], slot, options.carrier[option], options.host[option]
    )


def _repaired(
    problem: Problem, previous: Result, fresh: Sequence[Slot], rng: np.random.Generator
) -> Sequence[Slot] | None:
    """Keep each old read that still works, in its old slot where that is clear.

    None if `fresh` is far better.
    """
    budget, length = COST_SLACK * carrier_cost(problem, fresh), allowed_length(problem, previous, fresh)
    slots: Sequence[Slot] = previous.slots
    if check(problem, slots):
        option, old_slot = _old_reads(problem, previous)
        if (matching := _completed(problem, option, problem.costs)) is None:
            return None
        slots = _slots(problem, matching, np.where(matching.option == option, old_slot, -1), 0, 1.0, rng)
    good = carrier_cost(problem, slots) <= budget and len(slots) <= length and not check(problem, slots)
    return slots if good else None


def _old_reads(problem: Problem, previous: Result) -> tuple[Ints, Ints]:
    """Each tag's old option and slot, or -1 where that option is gone."""
    options, nodes, first = problem.options, problem.node_index, problem.bins.first_option
    option, old_slot = np.full((2, len(problem.tags)), -1)
    for number, slot in enumerate(previous.slots):
        for tag, host, carrier in slot.reads:
            t = problem.tag_index.get(tag)
            if t is not None and problem.first_matching.option[t] >= 0:
                own = slice(first[t], first[t + 1])
                same = (options.host[own] == nodes.get(host)) & (options.carrier[own] == nodes.get(carrier))
                if same.any():
                    option[t], old_slot[t] = first[t] + same.argmax(), number
    return option, old_slot
