"""A lower bound on the cost of any cover, by plain branching over HiGHS's linear relaxations.

HiGHS's own search spends its time on cuts. Where many covers are about equally good, as on a regular grid of
tags, those do little: the relaxation buys half of every emitter, and only deciding emitters raises it. So
this search does nothing but decide. It always splits the subproblem with the least bound, which is therefore
a bound for all. It splits on the site whose rounding, down and up, has so far raised bounds the most (its
pseudocosts), and each half's simplex starts from where its parent's ended.
"""

import heapq
from itertools import count
from typing import Any, NamedTuple

import highspy
import numpy as np
from scipy.sparse import csr_array

from ...radio.propagation import Floats
from ...scheduler.highs import Program, highs_model
from .covering import Covering

# Tuned on a grid of 196 tags, and on two open floors of 200 with `survive_failure`.
FIRST_TRUST = 0.3
"""A site's price is the first guess at its pseudocosts, and counts as this many observations."""
START_ITERATIONS = 12
"""Setting up a relaxation takes as long as this many steps of the simplex."""
_WHOLE = 1e-6


class _Subproblem(NamedTuple):
    bound: float
    number: int
    """Breaks ties in the heap."""
    least: Floats
    most: Floats
    """The limits on how many nodes each site has."""
    values: Floats
    basis: Any


def branched_bound(covering: Covering, goal: float, work: float) -> float:
    """The search ends at `goal`, or after `work`, in steps of the simplex times the rows and sites."""
    program = _with_twins_merged(covering)
    relaxation, size = _Relaxation(program, goal), len(program.lower) + len(program.cost)
    waiting = [relaxation.solved(np.zeros(len(program.cost)), program.limit, None)]
    rises, seen = np.tile(FIRST_TRUST * program.cost, (2, 1)), np.full((2, len(program.cost)), FIRST_TRUST)
    while waiting[0].bound < goal and relaxation.iterations * size < work:
        parent = waiting[0]
        down = parent.values - np.floor(parent.values + _WHOLE)
        if down.max() <= _WHOLE:
            break  # a cover, and no other is cheaper
        heapq.heappop(waiting)
        site = ((down > _WHOLE) * down * (1 - down) * ((rises / seen).prod(axis=0) + 1e-12)).argmax()
        fewer, more = parent.most.copy(), parent.least.copy()
        fewer[site], more[site] = np.floor(parent.values[site]), np.ceil(parent.values[site])
        for side, limits in enumerate([(parent.least, fewer), (more, parent.most)]):
            half = relaxation.solved(*limits, parent)
            heapq.heappush(waiting, half)
            rise = min(half.bound - parent.bound, program.cost.max())
            rises[side, site] += rise / abs(side - down[site])
            seen[side, site] += 1
    return waiting[0].bound


def _with_twins_merged(covering: Covering) -> Program:
    """Sites that are alike become one that holds several nodes, or each would be ruled out in its turn."""
    columns = np.vstack([covering.matrix.toarray(), covering.cost])
    _, first, twins = np.unique(columns, axis=1, return_index=True, return_counts=True)
    matrix, unlimited = csr_array(covering.matrix[:, first]), np.full(len(covering.demand), np.inf)
    return Program(matrix, covering.demand, unlimited, covering.cost[first], twins.astype(float), False)


class _Relaxation:
    def __init__(self, program: Program, goal: float) -> None:
        self._highs, self._numbers, self.iterations = highspy.Highs(), count(), 0
        self._sites = np.arange(len(program.cost), dtype=np.int32)
        # Devex pricing needs no weights worked out for each new basis, and a bound above the goal is enough.
        options = {"output_flag": False, "simplex_dual_edge_weight_strategy": 1, "objective_bound": goal}
        for option, value in options.items():
            self._highs.setOptionValue(option, value)
        self._goal = goal
        self._highs.passModel(highs_model(program))

    def solved(self, least: Floats, most: Floats, parent: _Subproblem | None) -> _Subproblem:
        highs = self._highs
        highs.changeColsBounds(len(self._sites), self._sites, least, most)
        if parent:
            highs.setBasis(parent.basis)
        highs.run()
        info, status = highs.getInfo(), highs.getModelStatus()
        self.iterations += START_ITERATIONS + max(info.simplex_iteration_count, 0)
        if status == highspy.HighsModelStatus.kOptimal:
            bound, values = info.objective_function_value, np.array(highs.getSolution().col_value)
        elif status == highspy.HighsModelStatus.kObjectiveBound:
            bound, values = self._goal, least
        elif status == highspy.HighsModelStatus.kInfeasible:
            bound, values = np.inf, least
        else:  # nothing was proved, and whole values end the search here
            bound, values = parent.bound if parent else 0.0, least
        return _Subproblem(bound, next(self._numbers), least, most, values, highs.getBasis())
