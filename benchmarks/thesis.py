"""The thesis's metrics for every scheduler on the thesis's sets, under its rule of no interference margin.

    python benchmarks/thesis.py [--full] [--workers N] [--scheduler NAME]... [SET]...

TAGLOOM_DATA names the folder of public measurements; without it, the testbeds are left out.
`--scheduler benchmarks/thesis.py:constant_scores` shows what the mask saves without a model.
"""

import argparse
import os
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from targets import judge

from tagloom.network import Network, random_network, random_tags, read_network
from tagloom.network.settings import InventorySettings, NetworkSettings, build_network
from tagloom.radio.settings import RadioSettings
from tagloom.radio.tag import CarrierSettings
from tagloom.scheduler import SCHEDULERS, Problem
from tagloom.scheduler.draft import Draft
from tagloom.study.compare import THESIS_DENSITIES, Instance, compare_instances

FIRST_SEED = 2_000_000  # nothing is trained or chosen on these
DATA = Path(os.environ.get("TAGLOOM_DATA", "no-data"))
LARGE = (*product((100, 500), (250, 500, 1000)), *product((1000,), (500, 1000, 1500)))
FITS = {
    "Grenoble's": RadioSettings(rssi_at_1m_dbm=-52.9, exponent=3.25, shadowing_db=8.3),
    "Strasbourg's": RadioSettings(rssi_at_1m_dbm=-42.0, exponent=2.09, shadowing_db=5.8),
}
TESTBEDS = ("grenoble", "strasbourg", "lille")
PUBLISHED = {
    "training": "DeepGANTT is within 3% of the optimum's carriers.",
    "grid": "DeepGANTT saves 7 to 10% of carriers up to 60 nodes.",
    "large": "RobustGANTT completes all, saves 12% and adds 1.12 slots. DeepGANTT saves none and adds 20.",
    "grenoble": "RobustGANTT saves 22.3% of energy in 10.8 s on a GPU, on another graph, of 300 nodes.",
    "strasbourg": "Nothing.",
    "lille": "RobustGANTT saves 19.4% of energy in 3.95 s on a GPU, on a measured graph of 140 nodes.",
}


def instance(group: dict[str, object], network: Network, tags: int, seed: int) -> Instance:
    carrier = CarrierSettings(margin_db=None)
    return Instance(group, Problem.from_network(network, random_tags(network, tags, seed), carrier), seed)


def seeds(count: int, block: int = 0) -> range:
    return range(start := FIRST_SEED + 10_000 * block, start + count)


def training(full: bool) -> Iterator[Instance]:
    for seed in seeds(2000 if full else 150):
        nodes, tags = np.random.default_rng([seed, 2]).integers((2, 1), (11, 15)).tolist()
        yield instance({"network": "2-10 nodes, 1-14 tags"}, random_network(nodes, seed), tags, seed)


def grid(full: bool) -> Iterator[Instance]:
    for block, (nodes, tags) in enumerate(product((10, 20, 40, 60, 80, 100), (40, 80, 160, 240)), 1):
        for seed in seeds(20 if full else 1, block):
            yield instance(
                {"network": f"{nodes} nodes, 40-240 tags"}, random_network(nodes, seed), tags, seed
            )


def large(full: bool) -> Iterator[Instance]:
    for block, (nodes, tags) in enumerate(LARGE, 100):
        count = (40 if nodes == 100 else 5) if full else (3 if nodes == 100 else int(tags == 500))
        for seed in seeds(count, block):
            yield instance({"network": f"{nodes} nodes"}, random_network(nodes, seed), tags, seed)


def testbed(name: str, network: Network, full: bool) -> Iterator[Instance]:
    degree = instance({}, network, 0, 0).problem.links.nnz / len(network)
    group: dict[str, object] = {"network": f"{name}, {len(network)} nodes, mean degree {degree:.1f}"}
    for density in THESIS_DENSITIES if full else THESIS_DENSITIES[::2]:
        for seed in seeds(5 if full else 1, 200 + density):
            yield instance(group, network, density * len(network), seed)


def grenoble(full: bool) -> Iterator[Instance]:
    return testbed("measured", read_network(DATA / "grenoble" / "links.csv.gz"), full)


def strasbourg(full: bool) -> Iterator[Instance]:
    return testbed("measured", read_network(DATA / "strasbourg" / "links.csv.gz"), full)


def lille(full: bool) -> Iterator[Instance]:
    inventory = InventorySettings(file=DATA / "iotlab" / "nodes-2023.json", site="lille")
    for name, radio in FITS.items():
        network = build_network(NetworkSettings(inventory=inventory), radio, FIRST_SEED)
        yield from testbed(f"synthetic, {name} path loss", network, full)


SETS = {make.__name__: make for make in (training, grid, large, grenoble, strasbourg, lille)}


def constant_scores(problem: Problem, seed: int) -> Draft:
    """The masked decoding of a model that gives every node the same scores."""
    from tagloom.scheduler.gantt.inference import schedule
    from tagloom.scheduler.gantt.model import Gantt
    from tagloom.scheduler.gantt.recipe import CARRIER, RobustGanttRecipe

    model = Gantt(RobustGanttRecipe(blocks=1, heads=1, decoding="masked"))
    for parameter in model.parameters():
        parameter.data.zero_()
    model.roles[1].bias.data[CARRIER] = 10  # high enough for the mask to fill each slot
    return schedule(problem, model, seed, retries=0)


def table(runs: pd.DataFrame) -> pd.DataFrame:
    """Means over the complete schedules. Percentages are means of each instance's own."""
    columns = {
        "S_corr %": "complete_percent",
        "carriers": "carriers",
        "saved": "carriers_saved",
        "saved %": "carriers_saved_percent",
        "above bound %": "above_bound_percent",
        "extra slots": "extra_slots",
        "energy saved %": "energy_saved_percent",
        "CPU s": "cpu_s",
    }
    groups = runs.assign(complete_percent=100.0 * runs["completed"]).groupby(
        ["network", "scheduler"], sort=False
    )
    means = groups.agg(n=("completed", "size"), **{label: (key, "mean") for label, key in columns.items()})
    return means.round(1).assign(**{"CPU s": means["CPU s"].round(3)})


def targets(name: str, runs: pd.DataFrame) -> Iterator[tuple[str, bool]]:
    for scheduler, own in runs.groupby("scheduler", sort=False):
        if name == "training" and scheduler in ("deepgantt", "robustgantt"):
            complete, above = 100 * own["completed"].mean(), own["above_bound_percent"].mean()
            yield f"{scheduler} completes 99% at training size: {complete:.1f}%", complete >= 99
            yield f"{scheduler} is within 3% of the optimum: {above:.2f}% above its bound", above <= 3
        if name == "training" and scheduler == "lexicographic":
            slowest_s = own["cpu_s"].max(skipna=False)
            yield (
                f"lexicographic takes under 1 s up to 10 nodes and 14 tags: {slowest_s:.3f} s",
                slowest_s < 1,
            )
        if name == "large" and scheduler == "robustgantt":
            own = own[own["nodes"] == 100]
            complete, saved = 100 * own["completed"].mean(), own["carriers_saved_percent"].mean()
            yield f"robustgantt completes all at 100 nodes: {complete:.1f}%", complete == 100
            yield f"robustgantt saves 12% at 100 nodes: {saved:.1f}%", saved >= 12
        if name in TESTBEDS and scheduler == "robustgantt":
            complete = 100 * own["completed"].mean()
            yield f"robustgantt completes all at {name}: {complete:.1f}%", complete == 100
        if name == "grenoble" and scheduler == "robustgantt":
            saved = own["carriers_saved_percent"].mean()
            yield f"robustgantt saves 20% at grenoble: {saved:.1f}%", saved >= 20


def schedulers_for(name: str, full: bool) -> list[str]:
    """`lexicographic` is left out where it cannot finish, and cut short on the grid."""
    exact = {"training": ["lexicographic"], "grid": [f"lexicographic[time_limit_s={10 if full else 0.5}]"]}
    return [scheduler for scheduler in SCHEDULERS if scheduler != "lexicographic"] + exact.get(name, [])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sets", nargs="*", metavar="SET", help=", ".join(SETS))
    parser.add_argument("--full", action="store_true", help="more instances, and every size and density")
    parser.add_argument("--scheduler", action="append", help="such as robustgantt[weights=FILE]")
    parser.add_argument("--workers", type=int, default=1)
    given = parser.parse_args()
    if unknown := set(given.sets) - set(SETS):
        parser.error(f"there is no set {unknown.pop()}")
    verdicts = []
    for name in given.sets or SETS:
        if name in TESTBEDS and not DATA.is_dir():
            print(f"\n{name}: left out, since TAGLOOM_DATA names no folder")
            continue
        schedulers = given.scheduler or schedulers_for(name, given.full)
        runs = compare_instances(SETS[name](given.full), schedulers, workers=given.workers).runs
        print(f"\n{name}. Published: {PUBLISHED[name]}\n{table(runs).to_string(na_rep='-')}", flush=True)
        verdicts += targets(name, runs)
    print()
    for text, met in verdicts:
        judge(text, met)


if __name__ == "__main__":
    main()
