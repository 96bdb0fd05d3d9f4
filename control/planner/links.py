"""The data links as the planner sees them: how well each delivers, and who may disturb whom."""

import math
from collections.abc import Collection, Mapping
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

BEST_DELIVERY = 0.9
"""No link is trusted further than this. Spare slots cost almost nothing, and a survey's sample is small."""
WORST_DELIVERY = 0.05
MOST_CANDIDATES = 16
PRIOR_PROBES = 8  # tuned on the scenarios of benchmarks/robustness.py and the k7 traces
"""A link's few probes are weighed with this many of the mean of all links that are about as strong."""


def cautious_delivery(mean: float, probes: int) -> float:
    """One standard error below the mean of a link's probes and the prior's."""
    return max(mean - math.sqrt(mean * (1 - mean) / (probes + PRIOR_PROBES)), mean / 2)


class LinkTable:
    """Nodes go by their addresses.

    Args:
        delivery: The share of frames that arrive, by sender and then by receiver. Every node is a key.
        roots: The roots that are up.
        crowded: The nodes that hear more than are listed, and so may be disturbed by any other.
    """

    def __init__(
        self,
        delivery: Mapping[int, Mapping[int, float]],
        roots: Collection[int],
        crowded: Collection[int] = (),
    ) -> None:
        self._delivery, self.roots, self.crowded = delivery, sorted(roots), set(crowded)
        self._nodes = sorted(delivery)

    def delivery(self, sender: int, receiver: int) -> float:
        return min(self._delivery[sender].get(receiver, 0.0), BEST_DELIVERY)

    def as_surveyed(self, probes: int) -> "LinkTable":
        """True links, as a controller would judge them by so many probes of each."""
        judged = {
            sender: {receiver: cautious_delivery(share, probes) for receiver, share in shares.items()}
            for sender, shares in self._delivery.items()
        }
        return LinkTable(judged, self.roots, self.crowded)

    def usable(self, a: int, b: int) -> bool:
        return b in self._costs[a]

    def etx(self, a: int, b: int) -> float:
        """The attempts that an acknowledged frame takes, on average."""
        return 1 / (self.delivery(a, b) * self.delivery(b, a))

    @cached_property
    def neighbours(self) -> dict[int, set[int]]:
        """For each node, those that it hears or that hear it."""
        near: dict[int, set[int]] = {node: set() for node in self._nodes}
        for sender, receivers in self._delivery.items():
            for receiver in receivers.keys() & near.keys():
                near[sender].add(receiver)
                near[receiver].add(sender)
        return near

    @cached_property
    def reachable(self) -> dict[int, tuple[float, int]]:
        """For each node with a path to a root, that path's cost and next node; nearest first."""
        place = {node: i for i, node in enumerate(self._nodes)}
        rows = [(place[a], place[b], cost) for a in self._nodes for b, cost in self._costs[a].items()]
        src, dst, cost = np.array(rows, float).reshape(-1, 3).T
        graph = csr_array((cost, (src.astype(np.int32), dst.astype(np.int32))), (len(place), len(place)))
        if not self.roots:
            return {}
        starts = [place[root] for root in self.roots]
        distance, before, _ = dijkstra(graph, indices=starts, min_only=True, return_predecessors=True)
        order = [i for i in np.argsort(distance, kind="stable").tolist() if np.isfinite(distance[i])]
        return {self._nodes[i]: (distance[i], self._nodes[before[i]] if before[i] >= 0 else 0) for i in order}

    def candidates(self, node: int) -> list[int]:
        """The neighbours that are worth trying as a parent. Equally good ones differ from node to node."""
        paths = self.reachable
        ranked = sorted(
            [(paths[b][0] + cost, (b - node) % 0xFFFF, b) for b, cost in self._costs[node].items()]
        )
        return [b for _, _, b in ranked[:MOST_CANDIDATES]]

    @cached_property
    def _costs(self) -> dict[int, dict[int, float]]:
        """Of the usable links: their ETX squared, so that two good ones are preferred to one poor one."""
        shares = {
            a: {b: min(share, BEST_DELIVERY) for b, share in own.items() if share >= WORST_DELIVERY}
            for a, own in self._delivery.items()
        }
        return {
            a: {b: (1 / (share * shares[b][a])) ** 2 for b, share in own.items() if a in shares.get(b, ())}
            for a, own in shares.items()
        }
