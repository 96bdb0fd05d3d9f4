"""Real Contiki-NG images: their RAM, the loop on 25 and 100 motes, hard networks, and the model beside them.

    python benchmarks/firmware.py [--full] [memory] [speed] [loop] [cases] [outage] [grid]
    python benchmarks/firmware.py sample [--first SEED] [--count N]

Images come from TAGLOOM_<BUILD>_NODE and TAGLOOM_<BUILD>_ROOT, where BUILD is FIREFLY or M3 (memory),
MINIMAL or ORCHESTRA (grid), and COOJA (the rest). docs/benchmarks/firmware.md describes each.
"""

import argparse
import logging
import os
import re
import subprocess
from dataclasses import replace
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray
from robustness import LEAST_EACH, LEAST_OVERALL
from targets import judge, verdict

from tagloom.control.record import Record
from tagloom.sim.account.draw import radio_energy_uj
from tagloom.sim.motes.run import simulate_motes
from tagloom.sim.run import Setup, simulate
from tagloom.sim.settings import FirmwareSettings
from tagloom.study.hard_scenarios import HardScenario, hard_scenario
from tagloom.study.run import prepare, run
from tagloom.study.scenario import load_scenario

RAM_BYTES = {"firefly": (16_384, 32_768), "m3": (65_536, 65_536)}
"""What each board's node and root may use. A Firefly keeps only half of its RAM in power mode 2."""
CASES = {
    "a lossy line": {
        "network": {"grid": {"columns": 7, "rows": 1, "pitch_m": 40}, "roots": [2]},
        "radio": {"pdr": 0.7},
        "tags": {"per_node": 2, "start_s": 1200},
    },
    "50 at random": {"network": {"random": {"nodes": 50}}, "tags": {"per_node": 2, "start_s": 1500}},
}
OFF_S, BACK_S = 1500, 1800
GRID_60 = {
    "network": {"grid": {"columns": 5, "rows": 5, "pitch_m": 30}},
    "radio": {"model": "unit-disk", "range_m": 50, "pdr": 0.9},
    "traffic": {"period_s": 60, "payload_bytes": 60, "start_s": 600, "stop_s": 3540},
}


def images(build: str) -> FirmwareSettings | None:
    node, root = (os.environ.get(f"TAGLOOM_{build.upper()}_{kind}") for kind in ("NODE", "ROOT"))
    if node and root:
        return FirmwareSettings(node=Path(node), root=Path(root))
    print(f"{build}: not measured, for want of TAGLOOM_{build.upper()}_NODE and _ROOT")
    return None


def grid_setup(seed: int, **sections: object) -> Setup:
    return prepare(load_scenario({**GRID_60, "seed": seed, **sections}))


def delivery(record: Record) -> float:
    return 100 * record.packets.delivered / record.packets.generated


def memory(full: bool) -> None:
    for board, ram_bytes in RAM_BYTES.items():
        firmware = images(board)
        for path, most in zip((firmware.node, firmware.root), ram_bytes, strict=True) if firmware else ():
            sizes = subprocess.check_output(["arm-none-eabi-size", path], text=True).splitlines()[1]
            text, data, bss = map(int, sizes.split()[:3])
            sections = subprocess.check_output(["arm-none-eabi-size", "-A", path], text=True)
            bss -= sum(map(int, re.findall(r"^\.nrdata +(\d+)", sections, re.MULTILINE)))  # in the other half
            judge(
                f"{board} {path.name}: {text + data:,} B of flash, {data + bss:,} of {most:,} B of RAM",
                data + bss <= most,
            )


def lossy_grid(side: int, seed: int, **sections: object) -> Setup:
    network = {"grid": {"columns": side, "rows": side}}
    scenario = {"network": network, "radio": {"pdr": 0.9}, "tags": {"per_node": 2, "start_s": 900}}
    return prepare(load_scenario({**scenario, "seed": seed, **sections}))


def steady_mw(record: Record) -> NDArray[np.float64]:
    """Of each node but the root."""
    spent_uj = radio_energy_uj(record.steady_radio_us, record.network.radio, record.network.frame_power_dbm)
    return (
        np.delete(spent_uj.reshape(len(record.network), -1).sum(1), record.network.roots)
        / record.steady_s
        / 1000
    )


def share_of_readings(record: Record) -> tuple[float, str]:
    due, delivered = record.readings.due.sum(), record.readings.delivered.sum()
    return delivered / due, f"{delivered:,} of {due:,} readings"


def speed(full: bool) -> None:
    """An hour of 25 motes, with the start of their process and the scheduling."""
    firmware = images("cooja")
    for seed in range(1, 6 if full else 4) if firmware else ():
        workloads = {
            "GRID-60 with tags": grid_setup(seed, tags={"per_node": 2, "start_s": 600}),
            "tags alone": lossy_grid(5, seed),
        }
        for name, setup in workloads.items():
            record, rate = timed(replace(setup, firmware=firmware))
            packets = f", {delivery(record):.2f}% of packets" if record.packets.generated else ""
            judge(
                f"{name}, seed {seed}: {rate:,.0f} simulated s a CPU s (1,000), "
                f"{share_of_readings(record)[1]}{packets}",
                rate >= 1000,
            )


def timed(setup: Setup) -> tuple[Record, float]:
    """A run, and its simulated seconds for each CPU second of this process and the motes'."""
    before = os.times()
    record = simulate(setup)
    return record, record.duration_s / (sum(os.times()[:4]) - sum(before[:4]))


def loop(full: bool) -> None:
    firmware = images("cooja")
    for side in (5, 10) if firmware else ():
        for seed in range(1, 4 if full else 2):
            setup = lossy_grid(side, seed)
            record, rate = timed(replace(setup, firmware=firmware))
            (share, readings), name = share_of_readings(record), f"{side * side} motes, seed {seed}"
            real_mw, model_mw = steady_mw(record), steady_mw(simulate(setup))
            gap = real_mw.mean() / model_mw.mean() - 1
            judge(f"{name}: {readings} (99.9%), at {rate:.0f} simulated s a CPU s", share >= 0.999)
            judge(
                f"{name}: mean / worst power {real_mw.mean():.4f} / {real_mw.max():.4f} mW, the model's "
                f"{model_mw.mean():.4f} / {model_mw.max():.4f}: {gap:+.1%} (15%)",
                abs(gap) <= 0.15,
            )


def cases(full: bool) -> None:
    firmware = images("cooja")
    for name, case in CASES.items() if firmware else ():
        for seed in range(1, 5 if full else 2):
            setup = prepare(load_scenario({**case, "duration_s": 2400, "seed": seed}))
            share, readings = share_of_readings(simulate(replace(setup, firmware=firmware)))
            judge(f"{name}, seed {seed}: {readings} (99%)", share >= 0.99)


def outage(full: bool) -> None:
    """The root of 25 motes is off for 5 minutes."""
    firmware = images("cooja")
    events = [{"at_s": OFF_S, "action": "die", "node": 1}, {"at_s": BACK_S, "action": "reboot", "node": 1}]
    for drift_ppm in (0, 2, 5, 10) if firmware else ():
        for seed in range(1, 4 if full else 2):
            setup = lossy_grid(5, seed, tsch={"drift_ppm": drift_ppm}, events=events)
            minutes = (last_loss_s(simulate(replace(setup, firmware=firmware))) - BACK_S) / 60
            judge(
                f"{drift_ppm} ppm, seed {seed}: all tags are read again after {minutes:.0f} min (15)",
                minutes <= 15,
            )


def last_loss_s(record: Record) -> float:
    """When the shortfall of readings, against those due, last grew."""
    times_s, due, delivered = (
        np.array(record.timeline[key]) for key in ("time_s", "reads_due", "readings_delivered")
    )
    return float(times_s[np.argmax(np.cumsum(due - delivered))])


def sample(seeds: range) -> None:
    """Generated networks of up to 100 nodes and one root, judged as robustness.py judges the model."""
    if not (firmware := images("cooja")):
        return
    totals = np.zeros((2, 2), int)
    for seed in seeds:
        hard = hard_scenario(seed, most_nodes=100, most_roots=1)
        counts = np.array([owed_readings(hard, nodes) for nodes in (firmware, None)])
        totals += counts
        real, model = counts[:, 0] / counts[:, 1]
        judge(
            f"seed {seed}, {hard.shape} of {hard.nodes}, {hard.hops} hops: {counts[0, 0]:,} of "
            f"{counts[0, 1]:,} readings, {real:.2%} ({LEAST_EACH:.0%}); the model {model:.2%}",
            real >= LEAST_EACH,
        )
    real, model = totals[:, 0] / totals[:, 1]
    judge(
        f"in all, {totals[0, 0]:,} of {totals[0, 1]:,} readings, {real:.3%} ({LEAST_OVERALL:.1%}); "
        f"the model {model:.3%}",
        real >= LEAST_OVERALL,
    )


def owed_readings(hard: HardScenario, firmware: FirmwareSettings | None) -> tuple[int, int]:
    """How many were delivered, and how many owed."""
    nodes = {"firmware": {"node": str(firmware.node), "root": str(firmware.root)}} if firmware else {}
    with TemporaryDirectory() as folder:
        result = run(replace(hard, settings=hard.settings | nodes).write(folder))
    outcomes = hard.owed(result.readings)["outcome"]
    return int((outcomes == "delivered").sum()), len(outcomes)


def grid(full: bool) -> None:
    """Without --full the verdicts rest on too few seeds: join times vary twofold between them."""
    figures = {
        "delivery, %": (delivery, None),
        "latency, s": (lambda record: record.packets.latency_mean_s, 0.25),
        "join time, s": (lambda record: record.details["rpl"]["join_mean_s"], 0.25),
        "transmissions": (lambda record: record.transmissions, 0.15),
    }
    for schedule in ("minimal", "orchestra"):
        if not (firmware := images(schedule)):
            continue
        seeds = range(1, 11 if full else 3)
        setups = [grid_setup(seed, tsch={"schedule": schedule}, tags={"per_node": 0}) for seed in seeds]
        runs = [simulate(setup) for setup in setups], [simulate_motes(setup, firmware) for setup in setups]
        print(f"GRID-60, 25 nodes, {schedule}, mean (range) of {len(setups)} seeds")
        for name, (figure, share) in figures.items():
            model, real = ([figure(record) for record in records] for records in runs)
            gap = mean(model) - mean(real) if share is None else mean(model) / mean(real) - 1
            target = f"{gap:+.2f} points (1" if share is None else f"{gap:+.1%} ({share:.0%}"
            print(
                f"  {name:14} model {spread(model):28} real {spread(real):28} "
                f"{target}: {verdict(abs(gap) <= (share or 1))})"
            )


def spread(values: list[float]) -> str:
    return f"{mean(values):.5g} ({min(values):.5g}-{max(values):.5g})"


def main() -> None:
    parts = {part.__name__: part for part in (memory, speed, loop, cases, outage, grid)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help=", ".join([*parts, "sample"]))
    parser.add_argument("--full", action="store_true", help="more seeds")
    parser.add_argument("--first", type=int, default=5000, help="the first seed of sample")
    parser.add_argument("--count", type=int, default=12, help="the seeds of sample")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    for name in options.parts or [*parts, "sample"]:
        if name == "sample":
            sample(range(options.first, options.first + options.count))
        else:
            parts[name](options.full)


if __name__ == "__main__":
    main()
