"""What it takes to read each tag, as rows of a covering problem over the sites.

A tag is read by the best host that a layout has for it, if some other node's carrier is strong enough for
that host. List the tag's host sites from best to worst. Then for each of them one of two things must hold: a
better host site is used, or a carrier site that is strong enough for this one is. Last, some host site must
be used. Each of these is a row that says "at least one of these sites", and together they say exactly that
the tag is read. No variable for a pair of sites is needed.
"""

from dataclasses import dataclass
from itertools import chain

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from ...common.kernels import Ints
from ...common.limits import check_limit
from ...radio.propagation import Floats
from .brief import Brief
from .sites import Mask, Sites

MAX_ENTRIES = 30_000_000


@dataclass(frozen=True, eq=False)
class Reach:
    """For each tag, its host sites and its carrier sites, both best first."""

    hosts: list[Ints]
    needed_dbm: list[Floats]
    """What each host site needs of a carrier, with the fade margin."""
    carriers: list[Ints]
    level_dbm: list[Floats]
    """What each carrier site gives at the tag."""

    @classmethod
    def of(cls, brief: Brief, sites: Sites) -> "Reach":
        paths, tags_m = brief.paths, brief.tags_m
        # Nothing counts that could not serve even with the best conceivable partner.
        least_dbm = brief.needed_dbm(
            paths.open_leg_db(np.zeros((1, 3)), np.zeros((1, 3))), sites.frame_dbm.max()
        )
        parts = []
        for power_dbm in np.unique(sites.carrier_dbm[sites.carrier_dbm > -np.inf]):
            radius_m = paths.reach_m(np.minimum(power_dbm - least_dbm, brief.longest_leg_db))
            parts.append(_within(tags_m, sites, sites.carrier_dbm == power_dbm, radius_m))
        tag, site = np.hstack(parts)
        leg_db = paths.leg_db(sites.places_m[site], tags_m[tag])
        level_dbm = np.where(leg_db <= brief.longest_leg_db, sites.carrier_dbm[site] - leg_db, -np.inf)
        carriers, levels = _ranked(tag, site, -level_dbm, len(tags_m))
        best_dbm = np.array([-level[0] if len(level) else -np.inf for level in levels])

        losses_db = np.arange(0, 200, 0.1)
        bearable = np.searchsorted(brief.needed_dbm(losses_db, sites.frame_dbm.max()), best_dbm, side="right")
        tag, site = _within(tags_m, sites, sites.reads, paths.reach_m(np.r_[losses_db, 200][bearable]))
        needed_dbm = brief.needed_dbm(paths.leg_db(sites.places_m[site], tags_m[tag]), sites.frame_dbm[site])
        hosts, needs = _ranked(
            tag, site, np.where(needed_dbm <= best_dbm[tag], needed_dbm, np.inf), len(tags_m)
        )
        return cls(hosts, needs, carriers, [-level for level in levels])

    def rows(self, tag: int) -> list[Ints]:
        """The sites of each of a tag's rows, without those that an earlier row implies."""
        hosts, carriers = self.hosts[tag], self.carriers[tag]
        strong = np.searchsorted(-self.level_dbm[tag], -self.needed_dbm[tag], side="right").tolist()
        rank = {site: i for i, site in enumerate(carriers[: strong[0]].tolist())} if strong else {}
        rows = []
        for k, (host, count) in enumerate(zip(hosts.tolist(), strong, strict=True)):
            if k == 0 or count < strong[k - 1] or rank.get(host, count) < count:
                others = carriers[:count]
                rows.append(np.union1d(hosts[:k], others[others != host]))
        return [*rows, np.sort(hosts)]

    def able_hosts(self, tag: int, used: Mask) -> Ints:
        """The tag's host sites, used or not and best first, for which a layout has a good carrier."""
        hosts, on = self.hosts[tag], np.flatnonzero(used[self.carriers[tag]])[:2]
        if not len(on):
            return hosts[:0]
        first_dbm, second_dbm = (*self.level_dbm[tag][on], -np.inf)[:2]
        return hosts[
            np.where(hosts == self.carriers[tag][on[0]], second_dbm, first_dbm) >= self.needed_dbm[tag]
        ]

    def carrier_for(self, tag: int, host: int, used: Mask) -> tuple[int, float]:
        """The layout's best carrier for one of the `able_hosts`, and what it has beyond the fade margin."""
        best = (used[self.carriers[tag]] & (self.carriers[tag] != host)).argmax()
        spare_db = self.level_dbm[tag][best] - self.needed_dbm[tag][self.hosts[tag] == host][0]
        return int(self.carriers[tag][best]), float(spare_db)


def as_matrix(rows: list[Ints], sites: int) -> csr_array:
    """A 1 for each site of each row."""
    start = np.cumsum([0, *map(len, rows)])
    check_limit(
        "entries in the placement problem, which a larger place.spacing lowers,", start[-1], MAX_ENTRIES
    )
    items = np.concatenate([np.zeros(0, np.int64), *rows])
    return csr_array((np.ones(len(items), np.int64), items, start), shape=(len(rows), sites))


def _within(tags_m: Floats, sites: Sites, kind: Mask, radius_m: Floats) -> np.ndarray:
    """Each tag with each site of a kind that is within its radius, as two rows."""
    numbers = np.flatnonzero(kind)
    tree, radius_m = KDTree(sites.places_m[numbers]), np.broadcast_to(radius_m, len(tags_m))
    counts = tree.query_ball_point(tags_m, radius_m, return_length=True)
    check_limit("pairs of a tag and a site within reach of it", int(counts.sum()), MAX_ENTRIES)
    found = np.fromiter(chain.from_iterable(tree.query_ball_point(tags_m, radius_m)), np.int64)
    return np.vstack([np.repeat(np.arange(len(tags_m)), counts), numbers[found]])


def _ranked(tag: Ints, site: Ints, badness: Floats, tags: int) -> tuple[list[Ints], list[Floats]]:
    """Each tag's sites of finite `badness`, least first, and that badness."""
    order = np.lexsort((site, badness, tag))
    order = order[np.isfinite(badness[order])]
    ends = np.searchsorted(tag[order], np.arange(1, tags))
    return np.split(site[order], ends), np.split(badness[order], ends)
