"""Keeps the tags of one host within `place.tags_per_host`."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, connected_components, maximum_flow

from ...common.kernels import Ints
from ...scheduler.positioned.pairs import BEST_HOSTS
from .reading import Reach, as_matrix
from .sites import Mask


def hosts_of(reach: Reach, tags: Ints, used: Mask, most: int) -> tuple[Ints, Mask]:
    """A host for each of `tags`, or -1 where all are full, and the tags that compete for those full hosts."""
    able = [hosts[used[hosts]][:BEST_HOSTS] for hosts in (reach.able_hosts(tag, used) for tag in tags)]
    host = np.array([hosts[0] for hosts in able], np.int64)
    if np.bincount(host).max(initial=0) <= most:
        return host, np.zeros(len(tags), bool)
    # A flow from a source, over the tags and then their hosts, to a sink.
    count, sites = len(tags), len(used)
    tag, site = as_matrix(able, sites).nonzero()
    source, sink = count + sites, count + sites + 1
    tails = np.r_[np.full(count, source), tag, count + np.arange(sites)].astype(np.int32)
    heads = np.r_[np.arange(count), count + site, np.full(sites, sink)].astype(np.int32)
    room = np.r_[np.ones(count + len(tag)), np.full(sites, most)].astype(np.int32)
    capacity = csr_array((room, (tails, heads)), shape=(sink + 1, sink + 1))
    flow = maximum_flow(capacity, source, sink).flow
    tag, site = (flow[:count, count:source] > 0).nonzero()
    host = np.full(count, -1)
    host[tag] = site
    return host, np.isin(np.arange(count), breadth_first_order((capacity - flow) > 0, source)[0])


def relieved(reach: Reach, tags: Ints, used: Mask, most: int, allowed: Mask) -> Mask:
    """`used` with further hosts, each where it is closest to the most tags that compete for a full host."""
    used = used.copy()
    while (competing := tags[hosts_of(reach, tags, used, most)[1]]).size:
        votes = np.zeros(len(used))
        for tag in competing:
            hosts = reach.able_hosts(tag, used)
            hosts = hosts[~used[hosts] & allowed[hosts] & (np.cumsum(used[hosts]) < BEST_HOSTS)]
            votes[hosts] += 1 + 1 / (len(tags) + np.arange(len(hosts)))
        if not votes.any():
            break
        used[votes.argmax()] = True
    return used


def crowded_sets(reach: Reach, tags: Ints, sites: int, most: int) -> Iterator[tuple[Ints, int]]:
    """For each group of `tags` that share host sites: those sites, and how many of them any layout uses."""
    hosts = as_matrix([reach.hosts[tag] for tag in tags], sites)
    label = connected_components(hosts.T @ hosts, directed=False)[1][hosts.indices[hosts.indptr[:-1]]]
    for group in np.flatnonzero(np.bincount(label) > most):
        offered = np.unique(hosts[label == group].indices)
        yield offered, min(-(-int(np.count_nonzero(label == group)) // most), len(offered))
