"""The TSCH/RPL simulator: calibration on GRID-60, CPU time beside TSCH-Sim's, and growth with size and time.

    python benchmarks/simulation.py [--full] [calibration] [speed] [loops] [scale]

TSCH_SIM names a checkout of TSCH-Sim, which Node.js runs. Without it, `speed` gives tagloom's times alone.
TAGLOOM_0_1 names a folder with a checkout of release 0.1.0 called `tagloom`, which `loops` runs beside this
one.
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
from typing import NamedTuple

from targets import verdict

from tagloom.control.record import Cause, Record
from tagloom.network import Network
from tagloom.network.generators import grid_network, random_tags
from tagloom.radio.settings import RadioSettings
from tagloom.sim import Setup, simulate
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


def record_of(workload: Workload, seed: int) -> Record:
    network, chatty = workload.network(), workload.period_s == 60
    setup = Setup(
        network,
        random_tags(network, 0, seed),
        seed,
        DURATION_S,
        # As in TSCH-Sim: perfect clocks, beacons that end no silence, and its own RPL.
        tsch=TschSettings(schedule=workload.schedule, drift_ppm=0, beacons_resync=False),
        rpl=RplSettings(profile="tsch-sim", probing=chatty, dao_ack=chatty, initial_etx="rssi"),
        traffic=TrafficSettings(period_s=workload.period_s, payload_bytes=60, start_s=START_S, stop_s=STOP_S),
    )
    return simulate(setup)


def run_ours(workload: Workload, seed: int) -> Run:
    start_s = time.process_time()
    record = record_of(workload, seed)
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


class Usage(NamedTuple):
    cpu_s: float
    peak_mb: float
    stderr: str


def measure(command: list[str], folder: Path, **variables: str) -> Usage:
    with tempfile.TemporaryFile("w+") as stderr:
        process = subprocess.Popen(
            command, cwd=folder, stdout=subprocess.DEVNULL, stderr=stderr, env=os.environ | variables
        )
        _, status, usage = os.wait4(process.pid, 0)
        stderr.seek(0)
        said = stderr.read()
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{said}{' '.join(command)} exited with {process.returncode}")
    return Usage(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, said)


def run_peer(checkout: Path, workload: Workload, seed: int) -> Run:
    with tempfile.TemporaryDirectory() as name:
        configuration = Path(name, "config.json")
        configuration.write_text(json.dumps(peer_configuration(workload, seed)))
        cpu_s = measure(["node", str(checkout / "source/main.mjs"), str(configuration)], Path(name)).cpu_s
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
        records = [record_of(Workload(25, schedule), seed) for seed in range(1, 11)]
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


class Loop(NamedTuple):
    cpu_s: float
    """Of simulating and scheduling."""
    transmissions: int
    delivery: float
    peak_mb: float
    """Of the whole command."""

    def __str__(self) -> str:
        work = f"{self.transmissions:,} sent, {self.delivery:.2%} read"
        return f"{self.cpu_s:.1f} s, {work}, {self.peak_mb:.0f} MB"


def run_loop(scenario: dict | str, **variables: str) -> Loop:
    """`tagloom run`, in a process of its own for the sake of its peak memory."""
    with tempfile.TemporaryDirectory() as name:
        if isinstance(scenario, dict):
            Path(name, "s.yaml").write_text(json.dumps(scenario))
            scenario = "s.yaml"
        command = [str(Path(sys.executable).with_name("tagloom")), "run", scenario, "--out", "out"]
        usage = measure(command, Path(name), **variables)
        if "compiling" in usage.stderr:  # its times include numba's
            usage = measure(command, Path(name), **variables)
        timing = json.loads(Path(name, "out/timing.json").read_text())
        summary = json.loads(Path(name, "out/summary.json").read_text())
    delivery = summary["tags"]["readings_delivered"] / summary["tags"]["reads_due"]
    cpu_s = timing["simulate_s"] + timing["schedule_s"]
    return Loop(cpu_s, summary["network"]["transmissions"], delivery, usage.peak_mb)


def tagged_grid(columns: int, rows: int, roots: tuple[int, int] | None, **tags: int) -> dict:
    """GRID-60's grid with tags. `roots` is how many stand evenly across and down; by default one."""
    network: dict = {"grid": {"columns": columns, "rows": rows, "pitch_m": 30}}
    if roots:
        across, down = roots
        network["roots"] = [
            (2 * j + 1) * rows // (2 * down) * columns + (2 * i + 1) * columns // (2 * across) + 1
            for j in range(down)
            for i in range(across)
        ]
    return {"network": network, "radio": {"pdr": 0.9}, "tags": {"start_s": 1800, **tags}, "duration_s": 3600}


def loops(full: bool) -> None:
    release, days = os.environ.get("TAGLOOM_0_1"), 7 if full else 1
    print("Closed loops, beside release 0.1.0")
    long = tagged_grid(10, 10, None, per_node=2, period_s=600) | {"duration_s": days * 86_400}
    workloads: list[tuple[str, dict | str, float]] = [
        (f"100 nodes and 200 tags for {24 * days} hours", long, 0.10)
    ]
    if full:
        workloads.append(("warehouse", "warehouse", 0.25))
        workloads.append(
            ("1,000 nodes, 2 roots", tagged_grid(40, 25, (2, 1), per_node=5, period_s=300), 0.25)
        )
    for title, scenario, limit in workloads:
        print(f"  {title}: {(ours := run_loop(scenario))}", flush=True)
        if release:
            ratio = ours.cpu_s / (old := run_loop(scenario, PYTHONPATH=release)).cpu_s
            print(f"    0.1.0: {old}; ratio {ratio:.3f}; at most {limit}: {verdict(ratio <= limit)}")


def scale(full: bool) -> None:
    print("An hour with 5 tags a node, and a root for each 500 nodes")
    each_us = []
    for columns, rows, roots in ((40, 25, (2, 1)), (100, 100, (5, 4)) if full else (50, 40, (2, 2))):
        loop = run_loop(tagged_grid(columns, rows, roots, per_node=5, period_s=300))
        each_us.append(1e6 * loop.cpu_s / loop.transmissions)
        print(f"  {columns * rows:,} nodes: {loop}, {each_us[-1]:.0f} us each", flush=True)
    growth = each_us[1] / each_us[0]
    print(f"  {growth:.2f} times as long for each transmission; at most 2: {verdict(growth <= 2)}")
    print(f"  under 2,000 MB: {verdict(loop.peak_mb < 2000)}")


def main() -> None:
    parts = {part.__name__: part for part in (calibration, speed, loops, scale)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--full", action="store_true", help="more seeds, a week, and 10,000 nodes")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(parts):
        parser.error(f"there is no part {min(unknown)}")
    logging.disable(logging.WARNING)
    for name in arguments.parts:
        parts[name](arguments.full)


if __name__ == "__main__":
    main()
