"""Networks made from positions and a propagation model, and tags placed at random."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import scipy  # loads `spatial` when it is used, which the motes' process is spared
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from ..common.errors import InputError
from ..common.limits import MAX_LINKS, MAX_NODES, MAX_TAGS, check_limit
from ..radio import propagation
from ..radio.propagation import Floats
from ..radio.settings import DEFAULT_RADIO, RadioSettings
from .model import ALL_CHANNELS, NO_LINKS, Links, Network, Tags
from .topology import subnetwork, with_central_root

__all__ = [
    "grid_network",
    "links_after_move",
    "network_from_positions",
    "random_network",
    "random_tags",
    "subnetwork",
]

_BATCH_PAIRS = 50_000  # chosen; it affects only speed and memory
THESIS_RANGE_M = 50.0
THESIS_AREA_PER_NODE_M2 = 100**2 / 12
REDRAW_UP_TO_NODES = 2000
_TAG_STREAM = 1  # keeps hosts independent of positions drawn from the same seed


def random_network(nodes: int, seed: int = 0, radio: RadioSettings = DEFAULT_RADIO) -> Network:
    """The thesis's generator: `nodes` uniform in a square, 12 to a hectare, redrawn until connected at 50 m.

    Above 2,000 nodes few draws are connected, so there is one draw, and its isolated nodes are dropped.
    The root is the node nearest the middle, within the largest component.

    Args:
        nodes: How many to place.
        seed: Fixes the positions, and any shadowing.
        radio: The board, its power, and the propagation model for links that come from positions.

    Returns:
        The network, with ids from 1.

    Raises:
        InputError: A size is below 1, or beyond the limit.

    Example:
        >>> len(random_network(20, seed=1))
        20
    """
    _check_size(nodes)
    rng = np.random.default_rng(seed)
    side_m = math.sqrt(nodes * THESIS_AREA_PER_NODE_M2)
    while True:
        places = rng.uniform(0, side_m, (nodes, 2))
        a, b = scipy.spatial.KDTree(places).query_pairs(THESIS_RANGE_M, output_type="ndarray").T
        graph = coo_array((np.ones(len(a)), (a, b)), shape=(nodes, nodes))
        components, labels = connected_components(graph, directed=False)
        if components == 1 or nodes > REDRAW_UP_TO_NODES:
            break
    sizes = np.bincount(labels)[labels]
    kept = sizes >= min(2, nodes)
    off_centre_m = np.where(sizes == sizes.max(), np.linalg.norm(places - side_m / 2, axis=1), np.inf)
    root = int(off_centre_m[kept].argmin())
    return _modelled(_numbered(int(kept.sum())), places[kept], _model(radio, "unit-disk"), seed, root)


def grid_network(
    columns: int,
    rows: int,
    pitch_m: float = 30.0,
    radio: RadioSettings = DEFAULT_RADIO,
    *,
    floors: int = 1,
    seed: int = 0,
) -> Network:
    """A grid whose middle node is the root, with id 1 and index 0. The others count from 2, row by row.

    Args:
        columns: Nodes in a row.
        rows: Rows on a floor.
        pitch_m: The distance between neighbours.
        radio: The board, its power, and the propagation model for links that come from positions.
        floors: Copies of the grid above each other, `radio.floor_height_m` apart.
        seed: Fixes any shadowing.

    Returns:
        The network, with positions.

    Raises:
        InputError: A size is below 1, or beyond the limit.

    Example:
        >>> grid_network(3, 1).ids
        ('1', '2', '3')
    """
    if min(columns, rows, floors) < 1 or not pitch_m > 0:
        raise InputError(f"a grid of {columns} x {rows} x {floors} at {pitch_m} m needs positive sizes")
    _check_size(columns * rows * floors)
    floor, row, column = np.indices((floors, rows, columns)).reshape(3, -1)
    # Half a floor up, so that rounding never puts a node on the floor below.
    height_m = (floor + 0.5) * radio.floor_height_m if floors > 1 else np.zeros(len(floor))
    places = np.column_stack([column * pitch_m, row * pitch_m, height_m])
    root = (floors // 2 * rows + rows // 2) * columns + columns // 2
    places = np.vstack([places[root], np.delete(places, root, axis=0)], dtype=np.float64)
    return _modelled(_numbered(len(places)), places, _model(radio, "unit-disk"), seed, 0)


def network_from_positions(
    ids: Sequence[str], positions_m: ArrayLike, radio: RadioSettings = DEFAULT_RADIO, seed: int = 0
) -> Network:
    """Nodes at these rows of x, y or x, y, z, linked by `radio.model` (log-distance by default)."""
    _check_size(len(ids))
    places = np.asarray(positions_m, dtype=np.float64)
    if places.shape not in ((len(ids), 2), (len(ids), 3)) or not np.isfinite(places).all():
        raise InputError(f"each of the {len(ids)} nodes needs a finite x and y, and may have a z")
    if len(set(ids)) < len(ids):
        raise InputError("two nodes share an id; give each its own")
    return with_central_root(_modelled(tuple(ids), places, _model(radio, "log-distance"), seed, 0))


def links_after_move(network: Network, positions_m: Floats, *moved: int) -> Links:
    """Every link from and to the `moved` nodes when all stand at `positions_m`. They replace the old ones."""
    if network.radio.model is None:
        raise InputError(
            f"node {network.ids[moved[0]]} cannot move, since its links are measured; "
            "use a network made from positions, or fade its links"
        )
    movers = np.array(moved)
    near = scipy.spatial.KDTree(positions_m[movers]).sparse_distance_matrix(
        scipy.spatial.KDTree(positions_m), _reach_m(_loudest(network)), output_type="ndarray"
    )
    a, b = movers[near["i"]], near["j"]
    once = (a < b) | ~np.isin(b, movers)  # two movers find each other, and each finds itself
    return _links_of_pairs(replace(network, positions_m=positions_m), a[once], b[once])


def modelled_links(network: Network) -> Links:
    """All links of a network with positions and a model, through its walls and at each node's own power."""
    positions_m = network.positions_m
    assert positions_m is not None
    tree, reach_m = scipy.spatial.KDTree(positions_m), _reach_m(_loudest(network))
    if len(network) ** 2 > MAX_LINKS:
        sample = positions_m[np.random.default_rng(0).integers(len(network), size=200)]
        in_reach = np.mean(tree.query_ball_point(sample, reach_m, return_length=True)) - 1
        check_limit(f"pairs of nodes within the radio's {reach_m:.0f} m", in_reach * len(network), MAX_LINKS)
    return _links_of_pairs(network, *tree.query_pairs(reach_m, output_type="ndarray").T)


def _links_of_pairs(network: Network, a: NDArray[np.intp], b: NDArray[np.intp]) -> Links:
    """Both directions of each pair, in order of sender and listener."""
    radio = _loudest(network)
    batches = (slice(start, start + _BATCH_PAIRS) for start in range(0, len(a), _BATCH_PAIRS))
    parts = (links for rows in batches for links in _both_ways(network, radio, a[rows], b[rows]))
    links = Links.join([NO_LINKS, *parts])
    return links.take(np.argsort(links.src.astype(np.int64) << 32 | links.dst))


def _both_ways(
    network: Network, radio: RadioSettings, a: NDArray[np.intp], b: NDArray[np.intp]
) -> Iterator[Links]:
    """The links from `a` to `b`, and then those back. `radio` is the loudest node's."""
    positions_m = network.positions_m
    assert positions_m is not None
    forth = links_between(a, b, positions_m, radio, network.seed)
    both = forth, replace(forth, src=forth.dst, dst=forth.src)
    if not len(network.walls) and not network.powers_dbm:
        yield from both
        return
    walls_db = network.walls.between(positions_m[forth.src], positions_m[forth.dst])
    for links in both:
        gain_db = network.frame_power_dbm[links.src] - radio.tx_power_dbm - walls_db
        rssi_dbm, pdr = propagation.after_gain(links.rssi_dbm, links.pdr, gain_db, radio)
        links = replace(links, rssi_dbm=rssi_dbm, pdr=pdr)
        yield links if propagation.model_of(radio).has_edge else links.take(rssi_dbm >= radio.weakest_dbm)


def _loudest(network: Network) -> RadioSettings:
    """The radio at the power of the loudest node, from which every other link follows by a loss."""
    return network.radio.model_copy(update={"tx_power_dbm": float(network.frame_power_dbm.max())})


def random_tags(network: Network, count: int, seed: int = 0) -> Tags:
    """Tags t1, t2, ... on hosts drawn uniformly, with replacement.

    Args:
        network: Whose nodes are the hosts.
        count: How many tags in all.
        seed: Fixes the hosts.

    Returns:
        The tags' `ids`, and their `hosts` as node indices.

    Raises:
        InputError: `count` is negative, or beyond the limit.

    Example:
        >>> random_tags(grid_network(2, 2), 2).ids
        ('t1', 't2')
    """
    if count < 0:
        raise InputError(f"cannot place {count} tags; ask for 0 or more")
    check_limit("tags", count, MAX_TAGS)
    readers = np.flatnonzero(network.readers).astype(np.int32)
    if count and not len(readers):
        raise InputError("every node is a relay or an emitter, so none can host a tag; make one a host")
    hosts = readers[
        np.random.default_rng([seed, _TAG_STREAM]).integers(len(readers), size=count, dtype=np.int32)
    ]
    return Tags(tuple(f"t{i + 1}" for i in range(count)), hosts)


def links_between(
    a: NDArray[np.intp], b: NDArray[np.intp], positions_m: Floats, radio: RadioSettings, seed: int
) -> Links:
    """The links from each of `a` to its partner in `b`, as far as `radio.model` lets them be heard."""
    model, from_m, to_m = propagation.model_of(radio), positions_m.take(a, 0), positions_m.take(b, 0)
    distance_m = np.linalg.norm(from_m - to_m, axis=1)
    floors = abs(from_m[:, 2] // radio.floor_height_m - to_m[:, 2] // radio.floor_height_m)
    shadow = _shadow(a, b, seed) if model.uses_shadow else np.zeros(1)
    paths = propagation.RadioPaths(from_m, to_m, distance_m, floors, shadow)
    rssi = radio.tx_power_dbm - model.loss_db(paths, radio)
    pdr = model.pdr(paths, rssi, radio)
    heard = (
        (distance_m <= _reach_m(radio)) & np.isfinite(rssi) if model.has_edge else rssi >= radio.weakest_dbm
    )
    src, dst = a[heard].astype(np.int32), b[heard].astype(np.int32)
    return Links(src, dst, np.full(len(src), ALL_CHANNELS, np.int8), rssi[heard], pdr[heard])


def _modelled(ids: tuple[str, ...], places: Floats, radio: RadioSettings, seed: int, root: int) -> Network:
    positions_m = np.zeros((len(ids), 3))
    positions_m[:, : places.shape[1]] = places
    unlinked = Network(ids, NO_LINKS, positions_m, radio=radio, roots=(root,), seed=seed)
    return replace(unlinked, links=modelled_links(unlinked))


def _reach_m(radio: RadioSettings) -> float:
    # A grid whose pitch equals the range must not lose links to rounding.
    return propagation.model_of(radio).reach_m(radio) * (1 + 1e-9)


def _shadow(a: NDArray[np.intp], b: NDArray[np.intp], seed: int) -> Floats:
    """A standard normal draw that depends on the pair and the seed alone.

    A pair so keeps its shadowing when power, range or other nodes change. The hash is SplitMix64's.
    """
    x = (np.minimum(a, b) << 32 | np.maximum(a, b)).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    x += np.random.SeedSequence(seed).generate_state(1, np.uint64)
    x = (x ^ x >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ x >> 27) * np.uint64(0x94D049BB133111EB)
    x ^= x >> 31
    u, v = ((x >> 32) + 0.5) / 2**32, (x & 0xFFFFFFFF) / 2**32
    return np.sqrt(-2 * np.log(u)) * np.cos(2 * np.pi * v)


def _model(radio: RadioSettings, default: str) -> RadioSettings:
    return radio if radio.model else radio.model_copy(update={"model": default})


def _numbered(count: int) -> tuple[str, ...]:
    return tuple(map(str, range(1, count + 1)))


def _check_size(nodes: int) -> None:
    if nodes < 1:
        raise InputError(f"a network of {nodes} nodes is empty; ask for at least 1")
    check_limit("nodes", nodes, MAX_NODES)
