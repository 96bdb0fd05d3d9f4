"""The multicover in HiGHS."""

import numpy as np
from scipy.sparse import csr_array, vstack

from ...common.kernels import Ints
from ..highs import Program, solve_program
from .model import Cover

# Tuned, not derived. benchmarks/scheduling.py shows what a change does to the schedules and their time.
MAX_COLUMNS = 3000  # beyond this, the root's relaxation and cuts alone outlast the default limit


def solve_exactly(cover: Cover, start: Ints, work: float) -> tuple[Ints, float]:
    """The best cover found within `work`, which is no worse than `start`, and a bound on the cost of any."""
    solution = solve_program(_program(cover), start, work)
    found = start if solution.values is None else np.rint(solution.values).astype(np.int64)
    better = not cover.missing(found).any() and found @ cover.cost < start @ cover.cost
    return found if better else start, solution.bound


def _program(cover: Cover) -> Program:
    shared = np.flatnonzero(np.bincount(cover.owner, cover.limit, len(cover.room)) > cover.room)
    entries = (np.ones(len(cover)), (cover.owner, np.arange(len(cover))))
    owners = csr_array(entries, shape=(len(cover.room), len(cover)))[shared]
    matrix = csr_array(vstack([cover.transposed, -owners]))
    lower = np.concatenate([cover.demand, -cover.room[shared]])
    return Program(matrix, lower, np.full(len(lower), np.inf), cover.cost, cover.limit, whole=True)
