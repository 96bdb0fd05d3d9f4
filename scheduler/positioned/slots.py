"""From each tag's host and carrier to few slots.

The reads of one carrier's node are dealt into *emissions*, with one tag of each host in each. Every read can
bear some disturbance, and each other carrier uses a share of that: a slot is valid while no read's shares add
up to more than 1. Emissions go into the first slot that takes them. Putting whole slots into another order
and filling again can never add a slot and often saves one (Culberson's iterated greedy).
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ...common.kernels import Floats, Ints, compiled
from ..kernels import Lists
from ..problem import Problem

# Tuned on placed floors: passes, and the shares that they may visit in all.
MOST_PASSES, WORK = 60, 6e7
_SPOILS = 2.0  # a share that no read bears


class Packed(NamedTuple):
    option: Ints
    slot: Ints
    """Of each read."""


class _Deal(NamedTuple):
    """What the kernel needs. Reads are in order of their emission."""

    first_read: Ints
    carrier: Ints
    """Of each emission."""
    host: Ints
    """Of each read."""
    disturbed: Lists
    share: Floats
    """The reads that each node's carrier disturbs, and by how much."""
    rivals: Lists
    """The hosts that may not read while each node does."""


def packed(
    problem: Problem, option: Ints, old_slot: Ints, shortest: int, effort: float, rng: np.random.Generator
) -> Packed:
    """Slots for these options. A read whose `old_slot` is not -1 stays there if it can."""
    emission = _emissions(problem, option, old_slot)
    order = np.argsort(emission, kind="stable")
    option, emission, old_slot = option[order], emission[order], old_slot[order]
    first_read = np.searchsorted(emission, np.arange(emission[-1] + 2))
    options, size = problem.options, len(problem.nodes)
    shares = _shares(problem, option)
    conflicts = csr_array((size, size)) if problem.reader_conflicts is None else problem.reader_conflicts
    carrier = options.carrier[option[first_read[:-1]]]
    layout = _Deal(
        first_read,
        carrier,
        options.host[option],
        Lists.of(shares),
        np.asarray(shares.data, float),
        Lists.of(conflicts),
    )
    earliest = np.maximum.reduceat(old_slot, first_read[:-1])
    urgent = np.maximum.reduceat(problem.urgent[options.tag[option]], first_read[:-1])
    crowding = np.add.reduceat(shares.minimum(1).sum(axis=0), first_read[:-1])
    slot = _first_fit(layout, np.lexsort((-crowding, ~urgent, earliest < 0)), earliest)
    if earliest.max() < 0:
        work = np.diff(shares.indptr)[carrier].sum() + len(option)
        for _ in range(int(effort * min(MOST_PASSES, WORK / work))):
            if slot.max() < shortest:
                break
            # Slots with urgent tags stay in front, and are filled first.
            rank = rng.random(slot.max() + 1) - np.bincount(slot, urgent).astype(bool)
            again = _first_fit(layout, np.lexsort((rank[slot], ~urgent)), earliest)
            slot = (
                again
                if (again[urgent].max(initial=0), again.max()) <= (slot[urgent].max(initial=0), slot.max())
                else slot
            )
    return Packed(option, slot[emission])


def _emissions(problem: Problem, option: Ints, old_slot: Ints) -> Ints:
    """Number each read's emission. Reads that shared one before still do, and urgent tags come first."""
    options, conflicts = problem.options, problem.reader_conflicts
    hosts, carriers, olds = options.host[option].tolist(), options.carrier[option].tolist(), old_slot.tolist()
    of_carrier: dict[int, list[int]] = defaultdict(list)
    of_old_slot: dict[tuple[int, int], int] = {}
    tried: dict[tuple[int, int], int] = defaultdict(
        int
    )  # how many of a carrier's emissions a host has passed
    closed_to: list[set[int]] = []
    emission = np.zeros(len(option), np.int64)
    for read in np.lexsort((~problem.urgent[options.tag[option]], old_slot < 0)).tolist():
        host, carrier, old = hosts[read], carriers[read], olds[read]
        own = of_carrier[carrier]
        number = of_old_slot.get((carrier, old), len(closed_to))
        if old < 0 or (number < len(closed_to) and host in closed_to[number]):
            while tried[carrier, host] < len(own) and host in closed_to[own[tried[carrier, host]]]:
                tried[carrier, host] += 1
            number = own[tried[carrier, host]] if tried[carrier, host] < len(own) else len(closed_to)
        if number == len(closed_to):
            closed_to.append(set())
            own.append(number)
            of_old_slot.setdefault((carrier, old), number)
        closed_to[number].add(host)
        if conflicts is not None:
            closed_to[number].update(
                conflicts.indices[conflicts.indptr[host] : conflicts.indptr[host + 1]].tolist()
            )
        emission[read] = number
    return emission


def _shares(problem: Problem, option: Ints) -> csr_array:
    """By node and read: how much of what the read can bear that node's carrier uses."""
    options, pairs = problem.options, problem.pairs
    assert pairs is not None
    assert problem.power_mw is not None
    pair, own_mw = options.pair[option], options.power_mw[option]
    emits = np.isin(np.arange(len(problem.nodes)), options.carrier[option])
    heard = pairs.carriers_at_tags(csr_array(problem.power_mw.multiply(emits[:, None])), pair).tocoo()
    read, node, other_mw = heard.row, heard.col, heard.data
    needed_mw, ratio = 10 ** (pairs.needed_dbm[pair] / 10), 0.0
    if problem.margin_db is None:
        share = _SPOILS * (other_mw >= needed_mw[read] * (1 - 1e-6))
    else:
        ratio = 10 ** (problem.margin_db / 10)
        share = ratio * other_mw / own_mw[read]
    by_amplitude = np.sqrt(other_mw) / np.maximum(problem.spare_amplitude(own_mw, needed_mw), 1e-30)[read]
    # Under the link budget the spare amplitude holds the margin too, and is the stricter of the two.
    share = np.where(pairs.by_budget[pair][read], np.maximum(share, by_amplitude), share)
    kept = (node != options.carrier[option][read]) & (share > 0)
    entries = np.minimum(share[kept] * (1 + 1e-9), _SPOILS), (node[kept], read[kept])
    shares = csr_array(entries, shape=(len(problem.nodes), len(option)))
    shares.sort_indices()
    return shares


@compiled
def _first_fit(layout: _Deal, queue: Ints, earliest: Ints) -> Ints:
    """Each emission's slot. One with an old slot waits for that, and then comes before those without."""
    slot, borne = np.full(len(queue), -1), np.zeros(len(layout.host))
    read_in = np.full(len(layout.host), -1)
    busy_in, silenced_in = np.full(len(layout.rivals.start), -1), np.full(len(layout.rivals.start), -1)
    now, disturbed = 0, layout.disturbed
    while len(queue):
        due = earliest[queue] == now
        for e in np.concatenate((queue[due], queue[earliest[queue] < now])):
            node, reads = layout.carrier[e], range(layout.first_read[e], layout.first_read[e + 1])
            fits = busy_in[node] != now
            for read in reads:
                host = layout.host[read]
                fits = fits and borne[read] <= 1 and busy_in[host] != now and silenced_in[host] != now
            k = disturbed.start[node]
            while fits and k < disturbed.start[node + 1]:
                fits = read_in[disturbed.items[k]] != now or borne[disturbed.items[k]] + layout.share[k] <= 1
                k += 1
            if not fits:
                continue
            slot[e] = busy_in[node] = now
            for read in reads:
                host = layout.host[read]
                read_in[read] = busy_in[host] = now
                for k in range(layout.rivals.start[host], layout.rivals.start[host + 1]):
                    silenced_in[layout.rivals.items[k]] = now
            for k in range(disturbed.start[node], disturbed.start[node + 1]):
                borne[disturbed.items[k]] += layout.share[k]
        borne[:] = 0
        queue, now = queue[slot[queue] < 0], now + 1
    return slot
