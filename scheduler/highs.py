"""Linear and integer programs in HiGHS, under a limit on work that does not depend on the machine."""

import math
import signal
from collections.abc import Mapping
from itertools import count
from typing import Any, NamedTuple

import highspy
import numpy as np
from scipy.sparse import csr_array

from ..common.errors import TagloomError
from ..common.signals import held
from ..radio.propagation import Floats

# Tuned, not derived. benchmarks/scheduling.py shows what a change does to the schedules and their time.
WORK_ENTRIES = 10_000  # on a matrix with more entries, each of the solver's steps counts as several
OPTIONS = {
    "output_flag": False,
    "mip_rel_gap": 0.0,
    # These heuristics solve programs of their own, whose work is not counted, and seldom beat the start.
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_root_reduced_cost": False,
}


class Program(NamedTuple):
    """Minimise `cost @ x`, with `lower <= matrix @ x <= upper` and `0 <= x <= limit`."""

    matrix: csr_array
    lower: np.ndarray
    upper: np.ndarray
    cost: Floats
    limit: np.ndarray
    whole: bool
    """Whether `x` must be whole numbers."""


class Solution(NamedTuple):
    values: Floats | None
    """The best `x` found, if any."""
    bound: float
    """No `x` costs less."""
    prices: Floats
    """Of each row, for a program that is not whole."""


def solve_program(
    program: Program,
    start: np.ndarray | None = None,
    work: float = math.inf,
    options: Mapping[str, Any] | None = None,
) -> Solution:
    """`work` counts the points at which HiGHS offers to stop: about one for each round of cuts or dive."""
    highs = highspy.Highs()
    for option, value in {**OPTIONS, **(options or {})}.items():
        highs.setOptionValue(option, value)
    highs.passModel(highs_model(program))
    if start is not None:
        highs.setSolution(len(start), np.arange(len(start), dtype=np.int32), start.astype(float))
    allowed, steps = work * min(1, WORK_ENTRIES / max(program.matrix.nnz, 1)), count()

    # HiGHS swallows an exception in its callback, so Ctrl-C would pass for the end of the work.
    raises = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    with held([signal.SIGINT] if raises else []) as stop:
        highs.cbMipInterrupt.subscribe(lambda event: event.interrupt(next(steps) > allowed or stop.is_set()))
        status = highs.run()
    if stop.is_set():
        raise KeyboardInterrupt
    if status == highspy.HighsStatus.kError:
        raise TagloomError("HiGHS was stopped or failed before its work limit; run again, or use `search`")
    info, solution = highs.getInfo(), highs.getSolution()
    if program.whole:
        bound = info.mip_dual_bound if math.isfinite(info.mip_dual_bound) else 0.0
    else:
        bound = info.objective_function_value * (highs.getModelStatus() == highspy.HighsModelStatus.kOptimal)
    feasible = info.primal_solution_status == highspy.SolutionStatus.kSolutionStatusFeasible
    return Solution(np.array(solution.col_value) if feasible else None, bound, np.array(solution.row_dual))


def highs_model(program: Program) -> highspy.HighsLp:
    model: Any = highspy.HighsLp()
    model.num_row_, model.num_col_ = len(program.lower), len(program.cost)
    model.col_cost_, model.col_lower_ = program.cost, np.zeros(len(program.cost))
    model.col_upper_ = program.limit.astype(float)
    model.row_lower_, model.row_upper_ = program.lower.astype(float), program.upper.astype(float)
    if program.whole:
        model.integrality_ = [highspy.HighsVarType.kInteger] * len(program.cost)
    entries, matrix = model.a_matrix_, program.matrix
    entries.format_ = highspy.MatrixFormat.kRowwise
    entries.start_, entries.index_, entries.value_ = matrix.indptr, matrix.indices, matrix.data.astype(float)
    return model
