"""Turns scores into a cover. Whatever the scores, each pass adds only useful carriers, and at least one.

A pass solves the relaxation of what is left, takes the whole uses that it clearly needs, and adds the columns
that the scorer is most confident of. Met rows and useless columns are then dropped, and the next relaxation
starts from the last one, so it needs few iterations. The bar of confidence falls with each pass.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ...common.kernels import Floats, Ints
from ..cover.model import Cover
from ..cover.relaxation import Relaxation, relax

Scorer = Callable[[Cover, Relaxation], NDArray[np.floating]]
"""For each column, the chance that an optimal cover uses it.

The decoder multiplies this by the column's share in the relaxation. Each column's chance stands alone, while
the shares agree with each other, which matters when many columns are chosen in one pass.
"""

# Tuned, not derived. benchmarks/scheduling.py shows what a change does to the schedules and their time.
FIRST_ITERATIONS, LATER_ITERATIONS = 240, 40
SURE, BAR_STEP = 0.8, 0.1
RESERVE = 0.3  # of a column's use in the relaxation, never taken without the network


def decode(cover: Cover, score: Scorer, rng: np.random.Generator) -> Ints:
    """Uses of each column. Rows stay short only where nodes run out of room."""
    counts = np.zeros(len(cover), np.int64)
    left, columns, _ = cover.live()
    relaxed, passes = relax(left, FIRST_ITERATIONS), 0
    while len(left):
        # Large demands are mostly fixed by the relaxation. The network decides the last use or two.
        chosen = np.floor(relaxed.uses - RESERVE).clip(0).astype(np.int64)
        if passes or not chosen.any():
            chances = score(left, relaxed) * np.minimum(relaxed.uses, 1) + 1e-6 * rng.random(len(left))
            chosen = np.maximum(chosen, _confident(left, chances, passes))
        chosen = _within_room(left, chosen)
        counts[columns] += chosen
        left, kept, rows = left.after(chosen).live()
        columns, passes = columns[kept], passes + 1
        if len(left):
            start = Relaxation((relaxed.uses - chosen).clip(0)[kept], relaxed.prices[rows])
            relaxed = relax(left, LATER_ITERATIONS, start)
    return counts


def _confident(cover: Cover, chances: Floats, passes: int) -> NDArray[np.bool_]:
    """The likely columns that share no host with a likelier one, and those that are sure."""
    leading = chances >= cover.rows_of.largest(cover.columns_of.largest(chances))
    # The bar falls pass by pass, so that the number of passes does not grow with the network.
    bar = min(SURE - BAR_STEP * passes, 0.9 * chances.max())
    return (leading & (chances >= bar)) | (chances > SURE)


def _within_room(cover: Cover, chosen: Ints) -> Ints:
    """Cut `chosen` back where a node's columns together exceed its room."""
    order = np.argsort(cover.owner, kind="stable")
    owners, before = cover.owner[order], np.cumsum(chosen[order]) - chosen[order]
    allowed = np.empty_like(chosen)
    allowed[order] = cover.room[owners] - (before - before[np.searchsorted(owners, owners)])
    return np.clip(allowed, 0, chosen)
