"""Keep adding the carrier that serves the most waiting hosts for its cost."""

import heapq

import numpy as np

from ...common.kernels import Floats, Ints, compiled
from ..kernels import Lists
from .model import Cover


def greedy_cover(cover: Cover) -> Ints:
    """Uses of each column. Rows stay short only where nodes run out of room."""
    return _greedy(cover.rows_of, cover.demand.copy(), cover.cost, cover.owner, cover.room.copy())


@compiled
def _greedy(rows_of: Lists, left: Ints, cost: Floats, owner: Ints, room: Ints) -> Ints:
    counts = np.zeros(len(cost), np.int64)
    # Gains only fall, so a column whose stored gain still holds is the best. A sorted list is a heap.
    heap = [(-np.inf, v) for v in range(len(cost))]
    while heap:
        stored, v = heapq.heappop(heap)
        rows = rows_of.items[rows_of.start[v] : rows_of.start[v + 1]]
        waiting, times = 0, room[owner[v]]
        for u in rows:
            if left[u] > 0:
                waiting += 1
                times = min(times, left[u])
        if waiting == 0 or times <= 0:
            continue
        if -waiting / cost[v] == stored:
            counts[v] += times
            room[owner[v]] -= times
            for u in rows:
                left[u] -= times
        heapq.heappush(heap, (-waiting / cost[v], v))
    return counts
