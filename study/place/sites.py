"""The sites among which `place` chooses: a place and a role each, and the nodes that are there already.

A host must be close to its tags, so host sites lie over the tags and between them. Emitter sites lie over the
middles of groups of tags, and relay sites on a grid. Each spacing follows from how far such a node reaches,
so that the number of sites grows with the nodes that are needed. The sites are fixed before any layout is
sought, and the lower bound holds for every layout on them.
"""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ...common.kernels import Ints
from ...common.limits import check_limit
from ...network.legs import amplifier_db
from ...radio.propagation import NEAREST_M, Floats
from .brief import Brief

Mask = NDArray[np.bool_]

# Tuned on seeds 1 to 3 of benchmarks/floors.py, as the closest spacings at which HiGHS still proves 5%. Each
# is a share of the reach of the node that would stand there.
HOST_SPACING, RELAY_SPACING = 0.3, 0.3
EMITTER_SPACING, TAGS_AT_A_HOST = (0.9, 1.7), (2, 4)
"""The more tags a host can read, the more ways there are to trade hosts for emitters: proofs get harder."""
REGULAR_EMITTER_SPACING = 1.3
"""The least on a regular grid of tags, where a host amid four reads them all. Tuned on grids of 196 tags."""
SMALL_FLOOR_SPACING, SMALL_FLOOR_TAGS = (0.3, 1.0), (15, 100)
"""A floor with few tags is proved at once, so its sites are closer by this factor."""
EQUALLY_FAR = 1.1
"""Chosen: so close a ratio of distances is rare by chance, and allows for tags that were measured by hand."""
BESIDE_M = 0.3
"""Chosen: how far a host that gives a lone tag its carrier is from the one that reads it."""
OFF_A_WALL_M = 0.1
"""Chosen: half a thick wall."""
MAX_SITES = 200_000


@dataclass(frozen=True, eq=False)
class Sites:
    places_m: Floats
    role: NDArray[np.str_]
    cost: Floats
    given: Mask
    """Part of every layout: the nodes that are there already, and a root that is bought."""
    frame_dbm: Floats
    carrier_dbm: Floats
    """As it leaves the antenna. A relay is not counted on for carriers, so there it is -inf."""

    def __len__(self) -> int:
        return len(self.cost)

    @cached_property
    def reads(self) -> Mask:
        return np.isin(self.role, ("root", "host"))

    @cached_property
    def routes(self) -> Mask:
        return self.role != "emitter"

    @cached_property
    def fragile(self) -> Mask:
        """The nodes of which `survive_failure` lets one fail."""
        return ~self.reads

    @staticmethod
    def join(*parts: "Sites") -> "Sites":
        return Sites(*(np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(Sites)))

    def take(self, rows: Ints | Mask) -> "Sites":
        return Sites(*(getattr(self, f.name)[rows] for f in fields(Sites)))


def offered_sites(brief: Brief, hard: Mask) -> Sites:
    """The nodes that are there, first and in their order, then any new root, hosts, emitters and relays.

    Each `hard` tag gets sites of its own, as close as a node can be.
    """
    settings, on_floor = brief.settings, brief.on_floor(brief.tags_m)
    tags_m, hard_m = brief.tags_m[on_floor], brief.tags_m[hard & on_floor]
    host_reach_m, emitter_reach_m = _reaches_m(brief)
    scale = settings.spacing * np.interp(len(tags_m), SMALL_FLOOR_TAGS, SMALL_FLOOR_SPACING)
    amid_m = _amid_fours(tags_m, 1.5 * host_reach_m)
    is_regular = len(amid_m) > len(tags_m) / 2
    hosts_m = _host_places(tags_m, amid_m, host_reach_m, scale * HOST_SPACING * host_reach_m)
    hosts_m = np.unique(np.vstack([hosts_m, hard_m]).round(3), axis=0)
    alone = _neighbours(hosts_m, 1)[0][:, 0] > 2 * BESIDE_M
    if is_regular:  # or the many sites between tags would each get a second one
        alone &= KDTree(tags_m).query(hosts_m)[0] <= BESIDE_M
    beside_m = np.vstack([hosts_m[alone], hard_m])
    beside_m[:, 0] += np.where(beside_m[:, 0] < brief.corners_m[:, 0].mean(), BESIDE_M, -BESIDE_M)
    # A site with more tags than one host can read is offered several times.
    nearest = np.bincount(KDTree(hosts_m).query(tags_m)[1], minlength=len(hosts_m))
    hosts_m = np.repeat(hosts_m, np.maximum(-(-nearest // settings.tags_per_host), 1), axis=0)
    hosts_m = _above(brief, np.vstack([hosts_m, beside_m[brief.on_floor(beside_m)]]), settings.host_height_m)
    parts = [_present(brief), *_new_root(brief, hosts_m), _new_sites(brief, hosts_m, "host")]
    fragile = [_relay_sites(brief)]
    if settings.emitter_dbm is not None:
        crowd = np.mean(KDTree(tags_m).query_ball_point(tags_m, host_reach_m, return_length=True))
        spacing = max(np.interp(crowd, TAGS_AT_A_HOST, EMITTER_SPACING), REGULAR_EMITTER_SPACING * is_regular)
        pitch_m = max(scale * spacing * emitter_reach_m, NEAREST_M)
        emitters_m = np.vstack([_emitter_places(brief, tags_m, pitch_m), hard_m])
        fragile.append(_new_sites(brief, _above(brief, emitters_m, settings.emitter_height_m), "emitter"))
    # A node that may fail can have a twin at its side.
    return Sites.join(*parts, *fragile * (1 + settings.survive_failure))


def _relay_sites(brief: Brief) -> Sites:
    """A grid over the whole floor, on each storey from the lowest tag or node to the highest."""
    assert brief.present.positions_m is not None
    reach_m = float(brief.paths.link_reach_m(brief.radio.tx_power_dbm - brief.mesh_link_dbm))
    size_m = brief.corners_m[1] - brief.corners_m[0]
    counts = np.maximum(
        np.ceil(size_m / max(brief.settings.spacing * RELAY_SPACING * reach_m, 0.5)), 1
    ).astype(int)
    storeys = np.r_[brief.tags_m[:, 2], brief.present.positions_m[:, 2]] // brief.radio.floor_height_m
    heights_m = np.arange(storeys.min(), storeys.max() + 1) * brief.radio.floor_height_m
    check_limit("sites for relays on this floor", float(counts.prod()) * len(heights_m), MAX_SITES)
    grid_m = brief.corners_m[0] + (np.indices(counts).reshape(2, -1).T + 0.5) * size_m / counts
    places_m = np.vstack([np.column_stack([grid_m, np.full(len(grid_m), z_m)]) for z_m in heights_m])
    return _new_sites(brief, _above(brief, places_m, brief.settings.emitter_height_m), "relay")


def _off_the_walls(brief: Brief, places_m: Floats) -> Floats:
    """A place in a wall is moved out, to the side that the model counts it on. Nobody could tell which."""
    walls, places_m = brief.present.walls, places_m.round(3)
    for step_m in np.array([[1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0]]) * OFF_A_WALL_M:
        in_wall = walls.between(places_m, places_m + step_m / 10) > 0
        is_free = (walls.between(places_m, places_m - step_m) == 0) & brief.on_floor(places_m - step_m)
        places_m[in_wall & is_free] -= step_m
    return places_m


def _new_sites(brief: Brief, places_m: Floats, role: str) -> Sites:
    settings, node_dbm, count = brief.settings, brief.radio.tx_power_dbm, len(places_m)
    cost = {"relay": settings.relay_cost, "emitter": settings.emitter_cost}.get(role, settings.host_cost)
    emitter_dbm = (settings.emitter_dbm or 0) + brief.carrier.emitter_gain_dbi
    carrier_dbm = {"relay": -np.inf, "emitter": emitter_dbm}.get(role, node_dbm)
    columns = (role, cost, role == "root", node_dbm, carrier_dbm)
    places_m = places_m if role == "root" else _off_the_walls(brief, places_m)
    return Sites(places_m.round(3), *(np.full(count, value) for value in columns))  # to the millimetre


def _present(brief: Brief) -> Sites:
    network = brief.present
    assert network.positions_m is not None
    role = np.array([network.roles.get(name, "host") for name in network.ids], "U7")
    role[role == "root"] = "host"
    role[list(network.roots)] = "root"
    carrier_dbm = network.frame_power_dbm + amplifier_db(network, brief.carrier)
    carrier_dbm = np.select(
        [role == "relay", role == "emitter"], [-np.inf, carrier_dbm], network.frame_power_dbm
    )
    given = np.ones(len(network), bool)
    return Sites(
        network.positions_m, role, np.zeros(len(network)), given, network.frame_power_dbm, carrier_dbm
    )


def _new_root(brief: Brief, hosts_m: Floats) -> list[Sites]:
    """Where it is asked for or else, for want of any root, at the host site nearest the middle."""
    if brief.present.roots and not brief.settings.root_m:
        return []
    place_m = hosts_m[[np.linalg.norm(hosts_m - hosts_m.mean(axis=0), axis=1).argmin()]]
    place_m[0, :2] = brief.settings.root_m or _off_the_walls(brief, place_m)[0, :2]
    return [_new_sites(brief, place_m, "root")]


def _reaches_m(brief: Brief) -> tuple[float, float]:
    """How far across the floor a host and a carrier's node can be from a tag at once, sharing the budget.

    The legs are those for which the two nodes' prices over the areas that they cover are least.
    """
    settings, paths, node_dbm = brief.settings, brief.paths, brief.radio.tx_power_dbm
    across_m = np.geomspace(0.05, 1000, 200)
    hosts_m = np.column_stack([across_m, np.zeros(200), np.full(200, settings.host_height_m)])
    needed_dbm = brief.needed_dbm(paths.open_leg_db(hosts_m, np.zeros((200, 3))), node_dbm)
    if settings.emitter_dbm is None:
        carrier_dbm, height_m, cost = node_dbm, settings.host_height_m, settings.host_cost
    else:
        carrier_dbm = settings.emitter_dbm + brief.carrier.emitter_gain_dbi
        height_m, cost = settings.emitter_height_m, settings.emitter_cost
    far_m = paths.reach_m(np.minimum(carrier_dbm - needed_dbm, brief.longest_leg_db))
    far_m = np.sqrt(np.maximum(far_m**2 - height_m**2, 1e-4))
    # A host is needed for each tag at most, so a reach that holds no second tag is no worse than none.
    apart_m = np.median(_neighbours(brief.tags_m, 1)[0].clip(max=1e3))
    best = (settings.host_cost / (np.pi * across_m**2 + apart_m**2) + cost / (np.pi * far_m**2)).argmin()
    return float(across_m[best]), float(far_m[best])


def _host_places(tags_m: Floats, amid_m: Floats, reach_m: float, pitch_m: float) -> Floats:
    """Over the tags and between close ones, with one site amid those that are closer than the pitch."""
    apart_m, nearest = _neighbours(tags_m, 2)
    tag, rank = np.nonzero(apart_m < 4 * reach_m)
    between_m = (tags_m[tag] + tags_m[nearest[tag, rank]]) / 2
    places_m = _thinned(np.vstack([tags_m, amid_m, between_m]), pitch_m)
    sites, group = np.unique(KDTree(places_m).query(tags_m)[1], return_inverse=True)
    places_m[sites] = _middles(tags_m, group)
    return places_m


def _amid_fours(tags_m: Floats, most_m: float) -> Floats:
    """The places that have four tags equally far off, and within `most_m`, as on a regular grid."""
    apart_m, nearest = _neighbours(tags_m, 8)
    tag, rank = np.nonzero(apart_m <= 2 * most_m)
    middles_m = (tags_m[tag] + tags_m[nearest[tag, rank]]) / 2
    four_m = np.asarray(KDTree(tags_m).query(middles_m, 4)[0])
    is_amid = four_m[:, 3] <= np.minimum(EQUALLY_FAR * four_m[:, 0], most_m)
    return _thinned(middles_m[is_amid], NEAREST_M)


def _emitter_places(brief: Brief, tags_m: Floats, pitch_m: float) -> Floats:
    """The middle of the tags in each cell of two grids, whose cells overlap by half."""
    storey, places_m = tags_m[:, 2] // brief.radio.floor_height_m, []
    for shift in (0, 0.5):
        cells = np.column_stack(
            [((tags_m[:, :2] - brief.corners_m[0]) / (pitch_m * 2**0.5) + shift) // 1, storey]
        )
        places_m.append(_middles(tags_m, np.unique(cells, axis=0, return_inverse=True)[1]))
    return np.unique(np.vstack(places_m), axis=0)


def _neighbours(places_m: Floats, count: int) -> tuple[Floats, Ints]:
    """For each place, the distances to the nearest others, and their indices.

    A missing one is infinitely far.
    """
    apart_m, nearest = KDTree(places_m).query(places_m, count + 1)
    return np.asarray(apart_m, float)[:, 1:], np.asarray(nearest, int)[:, 1:]


def _middles(places_m: Floats, group: Ints) -> Floats:
    return np.column_stack([np.bincount(group, axis) / np.bincount(group) for axis in places_m.T])


def _thinned(places_m: Floats, pitch_m: float) -> Floats:
    """Each place in turn, unless one that was kept is within `pitch_m`."""
    dropped, tree = np.zeros(len(places_m), bool), KDTree(places_m)
    for i in range(len(places_m)):
        if not dropped[i]:
            dropped[tree.query_ball_point(places_m[i], pitch_m)] = True
            dropped[i] = False
    return places_m[~dropped]


def _above(brief: Brief, places_m: Floats, height_m: float) -> Floats:
    """These places raised by `height_m`, or lowered by it where the storey's ceiling is in the way."""
    z_m, storey_m = places_m[:, 2], brief.radio.floor_height_m
    blocked = ((z_m + height_m) // storey_m != z_m // storey_m) & (brief.radio.floor_loss_db > 0)
    return np.column_stack([places_m[:, :2], np.where(blocked, z_m - height_m, z_m + height_m)])
