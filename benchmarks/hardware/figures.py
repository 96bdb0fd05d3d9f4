"""One run of a case, in tagloom's model, on real images or in TSCH-Sim, as a few figures."""

import json
import subprocess
import tempfile
from pathlib import Path
from statistics import mean
from typing import Any

from tagloom.control.record import Record
from tagloom.sim import Setup
from tagloom.sim.core.timer import SECOND_US
from tagloom.sim.loop.world import build_mesh
from tagloom.sim.motes.run import simulate_motes
from tagloom.sim.settings import FirmwareSettings, listed_flows
from tagloom.study.run import prepare
from tagloom.study.scenario import load_scenario

Figures = dict[str, float]
_FORMATION_STEP_S = 10
"""The Fireflies' root counts its routes this often."""


def _setup(scenario: dict[str, Any], seed: int) -> Setup:
    return prepare(load_scenario({**scenario, "seed": seed}))


def _figures(record: Record) -> Figures:
    others = [node for node in range(len(record.network)) if node not in record.network.roots]
    return {
        "delivery": 100 * record.packets.delivered / record.packets.generated,
        "duty": 100 * float(record.steady_radio_us[others].sum()) / len(others) / record.steady_s / SECOND_US,
        "latency": record.packets.latency_mean_s or 0.0,
        "join": record.details["rpl"]["join_mean_s"],
        "transmissions": record.transmissions,
    }


def run_model(scenario: dict[str, Any], seed: int) -> Figures:
    """`formation` is when the root first has a route to every node, and `hops` the mean depth at the end."""
    setup = _setup(scenario, seed)
    mesh, formation_s = build_mesh(setup), 0
    while formation_s < setup.duration_s - _FORMATION_STEP_S:
        formation_s += _FORMATION_STEP_S
        mesh.env.run(until=formation_s * SECOND_US)
        if all(mesh.has_route(node) for node in range(len(setup.network))):
            break
    mesh.env.run(until=mesh.end_us)
    hops = mean([depth for node in range(len(setup.network)) if (depth := mesh.depth(node))] or [0])
    return {**_figures(mesh.record()), "formation": formation_s, "hops": hops}


def run_images(scenario: dict[str, Any], seed: int, firmware: FirmwareSettings) -> Figures:
    return _figures(simulate_motes(_setup(scenario, seed), firmware))


def run_tsch_sim(scenario: dict[str, Any], seed: int, checkout: Path) -> Figures | None:
    """None for ALICE and for non-storing RPL, which TSCH-Sim lacks. Its duty cycle is over the whole run."""
    setup = _setup(scenario, seed)
    if not str(setup.tsch.schedule).startswith("orchestra") or setup.rpl.resolved().mode != "storing":
        return None
    with tempfile.TemporaryDirectory() as folder:
        configuration = Path(folder, "config.json")
        configuration.write_text(json.dumps(_tsch_sim_configuration(setup)))
        command = ["node", str(checkout / "source/main.mjs"), str(configuration)]
        subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=True)
        (statistics,) = json.loads(Path(folder, "results/stats.json").read_text()).values()
    nodes = {key: entry for key, entry in statistics.items() if key.isdigit()}
    (flow,) = listed_flows(setup.traffic).values()
    due = (len(nodes) - 1) * (setup.duration_s - flow.start_s) / flow.period_s
    arrived = sum(node["app_num_endpoint_rx"] for node in nodes.values())
    generated = sum(node["app_num_tx"] for node in nodes.values())
    del nodes["1"]
    return {
        "delivery": 100 * arrived / generated,
        "generated": 100 * generated / due,  # its timers fire late, so it sends less than it is asked to
        "duty": mean(node["radio_duty_cycle_joined"] for node in nodes.values()),
    }


def _tsch_sim_configuration(setup: Setup) -> dict[str, Any]:
    """TSCH-Sim's root is node 1, and it hashes its own ids."""
    network, tsch, links = setup.network, setup.tsch, setup.network.links
    (flow,) = listed_flows(setup.traffic).values()
    order = sorted(range(len(network)), key=lambda node: node not in network.roots)
    ids = {node: place + 1 for place, node in enumerate(order)}
    root: dict[str, Any] = {"NAME": "root", "START_ID": 1, "COUNT": 1}
    others: dict[str, Any] = {"NAME": "node", "START_ID": 2, "COUNT": len(network) - 1}
    if flow.direction == "reply":
        root["APP_PACKETS"] = {"TO_TYPE": "node", "IS_QUERY": True}
    else:
        others["APP_PACKETS"] = {"TO_ID": 1}
    rows = zip(
        *(column.tolist() for column in (links.src, links.dst, links.pdr, links.rssi_dbm)), strict=True
    )
    return {
        "SIMULATION_DURATION_SEC": setup.duration_s,
        "SIMULATION_SEED": setup.seed,
        "SCHEDULING_ALGORITHM": "Orchestra",
        "ORCHESTRA_UNICAST_PERIOD": tsch.orchestra.unicast_slots,
        "ORCHESTRA_UNICAST_SENDER_BASED": tsch.orchestra.unicast == "sender",
        "MAC_QUEUE_SIZE": tsch.queue_frames,
        "MAC_MAX_BE": tsch.max_backoff_exponent,
        "APP_PACKET_SIZE": flow.payload_bytes,
        "APP_PACKET_PERIOD_SEC": flow.period_s,
        "APP_WARMUP_PERIOD_SEC": flow.start_s,
        "APP_PACKETS_GENERATE_ALWAYS": True,
        "LOG_LEVELS": dict.fromkeys(("Main", "App", "Node", "TSCH", "RPL", "Link", "Mobility"), 0),
        "LOG_LEVEL_DEFAULT_NOTOPIC": 0,
        "WEB_ENABLED": False,
        "RESULTS_DIR": "results",
        "NODE_TYPES": [root, others],
        "CONNECTIONS": [
            {
                "FROM_ID": ids[src],
                "TO_ID": ids[dst],
                "LINK_MODEL": "Fixed",
                "LINK_QUALITY": pdr,
                "RSSI": rssi_dbm,
            }
            for src, dst, pdr, rssi_dbm in rows
        ],
    }
