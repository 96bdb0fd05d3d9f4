"""The lexicographic optimum of a training-size instance, in microseconds.

The state between slots is the number of tags left on each host. Z (Eq. 6.4) is the sum, over slots, of the
weights of the tags still unread, so (C, Z, H) is a shortest path through those states. The table doubles with
each host, which is why `lexicographic` itself uses CP-SAT. Sets of nodes are bit masks.
"""

import numpy as np
from numpy.typing import NDArray

from ...common.kernels import Ints, compiled
from .recipe import CARRIER, READER


@compiled
def optimal_roles(neighbours: Ints, hosts: Ints, roles: NDArray[np.int8]) -> None:
    """Fill `roles[slot, node]`, which starts idle. Every host needs a neighbour."""
    demand = np.zeros(len(neighbours), np.int64)
    for host in hosts:
        demand[host] += 1
    strides = np.ones(len(demand) + 1, np.int64)
    for node in range(len(demand)):
        strides[node + 1] = strides[node] * (demand[node] + 1)
    waiting, cover = _covers(neighbours, demand, strides)
    # Rows of Z, H, the state before, and the slot that led here as carriers and readers.
    best = np.full((len(cover), 5), -1, np.int64)
    best[-1, :2] = 0
    for state in range(len(cover) - 1, 0, -1):
        if best[state, 0] < 0:
            continue
        z = best[state, 0] + _unread_weight(state, hosts, demand, strides)
        for carriers, readers, ids in _optimal_slots(state, neighbours, strides, waiting, cover):
            row, h = best[state - _step(readers, strides)], best[state, 1] + ids
            if row[0] < 0 or z < row[0] or (z == row[0] and h < row[1]):
                row[0], row[1], row[2], row[3], row[4] = z, h, state, carriers, readers
    path = [0]
    while path[-1] != len(cover) - 1:
        path.append(best[path[-1], 2])
    for slot in range(len(path) - 1):
        row = best[path[-2 - slot]]
        for node in range(len(demand)):
            roles[slot, node] = CARRIER * (row[3] >> node & 1) + READER * (row[4] >> node & 1)


@compiled
def _step(readers: int, strides: Ints) -> int:
    """How far the state falls when each of `readers` reads a tag."""
    step = 0
    for node in range(len(strides) - 1):
        step += strides[node] * (readers >> node & 1)
    return step


@compiled
def _covers(neighbours: Ints, demand: Ints, strides: Ints) -> tuple[Ints, Ints]:
    """For each state, the hosts that have tags and the fewest carriers that read them all."""
    waiting, cover = np.zeros(strides[-1], np.int64), np.zeros(strides[-1], np.int64)
    for state in range(1, strides[-1]):
        some_host = 0
        for node in range(len(demand)):
            if demand[node] and state // strides[node] % (demand[node] + 1):
                waiting[state] |= 1 << node
                some_host = node
        cover[state] = demand.sum()
        for node in range(len(demand)):
            if neighbours[node] >> some_host & 1:
                after = state - _step(neighbours[node] & waiting[state], strides)
                cover[state] = min(cover[state], cover[after] + 1)
    return waiting, cover


@compiled
def _unread_weight(state: int, hosts: Ints, demand: Ints, strides: Ints) -> int:
    """A host reads its tags in order (Eq. 6.9), so the unread ones are its last."""
    seen = np.zeros(len(demand), np.int64)
    total, weight = 0, 1
    for tag in range(len(hosts) - 1, -1, -1):
        host = hosts[tag]
        if seen[host] < state // strides[host] % (demand[host] + 1):
            total += weight
        seen[host] += 1
        weight *= len(hosts) + 1
    return total


@compiled
def _optimal_slots(
    state: int, neighbours: Ints, strides: Ints, waiting: Ints, cover: Ints
) -> list[tuple[int, int, int]]:
    """Each slot that wastes no carrier, as its carriers, its readers and the sum of its carriers' ids.

    A host reads whenever it can, since that never raises C and always lowers Z.
    """
    sets = [(0, 0, 0, 0, 0)]  # carriers, readers, nodes that emit or hear a carrier, count, sum of ids
    slots = [(0, 0, 0)][:0]
    for node in range(len(neighbours)):
        served = neighbours[node] & waiting[state]
        if cover[state - _step(served, strides)] == cover[state]:
            continue
        touched = neighbours[node] | 1 << node
        for i in range(len(sets)):
            carriers, readers, busy, count, ids = sets[i]
            if served & ~busy:
                carriers, readers = carriers | 1 << node, readers & ~touched | served & ~busy
                sets.append((carriers, readers, busy | touched, count + 1, ids + node))
                if cover[state - _step(readers, strides)] == cover[state] - count - 1:
                    slots.append((carriers, readers, ids + node))
    return slots
