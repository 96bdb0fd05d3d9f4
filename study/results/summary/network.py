"""The `network` section, `nodes.csv` and `neighbours.csv`."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array, triu
from scipy.sparse.csgraph import dijkstra

from ....control.record import Cause, Record, Standing
from ....network.walls import Walls
from ....scheduler import Result
from ...scenario import Scenario
from ..table_writer import TableWriter
from .energy import Batteries


def network_section(record: Record, nodes: pd.DataFrame) -> dict[str, Any]:
    packets, others = record.packets, nodes.loc[~nodes["root"]]
    return {
        "nodes": len(nodes),
        "joined": (nodes["state"] == Standing.JOINED).sum(),
        "dead": (nodes["state"] == Standing.DEAD).sum(),
        "join_mean_s": others["join_s"].mean(),
        "generated": packets.generated,
        "delivered": packets.delivered,
        "lost": {cause: count for cause, count in sorted(packets.lost.items()) if count},
        "in_flight": packets.in_flight,
        "latency_mean_s": packets.latency_mean_s,
        "duty_cycle": others["duty_cycle"].mean(),
        "transmissions": record.transmissions,
        "collapsed": record.collapsed,
    }


def nodes_table(batteries: Batteries, record: Record, schedule: Result, energy_uj: NDArray) -> pd.DataFrame:
    network = record.network
    on_us = np.delete(record.radio_us, Cause.SCANNING, axis=1).sum(axis=(1, 2))
    places = np.full((len(network), 3), np.nan) if network.positions_m is None else network.positions_m
    emitting = [network.index[node] for slot in schedule.slots for node in slot.carriers]
    columns = {
        "node": network.ids,
        **dict(zip(("x_m", "y_m", "z_m"), places.T, strict=True)),
        "root": np.isin(np.arange(len(network)), network.roots),
        "parent": [network.ids[parent] if parent >= 0 else "" for parent in record.parents],
        "join_s": record.join_s,
        "state": batteries.standings,
        "tags": np.bincount(record.tags.hosts, minlength=len(network)),
        "carriers": np.bincount(np.array(emitting, int), minlength=len(network)),
        "duty_cycle": on_us / 1e6 / (record.duration_s or np.nan),
        **{f"{cause.name.lower()}_uj": energy_uj[:, cause].round(3) for cause in Cause},
        **batteries.columns(),
        **({"emitter": network.emitters} if network.emitters.any() else {}),
    }
    return pd.DataFrame(columns).replace({"lifetime_days": {np.inf: np.nan}})


def traffic_columns(record: Record, tables: TableWriter) -> dict[str, Any]:
    """Each node's hops to a root at the end, and the packets whose source it was."""
    ids, children = record.network.ids, np.flatnonzero(record.parents >= 0)
    tree = csr_array((np.ones(len(children)), (record.parents[children], children)), shape=(len(ids),) * 2)
    standings = record.standings
    roots = [root for root in record.network.roots if not standings or standings[root] != Standing.DEAD]
    hops = dijkstra(tree, indices=roots, min_only=True) if roots else np.full(len(ids), np.inf)
    delivered = [tables.delivered[node] for node in ids]
    return {
        "hops": np.where(np.isfinite(hops), hops, np.nan),
        "generated": [tables.generated[node] for node in ids],
        "delivered": delivered,
        "latency_mean_s": [
            round(tables.latency_sum_s[node] / count, 6) if count else np.nan
            for node, count in zip(ids, delivered, strict=True)
        ],
    }


def neighbours_table(scenario: Scenario, record: Record) -> pd.DataFrame:
    carrier, network = scenario.carrier, record.network
    strong = network.strong_links(carrier.channel, carrier.required_dbm(network.radio.tx_power_dbm))
    ids = np.array(network.ids, object)
    first, second = triu(strong, 1).nonzero()
    return pd.DataFrame({"node": ids[first], "neighbour": ids[second]})


def walls_table(walls: Walls) -> pd.DataFrame:
    """In the form that `floor.walls_file` takes."""
    rows = np.column_stack([walls.ends_m, walls.loss_db])
    return pd.DataFrame(rows, columns=["x1", "y1", "x2", "y2", "loss_db"])
