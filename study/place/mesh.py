"""Whether a layout's nodes reach a root, the relays that make them, and rows that any such layout must cover.

Count the unused sites on a path. If the best path from a root to a stranded node has three, then the unused
sites that are one, two or three such steps from that node form three *moats* around it. Every path must cross
each moat, so "at least one site of this moat" is a row for the covering problem, and the lower bound stays
true. The moats around the roots are added as well.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, dijkstra
from scipy.spatial import KDTree

from ...common.errors import TagloomError
from ...common.kernels import Ints
from ...common.limits import MAX_LINKS, check_limit
from ...radio.propagation import Floats
from .brief import Brief
from .sites import Mask, Sites

NEAREST_PARENTS = 8
_HOP = 1e-9  # the cost of a step to a node that is paid for: a sparse graph cannot hold a 0


class SiteMesh:
    def __init__(self, brief: Brief, sites: Sites) -> None:
        self._brief, self._sites = brief, sites
        self._roots = np.flatnonzero(sites.role == "root")

    @cached_property
    def graph(self) -> csr_array:
        """From parent to child, between all sites. It is large, and needed only once a node is stranded."""
        return self.among(np.ones(len(self._sites), bool))

    @cached_property
    def attainable(self) -> Mask:
        """The sites that would reach a root if every site were used."""
        return self.hops(self.graph) < np.inf

    def is_plainly_attainable(self, used: Mask) -> bool:
        """Whether these nodes reach a root, and all other sites but relays hear one. It spares `graph`."""
        if next(self.stranded(used), None):
            return False
        sites, parents = self._sites, np.flatnonzero(used & self._sites.routes)
        others = np.flatnonzero(sites.role != "relay")
        count = min(NEAREST_PARENTS, len(parents))
        nearest = parents[KDTree(sites.places_m[parents]).query(sites.places_m[others], count)[1]]
        return bool(
            self._are_good(np.repeat(others, count), nearest.ravel()).reshape(-1, count).any(axis=1).all()
        )

    def _are_good(self, a: Ints, b: Ints) -> Mask:
        brief, sites = self._brief, self._sites
        a_m, b_m = sites.places_m[a], sites.places_m[b]
        weaker_dbm = np.minimum(sites.frame_dbm[a], sites.frame_dbm[b]) - brief.paths.link_db(a_m, b_m)
        return (weaker_dbm >= brief.mesh_link_dbm) & brief.paths.in_range(a_m, b_m)

    def among(self, used: Mask) -> csr_array:
        """The links between these sites that have the fade margin both ways. No emitter is a parent."""
        brief, sites, nodes = self._brief, self._sites, np.flatnonzero(used)
        tree = KDTree(sites.places_m[nodes])
        reach_m = brief.paths.link_reach_m(sites.frame_dbm.max() - brief.mesh_link_dbm)
        if len(nodes) ** 2 > MAX_LINKS:
            check_limit(
                "pairs of sites within reach of each other", tree.count_neighbors(tree, reach_m), MAX_LINKS
            )
        a, b = nodes[tree.query_pairs(reach_m, output_type="ndarray")].T
        good = self._are_good(a, b)
        parent, child = np.r_[a[good], b[good]], np.r_[b[good], a[good]]
        ends = parent[sites.routes[parent]].astype(np.int32), child[sites.routes[parent]].astype(np.int32)
        return csr_array((np.ones(len(ends[0])), ends), shape=(len(sites), len(sites)))

    def hops(self, links: csr_array, failed: int | None = None) -> Floats:
        return self._distances(links, np.ones(len(self._sites)), self._roots, failed)[0]

    def stranded(self, used: Mask) -> Iterator[tuple[int | None, Mask]]:
        """The nodes without a path: as things stand or, if there are none, after each relay's failure."""
        links = self.among(used)
        if (lost := used & (self.hops(links) == np.inf)).any():
            yield None, lost
        elif self._brief.settings.survive_failure:
            for relay in np.flatnonzero(used & (self._sites.role == "relay")).tolist():
                lost = used & (self.hops(links, relay) == np.inf)
                lost[relay] = False
                if lost.any():
                    yield relay, lost

    def joined(self, used: Mask) -> Mask:
        """`used` with the cheapest path to the nearest stranded node added, again and again."""
        used = used.copy()
        while case := next(self.stranded(used), None):
            failed, lost = case
            while True:
                cost, before = self._distances(
                    self.graph, self._sites.cost * ~used + _HOP, self._roots, failed
                )
                lost &= cost >= self._sites.cost[~used].min(initial=np.inf)
                if not lost.any():
                    break
                node = int(np.flatnonzero(lost)[cost[lost].argmin()])
                if cost[node] == np.inf:
                    x_m, y_m, _ = self._sites.places_m[failed]
                    raise TagloomError(
                        f"no path leads around the relay at {x_m:g}, {y_m:g}; lower place.spacing, "
                        "or put a second relay there"
                    )
                while node >= 0:
                    used[node], node = True, before[node]
        return used

    def moats(self, used: Mask, failed: int | None, needed: list[Ints]) -> Iterator[tuple[Ints, int]]:
        """Sets of sites of which any layout has one, each with a site that it surrounds.

        Any layout has a node in each set of `needed`, and this one has none there that reaches a root.
        """
        unused = ~used & self.attainable
        unused[[] if failed is None else failed] = True
        steps, backward = unused.astype(np.float64) + _HOP, csr_array(self.graph.T)
        outward = self._distances(self.graph, steps, self._roots)[0].round()
        for sites in needed:
            # The nearest of the sites counts too, so the search starts from the used ones and at the others.
            inward = np.minimum(
                *(
                    self._distances(backward, steps, sites[unused[sites] == own])[0].round() + own
                    for own in (0, 1)
                )
            )
            for step in range(1, int(outward[sites].min()) + 1):
                yield self._first_met(self.graph, self._roots, unused & (inward == step)), int(sites[0])
                yield self._first_met(backward, sites, unused & (outward == step)), int(sites[0])

    def _first_met(self, links: csr_array, sources: Ints, moat: Mask) -> Ints:
        """The sites of a moat that a path from `sources` can meet first.

        They are a moat too, and a tighter one.
        """
        before = self._distances(links, np.where(moat, np.inf, 1.0), sources[~moat[sources]])[0] < np.inf
        met = links.T @ before > 0
        met[sources] = True
        return np.flatnonzero(moat & met)

    def groups(self, lost: Mask) -> list[Ints]:
        """Stranded nodes, by which of them hear each other."""
        label = connected_components(self.among(lost), directed=False)[1]
        return [np.flatnonzero(lost & (label == group)) for group in np.unique(label[lost])]

    def _distances(
        self, links: csr_array, entering: np.ndarray, sources: Ints, failed: int | None = None
    ) -> tuple[Floats, Ints]:
        """The least sum of `entering` over the sites after a source, and each site's last but one."""
        if not len(sources):
            return np.full(len(entering), np.inf), np.full(len(entering), -1)
        entering = np.where(np.arange(len(entering)) == failed, np.inf, entering)
        weighted = csr_array((entering[links.indices], links.indices, links.indptr), shape=links.shape)
        return dijkstra(weighted, indices=sources, min_only=True, return_predecessors=True)[:2]
