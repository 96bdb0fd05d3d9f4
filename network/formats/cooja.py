"""The geometry and radio of a Cooja simulation (.csc), in the old format and the new.

UDGM's RSSI falls from -10 to -95 dBm over its range, and delivery with the square of distance. A LogisticLoss
medium without `transmitting_range` gets Friis's loss at 1 m and a sensitivity of -100 dBm.
"""

import math
from dataclasses import replace
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np

from ...radio.settings import RadioSettings
from ..link_table import LINK_COLUMNS, network_of_table
from ..model import Network
from ..topology import with_central_root
from .measurements import AS_LISTED
from .positions import AXES, Placed, coordinates_m, modelled_network, placed_rows, with_positions
from .simulators import FREE_SPACE, OVERRULED, UDGM, imported_radio
from .source import Source
from .table import table_of_records

_LEFT_OUT = (
    "only geometry and radio are taken from Cooja; the root, schedule, routing and traffic live in the "
    "firmware and are left out, as are plugins, scripts and build commands"
)
_DISKS = ("UDGM", "UDGMCA", "UDGMBS")
"""The last two add backscatter to the first, and treat frames between nodes as it does."""
_OLDER_KEYS = {"success_ratio_tx": ["success_ratio"]}


def read_cooja(source: Source, root: Element, radio: RadioSettings, seed: int) -> Network:
    placed, tags_m = _motes(source, root, radio)
    medium = root.find("simulation/radiomedium")
    notes = [_LEFT_OUT]
    if any(_class(plugin) == "Mobility" for plugin in root.iterfind("plugin")):
        notes.append("the Mobility plugin's moves are left out; add mobility: {model: 'paths[file=NAME]'}")
    if radio.model:
        network = modelled_network(placed, radio, seed)
        notes.append(OVERRULED)
    elif medium is None:
        raise source.error("the simulation has no radiomedium; set radio.model to use your own")
    elif _class(medium) == "DirectedGraphMedium":
        network = with_central_root(with_positions(_edges(source, medium, placed, radio), placed))
        notes.append("the edges' lqi and delay are left out")
    else:
        network = modelled_network(placed, imported_radio(source, radio, _model(source, medium, notes)), seed)
    if tags_m:
        notes.append(f"{len(tags_m):,} backscatter motes are taken as tags")
    return replace(network, notes=(*notes, *network.notes), tag_positions_m=tags_m)


def _class(element: Element) -> str:
    """The Java class that an element's bare text names, without its package."""
    text = "".join([element.text or "", *(child.tail or "" for child in element)])
    return text.strip().rpartition(".")[2]


def _motes(
    source: Source, root: Element, radio: RadioSettings
) -> tuple[Placed, dict[str, tuple[float, float, float]]]:
    """The nodes, and the backscatter motes' positions by id."""
    kinds = [kind for kind in root.iterfind("simulation/motetype") if "Backscatter" in _class(kind)]
    nested = {mote for kind in kinds for mote in kind.iterfind("mote")}
    tag_types = {kind.findtext("identifier", "").strip() for kind in kinds} - {""}
    records, is_tag = [], []
    for mote in root.iterfind("simulation//mote"):
        point = mote.find("interface_config/pos")
        record = {"id": mote.findtext("interface_config/id")}
        for axis in "xyz":
            record[axis] = mote.findtext(f"interface_config/{axis}") if point is None else point.get(axis)
        records.append(record)
        is_tag.append(mote in nested or mote.findtext("motetype_identifier", "").strip() in tag_types)
    if not records:
        raise source.error(_why_empty(root))
    if all(is_tag):
        raise source.error("every mote is a backscatter tag; add nodes that read them, and save it again")
    table, tag_rows = table_of_records(source, records, {"id": ["id"], **AXES}, "mote"), np.array(is_tag)
    places_m = coordinates_m(table, radio)
    table.refuse(
        "x", tag_rows & np.isnan(places_m[:, 0]), "is missing; give each backscatter mote a position"
    )
    nodes, tags = (placed_rows(table.take(rows), "id", places_m[rows]) for rows in (~tag_rows, tag_rows))
    return nodes, {tag: (x, y, z) for tag, (x, y, z) in zip(tags.ids, tags.positions_m.tolist(), strict=True)}


def _why_empty(root: Element) -> str:
    """A plugin may make the motes when the simulation starts, from a file of its own."""
    for plugin in root.iterfind("plugin"):
        named = [part.text for part in plugin.iter() if "file" in part.tag.casefold() and part.text]
        if _class(plugin).startswith("RealSim"):
            trace = f"the trace {named[0].strip()}" if named else "a running network"
            return (
                f"the simulation has no motes of its own: the {_class(plugin)} plugin takes them from "
                f"{trace}, "
                "which is not read; write its links as a table src,dst,rssi_dbm, and give that"
            )
    return "the simulation has no motes; add some in Cooja and save it again"


def _model(source: Source, medium: Element, notes: list[str]) -> dict[str, Any]:
    def number(name: str, default: float) -> float:
        texts = (medium.findtext(key) for key in (name, *_OLDER_KEYS.get(name, ())))
        text = next((text for text in texts if text is not None), None)
        try:
            return default if text is None else float(text)
        except ValueError:
            raise source.error(f"the radiomedium's {name} {text!r} is not a number; correct it") from None

    kind, sent = _class(medium), number("success_ratio_tx", 1.0)
    if kind in (*_DISKS, "UDGMConstantLoss"):
        range_m, at_edge = number("transmitting_range", 50.0), sent * number("success_ratio_rx", 1.0)
        if number("interference_range", 100.0) > range_m:
            notes.append(f"interference beyond the transmitting range of {range_m:g} m is left out")
        return UDGM | {"range_m": range_m, "pdr": sent if kind in _DISKS else at_edge, "edge_pdr": at_edge}
    if kind != "LogisticLoss":
        raise source.error(f"the radiomedium {kind} has no equivalent; set radio.model to take the positions")
    if sent != 1 or medium.findtext("enable_time_variation", "").strip() == "true":
        notes.append("the medium's success_ratio_tx and time variation are left out")
    noise = {"exponent": number("path_loss_exponent", 3.0), "fading_db": number("awgn_sigma", 3.0)}
    if medium.find("transmitting_range") is None:
        # Later versions of Cooja use Friis's loss at 1 m, and deliver 1% at the mote's own sensitivity.
        notes.append("the motes' sensitivity is not in the file; -100 dBm is assumed")
        return FREE_SPACE | noise | {"weakest_dbm": -100.0, "half_delivery_dbm": -100 + math.log(99)}
    return noise | {
        "model": "logistic",
        "range_m": number("transmitting_range", 20.0),
        "weakest_dbm": number("rx_sensitivity", -100.0),
        "half_delivery_dbm": number("rssi_inflection_point", -92.0),
    }


def _edges(source: Source, medium: Element, placed: Placed, radio: RadioSettings) -> Network:
    records = [_edge(edge) for edge in medium.iterfind("edge")]
    return network_of_table(
        table_of_records(source, records, LINK_COLUMNS, "edge"), radio, AS_LISTED, placed.ids
    )


def _edge(edge: Element) -> dict[str, str | None]:
    if edge.find("src") is not None:  # the oldest versions name a mote as it is shown, such as `Sky 3`
        src, dst = (edge.findtext(end, "").strip().rpartition(" ")[2] for end in ("src", "dest"))
        return {"src": src, "dst": dst, "rssi": "-10", "pdr": edge.findtext("ratio", "1")}
    return {
        "src": edge.findtext("source"),
        "dst": edge.findtext("dest/radio"),
        "rssi": edge.findtext("dest/signal", "-10"),
        "pdr": edge.findtext("dest/ratio", "1"),
        "channel": edge.findtext("dest/channel"),
    }
