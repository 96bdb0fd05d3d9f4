"""A finished sweep: its tidy table, and its report."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...common.workers import WorkerFailure
from ..report import Headline, Page, Part
from ..report.labels import key_label, scheduler_colors
from ..report.tables import BOXES, as_table, box_plot, interval_table
from ..report.wording import amount, counted
from ..results import contrasts
from ..results.contrasts import Measure
from ..results.figure_files import Figures
from ..results.statistics import BASELINE, BASELINE_OF_A_RUN, PAIRED, mean_intervals, paired
from ..results.studies import save_study

_SHOWN = {
    "energy.total_per_reading_uj": "Energy per reading (µJ)",
    "lifetime.first_days": "First battery lasts (days)",
    "energy.model_per_tag_uj": "Energy per tag by Eq. 5.23 (µJ)",
    "energy.per_delivered_uj": "Radio energy per reading, with set-up and roots (µJ)",
    "tags.delivered_percent": "Readings delivered (%)",
    "network.delivered_percent": "Own packets delivered (%)",
    "network.latency_mean_s": "Latency of own packets (s)",
    "network.latency_p95_s": "95th percentile of own packets' latency (s)",
    "tags.latency_p95_s": "95th percentile of readings' latency (s)",
    "tags.age_mean_s": "Mean age of information (s)",
    "network.duty_cycle": "Radio duty cycle (share of time)",
}
_PRINTED = {
    "energy.total_per_reading_uj": "µJ per reading",
    "lifetime.first_days": "first battery, days",
    "energy.model_per_tag_uj": "µJ per tag",
    "tags.delivered_percent": "readings %",
    "network.delivered_percent": "packets %",
}
GOALS = {
    "energy.total_per_reading_uj": Measure("Energy per reading", "µJ", more_is_better=False),
    "lifetime.first_days": Measure("First battery's life", "days", more_is_better=True),
    "tags.delivered_percent": Measure("Readings delivered", "points", more_is_better=True),
    "network.delivered_percent": Measure("Own packets delivered", "points", more_is_better=True),
    "network.latency_mean_s": Measure("Latency of own packets", "s", more_is_better=False),
    "energy.model_per_tag_uj": Measure("Carriers and reads per tag", "µJ", more_is_better=False),
}
_FAILED_TITLE = "Failed runs"
_OWN = {
    "schedule.carriers": "carriers",
    "schedule.length": "length",
    "energy.model_per_tag_uj": "energy_per_tag_uj",
}
_TAGALONG = ("schedule.tagalong_carriers", "schedule.tagalong_length", "schedule.tagalong_per_tag_uj")


@dataclass(frozen=True, eq=False)
class Sweep:
    name: str
    by: tuple[str, ...]
    """The varied keys."""
    summary: pd.DataFrame
    """The tidy table: for each combination and metric, the mean and its 95% interval over seeds."""
    runs: pd.DataFrame
    """A row for each run, with every figure of its summary, or its error."""
    reused: int
    """How many runs an earlier sweep had done."""
    description: Mapping[str, Any]
    warnings: tuple[str, ...]
    notes: tuple[str, ...] = ()
    """What the delivery rests on, where that is in doubt."""

    @property
    def failed(self) -> pd.DataFrame:
        return self.runs.loc[self.runs["error"] != "", [*self.by, "seed", "error"]]

    @cached_property
    def differences(self) -> pd.DataFrame:
        """For each varied key and main metric: the best value against each other one, paired by seed."""
        return contrasts.contrasts(self.runs, self.by, self.by, "seed", GOALS)

    def verdicts(self) -> list[str]:
        """Which value of each varied key wins, in sentences."""
        return contrasts.verdicts(self.differences, GOALS)

    def table(self) -> pd.DataFrame:
        """The main metrics side by side, as text."""
        known = set(self.summary.loc[self.summary["n"] > 0, "metric"])
        table = interval_table(self.summary, self.by, {k: v for k, v in _PRINTED.items() if k in known})
        if len(table):
            counts = self.summary.loc[self.summary["metric"] == self.summary["metric"].iloc[0]]
            table["collapsed"] = [
                f"{share:.0%}" if share >= 0 else "none" for share in counts["collapsed_share"]
            ]
            table["failed"] = counts["failed"].to_numpy()
        return table

    def page(self) -> Page:
        runs, failed = self.runs, self.failed
        headlines = [
            *self._best("energy.total_per_reading_uj", "Least energy per reading"),
            *self._best("lifetime.first_days", "Longest life of the first battery"),
            Headline("Runs", f"{len(runs):,}", self._about_runs()),
        ]
        about = (
            "With 95% confidence intervals over seeds. Energy per reading counts whole boards, and energy "
            "per tag only carriers and reads (Eq. 5.23). Shares leave out what was still in flight."
        )
        parts = [
            Part("Means", about, table=as_table(self.table(), self.by)),
            *contrasts.contrasts_part(self.differences, GOALS, "the seed"),
        ]
        colors = scheduler_colors(runs["scheduler"]) if "scheduler" in self.by else {}
        others = runs.loc[runs["scheduler"] != BASELINE] if "scheduler" in self.by else runs
        for shown, labels, text in ((runs, _SHOWN, BOXES), (others, PAIRED, BASELINE_OF_A_RUN)):
            drawn = [m for m in labels if m in shown and np.nan_to_num(shown[m].to_numpy(float)).any()]
            parts += [
                Part(labels[m], "" if n else text, box_plot(shown, m, labels[m], self.by, colors))
                for n, m in enumerate(drawn)
            ]
        if len(failed):
            parts.append(Part(_FAILED_TITLE, table=as_table(failed.head(200), self.by)))
        subtitle = f"Simulation. Varied: {'; '.join(map(key_label, self.by)) or 'only the seed'}."
        return Page(f"Sweep of {self.name}", subtitle, headlines, parts, self.warnings, notes=self.notes)

    def _about_runs(self) -> str:
        collapsed, failed = list(self.runs["collapsed"]).count(1), len(self.failed)
        text = f"{counted(len(set(self.runs['seed'])), 'seed')} of each combination."
        text += f" In {collapsed:,} the network collapsed; those are part of every mean." if collapsed else ""
        text += f" {failed:,} failed, and are part of no mean." if failed else ""
        return text if collapsed or failed else f"{text} None failed, and in none did the network collapse."

    def _best(self, metric: str, label: str) -> Iterator[Headline]:
        """The combination with the best mean, if any has one."""
        goal, means = GOALS[metric], self.summary.loc[self.summary["metric"] == metric].dropna(subset="mean")
        if len(means):
            best = (max if goal.more_is_better else min)(
                means.to_dict("records"), key=lambda row: row["mean"]
            )
            setting = "; ".join(f"{key_label(key)}: {best[key]}" for key in self.by) or "The mean over seeds"
            collapsed = (
                f" {best['collapsed_share']:.0%} of its runs collapsed." if best["collapsed_share"] else ""
            )
            yield Headline(label, amount(best["mean"], goal.unit), f"{setting}.{collapsed}")

    def save(self, folder: Path | str, figures: Figures = False) -> Path:
        """Write the three tables, the report and, if asked, the figures. Return the report's path."""
        tables = {"summary": self.summary, "runs": self.runs, "differences": self.differences}
        description = {**self.description, "warnings": self.warnings, "notes": self.notes}
        optional = [*PAIRED, *_SHOWN], [contrasts.TITLE, _FAILED_TITLE]
        return save_study(Path(folder), "sweep", description, tables, self.page(), figures, *optional)


def tabulate(
    name: str,
    description: Mapping[str, Any],
    points: Sequence[Mapping[str, Any]],
    summaries: Sequence[Mapping[str, Any] | WorkerFailure],
    reused: int,
) -> Sweep:
    """The tables of a sweep from each run's labels and `summary.json`."""
    by = [key for key in points[0] if key != "seed"]
    errors = pd.Series([s.message if isinstance(s, WorkerFailure) else "" for s in summaries], name="error")
    figures = _figures([{} if isinstance(s, WorkerFailure) else s for s in summaries], errors == "")
    collapsed = figures.pop("network.collapsed").rename("collapsed")
    # A varied key may share its name with a figure, as tags.count does.
    figures = figures.rename(columns={key: f"{key} (result)" for key in by})
    runs = pd.concat([pd.DataFrame(points), errors, collapsed, figures], axis=1).copy()  # in one block
    summary = mean_intervals(runs, by, list(figures))
    groups = runs.assign(failed=errors != "").groupby(by or [0] * len(runs), sort=False)
    counts = groups.agg(
        runs=("seed", "size"), failed=("failed", "sum"), collapsed_share=("collapsed", "mean")
    )
    summary = summary.join(counts.iloc[summary.index // len(figures.columns)].reset_index(drop=True))
    return Sweep(name, tuple(by), summary, runs, reused, description, _warnings(summaries), _notes(summaries))


def _figures(summaries: Sequence[Mapping[str, Any]], finished: pd.Series) -> pd.DataFrame:
    rows = [dict(_numbers({k: v for k, v in s.items() if isinstance(v, dict)}, "")) for s in summaries]
    shares = {
        "tags.delivered_percent": ("tags.readings_delivered", "tags.reads_due", "tags.in_flight"),
        "network.delivered_percent": ("network.delivered", "network.generated", "network.in_flight"),
    }
    needed = {"network.collapsed", *_OWN, *_TAGALONG, *(name for names in shares.values() for name in names)}
    table = pd.DataFrame(rows, columns=sorted(needed.union(*rows)), dtype=float)
    # A summary lists only the causes of loss that occurred.
    causes = [name for name in table if ".lost." in str(name)]
    table.loc[finished, causes] = table.loc[finished, causes].fillna(0)
    # What is still on its way when a run ends is neither delivered nor lost.
    for name, (delivered, begun, in_flight) in shares.items():
        table[name] = 100 * table[delivered] / (table[begun] - table[in_flight].fillna(0))
    own = table.loc[:, list(_OWN)].rename(columns=_OWN)
    return table.join(paired(own, table.loc[:, list(_TAGALONG)].set_axis(own.columns, axis=1)))


def _numbers(section: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, float]]:
    for key, value in section.items():
        if isinstance(value, dict):
            yield from _numbers(value, f"{prefix}{key}.")
        elif isinstance(value, int | float):
            yield prefix + key, float(value)


def _warnings(summaries: Sequence[Mapping[str, Any] | WorkerFailure]) -> tuple[str, ...]:
    failed = [s.message for s in summaries if isinstance(s, WorkerFailure)]
    warned = [s["warnings"][0] for s in summaries if not isinstance(s, WorkerFailure) and s["warnings"]]
    return tuple(
        f"{len(messages):,} of {len(summaries):,} runs {verb}. The first: {messages[0]}"
        for verb, messages in (("failed", failed), ("gave a warning", warned))
        if messages
    )


def _notes(summaries: Sequence[Mapping[str, Any] | WorkerFailure]) -> tuple[str, ...]:
    finished = (summary for summary in summaries if not isinstance(summary, WorkerFailure))
    caveats = [text for summary in finished if (text := summary.get("tags", {}).get("link_budget_caveat"))]
    lead = f"{len(caveats):,} of {len(summaries):,} runs qualify their delivery. The first says:"
    return (f"{lead} {caveats[0]}",) if caveats else ()
