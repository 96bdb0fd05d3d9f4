"""Chooses each tag's host and carrier together, for the cheapest carriers in all.

One emission of a node lets each host that it serves read one tag. So a *bin*, which is a carrier's node with
a host, holds as many tags as that node has *uses*, and the choice is a matching of tags to bins. A tag that
finds no room can often get some by pushing another tag on to another of its bins, and so on: `_settle` finds
such a chain breadth first.

`greedy_choice` keeps adding the use that reads the most waiting tags for its cost. `improved` then takes a
few neighbouring uses away, settles the tags that lose their place, buys uses for any that remain, and undoes
the step if the cost rose.
"""

import heapq
from typing import Any, NamedTuple

import numpy as np

from ...common.kernels import Floats, compiled, helper
from ..kernels import Lists, below, signed
from .pairs import ReadOptions

Ints = Any
"""An array of int64, whose items the kernels pass on as plain integers."""

# Tuned on placed floors of 100 to 2,000 tags, against the optimum that HiGHS proves.
STEPS_PER_USE, LEAST_STEPS = 100, 2000
LONGEST_SEARCH = 200  # tags that `_settle` looks at
MOST_TAKEN = 3
NOISE = 0.5


class Bins(NamedTuple):
    """The options, grouped both ways. Bins are in order of their carrier."""

    first_option: Ints
    """Tag `t` has the options from `first_option[t]` up to `first_option[t + 1]`."""
    tag: Ints
    bin: Ints
    """Of each option."""
    options: Lists
    """Of each bin, with the tags that have the fewest options first."""
    first_bin: Ints
    """Of each node, as `first_option` is of each tag."""
    host: Ints
    carrier: Ints
    """Of each bin."""

    @classmethod
    def of(cls, options: ReadOptions, nodes: int, urgent: np.ndarray) -> "Bins":
        keys, bin_of = np.unique(options.carrier * nodes + options.host, return_inverse=True)
        first_option = np.searchsorted(options.tag, np.arange(len(urgent) + 1))
        order = np.lexsort((np.diff(first_option)[options.tag], ~urgent[options.tag], bin_of))
        members = Lists(np.searchsorted(bin_of[order], np.arange(len(keys) + 1)), order.astype(np.uint32))
        carrier, host = np.divmod(keys, nodes)
        first_bin = np.searchsorted(carrier, np.arange(nodes + 1))
        return cls(first_option, options.tag, bin_of, members, first_bin, host, carrier)


class Matching(NamedTuple):
    option: Ints
    """Of each tag, or -1."""
    uses: Ints
    """Of each node."""
    load: Ints
    """The tags in each bin."""
    room: Ints
    """The cells that each node has left."""

    @classmethod
    def of(cls, bins: Bins, option: Ints, cells: int) -> "Matching":
        """With the fewest uses that these options need."""
        load = np.bincount(bins.bin[option[option >= 0]], minlength=len(bins.host))
        uses = np.zeros(len(bins.first_bin) - 1, np.int64)
        np.maximum.at(uses, bins.carrier, load)
        reads = np.bincount(bins.host, load, len(uses)).astype(np.int64)
        return cls(option.copy(), uses, load, cells - uses - reads)


class _Scratch(NamedTuple):
    queue: Ints
    came_by: Ints
    """For each tag in the queue: the option that would take its place."""
    seen: Ints
    """For each bin: the number of the last search that reached it."""
    searches: Ints
    """Their number so far, as the one item."""

    @classmethod
    def of(cls, bins: Bins) -> "_Scratch":
        tags = len(bins.first_option)
        return cls(*(np.zeros(size, np.int64) for size in (tags, tags, len(bins.host), 1)))


_Journal = list[tuple[int, int]]
"""Each tag that moved in a step, with the option that it left."""


def greedy_choice(bins: Bins, start: Matching, wanted: np.ndarray, cost: Floats) -> Matching:
    """`start` with the `wanted` tags added, except any for which the nodes run out of cells."""
    matching = Matching(*(array.copy() for array in start))
    _fill(bins, matching, wanted, cost, _Scratch.of(bins))
    return matching


def improved(bins: Bins, start: Matching, cost: Floats, bound: float, effort: float, seed: int) -> Matching:
    """A matching of the same tags that costs no more. The search ends early if it meets `bound`."""
    matching = Matching(*(array.copy() for array in start))
    steps = int(effort * (LEAST_STEPS + STEPS_PER_USE * matching.uses.sum()))
    _search(bins, matching, cost, bound, steps, seed, _Scratch.of(bins))
    return matching


@helper
def _put(bins: Bins, matching: Matching, tag: int, option: int) -> None:
    for held, change in ((matching.option[tag], -1), (option, 1)):
        if held >= 0:
            matching.load[bins.bin[held]] += change
            matching.room[bins.host[bins.bin[held]]] -= change
    matching.option[tag] = option


@compiled
def _move(bins: Bins, matching: Matching, journal: _Journal, tag: int, option: int) -> None:
    journal.append((tag, matching.option[tag]))
    _put(bins, matching, tag, option)


@helper
def _use(matching: Matching, node: int, change: int) -> None:
    matching.uses[node] += change
    matching.room[node] -= change


@helper
def _has_room(bins: Bins, matching: Matching, b: int) -> bool:
    return matching.load[b] < matching.uses[bins.carrier[b]] and matching.room[bins.host[b]] > 0


@compiled
def _settle(bins: Bins, matching: Matching, scratch: _Scratch, journal: _Journal, newcomer: int) -> bool:
    """Find room for a tag without a further use, if need be by moving a chain of others."""
    scratch.searches[0] += 1
    scratch.queue[0], head, tail = newcomer, 0, 1
    while head < min(tail, LONGEST_SEARCH):
        tag = scratch.queue[head]
        head += 1
        for option in range(bins.first_option[tag], bins.first_option[tag + 1]):
            b = bins.bin[option]
            if matching.uses[bins.carrier[b]] == 0 or scratch.seen[b] == scratch.searches[0]:
                continue
            scratch.seen[b] = scratch.searches[0]
            if _has_room(bins, matching, b):
                _move(bins, matching, journal, tag, option)
                while tag != newcomer:
                    taken = scratch.came_by[tag]
                    tag = bins.tag[taken]
                    _move(bins, matching, journal, tag, taken)
                return True
            for k in range(bins.options.start[b], bins.options.start[b + 1]):
                other = bins.tag[bins.options.items[k]]
                if matching.option[other] == bins.options.items[k]:
                    scratch.queue[tail], scratch.came_by[other] = other, option
                    tail += 1
    return False


@compiled
def _take_waiting(bins: Bins, matching: Matching, wanted: np.ndarray, node: int, taken: Ints) -> int:
    """Give each of a node's bins one waiting tag, which goes into `taken`. Return how many there are."""
    count = 0
    for b in range(bins.first_bin[node], bins.first_bin[node + 1]):
        if matching.room[bins.host[b]] > 0:
            for k in range(bins.options.start[b], bins.options.start[b + 1]):
                option = signed(bins.options.items[k])
                if wanted[bins.tag[option]] and matching.option[bins.tag[option]] < 0:
                    _put(bins, matching, bins.tag[option], option)
                    taken[count] = bins.tag[option]
                    count += 1
                    break
    return count


@compiled
def _fill(bins: Bins, matching: Matching, wanted: np.ndarray, cost: Floats, scratch: _Scratch) -> None:
    for tag in range(len(wanted)):
        if wanted[tag] and matching.option[tag] < 0:
            _settle(bins, matching, scratch, [(0, 0)], tag)
    # Gains only fall, so a node whose stored gain still holds is the best. A sorted list is a heap.
    heap = [(-np.inf, node) for node in range(len(cost))]
    while heap:
        stored, node = heapq.heappop(heap)
        if matching.room[node] <= 0:
            continue
        count = _take_waiting(bins, matching, wanted, node, scratch.queue)
        if count and -count / cost[node] <= stored:
            _use(matching, node, 1)
        else:
            for tag in scratch.queue[:count]:
                _put(bins, matching, tag, -1)
        if count:
            heapq.heappush(heap, (-count / cost[node], node))


@compiled
def _drop_use(bins: Bins, matching: Matching, journal: _Journal, node: int, waiting: list[int]) -> None:
    _use(matching, node, -1)
    for b in range(bins.first_bin[node], bins.first_bin[node + 1]):
        if matching.load[b] > matching.uses[node]:
            for k in range(bins.options.start[b], bins.options.start[b + 1]):
                tag = bins.tag[bins.options.items[k]]
                if matching.option[tag] == bins.options.items[k]:
                    _move(bins, matching, journal, tag, -1)
                    waiting.append(tag)
                    break


@compiled
def _best_use(bins: Bins, matching: Matching, cost: Floats, waiting: list[int], votes: Ints) -> int:
    """Of a random waiting tag's carriers, the one that reaches most others for its cost, with noise."""
    for tag in waiting:
        for option in range(bins.first_option[tag], bins.first_option[tag + 1]):
            votes[bins.carrier[bins.bin[option]]] |= 1 << (bins.host[bins.bin[option]] % 63)
    best, best_worth, tag = -1, 0.0, waiting[below(len(waiting))]
    for option in range(bins.first_option[tag], bins.first_option[tag + 1]):
        b = bins.bin[option]
        node, hosts, bits = bins.carrier[b], 0, votes[bins.carrier[b]]
        while bits:  # a bit for each host estimates how many tags one use would read
            hosts, bits = hosts + 1, bits & (bits - 1)
        worth = hosts / cost[node] * (1 + NOISE * np.random.random())
        if worth > best_worth and matching.room[node] > 0 and matching.room[bins.host[b]] > 0:
            best, best_worth = node, worth
    for tag in waiting:
        for option in range(bins.first_option[tag], bins.first_option[tag + 1]):
            votes[bins.carrier[bins.bin[option]]] = 0
    return best


@compiled
def _search(
    bins: Bins, matching: Matching, cost: Floats, bound: float, steps: int, seed: int, scratch: _Scratch
) -> None:
    np.random.seed(seed)
    tags: Ints = np.flatnonzero(matching.option >= 0)
    votes = np.zeros(len(cost), np.int64)
    total = (cost * matching.uses).sum()
    for _ in range(steps):
        if total <= bound + 1e-9:
            break
        tag, saved = tags[below(len(tags))], 0.0
        waiting, changes, journal = [0][:0], [(0, 0)][:0], [(0, 0)][:0]  # empty, but typed for numba
        for _ in range(1 + below(MOST_TAKEN)):
            if matching.option[tag] >= 0:
                node = bins.carrier[bins.bin[matching.option[tag]]]
                _drop_use(bins, matching, journal, node, waiting)
                changes.append((node, -1))
                saved += cost[node]
            # On to a tag that one of this tag's carriers could serve too.
            first = bins.first_option[tag]
            node = bins.carrier[bins.bin[first + below(bins.first_option[tag + 1] - first)]]
            first, end = (
                bins.options.start[bins.first_bin[node]],
                bins.options.start[bins.first_bin[node + 1]],
            )
            tag = bins.tag[bins.options.items[first + below(signed(end - first))]]
        while saved > -1e-9:
            waiting = [tag for tag in waiting if not _settle(bins, matching, scratch, journal, tag)]
            node = _best_use(bins, matching, cost, waiting, votes) if waiting else -1
            if node < 0:
                break
            _use(matching, node, 1)
            changes.append((node, 1))
            saved -= cost[node]
        if not waiting and saved > -1e-9:
            total -= saved
            continue
        for tag, option in journal[::-1]:
            _put(bins, matching, tag, option)
        for node, change in changes:
            _use(matching, node, -change)
    for tag in tags:  # the carriers are paid for now, so each tag takes the safest option that has room
        for option in range(bins.first_option[tag], matching.option[tag]):
            if _has_room(bins, matching, bins.bin[option]):
                _put(bins, matching, tag, option)
                break
