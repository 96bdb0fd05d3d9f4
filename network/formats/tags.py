"""Tables of tags, by host or by position."""

from pathlib import Path
from unicodedata import normalize

import numpy as np
import scipy  # loads `spatial` when it is used, which the motes' process is spared
from numpy.typing import NDArray

from ...common.errors import InputError
from ...common.limits import MAX_TAGS, check_limit
from ...radio.propagation import Floats
from ...radio.settings import RadioSettings
from ..ids import without_decimals
from ..model import Network, Tags
from ..topology import unknown_node
from .positions import PLACE_COLUMNS, Placed, coordinates_m
from .source import read_source
from .table import InputTable, find_header, read_table

_COLUMNS = {
    "tag": ["tag", "tag_id", "tagid", "tag_name", "id", "name", "label", "sensor", "sensor_id", "epc"],
    "host": ["host", "host_id", "hostid", "host_node", "node", "node_id"],
    **PLACE_COLUMNS,
}


def read_tags(path: Path | str, network: Network) -> Tags:
    """Read a table `tag,host` or `tag,x,y`. The scheduler chooses the host of a tag that names none.

    Args:
        path: The table.
        network: Whose nodes are the hosts.

    Returns:
        The tags' `ids`, their `hosts` as node indices, any `positions_m`, and `notes` on what was decided.

    Raises:
        InputError: The table is malformed, names an unknown host, or puts a tag on two hosts.

    Example:
        >>> from tagloom.network import grid_network
        >>> _ = Path("hosts.csv").write_text("tag,host\\ndoor,2")
        >>> read_tags("hosts.csv", grid_network(2, 2)).ids
        ('door',)
    """
    table = _read(path)
    if not len(table):
        return Tags((), np.zeros(0, np.int32), ("the table of tags has no rows",))
    hosted = (
        table.columns["host"].filled
        if "x" in table and "host" in table
        else np.full(len(table), "x" not in table)
    )
    hosts = np.zeros(len(table), np.int32)
    if hosted.any():
        hosts[hosted] = _named_hosts(table.take(hosted), network)
    places_m, notes = np.full((len(table), 3), np.nan), list(table.notes)
    if "x" in table:
        places_m = coordinates_m(table, network.radio)
        table.refuse("x", np.isnan(places_m[:, 0]) & ~hosted, "is missing; give the tag a host or a position")
        _locate(table, network, places_m, hosts, hosted, notes)
    table.refuse("tag", ~network.readers[hosts], "is on a relay or an emitter, which read no tags; move it")
    ids, rows = _distinct(table, places_m, notes, hosts)
    if np.isnan(places_m).all():
        return Tags(ids, hosts[rows], tuple(notes))
    return Tags(ids, hosts[rows], tuple(notes), places_m[rows], ~hosted[rows])


def read_tag_positions(path: Path | str, radio: RadioSettings) -> tuple[Placed, bool]:
    """The tags of a table `tag,x,y` without regard to any nodes, and whether the table gives heights."""
    table = _read(path)
    if "x" not in table or not len(table):
        raise table.source.error("this gives no tag a position; list the tags under the header tag,x,y")
    places_m, notes = coordinates_m(table, radio), list(table.notes)
    table.refuse("x", np.isnan(places_m[:, 0]), "is missing; give each tag a position")
    ids, rows = _distinct(table, places_m, notes, np.zeros(len(table), np.int32))
    return Placed(table.source.name, ids, places_m[rows], tuple(notes)), _has_heights(table)


def tags_of_network(network: Network) -> Tags:
    """The tags that came in the network's own file."""
    places_m = np.array(list(network.tag_positions_m.values())).reshape(-1, 3)
    hosts = _nearest_hosts(network, places_m).astype(np.int32)
    return Tags(tuple(network.tag_positions_m), hosts, (), places_m, np.ones(len(hosts), bool))


def _read(path: Path | str) -> InputTable:
    source = read_source(path)
    by_position = find_header(source, _COLUMNS, "xy") is not None
    wanted = _COLUMNS if by_position else {key: _COLUMNS[key] for key in ("tag", "host")}
    table = read_table(source, wanted, ("tag", "x", "y") if by_position else ("tag", "host"))
    check_limit(f"tags in {path}", len(table), MAX_TAGS)
    return table


def _has_heights(table: InputTable) -> bool:
    return any(key in table and table.columns[key].filled.any() for key in ("z", "floor"))


def _distinct(
    table: InputTable, places_m: Floats, notes: list[str], hosts: NDArray[np.int32]
) -> tuple[tuple[str, ...], list[int]]:
    """Each tag's id and first row. A tag may be listed again, where the rows agree."""
    first, earlier = table.first_rows("tag")
    placed = ~np.isnan(places_m[:, 0])
    places_m[np.array(earlier)[placed & ~placed[earlier]]] = places_m[placed & ~placed[earlier]]
    same_place = ~placed | np.isclose(places_m, places_m[earlier], rtol=0, atol=1e-9, equal_nan=True).all(
        axis=1
    )
    table.refuse("tag", ~same_place, "is listed before, at another place; keep one of its rows")
    table.refuse("tag", hosts != hosts[earlier], "is listed before, on another host; keep one of its rows")
    if len(first) < len(table):
        notes.append(f"{len(table) - len(first):,} rows repeat a tag on the same host, and count once")
    return tuple(first), list(first.values())


def _named_hosts(table: InputTable, network: Network) -> NDArray[np.int32]:
    column = table.ids("host")
    index = network.index
    if not index.keys() >= set(column.texts):
        # Two editors may save one name with other accents or spaces that look just the same, and a
        # column of numbers with a gap in it is saved with decimals.
        alike = {without_decimals(normalize("NFKC", name)): i for name, i in index.items()}
        if len(alike) == len(index):
            index = {name: alike.get(without_decimals(normalize("NFKC", name)), -1) for name in column.texts}
    hosts = column.spread([index.get(name, -1) for name in column.texts])
    if (hosts < 0).any():
        row = int((hosts < 0).argmax())
        raise table.error(row, f"host {unknown_node(network, column.texts[column.codes[row]])}")
    return hosts


def _locate(
    table: InputTable,
    network: Network,
    places_m: Floats,
    hosts: NDArray[np.int32],
    hosted: NDArray[np.bool_],
    notes: list[str],
) -> None:
    """Fill in the `hosts` that are not named, and the heights in `places_m` if the table has none."""
    nodes_m = np.full((len(network), 3), np.nan) if network.positions_m is None else network.positions_m
    if not hosted.all():
        if np.isnan(nodes_m).all():
            raise table.error(
                0, "the network's nodes have no positions; give network.positions, or name hosts"
            )
        if (
            not _has_heights(table)
            and np.nanmax(nodes_m[:, 2]) - np.nanmin(nodes_m[:, 2]) >= network.radio.floor_height_m
        ):
            raise table.error(0, "the nodes are on several floors; add a column z or floor")
        hosts[~hosted] = _nearest_hosts(network, places_m[~hosted, : 3 if _has_heights(table) else 2])
    if not _has_heights(table):
        places_m[:, 2] = nodes_m[hosts, 2]
    if unplaced := np.count_nonzero(np.isnan(nodes_m[hosts, 0]) & ~np.isnan(places_m[:, 0])):
        notes.append(f"{unplaced:,} tags count as beside their hosts, since those hosts have no position")
    places_m[np.isnan(nodes_m[hosts, 0]) | np.isnan(places_m[:, 0])] = np.nan


def _nearest_hosts(network: Network, places_m: Floats) -> NDArray[np.intp]:
    assert network.positions_m is not None
    known = np.flatnonzero(network.readers & ~np.isnan(network.positions_m[:, 0]))
    if not len(known):
        raise InputError(
            "every node with a position is a relay or an emitter, so none reads a tag; add a host"
        )
    return known[scipy.spatial.KDTree(network.positions_m[known, : places_m.shape[1]]).query(places_m)[1]]
