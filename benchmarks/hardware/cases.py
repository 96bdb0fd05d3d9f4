"""The cases of the comparison with hardware: each one's scenario, and what was measured on it."""

import csv
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any

import yaml

from tagloom.sim.environment.channel_links import AUDIBLE_PDR

HERE = Path(__file__).parent
DATA = Path(os.environ.get("TAGLOOM_DATA", HERE.parents[2] / "shared" / "data")) / "hardware"

M3_SCHEDULERS: dict[str, dict[str, Any]] = {
    "orchestra_sb": {"tsch.orchestra.unicast": "sender"},
    "orchestra_rb_storing": {},
    "orchestra_rb_nonstoring": {"rpl.mode": "non-storing"},
    "alice": {"tsch.schedule": "alice"},
    "alice_node_offsets": {"tsch.schedule": "alice[channel_offsets=receiver]"},
}
M3_LEFT_OUT = "42368"
"""The published results leave this node out. Its best link delivers 4%."""
M3_QUERY = {"traffic.direction": "reply", "traffic.spacing_s": 0.1}
"""The root asks the nodes in turn, ten a second, from the start of each period."""

FIREFLY_OPTIMS = {
    "rpl.squared_etx": True,
    "rpl.max_rank_hops": 0,
    "tsch.guard_us": 1000,
    "tsch.orchestra.unicast_slots": 7,
}
FIREFLY_SETUPS = {"test-tsch": ("6622", 0.646, {}), "test-tsch-optims": ("6643", 0.350, FIREFLY_OPTIMS)}
"""The run whose log gives the links, the mean round trip in that log, and the set-up's own settings."""
FIREFLY_ADDRESSES = (
    0xB614, 0xB1E7, 0xB435, 0xB1CF, 0xB206, 0xB15F, 0xB129, 0xB191, 0xB1C6, 0xB163, 0xB43B, 0xB203, 0xB60D,
    0xB566, 0xB58A, 0xB449, 0xB135, 0xB215, 0xB5FC, 0xB1A8, 0xB16A, 0xB45B, 0xB1E6, 0xB600, 0xB1B8,
)  # fmt: skip
"""How the link-layer addresses of nodes 1 to 25 end. Orchestra hashes these, and not the logs' numbers."""
# Chosen: the logs have no RSSI, and fewer attempts than this say less than the broadcasts do.
_FIREFLY_RSSI_DBM, _FEWEST_ATTEMPTS = -70, 20

# From the Fireflies' firmware: the bytes that are printed on a round trip's way, before the packet goes on.
# The port blocks at 115,200 baud once its buffer of 16 bytes is full.
_PRINTED_AT_ENDS = (79 + 81 - 16) + (53 + 51 + 46 - 16) + (2 * 126 + 54)  # request, answer, its arrival
_PRINTED_PER_RELAY = 34 + (101 + 39 - 16) + (126 - 16)  # at the root, on the way down, on the way up
_BYTES_PER_S = 11_520

IMAGE_NETWORKS = {
    "grid": {"network": {"grid": {"columns": 5, "rows": 5, "pitch_m": 30}}, "radio": {"pdr": 0.9}},
    "lossy line": {
        "network": {"grid": {"columns": 7, "rows": 1, "pitch_m": 40}, "roots": [2]},
        "radio": {"pdr": 0.7},
    },
    "50 random": {"network": {"random": {"nodes": 50}}},
}
STOCK_IMAGE = {
    "duration_s": 1800,
    "tsch": {"schedule": "minimal", "channels": [15, 25, 26, 20], "drift_ppm": 0},
    # Contiki-NG 5.0 guesses an ETX of 3 for a link of -60 dBm. The tables have the ready images' sizes.
    "rpl": {"initial_etx": 3, "max_neighbours": 32, "max_routes": 128},
    "traffic": {"period_s": 60, "payload_bytes": 20, "start_s": 600, "stop_s": 1740},
}


@dataclass(frozen=True)
class Case:
    group: str
    name: str
    scenario: dict[str, Any]
    measured: dict[str, float] = field(default_factory=dict)


def with_values(scenario: dict[str, Any], values: dict[str, Any]) -> dict[str, Any]:
    """A copy of `scenario` with other values for some dotted keys."""
    copy = yaml.safe_load(yaml.safe_dump(scenario))
    for key, value in values.items():
        *sections, name = key.split(".")
        place = copy
        for section in sections:
            place = place.setdefault(section, {})
        place[name] = value
    return copy


def _table(name: str) -> list[dict[str, str]]:
    return list(csv.DictReader((DATA / name).read_text().splitlines()))


def _by_hops(root: str, links: list[dict[str, str]]) -> list[str]:
    """The real root asks the nodes in the order in which it first heard of them, so the nearer ones first."""
    order = [root]
    for node in order:
        heard_by = [row["dst"] for row in links if row["src"] == node and float(row["pdr"]) >= AUDIBLE_PDR]
        order += [other for other in heard_by if other not in order]
    return order


def m3_cases() -> Iterator[Case]:
    base = yaml.safe_load((HERE / "m3.yaml").read_text())
    links = _table("m3-sparse-links.csv")
    nodes = sorted({row["src"] for row in links} - {M3_LEFT_OUT})
    asked = [node for node in _by_hops(str(base["network"]["roots"][0]), links)[1:] if node in nodes]
    for row in _table("m3-sparse-results.csv"):
        values = {
            "network.links": str(DATA / "m3-sparse-links.csv"),
            "network.nodes": nodes,
            "tsch.orchestra.unicast_slots": int(row["unicast_slots"]),
            **M3_SCHEDULERS[row["scheduler"]],
            **(M3_QUERY | {"traffic.nodes": asked} if row["traffic"] == "query" else {}),
        }
        measured = {"delivery": float(row["pdr_percent"]), "duty": float(row["duty_percent"])}
        name = f"{row['scheduler']} {row['unicast_slots']}"
        yield Case(f"m3 {row['traffic']}", name, with_values(base, values), measured)


def firefly_cases(folder: Path) -> Iterator[Case]:
    """The link tables are written to `folder`."""
    base, runs = yaml.safe_load((HERE / "firefly.yaml").read_text()), _table("firefly-runs.csv")
    columns = {
        "delivery": "round_trip_pdr_percent",
        "duty": "steady_duty_percent",
        "formation": "formation_s",
    }
    address = {str(number): end for number, end in enumerate(FIREFLY_ADDRESSES, 1)}
    for setup, (run, round_trip_s, values) in FIREFLY_SETUPS.items():
        links = folder / f"firefly-{run}.csv"
        rows = [row for row in _table("firefly-links.csv") if row["run"] == run]
        lines = [
            f"{address[row['src']]},{address[row['dst']]},{_FIREFLY_RSSI_DBM},{_delivery_ratio(row)}"
            for row in rows
        ]
        links.write_text("\n".join(["src,dst,rssi_dbm,pdr", *lines]))
        measured = {
            figure: median(float(row[column]) for row in runs if row["setup"] == setup and row[column])
            for figure, column in columns.items()
        }
        scenario = with_values(base, {"network": {"links": str(links), "roots": [address["1"]]}, **values})
        yield Case("firefly", setup, scenario, {**measured, "latency": round_trip_s})


def printing_s(hops: float) -> float:
    """What the Fireflies' own logging adds to a round trip. The model counts no such time."""
    return (_PRINTED_AT_ENDS + (hops - 1) * _PRINTED_PER_RELAY) / _BYTES_PER_S


def _delivery_ratio(row: dict[str, str]) -> float:
    """The counts include collisions, which the model adds itself. The root leaves the link half the loss."""
    if (attempts := int(row["unicast_attempts"])) >= _FEWEST_ATTEMPTS:
        return math.sqrt(int(row["unicast_acked"]) / attempts)
    return min(1.0, int(row["broadcasts_heard"]) / int(row["broadcasts_sent"]))


def image_cases(profile: str) -> Iterator[Case]:
    for name, network in IMAGE_NETWORKS.items():
        yield Case(
            "images", f"{profile}, {name}", with_values(STOCK_IMAGE | network, {"rpl.profile": profile})
        )
