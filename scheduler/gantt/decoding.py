"""From the model's scores to one slot: the thesis's check, and a mask that cannot fail."""

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ..problem import Problem
from .recipe import CARRIER, READER

# Tuned on generated networks. Raising either saves carriers and costs slots.
LEAST_CHANCE = 0.5
READS_PER_MISS = 5

Indices = NDArray[np.intp]


def valid_slot(problem: Problem, left: NDArray[np.int64], roles: Indices) -> tuple[Indices, Indices] | None:
    """The readers and the carrier of each, if some node reads and `roles` obey Eq. 6.8 and 6.10."""
    readers, emitting = np.flatnonzero(roles == READER), (roles == CARRIER).astype(np.intp)
    if not len(readers) or not left[readers].all() or ((problem.links @ emitting)[readers] != 1).any():
        return None
    carriers = ((emitting * np.arange(1, len(roles) + 1)) @ problem.serves)[readers] - 1
    return (readers, carriers) if (carriers >= 0).all() else None


def masked_slot(problem: Problem, left: NDArray[np.int64], emit_chances: NDArray) -> tuple[Indices, Indices]:
    """The readers and the carrier of each, when nodes become carriers in the order of `emit_chances`.

    Every host that has tags and hears one carrier reads. A node is passed over if it would bring no read, or
    fewer than `READS_PER_MISS` for each host that misses a carrier because of it. A chance below
    `LEAST_CHANCE` counts only for a slot's first carrier, or to stand in for a node that may not serve: the
    model does not see what is barred or unreliable. No choice is compared with another, or taken back.
    """
    carrier_of = np.full(len(left), -1)
    free = left > 0  # has tags, hears no carrier and is none
    empty = True
    wanted = emit_chances >= LEAST_CHANCE
    let_down = free & (wanted @ problem.links > 0) & (wanted @ problem.serves == 0)
    eligible = wanted | (problem.serves @ let_down > 0)
    for node in np.argsort(-emit_chances, kind="stable"):
        if not eligible[node] and not empty:
            continue
        neighbours, served = _row(problem.links, node), _row(problem.serves, node)
        gained = served[free[served]]
        stopped = [host for host in (node, *neighbours) if carrier_of[host] >= 0]
        missing = {*stopped, *served[(left[served] > 0) & ~free[served]]}
        if len(gained) and len(gained) >= READS_PER_MISS * len(missing):
            carrier_of[stopped], carrier_of[gained] = -1, node
            free[neighbours] = free[node] = empty = False
    readers = np.flatnonzero(carrier_of >= 0)
    return readers, carrier_of[readers]


def _row(matrix: csr_array, node: int) -> NDArray[np.integer]:
    return matrix.indices[matrix.indptr[node] : matrix.indptr[node + 1]]
