"""CPU time and peak memory of each command, on a small input and on large ones of other shapes.

Each case runs twice in a new process. The first time is what a user of the command waits for. The second has
nothing left to import, and is what the Python call behind the command costs in a notebook.
"""

import argparse
import json
import os
import resource
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from floors import floor_scenario
from targets import verdict

TWICE = """
import contextlib, io, json, os, re, sys, time
from tagloom.cli.main import app
marks = [0.0]
for _ in range(2):
    os.chdir(f"{sys.argv[1]}/{len(marks)}")
    with contextlib.redirect_stdout(io.StringIO()):
        app(sys.argv[2:], standalone_mode=False)
    marks.append(time.process_time() + sum(os.times()[2:4]))
# getrusage would give the parent's peak, where that is higher.
peak_kb = int(re.search("VmHWM:(.*)kB", open("/proc/self/status").read())[1])
print(json.dumps([marks[1], marks[2] - marks[1], peak_kb / 1024]))
"""
# Columns, rows and pitch, under the log-distance model. In `dense` nearly every node hears every other.
SHAPES = {"dense": (16, 15, 1.0), "corridor": (120, 2, 3.0), "hosts": (16, 15, 8.0), "hall": (120, 90, 9.0)}
SIDES = {"36 nodes": 6, "144": 12}
FEATURES = {
    "Orchestra": "",
    "with --pcap": "--pcap run.pcap",
    "with --trace": "--trace run.json",
    "ALICE": "--set tsch.schedule=alice",
    "three flows": "--set 'traffic=[{direction: reply}, {direction: peer}, {direction: broadcast}]'",
    "batteries run down": "--set battery.capacity_mah=0.5",
    "plug-in objective": "--set rpl.objective={in}/own.py:Thrifty",
    "all nodes move": "--set mobility.model=random-waypoint",
}
OBJECTIVE = """
from tagloom.sim.rpl import Mrhof
class Thrifty(Mrhof):
    def metric(self, node):
        return node.battery
    def surcharge(self, node, neighbour):
        return 2000 * (1 - neighbour.metric)
"""
# Each case is a command, and by name the inputs that take the place of its `{}`.
CASES = {
    "init": ("init", {"starter": ""}),
    "check": ("check {}", {"office": "office", "warehouse": "warehouse"}),
    "schedule": (
        "schedule {in}/{}.csv --tags {in}/{}-tags.csv --json",
        {"23 nodes": "small", "dense": "dense", "corridor": "corridor", "5 hosts": "hosts", "hall": "hall"},
    ),
    "place": ("place {in}/place-{}.yaml", {"200 tags": 200, "2,000": 2000}),
    "run, office": ("run office --out {in}/office", {"23 nodes": ""}),
    "run, 480 tags": (
        "run {in}/{}.yaml --out {in}/{}",
        {"dense": "dense", "corridor": "corridor", "5 hosts": "hosts"},
    ),
    "run, one second": (
        "run {in}/walls-{}.yaml --out {in}/walls-{}",
        {"1,000 nodes": 1000, "10,000": 10_000},
    ),
    **{f"run, {name}": (f"run {{in}}/grid-{{}}.yaml {more}", SIDES) for name, more in FEATURES.items()},
    "report": ("report {in}/{}", {"office": "office", "10,000 nodes": "walls-10000"}),
    "report --figures": ("report {in}/{} --figures figures", {"5 hosts": "hosts"}),
    "compare, 40 instances": (
        "compare {} --draws 10 --workers 1",
        {"23 nodes": "density", "corridor": "{in}/corridor.csv"},
    ),
    "sweep, 4 runs": ("sweep office --vary tags.per_node=2,5 --seeds 2 --workers 1", {"office": ""}),
    "advise": ("advise office --seeds 2 --top 2 --workers 1", {"office": ""}),
    "sparsify": ("sparsify {}", {"office": "office", "corridor": "{in}/corridor.yaml"}),
    "train gnn": ("train gnn --set steps=20 --set graphs=20 --device cpu", {"20 steps": ""}),
}


def write_inputs(folder: Path) -> None:
    from tagloom.network.generators import grid_network
    from tagloom.radio.settings import RadioSettings

    rng = np.random.default_rng(77)

    def tags(name: str, hosts: list[str], count: int) -> None:
        rows = (f"t{n},{host}\n" for n, host in enumerate(rng.choice(hosts, count)))
        (folder / name).write_text("tag,host\n" + "".join(rows))

    for name, grid in ({"small": (23, 1, 4.0)} | SHAPES).items():
        network = grid_network(*grid, RadioSettings(model="log-distance"), seed=77)
        ids, links = list(network.ids), network.links
        rows = (
            f"{ids[a]},{ids[b]},{r:.1f}\n"
            for a, b, r in zip(links.src, links.dst, links.rssi_dbm, strict=True)
        )
        (folder / f"{name}.csv").write_text("src,dst,rssi_dbm\n" + "".join(rows))
        hosts = list(rng.choice(ids, 5, replace=False)) if name == "hosts" else ids
        tags(f"{name}-tags.csv", hosts, {"small": 46, "hosts": 15_000, "hall": 54_000}.get(name, 4800))
        tags(f"{name}-few.csv", hosts, 480)
        scenario = {"network": {"links": f"{name}.csv"}, "tags": {"file": f"{name}-few.csv", "start_s": 1800}}
        (folder / f"{name}.yaml").write_text(json.dumps(scenario))


def write_scenarios(folder: Path) -> None:
    scenarios = {f"place-{tags}": floor_scenario("shelves", tags, 77, folder) for tags in (200, 2000)}
    radio, rng = {"model": "log-distance", "exponent": 3.5}, np.random.default_rng(77)
    for side in SIDES.values():
        scenarios[f"grid-{side}"] = {
            "duration_s": 300,
            "network": {"grid": {"columns": side, "rows": side, "pitch_m": 11}},
            "radio": radio,
            "tsch": {"schedule": "orchestra"},
            "traffic": {"period_s": 30},
        }
    for nodes in 1000, 10_000:
        size_m, walls = [800, nodes * 0.08], folder / f"walls-{nodes}.csv"
        starts_m = rng.uniform(0, size_m, (nodes, 2))
        rows = np.hstack([starts_m, starts_m + rng.normal(0, 4, (nodes, 2)), np.full((nodes, 1), 3)])
        np.savetxt(walls, rows, "%.3f", ",", header="x1,y1,x2,y2,loss_db", comments="")
        roots = [str(root) for root in range(250, nodes, 500)]
        scenarios[f"walls-{nodes}"] = {
            "duration_s": 1,
            "network": {"grid": {"columns": 100, "rows": nodes // 100, "pitch_m": 8}, "roots": roots},
            "floor": {"walls_file": str(walls)},
            "radio": radio,
            "tags": {"per_node": 5, "period_s": 300, "start_s": 0},
            "tsch": {"schedule": "orchestra"},
            "control": {"mode": "oracle"},
        }
    for name, scenario in scenarios.items():
        (folder / f"{name}.yaml").write_text(json.dumps(scenario))
    (folder / "own.py").write_text(OBJECTIVE)


def measure(command: str, inputs: Path, **environment: str) -> list[float]:
    with tempfile.TemporaryDirectory() as folder:
        for turn in "12":
            Path(folder, turn).mkdir()
        words = [word.replace("{in}", str(inputs)) for word in shlex.split(command)]
        done = subprocess.run(
            [sys.executable, "-P", "-c", TWICE, folder, *words],
            env=os.environ | environment,
            capture_output=True,
            text=True,
        )
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr}")
    return json.loads(done.stdout)


def least_cpu_s(*command: str | Path) -> float:
    def once() -> float:
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    return min(once() for _ in range(7))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="run the cases whose names contain one of these")
    only = parser.parse_args().only
    os.environ["OMP_NUM_THREADS"] = "1"
    base_s = least_cpu_s(sys.executable, "-P", "-c", "import typer, rich.console")
    help_s = least_cpu_s(Path(sys.executable).with_name("tagloom"), "--help")
    print(f"--help {help_s:.3f} s, importing typer and rich {base_s:.3f} s: {verdict(help_s <= 2 * base_s)}")
    with tempfile.TemporaryDirectory() as name:
        inputs = Path(name)
        write_inputs(inputs)
        write_scenarios(inputs)
        cold_s, _, _ = measure("run office", inputs, NUMBA_CACHE_DIR=str(inputs / "cache"))
        print(f"the first run of office on a machine, which compiles: {cold_s:.1f} s\n")
        print("| Case | Inputs | Command, s | Python call, s | MB |\n|---|---|---|---|---|")
        for case, (command, values) in CASES.items():
            if not only or any(word in case for word in only):
                found = np.array([measure(command.replace("{}", str(v)), inputs) for v in values.values()])
                first, again = (" / ".join(f"{s:.1f}" for s in times_s) for times_s in found.T[:2])
                note = f" target 1 s: {verdict(found[0, 1] <= 1)}" if case == "run, office" else ""
                row = case, " / ".join(values), first, again, f"{found[:, 2].max():.0f}"
                print(f"| {' | '.join(row)} |{note}", flush=True)


if __name__ == "__main__":
    main()
