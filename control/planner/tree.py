"""The tree along which readings climb, chosen for the weakest battery.

A node's *wear* is its radio time in a period times its wear rate, which is 0 on mains. The search lowers the
sum of wear to the power `WEAR_EXPONENT`: that is ruled by the most worn nodes, and still counts all the
others. It starts from the previous tree or from shortest paths, and moves one node at a time, with its
subtree, to the parent that lowers the sum most. Radio time is linear in the readings carried, so a move
changes only the nodes on the old and the new path, up to where they meet.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import accumulate

from ...wire.control import BATCH_READINGS
from .. import slots
from ..config import Config
from .airtime import BEAT_US, IDLE_US, READING_US, RECEIVE_US, SEND_US, beat_copies, cycles_in
from .links import LinkTable
from .transfers import children_of

# Tuned on the networks of benchmarks/energy.py, but for the last three, which follow from limits.
WEAR_EXPONENT = 4
MAINS_WEAR_RATE = 0.02
"""What a mains node counts for, so that it too prefers good links and few hops."""
POOR_LINK_US = 1000
"""Charged for the square of a link's ETX: a poor link is also the likelier to be misjudged, or to fail."""
PASSES = 6
FIRST_GAIN, REPAIR_GAIN = 0.001, 0.5
"""A move must lower the sum by this share of a typical node's part. In a repair each move costs tables."""
MOST_CHILDREN = 16
ROOT_SHARE = 0.4
"""Of a cycle's slots, a root's children may take about this much."""
DEEPENING_HOPS = 30
"""No move makes a path longer than this."""
_SIZING_RISK = 1e-4

_Effect = tuple[int, float, float]
"""A node on a path, and what a move adds to its radio time: for receiving alone, and with sending on."""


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
        self._links, self._cycles = links, cycles_in(config.reading.period_s)
        self._beats = self._cycles * config.beats_in(config.reading.period_s / self._cycles)
        self._wear_rate = {node: rate or MAINS_WEAR_RATE for node, rate in wear_rate.items()}
        self._gain = REPAIR_GAIN if previous else FIRST_GAIN
        self._root_slots = ROOT_SHARE * slots.planned_slots(config.plan(), 1)
        self.parents = _mended(previous, links)
        self._candidates = {node: links.candidates(node) for node, parent in self.parents.items() if parent}
        self._load = dict(readings)
        """The readings that each node sends up in a period: its own and its subtree's."""
        self._children: defaultdict[int, set[int]] = defaultdict(set)
        self._price, self._copies = cache(self._find_price), cache(self._find_copies)
        self._relaying_us: defaultdict[int, float] = defaultdict(float)
        self._own_us: Mapping[int, float] = {}
        for node, parent in reversed(self.parents.items()):
            if parent:
                self._load[parent] += self._load[node]
                self._children[parent].add(node)
                _, _, receive_fixed_us, receive_us = self._price(node, parent)
                self._relaying_us[node] += self._sending_us(node, parent)
                self._relaying_us[parent] += receive_fixed_us + receive_us * self._load[node]
        for node in self.parents:
            self._relaying_us[node] += self._beat_us(node, self._children[node])

    def relaying_us(self, node: int) -> float:
        """The node's radio time in a period for windows and for sending the beat."""
        return self._relaying_us[node]

    def improve(self, own_us: Mapping[int, float]) -> None:
        """Search, given each node's radio time in a period for all that does not depend on the tree."""
        self._own_us = own_us
        wear = sorted(self._wear_rate[n] * (own_us[n] + self._relaying_us[n]) for n in self.parents)
        least_gain = self._gain * wear[len(wear) // 2] ** WEAR_EXPONENT if wear else 0
        for _ in range(PASSES):
            if not sum(self._move(node, least_gain) for node in self._candidates):
                break
        self.parents = top_down(self.parents)

    def _move(self, node: int, least_gain: float) -> bool:
        old = self.parents[node]
        # A parent with too many children must lose this one, whatever that costs.
        best_change = float("inf") if self._is_over_full(old, 0) else -least_gain
        leaving = list(self._effects(node, old, -1))
        places = {above: place for place, (above, _, _) in enumerate(leaving)}
        below = [0.0, *accumulate(self._more_wear(above, whole_us) for above, _, whole_us in leaving)]
        old_sending_us, best = self._sending_us(node, old), None
        for parent in self._candidates[node]:
            if parent == old or self._is_over_full(parent, 1):
                continue
            change, hops = self._more_wear(node, self._sending_us(node, parent) - old_sending_us), 0
            for above, receiving_us, whole_us in self._effects(node, parent, 1):
                if above == node:
                    change = float("inf")  # the parent is its own descendant
                    break
                if (place := places.get(above)) is not None:  # from here on, the paths are the same
                    change += below[place] + self._more_wear(above, receiving_us + leaving[place][1])
                    hops += len(leaving) - place
                    break
                change, hops = change + self._more_wear(above, whole_us), hops + 1
            else:
                change += below[-1]
            if change < best_change and hops <= max(len(leaving), DEEPENING_HOPS):
                best_change, best = change, parent
        if best is not None:
            self._hang(node, old, -1)
            self._hang(node, best, 1)
        return best is not None

    def _effects(self, node: int, parent: int, sign: int) -> Iterator[_Effect]:
        """What hanging `node` from `parent` does to each node up to the root. A `sign` of -1 takes it off."""
        load, children = sign * self._load[node], self._children[parent]
        _, _, receive_fixed_us, receive_us = self._price(node, parent)
        beat_us = self._beat_us(parent, children ^ {node}) - self._beat_us(parent, children)
        receiving_us = sign * receive_fixed_us + load * receive_us + beat_us
        while above := self.parents[parent]:
            _, send_us, _, receive_us = self._price(parent, above)
            yield parent, receiving_us, receiving_us + load * send_us
            parent, receiving_us = above, load * receive_us
        yield parent, receiving_us, receiving_us

    def _hang(self, node: int, parent: int, sign: int) -> None:
        self._relaying_us[node] += sign * self._sending_us(node, parent)
        for above, _, whole_us in self._effects(node, parent, sign):
            self._relaying_us[above] += whole_us
            self._load[above] += sign * self._load[node]
        self._children[parent] ^= {node}
        self.parents[node] = parent

    def _sending_us(self, child: int, parent: int) -> float:
        send_fixed_us, send_us, _, _ = self._price(child, parent)
        return send_fixed_us + send_us * self._load[child]

    def _find_price(self, child: int, parent: int) -> tuple[float, float, float, float]:
        """A link's cost to the child and to the parent: for each, a fixed part and one for each reading."""
        etx, up = self._links.etx(child, parent), self._links.delivery(child, parent)
        missed_beats_us = self._beats * IDLE_US * (1 / self._links.delivery(parent, child) - 1)
        return (
            self._cycles * (SEND_US * etx + POOR_LINK_US * etx**2) + missed_beats_us,
            (READING_US + SEND_US / BATCH_READINGS) * etx,
            self._cycles * RECEIVE_US / up,
            (READING_US + RECEIVE_US / BATCH_READINGS) * etx,
        )

    def _beat_us(self, parent: int, children: set[int]) -> float:
        if not children or not self.parents[parent]:
            return 0.0  # a root's beat is sent in any case
        return self._beats * BEAT_US * max([self._copies(parent, child) for child in children])

    def _find_copies(self, parent: int, child: int) -> int:
        return beat_copies(self._links.delivery(parent, child), _SIZING_RISK)

    def _is_over_full(self, parent: int, more: int) -> bool:
        children = self._children[parent]
        if self.parents[parent] or len(children) + more <= MOST_CHILDREN:
            return len(children) + more > MOST_CHILDREN
        typical = self._links.delivery(next(iter(children)), parent)
        return (len(children) + more) * (beat_copies(typical, _SIZING_RISK) + 2) > self._root_slots

    def _more_wear(self, node: int, more_us: float) -> float:
        """What so much more radio time adds to the node's part of the sum."""
        rate, spent_us = self._wear_rate[node], self._own_us[node] + self._relaying_us[node]
        return (rate * (spent_us + more_us)) ** WEAR_EXPONENT - (rate * spent_us) ** WEAR_EXPONENT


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
