"""A lower bound on the cost of any cover, from HiGHS.

The linear relaxation alone is some 10% too low, and HiGHS's cuts and branching close that quickly only on a
few hundred tags. So a large floor's rows are cut into tiles, and each site's cost is divided among the tiles
that use it. Any cover of the floor covers each tile, and its shares add up to its cost: so the tiles' bounds
add up to a bound for the floor. Dividing in proportion to the relaxation's prices makes that sum no less than
the relaxation's own bound. Where HiGHS falls short of the goal, `branching` tries in its own way.
"""

import math

import numpy as np
from scipy.sparse import csr_array

from ...radio.propagation import Floats
from ...scheduler.highs import Program, solve_program
from .branching import branched_bound
from .covering import Covering, tiles
from .sites import Mask

# Tuned on seeds 1 to 3 of benchmarks/floors.py, and on the floors that `branching` names.
ENTRIES_IN_A_TILE = 30_000
BRANCHES = 10
"""The nodes of HiGHS's search tree on a floor that is one tile of full size. A smaller floor gets more."""
BRANCHING_WORK = 9e7
"""For a tile, as `branched_bound` counts it."""
SMALL_ENTRIES = 4000  # a cover of this size is solved to the end
START_WORK, TILE_GAP = 3e6, 0.005
# The search's covers are better than those of HiGHS's heuristics, and strong branching seldom pays here.
_OPTIONS = {
    "mip_heuristic_effort": 0.0,
    "mip_pscost_minreliable": 0,
    "mip_heuristic_run_feasibility_jump": False,
}


def proved(covering: Covering, used: Mask, goal: float, effort: float) -> tuple[float, Mask]:
    """A bound on the cost of any cover, and a cover no dearer than `used`.

    The work ends at a bound of `goal`.
    """
    free = np.flatnonzero(covering.cost > 0)
    left, used = covering.window(free, used), used.copy()
    if not len(left.demand):
        return 0.0, used
    left = left.essential()
    if left.matrix.nnz <= 1.5 * ENTRIES_IN_A_TILE:
        cost = float(used[free] @ left.cost)
        gap = 0.0 if left.matrix.nnz <= SMALL_ENTRIES else max(1 - goal / cost, 0.0)
        branches = effort * BRANCHES * (ENTRIES_IN_A_TILE / left.matrix.nnz) ** 2
        bound, used[free] = _branched(left, used[free], branches, gap)
        # A bound that is just above the last possible cost below the goal is rounded up to the goal.
        goal = _rounded_up(min(goal, float(used[free] @ left.cost)), left.cost)
        if _rounded_up(bound, left.cost) < goal:
            enough = goal - 0.999 * _unit(left.cost)
            bound = max(bound, branched_bound(left, enough, effort * BRANCHING_WORK))
    else:
        bound = _tiled(left, used[free], goal, effort)
    return _rounded_up(bound, left.cost), used


def _tiled(covering: Covering, used: Mask, goal: float, effort: float) -> float:
    relaxed = solve_program(_program(covering, whole=False), options={"solver": "ipm"})
    prices = relaxed.prices.clip(0) + 1e-6 * covering.cost.min()
    load = covering.by_site @ prices
    parts = []
    for rows in tiles(covering.rows_m, round(covering.matrix.nnz / ENTRIES_IN_A_TILE)):
        tile = covering.rows(rows)
        sites = np.unique(tile.matrix.indices)
        share = (tile.by_site @ prices[rows])[sites] / load[sites]
        part = Covering(csr_array(tile.matrix[:, sites]), tile.demand, tile.cost[sites] * share, tile.rows_m)
        parts.append((part, used[sites]))
    bounds = np.array([solve_program(_program(part, whole=False)).bound for part, _ in parts])
    costs = np.zeros(len(parts))
    for visit in range(2):
        for number, (part, start) in enumerate(parts):
            if max(relaxed.bound, bounds.sum()) >= goal:
                break
            if visit == 0:
                bound, cover = _branched(part, part.searched(start, START_WORK, 0), effort, TILE_GAP)
                costs[number] = cover @ part.cost
            else:
                enough = min((1 - TILE_GAP) * costs[number], bounds[number] + goal - bounds.sum())
                bound = (
                    branched_bound(part, enough, effort * BRANCHING_WORK) if enough > bounds[number] else 0
                )
            bounds[number] = max(bounds[number], bound)
    return max(relaxed.bound, bounds.sum())


def _branched(covering: Covering, start: Mask, branches: float, gap: float) -> tuple[float, Mask]:
    limits = {"mip_max_nodes": math.ceil(min(branches, 1e6)), "mip_rel_gap": gap}
    found = solve_program(_program(covering, whole=True), start, options=_OPTIONS | limits)
    used = start if found.values is None else found.values > 0.5
    better = used @ covering.cost < start @ covering.cost and not covering.short(used).any()
    return found.bound, used if better else start


def _program(covering: Covering, whole: bool) -> Program:
    unlimited, once = np.full(len(covering.demand), np.inf), np.ones(len(covering.cost))
    return Program(covering.matrix, covering.demand, unlimited, covering.cost, once, whole)


def _unit(cost: Floats) -> float:
    """Every cover's cost is a multiple of the prices' common divisor. 0 if they have none in thousandths."""
    thousandths = np.unique(cost) * 1000
    if not np.allclose(thousandths, thousandths.round(), rtol=0, atol=1e-6):
        return 0.0
    return np.gcd.reduce(thousandths.round().astype(np.int64)) / 1000


def _rounded_up(bound: float, cost: Floats) -> float:
    unit = _unit(cost)
    return math.ceil(bound / unit * (1 - 1e-7) - 1e-6) * unit if unit else bound * (1 - 1e-9)
