"""The TSCH/RPL simulator: calibration on GRID-60, CPU time beside TSCH-Sim's, and growth with size and time.

    python benchmarks/simulation.py [--full] [calibration] [speed] [scale]

TSCH_SIM names a checkout of TSCH-Sim, which Node.js runs. Without it, `speed` gives tagloom's times alone.
"""

import argparse
import json
import logging
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median

import simpy
from targets import verdict

from tagloom.control.record import Cause, Record
from tagloom.network import Network
from tagloom.network.generators import grid_network
from tagloom.radio.settings import RadioSettings
from tagloom.sim.mesh import Mesh
from tagloom.sim.settings import RplSettings, TrafficSettings, TschSettings

SHAPES = {25: (5, 5), 100: (10, 10), 300: (20, 15), 1000: (40, 25)}
DURATION_S, START_S, STOP_S = 3600, 600, 3540


@dataclass(frozen=True)
class Workload:
    """GRID-60, or with a period of 600 s GRID-600, which has neither probing nor DAO acknowledgements."""

    nodes: int
    schedule: str
    period_s: int = 60

    def __str__(self) -> str:
        return f"GRID-{self.period_s} {self.nodes} {self.schedule}"

    def network(self) -> Network:
        return grid_network(*SHAPES[self.nodes], 30, RadioSettings(model="unit-disk", range_m=50, pdr=0.9))


@dataclass(frozen=True)
class Run:
    cpu_s: float
    transmissions: int
    delivery: float


def simulate(workload: Workload, seed: int) -> Record:
    env, chatty = simpy.Environment(), workload.period_s == 60
    mesh = Mesh(
        env,
        workload.network(),
        DURATION_S,
        # As in TSCH-Sim: perfect clocks, beacons that end no silence, and its own RPL.
        TschSettings(schedule=workload.schedule, drift_ppm=0, beacons_resync=False),
        RplSettings(profile="tsch-sim", probing=chatty, dao_ack=chatty, initial_etx="rssi"),
        TrafficSettings(period_s=workload.period_s, payload_bytes=60, start_s=START_S, stop_s=STOP_S),
        seed=seed,
    )
    env.run(until=mesh.end_us)
    return mesh.record()


def run_ours(workload: Workload, seed: int) -> Run:
    start_s = time.process_time()
    record = simulate(workload, seed)
    delivery = record.packets.delivered / record.packets.generated
    return Run(time.process_time() - start_s, record.transmissions, delivery)


def peer_configuration(workload: Workload, seed: int) -> dict:
    links, chatty = workload.network().links, workload.period_s == 60
    return {
        "SIMULATION_DURATION_SEC": DURATION_S,
        "SIMULATION_SEED": seed,
        "SCHEDULING_ALGORITHM": {"minimal": "6tischMin", "orchestra": "Orchestra"}[workload.schedule],
        "TSCH_SCHEDULE_CONF_DEFAULT_LENGTH": 7,
        "APP_PACKET_SIZE": 60,
        "APP_PACKET_PERIOD_SEC": workload.period_s,
        "APP_WARMUP_PERIOD_SEC": START_S,
        # Only whole periods have packets, as in tagloom.
        "APP_COOLDOWN_PERIOD_SEC": DURATION_S - STOP_S + (STOP_S - START_S) % workload.period_s,
        "APP_PACKETS_GENERATE_ALWAYS": True,
        "RPL_WITH_PROBING": chatty,
        "RPL_WITH_DAO_ACK": chatty,
        "LOG_LEVELS": dict.fromkeys(("Main", "App", "Node", "TSCH", "RPL", "Link", "Mobility"), 0),
        "LOG_LEVEL_DEFAULT_NOTOPIC": 0,
        "WEB_ENABLED": False,
        "RESULTS_DIR": "results",
        "NODE_TYPES": [
            {"NAME": "root", "START_ID": 1, "COUNT": 1},
            {"NAME": "node", "START_ID": 2, "COUNT": workload.nodes - 1, "APP_PACKETS": {"TO_ID": 1}},
        ],
        "CONNECTIONS": [
            {"FROM_ID": src + 1, "TO_ID": dst + 1, "LINK_MODEL": "Fixed", "LINK_QUALITY": 0.9, "RSSI": -60}
            for src, dst in zip(links.src.tolist(), links.dst.tolist(), strict=True)
        ],
    }


def measure(command: list[str], folder: Path) -> tuple[float, float]:
    """A command's CPU seconds and peak megabytes."""
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{' '.join(command)} exited with {process.returncode}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def run_peer(checkout: Path, workload: Workload, seed: int) -> Run:
    with tempfile.TemporaryDirectory() as name:
        configuration = Path(name, "config.json")
        configuration.write_text(json.dumps(peer_configuration(workload, seed)))
        cpu_s, _ = measure(["node", str(checkout / "source/main.mjs"), str(configuration)], Path(name))
        (statistics,) = json.loads(Path(name, "results/stats.json").read_text()).values()
    nodes = [entry for key, entry in statistics.items() if key.isdigit()]

    def total(key: str) -> int:
        return sum(node[key] for node in nodes)

    return Run(cpu_s, total("mac_tx"), total("app_num_endpoint_rx") / total("app_num_tx"))


def calibration(full: bool) -> None:
    print("GRID-60 at 25 nodes, means of 10 seeds")
    for schedule, duty_range, latency_range in (
        ("minimal", (3.0, 3.3), (0.12, 0.22)),
        ("orchestra", (1.9, 2.2), (0.22, 0.33)),
    ):
        records = [simulate(Workload(25, schedule), seed) for seed in range(1, 11)]
        on_us = mean(record.radio_us[1:, : Cause.SCANNING].sum() / 24 for record in records)
        on_us *= (
            2200 / 2450
        )  # the peers leave out the radio's start-up, 250 us for each 2,200 us of listening
        packets = [record.packets for record in records]
        for name, value, (low, high) in (
            ("delivery, %", 100 * mean(p.delivered / p.generated for p in packets), (99.7, 100)),
            ("duty cycle, %", on_us / DURATION_S / 1e4, duty_range),
            ("latency, s", mean(p.latency_mean_s or 0 for p in packets), latency_range),
        ):
            print(f"  {schedule:10}{name:15}{value:8.3f}  {low} to {high}: {verdict(low <= value <= high)}")


def speed(full: bool) -> None:
    checkout = os.environ.get("TSCH_SIM")
    print("CPU seconds, transmissions and delivery: medians over seeds")
    for workload, seeds, limit in (
        (Workload(100, "minimal"), 10 if full else 3, 0.10),
        (Workload(100, "orchestra"), 10 if full else 3, 0.10),
        (Workload(300, "minimal", 600), 3 if full else 1, 0.07),
        (Workload(300, "minimal"), 3 if full else 1, 0.20),
    ):
        runs: dict[str, list[Run]] = {"tagloom": [], "TSCH-Sim": []}
        for seed in range(1, seeds + 1):
            runs["tagloom"].append(run_ours(workload, seed))
            if checkout:
                runs["TSCH-Sim"].append(run_peer(Path(checkout).resolve(), workload, seed))
        print(f"  {workload}, {seeds} seeds")
        cpu_s = {name: median(run.cpu_s for run in found) for name, found in runs.items() if found}
        for name in cpu_s:
            sent = median(run.transmissions for run in runs[name])
            delivery = [run.delivery for run in runs[name]]
            collapsed = sum(share < 0.8 for share in delivery)
            print(
                f"    {name:9}{cpu_s[name]:7.2f} s{sent:11,.0f}{median(delivery):8.1%}  {collapsed} collapsed"
            )
        if checkout:
            ratio = cpu_s["tagloom"] / cpu_s["TSCH-Sim"]
            print(f"    ratio {ratio:.3f}; at most {limit}: {verdict(ratio <= limit)}")


def scale(full: bool) -> None:
    """Whole runs of the command, each in a process of its own for the sake of its peak memory."""
    small = {
        "network": {"grid": {"columns": 10, "rows": 10, "pitch_m": 30}},
        "radio": {"pdr": 0.9},
        "tags": {"per_node": 2, "period_s": 600, "start_s": 1800},
    }
    scenarios = {
        "100 nodes, 200 tags, 2 hours": {**small, "duration_s": 2 * 3600},
        "100 nodes, 200 tags, 12 hours": {**small, "duration_s": 12 * 3600},
    }
    if full:
        scenarios["100 nodes, 200 tags, a week"] = {**small, "duration_s": 7 * 86_400}
        scenarios["1,000 nodes, 6,000 tags, an hour"] = {
            "network": {"grid": {"columns": 40, "rows": 25, "pitch_m": 30}},
            "radio": {"pdr": 0.9},
            "tags": {"per_node": 6, "period_s": 60, "start_s": 1800},
            "duration_s": 3600,
        }
    print("CPU seconds of simulation, transmissions, and peak memory of the whole command")
    for title, scenario in scenarios.items():
        with tempfile.TemporaryDirectory() as name:
            Path(name, "s.yaml").write_text(json.dumps(scenario))
            command = [str(Path(sys.executable).with_name("tagloom")), "run", "s.yaml", "--out", "out"]
            _, peak_mb = measure(command, Path(name))
            cpu_s = json.loads(Path(name, "out/timing.json").read_text())["simulate_s"]
            summary = json.loads(Path(name, "out/summary.json").read_text())
        sent, tags = summary["network"]["transmissions"], summary["tags"]
        readings = f", {tags['readings_delivered'] / tags['reads_due']:.1%} of readings"
        print(
            f"  {title}: {cpu_s:.1f} s, {sent:,} sent ({1e6 * cpu_s / sent:.1f} us each){readings}, "
            f"{peak_mb:.0f} MB; under 1,000 MB: {verdict(peak_mb < 1000)}"
        )


def main() -> None:
    parts = {part.__name__: part for part in (calibration, speed, scale)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--full", action="store_true", help="more seeds, a week, and 1,000 nodes with tags")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"there is no part {min(unknown)}")
    logging.disable(logging.WARNING)
    for name in arguments.parts:
        parts[name](arguments.full)


if __name__ == "__main__":
    main()
