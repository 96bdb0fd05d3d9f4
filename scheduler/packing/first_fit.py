"""A valid packing of any cover, built slot by slot in memory that does not grow with the length."""

import numpy as np

from ...common.kernels import Ints, helper, kernel
from ..kernels import Lists
from .effects import Effects, Emissions, clear


def first_fit(effects: Effects, counts: Ints) -> Emissions:
    """Place a carrier only where all of its waiting hosts can read, so that no carrier is added."""
    cover = effects.cover
    used = np.flatnonzero(counts)
    crowding = cover.matrix[used] @ (cover.transposed @ counts)
    queue = used[np.lexsort((-crowding, -cover.useful[used]))]
    column, slot = np.zeros((2, counts.sum()), np.int64)
    total, reading_in = np.zeros((2, len(cover.demand)), np.int64)
    state = (counts.copy(), cover.demand.copy(), total, reading_in - 1)
    placed = _fill(cover.rows_of, effects.rows_of, effects.values, queue, *state, column, slot)
    return Emissions(column[:placed], slot[:placed])


@kernel
def _fill(
    served: Lists,
    affected: Lists,
    value: Ints,
    queue: Ints,
    counts: Ints,
    left: Ints,
    total: Ints,
    reading_in: Ints,
    column: Ints,
    slot: Ints,
) -> int:
    placed, now, waiting = 0, 0, len(queue)
    while waiting:
        first, kept = placed, 0
        for v in queue[:waiting]:
            wanted = 0
            for k in range(served.start[v], served.start[v + 1]):
                wanted += left[served.items[k]] > 0
            if wanted and _fits(served, affected, value, v, now, left, total, reading_in):
                for k in range(affected.start[v], affected.start[v + 1]):
                    total[affected.items[k]] += value[k]
                for k in range(served.start[v], served.start[v + 1]):
                    if left[served.items[k]]:
                        left[served.items[k]] -= 1
                        reading_in[served.items[k]] = now
                column[placed], slot[placed] = v, now
                placed += 1
                counts[v] -= 1
            if wanted and counts[v]:
                queue[kept] = v
                kept += 1
        for v in column[first:placed]:
            for k in range(affected.start[v], affected.start[v + 1]):
                total[affected.items[k]] = 0
        now, waiting = now + 1, kept
    return placed


@helper
def _fits(
    served: Lists, affected: Lists, value: Ints, v: int, now: int, left: Ints, total: Ints, reading_in: Ints
) -> bool:
    j = served.start[v]
    for k in range(affected.start[v], affected.start[v + 1]):
        u = affected.items[k]
        own = j < served.start[v + 1] and served.items[j] == u
        j += own
        if (reading_in[u] == now or (own and left[u] > 0)) and not clear(total[u] + value[k]):
            return False
    return True
