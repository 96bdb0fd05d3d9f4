"""What a live run's scenario states and no survey measures, as a journal's entry and back.

Results are made from the journal alone, and the scenario's files may have moved or changed by then.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ...control.record import Record
from ...network.premises import Premises
from ...network.walls import Walls

PREMISES = "premises"


def plain_premises(premises: Premises) -> dict[str, Any]:
    network, tags = premises.network, premises.tags
    return {
        "nodes_m": _known_places(network.ids, network.positions_m),
        "tags_m": _known_places(tags.ids, tags.positions_m),
        "any_host": [] if tags.any_host is None else [tags.ids[tag] for tag in np.flatnonzero(tags.any_host)],
        "roles": dict(network.roles),
        "powers_dbm": dict(network.powers_dbm),
        "walls": np.column_stack([network.walls.ends_m, network.walls.loss_db]).tolist(),
    }


def on_premises(record: Record, plain: dict[str, Any]) -> Record:
    """`record`, whose network has only its measured links, with what was stated about its nodes and tags."""
    network, tags, walls = record.network, record.tags, np.array(plain["walls"], float).reshape(-1, 5)
    network = replace(
        network,
        positions_m=_places(network.ids, plain["nodes_m"]),
        roles={name: role for name, role in plain["roles"].items() if name in network.index},
        powers_dbm={name: dbm for name, dbm in plain["powers_dbm"].items() if name in network.index},
        walls=Walls(walls[:, :4].copy(), walls[:, 4].copy()),
    )
    if (places_m := _places(tags.ids, plain["tags_m"])) is not None:
        tags = replace(tags, positions_m=places_m, any_host=np.isin(tags.ids, plain["any_host"]))
    return replace(record, network=network, tags=tags)


def _known_places(ids: tuple[str, ...], places_m: np.ndarray | None) -> dict[str, list[float]]:
    rows = () if places_m is None else zip(ids, places_m, strict=True)
    return {name: place.tolist() for name, place in rows if not np.isnan(place).any()}


def _places(ids: tuple[str, ...], known_m: dict[str, list[float]]) -> np.ndarray | None:
    return np.array([known_m.get(name, [np.nan] * 3) for name in ids]) if known_m and ids else None
