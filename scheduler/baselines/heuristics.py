"""The two published heuristics. Both see the graph only, and take nodes and tags in the problem's order.

TagAlong is reconstructed without its pseudocode. Its time and memory grow with the square of the largest
degree.
"""

from itertools import count, pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ..draft import slots_from_arrays
from ..problem import Problem
from ..result import Slot


def sequential(problem: Problem, seed: int) -> list[Slot]:
    """One tag and one carrier in every slot."""
    tags = np.sort(problem.queue)
    servers = csr_array(problem.serves.T)
    carriers = servers.indices[servers.indptr[problem.hosts[tags]]]
    return slots_from_arrays(problem, tags, np.arange(len(tags)), carriers)


def tagalong(problem: Problem, seed: int) -> list[Slot]:
    """TagAlong (Perez-Penichet et al., 2020), reconstructed: fill each slot colour by colour."""
    left = problem.demand.copy()
    ends = np.cumsum(left)
    slot_of, carrier_of = np.zeros((2, len(problem.queue)), np.int64)
    slot = 0
    while left.any():
        waiting = np.flatnonzero(left)
        nodes, carriers = _fill_slot(problem, left > 0, _colour(problem.links[waiting]))
        # The slot repeats until one of its hosts has no tags left, since nothing else shapes it.
        repeats = np.arange(left[nodes].min())
        places = (ends - left)[nodes, None] + repeats
        slot_of[places], carrier_of[places] = slot + repeats, carriers[:, None]
        left[nodes] -= len(repeats)
        slot += len(repeats)
    return slots_from_arrays(problem, problem.queue, slot_of, carrier_of)


def _colour(neighbours_of_hosts: csr_array) -> NDArray[np.int64]:
    """Colour nodes that share a waiting host differently, largest degree first; -1 for those with none."""
    conflicts = csr_array(neighbours_of_hosts.T @ neighbours_of_hosts)
    degrees = np.diff(conflicts.indptr)
    colours = np.full(len(degrees), -1)
    spans = list(pairwise(map(int, conflicts.indptr)))
    for node in np.argsort(-degrees, kind="stable")[: np.count_nonzero(degrees)].tolist():
        taken = set(colours[conflicts.indices[slice(*spans[node])]].tolist())
        colours[node] = next(colour for colour in count() if colour not in taken)
    return colours


def _fill_slot(
    problem: Problem, available: NDArray[np.bool_], colours: NDArray[np.int64]
) -> tuple[NDArray[np.intp], NDArray[np.int64]]:
    """One slot's readers, and the carrier of each."""
    links, serves = problem.links, problem.serves
    carrier_of = np.full(len(colours), -1)
    unused = colours >= 0
    while unused.any():
        pairs = serves @ available.astype(np.int64)
        members = unused & (colours == np.bincount(colours[unused], pairs[unused]).argmax())
        unused &= ~members
        added = False
        for node in np.flatnonzero(members & (pairs > 0)):
            neighbours = links.indices[links.indptr[node] : links.indptr[node + 1]]
            hosts = serves.indices[serves.indptr[node] : serves.indptr[node + 1]]
            hosts = hosts[available[hosts]]
            if len(hosts) and carrier_of[node] < 0 and carrier_of[neighbours].max() < 0:
                carrier_of[hosts] = node
                available[neighbours] = available[node] = False
                added = True
        if not added:
            break
    readers = np.flatnonzero(carrier_of >= 0)
    return readers, carrier_of[readers]
