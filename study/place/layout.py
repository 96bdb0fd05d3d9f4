"""Finds a cheap layout, and a lower bound on the cost of any.

Reading the tags is a covering problem from the start. That each node reaches a root, and that no host has too
many tags, join it as rows only once a cover breaks them. So each round searches for a cover, mends it into a
layout, and adds rows that rule that cover out. Every row holds for every layout, so a bound for the rows so
far is one for the layouts.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from ...common.kernels import Ints
from ...radio.propagation import Floats
from .bound import proved
from .brief import Brief
from .covering import Covering
from .crowding import crowded_sets, hosts_of, relieved
from .mesh import SiteMesh
from .reading import Reach, as_matrix
from .sites import Mask, Sites, offered_sites

# Tuned on seeds 1 to 3 of benchmarks/floors.py: rounds times nodes, and the least and most rounds.
ROUND_WORK, ROUNDS = 400, (3, 15)
PROOFS = 4  # while the bound is not close, so many times those rounds are made, with a proof after each
FEW_NODES = 15  # a layout of this size is sought until it meets its bound
LATER_EFFORT = 0.25  # of a round after the first, which starts from the best layout so far
LAST_EFFORT = 4  # of one more search, if the bound stays far off


@dataclass(frozen=True, eq=False)
class Layout:
    sites: Sites
    used: Mask
    cost: float
    lower_bound: float
    greedy_cost: float
    host: Ints
    carrier: Ints
    """Each tag's sites, or -1."""
    margin_db: Floats
    """How far each tag's carrier is above its need, on average."""
    unserved: dict[int, str]
    """The reason, by tag."""
    hops: Floats
    """From each used site to a root."""


def find_layout(brief: Brief, seed: int) -> Layout:
    settings, rng = brief.settings, np.random.default_rng(seed)
    task = _Task(brief)
    covering, sites = task.covering, task.sites
    best = greedy = task.mended(covering.greedy(task.start))
    paid, bound = float(task.start @ sites.cost), 0.0  # a root that is bought is paid for in any case
    rounds = int(np.clip(settings.effort * ROUND_WORK / best.sum(), *ROUNDS))
    for number in range(1, PROOFS * rounds + 1):
        effort = settings.effort * (1 if number == 1 else LATER_EFFORT)
        cover = covering.improved(covering.greedy(best), sites.places_m, effort, rng)
        best = min(best, task.mended(cover), key=sites.cost.__matmul__)
        rows = task.rows_against(cover)
        if rows is None or number % rounds == 0:
            goal = float(best @ sites.cost) / (1 + settings.gap) - paid
            proof, cover = proved(covering, cover, goal, settings.effort)
            bound, best = max(bound, proof), min(best, task.mended(cover), key=sites.cost.__matmul__)
            rows = task.rows_against(cover)
            close = best @ sites.cost <= (1 + settings.gap * (best.sum() > FEW_NODES)) * (paid + bound)
            if rows is None or close:
                break
        covering = covering.plus(rows)
    if best @ sites.cost > (1 + settings.gap) * (paid + bound):  # the fault may be the layout's
        cover = covering.improved(covering.greedy(best), sites.places_m, settings.effort * LAST_EFFORT, rng)
        best = min(best, task.mended(cover), key=sites.cost.__matmul__)
    return task.described(best, paid + bound, float(greedy @ sites.cost))


class _Task:
    """The sites, the tags that can be served from them, and the rules that a layout must keep."""

    def __init__(self, brief: Brief) -> None:
        self._brief, self._most = brief, brief.settings.tags_per_host
        self._offer(np.zeros(len(brief.tags), bool))
        if not self._served.all():
            self._offer(~self._served)
        self._readable = self._served
        if not self._mesh.is_plainly_attainable(self.covering.greedy(self.start)):
            self._keep_to(self._mesh.attainable)

    def _offer(self, hard: Mask) -> None:
        self.sites = sites = offered_sites(self._brief, hard)
        self._reach, self._mesh = Reach.of(self._brief, sites), SiteMesh(self._brief, sites)
        rows = [self._reach.rows(tag) for tag in range(len(hard))]
        self._tag = np.repeat(np.arange(len(hard)), [len(own) for own in rows])
        self._reading = self._one_of([row for own in rows for row in own], self._brief.tags_m[self._tag])
        self._keep_to(np.ones(len(sites), bool))

    def _keep_to(self, allowed: Mask) -> None:
        """Leave the other sites out, and with them the tags that need those."""
        matrix = csr_array(self._reading.matrix.multiply(allowed))
        matrix.eliminate_zeros()
        reading = replace(self._reading, matrix=matrix)
        self._served = ~np.isin(np.arange(len(self._brief.tags)), self._tag[reading.short(allowed)])
        self._allowed, self._tags = allowed, np.flatnonzero(self._served)
        self.start, self.covering = self.sites.given & allowed, reading.rows(self._served[self._tag])

    def _one_of(self, rows: list[Ints], rows_m: Floats) -> Covering:
        """Rows that each ask for one of their sites: or for two, where either may fail."""
        matrix, need = as_matrix(rows, len(self.sites)), 1 + self._brief.settings.survive_failure
        matrix.data[~self.sites.fragile[matrix.indices]] = need
        return Covering(matrix, np.full(len(rows), need), self.sites.cost * ~self.sites.given, rows_m)

    def mended(self, cover: Mask) -> Mask:
        """A layout: the cover with the hosts and relays that it lacks, less any nodes that are then spare."""
        used = self._mesh.joined(relieved(self._reach, self._tags, cover, self._most, self._allowed))
        needs = self.covering.matrix @ used.astype(np.int64) - self.covering.demand
        by_site = self.covering.by_site
        for site in np.flatnonzero(used & ~self.sites.given):
            own = slice(by_site.indptr[site], by_site.indptr[site + 1])
            if (needs[by_site.indices[own]] >= by_site.data[own]).all():
                used[site] = False
                if self._mesh_is_whole(used) and not (self.sites.reads[site] and self._competing(used).size):
                    needs[by_site.indices[own]] -= by_site.data[own]
                else:
                    used[site] = True
        return used

    def _mesh_is_whole(self, used: Mask) -> bool:
        return next(self._mesh.stranded(used), None) is None

    def _competing(self, used: Mask) -> Ints:
        return self._tags[hosts_of(self._reach, self._tags, used, self._most)[1]]

    def rows_against(self, cover: Mask) -> Covering | None:
        """Rows that every layout covers and `cover` does not, if any are found."""
        moats = []
        for failed, lost in self._mesh.stranded(cover):
            needed = [
                found for group in self._mesh.groups(lost) if (found := self._needed(cover, lost, group)).size
            ]
            moats += self._mesh.moats(cover, failed, needed)
        places_m = self.sites.places_m
        rows = self._one_of([moat for moat, _ in moats], places_m[[site for _, site in moats]])
        if (competing := self._competing(cover)).size:
            for hosts, count in crowded_sets(self._reach, competing, len(cover), self._most):
                hosts = hosts[self._allowed[hosts]]
                row = as_matrix([hosts], len(cover))
                rows = rows.plus(
                    Covering(row, np.array([min(count, len(hosts))]), rows.cost, places_m[hosts[:1]])
                )
        return rows.rows(rows.short(cover)) if rows.short(cover).any() else None

    def _needed(self, cover: Mask, lost: Mask, group: Ints) -> Ints:
        """Sites of which every layout has one. `cover` has only stranded ones, and some in `group`."""
        if self.sites.given[group].any():
            return group[self.sites.given[group]][:1]
        matrix = self.covering.matrix
        rows = np.unique(self.covering.by_site[group].indices)
        rows = rows[matrix[rows] @ (cover & ~lost).astype(np.int64) == 0]
        if not len(rows):
            return group[:0]
        return matrix[[rows[np.diff(matrix.indptr)[rows].argmin()]]].indices

    def described(self, used: Mask, bound: float, greedy_cost: float) -> Layout:
        brief, count = self._brief, len(self._brief.tags)
        host, carrier, margin_db = np.full(count, -1), np.full(count, -1), np.full(count, np.nan)
        host[self._tags] = hosts_of(self._reach, self._tags, used, self._most)[0]
        for tag in np.flatnonzero(host >= 0).tolist():
            carrier[tag], spare_db = self._reach.carrier_for(tag, host[tag], used)
            margin_db[tag] = spare_db + brief.fade_margin_db
        unserved = {tag: self._why_unserved(tag) for tag in np.flatnonzero(host < 0).tolist()}
        cost, hops = float(used @ self.sites.cost), self._mesh.hops(self._mesh.among(used))
        figures = round(cost, 6), round(float(bound), 6), round(greedy_cost, 6)
        return Layout(self.sites, used | self.sites.given, *figures, host, carrier, margin_db, unserved, hops)

    def _why_unserved(self, tag: int) -> str:
        brief, sites = self._brief, self.sites
        if self._served[tag]:
            return f"every host near it has its {self._most} tags; raise place.tags_per_host"
        if self._readable[tag]:
            return "no relays can join it to a root with the fade margin; give its part of the floor a root"
        if not brief.on_floor(brief.tags_m[[tag]])[0]:
            return "it is outside the floor, and too far from any place on it"
        loss_db = brief.paths.leg_db(sites.places_m, np.broadcast_to(brief.tags_m[tag], sites.places_m.shape))
        needed_dbm = np.where(sites.reads, brief.needed_dbm(loss_db, sites.frame_dbm), np.inf)
        lack_db = needed_dbm.min() - np.delete(sites.carrier_dbm - loss_db, needed_dbm.argmin()).max()
        if lack_db <= 0:
            return "it depends on one emitter, and no second one can reach it"
        return (
            f"even the best carrier is {lack_db:.1f} dB short of its need and the {brief.fade_margin_db:g} "
            "dB fade margin; raise place.emitter_dbm, or mount the nodes closer"
        )
