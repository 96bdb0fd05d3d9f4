"""Delivery on generated scenarios that are hard but feasible, and recovery from a root's outage.

    python benchmarks/robustness.py scenarios [--first SEED] [--count N]
    python benchmarks/robustness.py outages

The loop's constants were tuned on seeds below 400, on 2000 to 2199, and on 7090.
"""

import argparse
import logging
import tempfile
from itertools import product
from statistics import median

from targets import judge

from tagloom.study.hard_scenarios import hard_scenario
from tagloom.study.run import run

LEAST_OVERALL, LEAST_EACH = 0.999, 0.99
OFF_S, BACK_S, MOST_RECOVERY_S = 1800, 2100, 900
OUTAGE_NETWORKS = {
    "5 x 5": {"grid": {"columns": 5, "rows": 5}, "roots": [1]},
    "15 x 2": {"grid": {"columns": 15, "rows": 2}, "roots": [1]},
    "10 x 10": {"grid": {"columns": 10, "rows": 10}, "roots": [1]},
}


def scenarios(seeds: range) -> None:
    counts, planned_s = {}, []
    for seed in seeds:
        scenario = hard_scenario(seed)
        with tempfile.TemporaryDirectory() as folder:
            result = run(scenario.write(folder))
        outcomes = scenario.owed(result.readings)["outcome"].value_counts()
        delivered = int(outcomes.get("delivered", 0))
        counts[seed] = delivered, int(outcomes.sum())
        planned_s.append(result.summary["control"]["first_plan_s"] or float("inf"))
        print(
            f"{seed} {scenario.shape}, {scenario.nodes} nodes, {scenario.hops} hops: "
            f"first plan at {planned_s[-1]:.0f} s, {outcomes.to_dict()}",
            flush=True,
        )
    delivered, owed = map(sum, zip(*counts.values(), strict=True))
    short = {seed: f"{good / all_:.1%}" for seed, (good, all_) in counts.items() if good < LEAST_EACH * all_}
    print(
        f"The first plan ran after {median(planned_s):.0f} s in the median, and {max(planned_s):.0f} s "
        "at most"
    )
    judge(
        f"{delivered:,} of {owed:,} readings: {delivered / owed:.3%} (target: {LEAST_OVERALL:.1%})",
        delivered >= LEAST_OVERALL * owed,
    )
    judge(f"scenarios under {LEAST_EACH:.0%}: {short or 'none'}", not short)


def outages() -> None:
    """The only root is off for five minutes, and comes back with a new count of slots."""
    events = [{"at_s": OFF_S, "action": "die", "node": 1}, {"at_s": BACK_S, "action": "reboot", "node": 1}]
    for (name, network), drift_ppm in product(OUTAGE_NETWORKS.items(), (0, 2, 10)):
        scenario = {
            "duration_s": BACK_S + 2 * MOST_RECOVERY_S,
            "network": network,
            "radio": {"model": "unit-disk", "pdr": 0.9},
            "tags": {"per_node": 2, "start_s": 1500},
            "tsch": {"drift_ppm": drift_ppm},
            "events": events,
        }
        readings = run(scenario).readings
        first_s = readings[readings["period_start_s"] > BACK_S].groupby("tag")["arrived_s"].min()
        took_s = first_s.max(skipna=False) - BACK_S
        judge(
            f"{name}, {drift_ppm} ppm: every tag is read again after {took_s:.0f} s (target: "
            f"{MOST_RECOVERY_S} s)",
            took_s <= MOST_RECOVERY_S,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["scenarios", "outages"])
    parser.add_argument("--first", type=int, default=4000)
    parser.add_argument("--count", type=int, default=200)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    if arguments.part == "outages":
        outages()
    else:
        scenarios(range(arguments.first, arguments.first + arguments.count))
