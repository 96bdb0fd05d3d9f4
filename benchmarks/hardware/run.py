"""The model against two testbeds and against real Contiki-NG images, with TSCH-Sim beside it.

    python benchmarks/hardware/run.py [--seeds N] [--only TEXT] [--keep FILE] [--plot FILE] [PART ...]

The testbeds' tables are in ../shared/data, or in TAGLOOM_DATA. TSCH_SIM names a checkout of TSCH-Sim.
Stock images come from TAGLOOM_<PROFILE>_NODE and TAGLOOM_<PROFILE>_ROOT, where PROFILE is LITE or CLASSIC.
"""

import argparse
import json
import logging
import os
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import mean, median

from cases import Case, firefly_cases, image_cases, m3_cases, printing_s
from figures import Figures, run_images, run_model, run_tsch_sim
from plot import Row, plot

from tagloom.sim.settings import FirmwareSettings

TARGETS: dict[str, list[tuple[str, Callable, float]]] = {
    "m3 collection": [("delivery", mean, 3), ("delivery", max, 12), ("duty", mean, 8)],
    "m3 query": [("delivery", mean, 6)],
    "firefly": [("delivery", max, 0.2), ("duty", max, 8), ("latency", max, 20), ("formation", max, 20)],
    "images": [("delivery", max, 2), ("latency", max, 20), ("join", max, 20), ("transmissions", max, 20)],
}
"""The error allowed over a group's cases: in points for delivery, and otherwise in percent."""


class Runs:
    """Medians over seeds. With a file to `keep` them in, a run that is there already is not repeated."""

    def __init__(self, seeds: int, keep: Path | None) -> None:
        self._seeds, self._keep = seeds, keep
        self._known = json.loads(keep.read_text()) if keep and keep.exists() else {}

    def medians(
        self, who: str, case: Case, run: Callable[..., Figures | None], seeds: int = 0
    ) -> Figures | None:
        found = []
        for seed in range(1, (seeds or self._seeds) + 1):
            if (key := f"{who}/{case.group}/{case.name}/{seed}") not in self._known:
                self._known[key] = run(case.scenario, seed)
                if self._keep:
                    self._keep.write_text(json.dumps(self._known))
            found.append(self._known[key])
        return found[0] and {figure: median(figures[figure] for figures in found) for figure in found[0]}


def measured_images(runs: Runs, only: str) -> Iterator[Case]:
    for profile in ("lite", "classic"):
        node, root = (os.environ.get(f"TAGLOOM_{profile.upper()}_{kind}") for kind in ("NODE", "ROOT"))
        if not (node and root):
            print(f"RPL {profile}: not measured, for want of TAGLOOM_{profile.upper()}_NODE and _ROOT")
            continue
        run = partial(run_images, firmware=FirmwareSettings(node=Path(node), root=Path(root)))
        for case in (case for case in image_cases(profile) if only in case.name):
            figures = runs.medians("images", case, run) or {}
            yield replace(case, measured={name: figures[name] for name, _, _ in TARGETS["images"]})


def error(figure: str, predicted: Figures, case: Case) -> float:
    value, measured = predicted[figure], case.measured[figure]
    return abs(value - measured if figure == "delivery" else 100 * (value / measured - 1))


def judge(rows: list[Row]) -> None:
    for group, targets in TARGETS.items():
        own = [row for row in rows if row.case.group == group]
        for figure, over, most in targets if own else ():
            value = over(error(figure, row.model, row.case) for row in own)
            verdict = "met" if value <= most else "MISSED"
            text = f"{verdict:6}  {group}, {figure}: {over.__name__} error {value:.2f}, at most {most}"
            if shared := [(row.model, row.peer, row.case) for row in own if row.peer]:
                ours, theirs = (over(error(figure, row[who], row[2]) for row in shared) for who in (0, 1))
                text += (
                    f"; on the {len(shared)} cases that TSCH-Sim can run, {ours:.2f} against its {theirs:.2f}"
                )
            print(text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", help="m3, firefly, images")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--peer-seeds", type=int, default=1, help="for TSCH-Sim, which is slower")
    parser.add_argument("--only", default="", help="only the cases with this text in their name")
    parser.add_argument("--keep", type=Path, help="a JSON file of finished runs, to go on from")
    parser.add_argument("--plot", type=Path, help="where to draw predicted against measured")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    runs, checkout, rows = Runs(options.seeds, options.keep), os.environ.get("TSCH_SIM"), []
    with tempfile.TemporaryDirectory() as folder:
        parts = {
            "m3": m3_cases(),
            "firefly": firefly_cases(Path(folder)),
            "images": measured_images(runs, options.only),
        }
        if unknown := set(options.parts) - set(parts):
            parser.error(f"there is no part {min(unknown)}")
        for case in (
            case for name in options.parts or parts for case in parts[name] if options.only in case.name
        ):
            model, peer = runs.medians("model", case, run_model) or {}, None
            if case.group == "firefly":
                print(f"{case.group}, {case.name}: round trip without logging {model['latency']:.3f} s")
                model["latency"] += printing_s(model["hops"])
            if checkout and case.group.startswith("m3"):
                peer = runs.medians(
                    "TSCH-Sim",
                    case,
                    partial(run_tsch_sim, checkout=Path(checkout).resolve()),
                    options.peer_seeds,
                )
            rows.append(Row(case, model, peer))
            pairs = (f"{name} {model[name]:.5g} ({value:.5g})" for name, value in case.measured.items())
            print(f"{case.group}, {case.name}: predicted (measured)", *pairs, flush=True)
    judge(rows)
    if options.plot:
        plot(rows, options.plot)


if __name__ == "__main__":
    main()
