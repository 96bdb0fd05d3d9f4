"""Lets a scheduler that knows only hosts read tags with positions.

Such a scheduler takes it that whatever serves a host serves all of its tags. So each tag goes to its best
host, and the tags are dealt into batches in which that is true. The batches' schedules are put end to end.

A slot of a user's scheduler that breaks the margin at a tag is split.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from ..checker import Rule, slots_breaking
from ..draft import Draft
from ..links import adjacency
from ..problem import Problem
from ..result import Slot


def in_batches(problem: Problem, schedule: Callable[[Problem], Draft], mended: Collection[Rule]) -> Draft:
    """`schedule` for each batch. A slot that breaks a `mended` rule at a tag becomes one for each carrier."""
    drafts = [schedule(batch) for batch in _batches(problem)]
    slots = [slot for draft in drafts for slot in draft.slots]
    broken = slots_breaking(problem, slots, mended)
    split = [part for n, slot in enumerate(slots) for part in (_by_carrier(slot) if n in broken else [slot])]
    return Draft(split, None, tuple(dict.fromkeys(note for draft in drafts for note in draft.notes)))


def _by_carrier(slot: Slot) -> list[Slot]:
    return [Slot((node,), tuple(r for r in slot.reads if r.carrier == node)) for node in slot.carriers]


def _batches(problem: Problem) -> Iterator[Problem]:
    options, size = problem.options, len(problem.nodes)
    # A tag's pairs are in order of need, so its lowest pair has its best host.
    best_pair = np.full(len(problem.tags), np.iinfo(np.int64).max)
    np.minimum.at(best_pair, options.tag, options.pair)
    usable = (options.pair == best_pair[options.tag]) & np.isin(options.tag, problem.queue)
    waiting: dict[int, dict[int, set[int]]] = defaultdict(lambda: defaultdict(set))
    for host, tag, carrier in zip(
        *(a[usable].tolist() for a in (options.host, options.tag, options.carrier)), strict=True
    ):
        waiting[host][tag].add(carrier)
    serving = adjacency(options.carrier[usable], options.host[usable], size)
    links = csr_array(serving + serving.T)
    while waiting:
        hosts, ends = {}, []
        for host, tags in list(waiting.items()):
            commonest = Counter(node for nodes in tags.values() for node in sorted(nodes)).most_common(1)[0][
                0
            ]
            taken = [tag for tag, nodes in tags.items() if commonest in nodes]
            ends += [(node, host) for node in set.intersection(*map(tags.pop, taken))]
            hosts |= dict.fromkeys(taken, host)
            if not tags:
                del waiting[host]
        names = tuple(problem.tags[tag] for tag in sorted(hosts))
        urgent = tuple(sorted(set(problem.settings.urgent).intersection(names)))
        settings = problem.settings.model_copy(update={"urgent": urgent, "max_cells": None})
        yield replace(
            problem,
            tags=names,
            hosts=np.array([hosts[tag] for tag in sorted(hosts)], np.int32),
            links=links,
            reliable=adjacency(np.array(ends)[:, 0], np.array(ends)[:, 1], size),
            settings=settings,
            pairs=None,
        )
