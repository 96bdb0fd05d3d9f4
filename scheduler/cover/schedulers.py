"""The schedulers that choose the carriers first, as a multicover, and pack them into slots afterwards."""

import math
from pathlib import Path

import numpy as np

from ...common.errors import InputError, TagloomError
from ...common.kernels import Ints
from ..bounds import carrier_bound, length_bound
from ..draft import FRESH_NOTE, UNPROVED_NOTE, Draft
from ..packing.assignment import ReadAssignment
from ..packing.packer import Packer
from ..packing.repair import repair
from ..positioned.schedulers import schedule_positioned
from ..problem import Problem
from ..result import Result
from .build import plain_cover, with_settings
from .greedy import greedy_cover
from .lifetime import next_cycle
from .model import Cover
from .search import improve

MAX_EFFORT = 1000


def greedy(problem: Problem, seed: int, *, previous: Result | None = None) -> Draft:
    """Keep adding the carrier that serves the most hosts."""
    if problem.pairs is not None:
        return schedule_positioned(problem, seed, previous, polish=False)
    run = _Run(problem, seed, previous)
    return run.finish(greedy_cover(run.cover), swap=False)


def search(problem: Problem, seed: int, *, previous: Result | None = None, effort: float = 1.0) -> Draft:
    """Local search from the greedy cover."""
    if problem.pairs is not None:
        return schedule_positioned(problem, seed, previous, _checked(effort))
    run = _Run(problem, seed, previous, effort)
    return run.finish(run.polish(greedy_cover(run.cover)))


def gnn(
    problem: Problem,
    seed: int,
    *,
    previous: Result | None = None,
    effort: float = 1.0,
    polish: bool = True,
    weights: Path | str | None = None,
) -> Draft:
    """The graph network's cover, then the same local search."""
    from ..gnn.decoder import decode
    from ..gnn.inference import scorer

    score = scorer(None if weights is None else Path(weights))
    if problem.pairs is not None:  # the network has learned covers of hosts, and this is none
        return schedule_positioned(problem, seed, previous, _checked(effort), polish)
    run = _Run(problem, seed, previous, effort)
    counts = decode(run.cover, score, run.rng)
    return run.finish(run.polish(counts) if polish else counts, swap=polish)


def optimal(
    problem: Problem,
    seed: int,
    *,
    previous: Result | None = None,
    effort: float = 1.0,
    work_limit: float = 300,
) -> Draft:
    """HiGHS on the multicover, started from `search`'s cover."""
    from .exact import MAX_COLUMNS, solve_exactly

    if not work_limit >= 0:
        raise InputError(f"work_limit is {work_limit}; use 0 or more")
    if problem.pairs is not None:
        return schedule_positioned(problem, seed, previous, _checked(effort), work_limit=work_limit)
    run = _Run(problem, seed, previous, effort)
    counts = run.polish(greedy_cover(run.cover))
    cost, proved = counts @ run.cover.cost, run.cost_bound
    if cost > proved and len(run.cover) <= max(MAX_COLUMNS, 10 * work_limit):
        counts, proved = solve_exactly(run.cover, counts, work_limit)
        if run.counts_carriers:
            run.bound = max(run.bound, math.ceil(proved - 1e-6))
    draft = run.finish(counts)
    if counts @ run.cover.cost <= proved + 1e-6:
        return draft
    return Draft(draft.slots, draft.lower_bound, (*draft.notes, UNPROVED_NOTE))


def _checked(effort: float) -> float:
    if not 0 < effort <= MAX_EFFORT:
        raise InputError(f"effort is {effort}; use a number above 0 and at most {MAX_EFFORT}")
    return effort


class _Run:
    """What these schedulers share: the cover to solve, its bound, and the way from a cover to slots."""

    def __init__(self, problem: Problem, seed: int, previous: Result | None, effort: float = 1.0) -> None:
        self.problem, self.effort, self.rng = problem, _checked(effort), np.random.default_rng(seed)
        plain, self.hosts = plain_cover(problem)
        self.bound = carrier_bound(problem, plain)
        self.shortest = length_bound(problem, self.bound)
        if (cap := problem.settings.max_length) is not None and cap < self.shortest:
            raise InputError(
                f"max_length is {cap}, but no schedule has fewer than {self.shortest} slots; raise it"
            )
        self.cover: Cover = with_settings(problem, plain, self.hosts)
        rotating = problem.settings.objective == "lifetime"
        if rotating:
            self.cover = next_cycle(problem, self.cover, previous)
        self.previous = None if rotating else previous
        self.counts_carriers = (
            not rotating and problem.reader_conflicts is None and (self.cover.cost == 1).all()
        )
        """Whether a bound on the cover's cost is one on any schedule's carriers."""
        self.cost_bound = self.bound * self.cover.cost.min()

    def polish(self, counts: Ints) -> Ints:
        self._require_whole(counts)
        return improve(self.cover, counts, self.rng, self.cost_bound, self.effort)

    def finish(self, counts: Ints, swap: bool = True) -> Draft:
        self._require_whole(counts)
        assignment, cap = (
            ReadAssignment(self.problem, self.cover, self.hosts),
            self.problem.settings.max_length,
        )
        packer = Packer(
            assignment.effects, assignment.urgent, self.shortest, cap, self.rng, swap, self.effort
        )
        fresh = [slot for slot in assignment.slots(packer.pack(counts)) if slot.reads]
        if self.previous is None:
            return Draft(fresh, self.bound)
        if (repaired := repair(assignment, self.previous, fresh, self.effort, self.rng)) is None:
            return Draft(fresh, self.bound, (FRESH_NOTE,))
        return Draft(repaired, self.bound)

    def _require_whole(self, counts: Ints) -> None:
        if (short := np.flatnonzero(self.cover.missing(counts))).size:
            raise TagloomError(
                "found no schedule that keeps to both max_cells and reader_limit_dbm: the neighbours of "
                f"node {self.problem.nodes[self.hosts[short[0]]]} run out of cells; raise one of the two"
            )
