"""From a problem to its multicover."""

from collections import Counter
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

from ...common.kernels import Ints
from ..problem import Problem
from .model import UNLIMITED, Cover

GROUPS_PER_HOST = 24


def plain_cover(problem: Problem) -> tuple[Cover, Ints]:
    """The thesis's multicover, which relaxes every setting, and the node behind each of its rows."""
    # Neighbours lie close in memory in this order, which matters once a network outgrows the cache.
    order = reverse_cuthill_mckee(problem.links, symmetric_mode=True).astype(np.int64)
    hosts = order[problem.demand[order] > 0]
    owner = order[(problem.serves @ (problem.demand > 0))[order]]
    matrix = csr_array(problem.serves[owner][:, hosts])
    room = np.full(len(problem.nodes), UNLIMITED)
    return Cover(matrix, problem.demand[hosts], np.ones(len(owner)), owner, room), hosts


def with_settings(problem: Problem, plain: Cover, hosts: Ints) -> Cover:
    """Add the costs, the cap on cells and the limit on readers."""
    matrix, owner, room = plain.matrix, plain.owner, plain.room
    if problem.reader_conflicts is not None:
        matrix, source = _reader_groups(matrix, csr_array(problem.reader_conflicts[hosts][:, hosts]))
        owner = owner[source]
    if problem.settings.max_cells is not None:
        room = problem.settings.max_cells - problem.demand
    if problem.carrier_room is not None:
        room = np.minimum(room, problem.carrier_room)
    return Cover(matrix, plain.demand, problem.costs[owner], owner, room)


def _reader_groups(matrix: csr_array, conflicts: csr_array) -> tuple[csr_array, Ints]:
    """Split each column into maximal groups of hosts that can read at once; also give each group's column."""
    rivals = [set(conflicts.indices[a:b].tolist()) for a, b in pairwise(conflicts.indptr)]
    groups: dict[tuple[int, tuple[int, ...]], None] = {}
    memberships: Counter[int] = Counter()
    for column, (a, b) in enumerate(pairwise(matrix.indptr)):
        hosts = set(matrix.indices[a:b].tolist())
        order = sorted(hosts, key=lambda host: (memberships[host], host))
        for first in [order[0], *(host for host in order[1:] if memberships[host] < GROUPS_PER_HOST)]:
            group, free = [], set(hosts)
            for host in (first, *order):
                if host in free:
                    group.append(host)
                    free -= rivals[host] | {host}
            if (key := (column, tuple(sorted(group)))) not in groups:
                groups[key] = None
                memberships.update(group)
    rows = np.concatenate([group for _, group in groups])
    start = np.cumsum([0, *(len(group) for _, group in groups)])
    split = csr_array((np.ones(len(rows), bool), rows, start), shape=(len(groups), len(rivals)))
    return split, np.array([column for column, _ in groups])
