"""The routes by which commands go down a planned network. They need not follow the tree, so they outlive it.

A route is a shortest path over all that is known to carry frames. From the best evidence down, that is:

* the surveyed links;
* the last hop that each node names, which is all there is at first;
* for a node that has not reported and does not answer, the neighbours that have heard its probes.

Links of a route that failed are doubted, so that the next try goes another way.
"""

from collections import Counter
from collections.abc import Mapping
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from .node_state import NodeRecord
from .topology import OVERHEARERS, Pair, Topology

# Costs are ETX squared. Tuned on the scenarios of benchmarks/robustness.py.
LEAST_GUESSED_COST = 4.0
"""Of a link that is not measured. It costs twice as much as a typical one that is, and at least this."""
FORMER_HOP_FACTOR, REFUTED_FACTOR = 10, 1000
"""For a last hop that its node has given up, and for one that a survey has found to be of no use."""
OVERHEARD_FACTOR = 0.4
"""For a link over which one end has heard the other well, in a survey that is still being gathered."""
DOUBT_COST = 1.0
"""Each failure adds this share of a link's cost."""
SUSPECT_COST, DOWN_COST = 1e4, 1e7
"""For passing through such a node. A route is never ruled out, so that a node can be found to be back."""
REFRESH_SLOTS = 100
"""Routes that could be better are searched anew so often, or after a slot for each node if that is longer."""


class Paths:
    def __init__(self, nodes: Mapping[int, NodeRecord], topology: Topology) -> None:
        self._nodes, self._topology = nodes, topology
        self.suspects: set[int] = set()
        self._named: dict[Pair, float] = {}  # the last hops, each with the factor on its cost
        self._last_hops: dict[int, int] = {}
        self._overheard: dict[Pair, float] = {}  # the same, from the reports of a survey under way
        self._overhearers: Counter[tuple[int, bool]] = Counter()  # by node, of strong and of weak links
        self._doubts: Counter[Pair] = Counter()
        self._before: dict[int, int] = {}  # each node's previous hop; 0 for a root
        self._routes: dict[int, list[int]] = {}  # as far as asked since then
        self._found_asn, self._stale, self._wrong = 0, False, False

    def report(self, address: int, last_hop: int) -> bool:
        """A node says through whom it sends. Returns whether that is news."""
        if (old := self._last_hops.get(address)) == last_hop:
            return False
        if old:
            self._named[old, address] = FORMER_HOP_FACTOR
        if last_hop:
            self._named[last_hop, address] = 1
        self._last_hops[address], self._stale = last_hop, True
        self._wrong |= not last_hop
        if old and address not in self._before:
            self._routes.clear()
        return True

    def overhear(self, listener: int, address: int, is_weak: bool) -> None:
        """`listener` has reported the probes of `address`. The first few to do so are nearest to a root."""
        if self._overhearers[address, is_weak] < OVERHEARERS and (listener, address) not in self._overheard:
            self._overhearers[address, is_weak] += 1
            self._overheard[listener, address], self._stale = 1 if is_weak else OVERHEARD_FACTOR, True
            self._extend(address, listener)

    def forget_overheard(self) -> None:
        """The survey is over, and its links are known from both ends."""
        self._overheard.clear()
        self._overhearers.clear()

    def changed(self) -> None:
        """Links or nodes have changed, and no route may be used before that is taken into account."""
        self._wrong = True

    def doubt(self, route: list[int]) -> None:
        self._doubts.update(pairwise(route))
        self._stale = True

    def trust(self, route: list[int]) -> None:
        for link in pairwise(route):
            self._stale |= self._doubts.pop(link, None) is not None

    def route(self, address: int, asn: int) -> list[int]:
        """From a root to `address`, both included; empty if none is known."""
        refresh_asn = self._found_asn + max(REFRESH_SLOTS, len(self._nodes))
        if self._wrong or (self._stale and asn >= refresh_asn):
            self._find()
            self._found_asn, self._stale, self._wrong = asn, False, False
            self._routes.clear()
        if not self._routes.get(address):
            self._routes[address] = self._follow_back(address)
        return self._routes[address]

    def _extend(self, address: int, last_hop: int) -> None:
        """A node without a route takes this one until the next search."""
        if address not in self._before and last_hop in self._before:
            self._before[address] = last_hop

    def _follow_back(self, address: int) -> list[int]:
        route: dict[int, None] = {}
        while address:
            # A node that has appeared since the last search is reached by the hop that it names.
            before = self._before.get(address, self._last_hops.get(address) or None)
            if before is None or address in route:
                return []
            route[address] = None
            address = before
        return list(reversed(route))

    def _find(self) -> None:
        size, nodes = 1 + max(self._nodes), self._nodes
        src, dst, cost = self._topology.link_costs
        more_src, more_dst, more_cost = np.array(self._guessed_links(), float).reshape(-1, 3).T
        more_cost *= max(LEAST_GUESSED_COST, 2 * self._topology.typical_link_cost)
        # Address 0 stands for the controller, from which each root is one step.
        roots = np.array([address for address, node in nodes.items() if node.is_root])
        src = np.concatenate([src, more_src, np.zeros(len(roots))]).astype(np.int32)
        dst = np.concatenate([dst, more_dst, roots]).astype(np.int32)
        cost = np.concatenate([cost, more_cost, np.ones(len(roots))])
        if self._doubts:
            keys, failures = np.array([(a << 16 | b, n) for (a, b), n in sorted(self._doubts.items())]).T
            wanted = src.astype(np.int64) << 16 | dst
            at = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
            cost *= 1 + DOUBT_COST * failures[at] * (keys[at] == wanted)
        toll = np.full(0x10000, np.inf)  # for leaving a node; a stranger relays nothing
        toll[0] = 0
        for address, node in nodes.items():
            toll[address] = DOWN_COST * (not node.up) + SUSPECT_COST * (address in self.suspects)
        usable = np.isfinite(toll[src]) & (dst < size) & (np.isin(dst, roots) == (src == 0))
        graph = csr_array(((cost + toll[src])[usable], (src[usable], dst[usable])), (size, size))
        before = dijkstra(graph, indices=0, return_predecessors=True)[1]
        self._before = {address: int(before[address]) for address in nodes if before[address] >= 0}

    def _guessed_links(self) -> list[tuple[int, int, float]]:
        """Those that no survey has found to work, each with the factor on its cost."""
        surveyed = self._topology.heard.keys() - self._topology.full  # a full table leaves good links out
        working = self._topology.measured_pairs
        hard_to_reach = {address for address, node in self._nodes.items() if node.commands.misses}
        factors = self._named | {
            link: 1 for link in self._topology.overheard_links if link[1] in hard_to_reach
        }
        factors |= self._overheard
        return [
            (a, b, REFUTED_FACTOR if a in surveyed and b in surveyed else factor)
            for (a, b), factor in factors.items()
            if (a, b) not in working
        ]
