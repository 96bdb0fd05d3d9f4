"""What recording every packet, reading and event adds to a run's CPU time, and to its memory.

    python benchmarks/tables.py [--rounds N] [--memory] [WORKLOAD ...]

Each round simulates a workload twice in step, with and without the tables, a two-hundredth of the run at a
time. So both meet the same load on the machine. The tables' side includes their statistics and saving.
"""

import argparse
import logging
import tempfile
import time
import tracemalloc
from dataclasses import replace
from pathlib import Path
from statistics import median

from targets import judge

from tagloom.control.trace import PacketFate
from tagloom.sim.backend import PROGRESS_STEPS
from tagloom.sim.loop.model import ModelRun
from tagloom.sim.setup import Setup
from tagloom.study.results.table_writer import TableWriter
from tagloom.study.run import prepare
from tagloom.study.scenario import load_scenario

MOST_ADDED = 0.10


def _grid(side: int, schedule: str, period_s: float) -> dict:
    return {
        "network": {"grid": {"columns": side, "rows": side}},
        "radio": {"model": "unit-disk", "pdr": 0.9},
        "tags": {"count": 0},
        "tsch": {"schedule": schedule},
        "traffic": {"period_s": period_s, "start_s": 600},
    }


WORKLOADS = {
    "office": "office",
    "grid-100": _grid(10, "orchestra", 60),
    "one-hop": _grid(3, "msf", 2),
    "overloaded": _grid(5, "minimal", 3),
}


def added_share(setup: Setup) -> tuple[float, int]:
    """What the tables add, as a share of the plain run's time, and their rows."""
    tables, spent_s = TableWriter(), [0.0, 0.0]
    runs = ModelRun(setup, None), ModelRun(replace(setup, tracers=[tables]), None)
    for step in range(1, PROGRESS_STEPS + 1):
        for side in (step % 2, 1 - step % 2):
            began_s = time.process_time()
            runs[side].advance(round(setup.duration_s * 1e6) * step // PROGRESS_STEPS)
            if step == PROGRESS_STEPS:
                runs[side].finish()
            spent_s[side] += time.process_time() - began_s
    with tempfile.TemporaryDirectory() as folder:
        began_s = time.process_time()
        for name, table in tables.finish().items():
            table.save(Path(folder, name))
        tables.reading_figures()
        tables.packet_latencies.figures("latency")
        spent_s[1] += time.process_time() - began_s
        rows = sum(path.read_bytes().count(b"\n") - 1 for path in Path(folder).iterdir())
    return spent_s[1] / spent_s[0] - 1, rows


def peak_mb(rows: int) -> float:
    """Of the tables alone, for packets from 100 nodes with latencies of up to 2 s."""
    tracemalloc.start()
    tables = TableWriter()
    for row in range(rows):
        latency_s = row * 7919 % 2_000_000 / 1e6
        tables.on_packet(
            PacketFate(0, str(row % 100), "0", row, row + latency_s, 3, "delivered", latency_s, None)
        )
    tables.finish()
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak_bytes / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), help=", ".join(WORKLOADS))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--memory", action="store_true", help="measure memory instead of time")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    if arguments.memory:
        few_mb, many_mb = peak_mb(100_000), peak_mb(400_000)
        judge(
            f"peak memory: {few_mb:.1f} MB for 100,000 rows, {many_mb:.1f} MB for 400,000",
            many_mb < 1.2 * few_mb,
        )
        return
    for name in arguments.workloads:
        setup = prepare(load_scenario(WORKLOADS[name]))
        added_share(setup)  # loads the scheduler and the compiled code, which one side alone would pay for
        shares, rows = zip(*(added_share(setup) for _ in range(arguments.rounds)), strict=True)
        figures = f"{median(shares):+.1%} ({min(shares):+.1%} to {max(shares):+.1%})"
        judge(
            f"{name}: {rows[0]:,} rows add {figures}; at most {MOST_ADDED:.0%}", median(shares) <= MOST_ADDED
        )


if __name__ == "__main__":
    main()
