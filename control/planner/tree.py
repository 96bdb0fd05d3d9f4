"""The tree along which readings climb, chosen for the weakest battery.

A node's *wear* is its radio time in a period times its wear rate, which is 0 on mains. The search lowers the
sum of wear to the power `WEAR_EXPONENT`: that is ruled by the most worn nodes, and still counts all the
others. It starts from the previous tree or from shortest paths, and moves one node at a time, with its
subtree, to the parent that lowers the sum most. `tree_search.py` makes the moves.
"""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from ...common.kernels import Floats, Ints
from ...wire.control import BATCH_READINGS
from .. import slots
from ..config import Config
from .airtime import BEAT_US, IDLE_US, LONGEST_RUN, READING_US, RECEIVE_US, SEND_US, beat_copies, cycles_in
from .links import MOST_CANDIDATES, LinkTable
from .transfers import children_of
from .tree_search import NONE, WEAR_EXPONENT, Forest, hang_all, move_each

# Tuned on the networks of benchmarks/energy.py.
MAINS_WEAR_RATE = 0.02
"""What a mains node counts for, so that it too prefers good links and few hops."""
POOR_LINK_US = 1000
"""Charged for the square of a link's ETX: a poor link is also the likelier to be misjudged, or to fail."""
PASSES = 6
FIRST_GAIN, REPAIR_GAIN = 0.001, 0.5
"""A move must lower the sum by this share of a typical node's part. In a repair each move costs tables."""
ROOT_SHARE = 0.4
"""Of a cycle's slots, a root's children may take about this much."""
_SIZING_RISK = 1e-4


class Tree:
    """Nodes go by their addresses. `previous` gives the parents to keep where their links still work."""

    def __init__(
        self,
        links: LinkTable,
        readings: Mapping[int, int],
        wear_rate: Mapping[int, float],
        config: Config,
        previous: Mapping[int, int],
    ) -> None:
        self._gain = REPAIR_GAIN if previous else FIRST_GAIN
        self.parents = _mended(previous, links)
        self._places = {node: place for place, node in enumerate(self.parents)}
        size, cycles = len(self._places), cycles_in(config.reading.period_s)
        beats = cycles * config.beats_in(config.reading.period_s / cycles)
        options, chosen, up, down = self._options(links)
        self._forest = Forest(
            options=options,
            prices_us=_prices_us(up, down, cycles, beats),
            beat_copies=_copies(down),
            window_slots=_copies(up) + 2,
            wear_rate=np.array([wear_rate[node] or MAINS_WEAR_RATE for node in self._places], float),
            own_us=np.zeros(size),
            relaying_us=np.zeros(size),
            load=np.array([readings[node] for node in self._places], float),
            chosen=np.full(size, NONE),
            children_by_copies=np.zeros((size, LONGEST_RUN + 1), np.int64),
            children=np.zeros(size, np.int64),
            children_slots=np.zeros(size, np.int64),
            copy_us=float(beats * BEAT_US),
            root_slots=ROOT_SHARE * slots.planned_slots(config.plan(), 1),
        )
        hang_all(self._forest, chosen)

    def relaying_us(self, node: int) -> float:
        """The node's radio time in a period for windows and for sending the beat."""
        return float(self._forest.relaying_us[self._places[node]])

    def improve(self, own_us: Mapping[int, float]) -> None:
        """Search, given each node's radio time in a period for all that does not depend on the tree."""
        forest, nodes = self._forest, list(self._places)
        forest.own_us[:] = [own_us[node] for node in nodes]
        wear = np.sort(forest.wear_rate * (forest.own_us + forest.relaying_us))
        least_gain = self._gain * float(wear[len(wear) // 2]) ** WEAR_EXPONENT if nodes else 0.0
        for _ in range(PASSES):
            if not move_each(forest, least_gain):
                break
        above = forest.options[np.arange(len(nodes)), forest.chosen].tolist()
        found = {node: 0 if place == NONE else nodes[place] for node, place in zip(nodes, above, strict=True)}
        self.parents = top_down({node: found[node] for node in self.parents})

    def _options(self, links: LinkTable) -> tuple[Ints, Ints, Floats, Floats]:
        """Each node's possible parents, which of them it has now, and their links' delivery up and down."""
        shape = len(self._places), MOST_CANDIDATES + 1
        options, chosen = np.full(shape, NONE), np.full(shape[0], NONE)
        up, down = np.full((2, *shape), 0.5)  # any delivery will do where there is no option
        for place, (node, parent) in enumerate(self.parents.items()):
            if parent:
                near = list(dict.fromkeys([*links.candidates(node), parent]))
                options[place, : len(near)] = [self._places[other] for other in near]
                up[place, : len(near)] = [links.delivery(node, other) for other in near]
                down[place, : len(near)] = [links.delivery(other, node) for other in near]
                chosen[place] = near.index(parent)
        return options, chosen, up, down


def _prices_us(up: Floats, down: Floats, cycles: int, beats: int) -> Floats:
    """Of links with these deliveries, in a period of so many cycles and beats."""
    etx = 1 / (up * down)
    missed_beats_us = beats * IDLE_US * (1 / down - 1)
    send_fixed_us = cycles * (SEND_US * etx + POOR_LINK_US * etx**2) + missed_beats_us
    send_each_us = (READING_US + SEND_US / BATCH_READINGS) * etx
    receive_each_us = (READING_US + RECEIVE_US / BATCH_READINGS) * etx
    return np.stack([send_fixed_us, send_each_us, cycles * RECEIVE_US / up, receive_each_us], axis=-1)


def _copies(delivery: Floats) -> Ints:
    shares, which = np.unique(delivery, return_inverse=True)
    copies = np.array([beat_copies(share, _SIZING_RISK) for share in shares.tolist()], np.int64)
    return copies[which].reshape(delivery.shape)


def top_down(parents: Mapping[int, int]) -> dict[int, int]:
    """The part of a forest that hangs from its roots, in an order in which each node follows its parent."""
    children = children_of(parents)
    order = list(children[0])
    for node in order:
        order += children[node]
    return {node: parents[node] for node in order}


def _mended(previous: Mapping[int, int], links: LinkTable) -> dict[int, int]:
    """The previous parents where their links still work. Any other node takes its shortest path.

    Nodes are rehung nearest first. So a node's next hop already hangs from a root when its turn comes, and
    as it is hung, whatever still hangs from it comes along unchanged.
    """
    paths, children = links.reachable, defaultdict(list)
    for node, parent in previous.items():
        if node in paths and parent in paths and links.usable(node, parent):
            children[parent].append(node)
    parents: dict[int, int] = {}
    for node, (_, next_hop) in paths.items():
        hung = [] if node in parents else [(node, next_hop)]
        for child, parent in hung:
            parents[child] = parent
            hung += [(below, child) for below in children[child] if below not in parents and paths[below][1]]
    return parents
