"""Advice as a ranking, a verdict and a report.

A change *helps* if the life grows by at least 1%, and the 95% interval is above zero or every seed gains 10%.
It is *unclear* if it grows by 1% but neither holds, and *no gain* below that.
"""

import json
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..report import Figure, Headline, Page, Part, Series
from ..report.figure import GREEN, GREY, RED, SKY, SLATE
from ..report.interactive import LYING_NAME_CHARACTERS
from ..report.tables import as_table, interval_text
from ..report.wording import capital, days, listed
from ..results.energy_parts import USES
from ..results.figure_files import Figures
from ..results.statistics import mean_intervals
from ..results.studies import save_study
from .goal import ENOUGH_DELIVERED

LEAST_GAIN_PERCENT = 1.0
SURE_GAIN_PERCENT = 10.0
"""Chosen. A change that gains this with every seed helps, even if one far larger gain widens the interval."""
MOST_DELIVERY_LOST_PERCENT = 1.0
REACHES = "reaches the goal"
_EFFORT = {"none": 0, "setting": 1, "mains": 4, "root": 5, "period": 20}
"""Chosen: orders the changes that reach a goal. A setting is free, and reading less often comes last."""
_ACTIONS = {
    "root": "make node {} a root",
    "mains": "put node {} on mains",
    "setting": "set {}",
    "period": "set {}",
}
_NAMES = {"root": "root at {}", "mains": "mains at {}", "setting": "{}", "period": "{}", "none": "no change"}
_USES = {cause.name.lower(): use for cause, use in USES.items()} | {"sleep": ("the sleeping board", SLATE)}
_VERDICT_COLORS = {REACHES: GREEN, "helps": GREEN, "unclear": SKY, "loses data": RED}
MOST_BARS = 15


def rank(runs: pd.DataFrame) -> pd.DataFrame:
    """A row for each change, best first, from a row for each change and seed."""
    runs = runs.assign(gain=100 * (runs["days"] / runs["days_before"] - 1))
    endless = np.asarray(runs.groupby("option")["gain"].max()) == np.inf
    gains = mean_intervals(runs.replace(np.inf, np.nan), ["option"], ["gain"])
    gain, low, high = (np.where(endless, np.inf, gains[name]) for name in ("mean", "ci95_low", "ci95_high"))
    groups = runs.groupby("option")
    means = ["days_before", "days", "estimate_days", "delivered_percent_before", "delivered_percent"]
    table = groups[["change", "node"]].first().assign(gain_percent=gain, ci95_low=low, ci95_high=high)
    table = table.join(pd.DataFrame(groups[means].mean()))
    # A network that delivers less also spends less, which is no gain.
    loses = table["delivered_percent"] < table["delivered_percent_before"] - MOST_DELIVERY_LOST_PERCENT
    sure = np.asarray(groups["gain"].min()) >= SURE_GAIN_PERCENT
    verdicts = {"loses data": loses, "no gain": gain < LEAST_GAIN_PERCENT, "unclear": ~(low > 0) & ~sure}
    table["verdict"] = np.select(list(verdicts.values()), list(verdicts), "helps")
    table["settings"] = groups["settings"].first()
    if "reaches_goal" not in runs:
        return table.iloc[np.lexsort((-gain, table["verdict"] != "helps"))].reset_index(drop=True)
    reaches = groups["reaches_goal"].all().to_numpy()
    table["verdict"] = np.select(
        [reaches, table["days"].isna(), loses], [REACHES, "cannot run", "loses data"], "falls short"
    )
    effort = [sum(_EFFORT[kind] for kind in change.split(" + ")) for change in table["change"]]
    delivered = table["delivered_percent"].clip(upper=100 * ENOUGH_DELIVERED).round()
    # Of the ways to reach the goal by reading less often, the mildest comes first.
    life = np.where(reaches & table["change"].str.contains("period"), table["days"], -table["days"])
    order = np.lexsort((life, -delivered, reaches * effort, ~reaches & loses, ~reaches))
    return table.iloc[order].reset_index(drop=True)


@dataclass(frozen=True, eq=False)
class Advice:
    name: str
    ranking: pd.DataFrame
    """A row for each change, best first: its gain in the first battery's life, and a verdict."""
    runs: pd.DataFrame
    """A row for each change and seed."""
    weakest: str
    """The node that most often dies first."""
    weakest_mw: Mapping[str, float]
    """Its draw by cause."""
    collapsed: int
    """How many runs of the unchanged network collapsed."""
    settings: Mapping[str, Any]
    refusal: str | None = None
    """Why the scenario cannot run at the period that the goal asks for."""
    caveat: str | None = None
    """What the delivery rests on, if the link budget would reach fewer tags."""

    @property
    def best(self) -> dict[str, Any] | None:
        """Scenario overrides for the best change, or None if none helps or reaches the goal."""
        first = self.ranking.iloc[0]
        return json.loads(first["settings"]) if first["verdict"] in ("helps", REACHES) else None

    def verdict(self) -> list[str]:
        """The advice in a few sentences."""
        first, total_mw = self.ranking.iloc[0], sum(self.weakest_mw.values())
        causes = sorted(self.weakest_mw.items(), key=lambda item: -item[1])[:3]
        spent = ", ".join(f"{mw / total_mw:.0%} {_USES[cause][0]}" for cause, mw in causes)
        lines = [
            f"The first battery lasts {days(first['days_before'])}. "
            f"Most often it is node {self.weakest}'s: {spent}."
        ]
        if self.refusal:
            lines = [f"As it stands, the scenario cannot run at that period: {self.refusal}."]
        elif first["days_before"] == np.inf:
            lines = ["No node runs on a battery."]
        if goal := self.settings.get("goal"):
            lines += self._on_goal(goal)
        elif self.best:
            lines += [f"{capital(_actions(first))}: {_life(first)}.", _flags(first)]
        elif "unclear" in set(self.ranking["verdict"]):
            lines.append(
                "No change helps clearly: the gains are within the spread over seeds. Try more seeds."
            )
        else:
            lines.append(
                f"No single root or mains-powered node helps: none adds {LEAST_GAIN_PERCENT:g}% "
                "without losing data."
            )
        if self.collapsed:
            lines.append(f"The network collapsed in {self.collapsed} of its runs; fix that first.")
        return lines

    def _on_goal(self, goal: str) -> list[str]:
        first = self.ranking.iloc[0]
        outcome = f"{_life(first)}, and {first['delivered_percent']:.1f}% is delivered"
        if self.best is None:
            closest = "it stands" if first["change"] == "none" else f"you {_actions(first)}"
            nearest = f" It comes closest {'as' if first['change'] == 'none' else 'if'} {closest}: {outcome}."
            return [
                "No change that was tried lets the network "
                f"{goal}.{nearest * (first['verdict'] != 'cannot run')}"
            ]
        if first["change"] == "none":
            met = f"The network can {goal} with no other change: {outcome}."
            return [met, _flags(first)] if self.best else [met]
        lines = [f"To {goal}, {_actions(first)}: {outcome}.", _flags(first)]
        rarer = self.ranking.query("change == 'period' and verdict == @REACHES")
        if len(rarer) and first["change"] != "period":
            lines.append(f"Or only read less often, with {rarer['node'].iat[0]}: {_life(rarer.iloc[0])}.")
        return lines

    def table(self) -> pd.DataFrame:
        """The ranking as text."""
        rows = self.ranking.to_dict("records")
        return pd.DataFrame(
            {
                "change": _name(row),
                "first battery, days": interval_text(row["days"], row["days"]),
                "gain %": interval_text(row["gain_percent"], row["ci95_high"]),
                "delivered %": f"{row['delivered_percent']:.1f}",
                "verdict": row["verdict"],
            }
            for row in rows
        )

    def page(self) -> Page:
        (life, advice, *rest), first = self.verdict(), self.ranking.iloc[0]
        before = days(first["days_before"]) if np.isfinite(first["days_before"]) else "not known"
        headlines = [
            Headline("First battery lasts", before, life),
            Headline("Best change", _name(first) if self.best is not None else "none found", advice),
        ]
        text = "How much longer the first battery lasts with each change: the mean and its 95% interval."
        text += f" The figure has the first {MOST_BARS}." if len(self.ranking) > MOST_BARS else ""
        parts = [
            *([Part("What to do", points=rest)] if rest else []),
            Part("Ranking", text, self._gains(), as_table(self.table())),
            *([] if self.refusal or first["days_before"] == np.inf else [self._weakest_part()]),
        ]
        subtitle = (
            f"Simulation, with {self.settings['seeds']} seeds for each change on the same nodes and tags."
        )
        notes = [self.caveat] if self.caveat else []
        return Page(f"Advice for {self.name}", subtitle, headlines, parts, notes=notes)

    def _gains(self) -> Figure:
        series, shown = [], self.ranking.head(MOST_BARS).replace(np.inf, np.nan)
        # One series for each run of equal verdicts keeps the ranking's order. The first of each is named.
        named = set()
        for verdict, group in groupby(shown.to_dict("records"), key=lambda row: row["verdict"]):
            rows = list(group)
            gains = [row["gain_percent"] for row in rows]
            error = [row["ci95_high"] - row["gain_percent"] for row in rows]
            name, color = "" if verdict in named else verdict, _VERDICT_COLORS.get(verdict, GREY)
            series.append(Series("bars", name, list(map(_name, rows)), gains, color, error=error))
            named.add(verdict)
        row_px = 22 + 16 * (max(len(x) for one in series for x in one.x) // LYING_NAME_CHARACTERS)
        height_px = 130 + row_px * len(shown)
        return Figure("gain", "Change", "Longer life (%)", series, True, height_px=height_px, lying=True)

    def _weakest_part(self) -> Part:
        used = sorted((item for item in self.weakest_mw.items() if item[1]), key=lambda item: -item[1])
        series = [Series("bars", "", [_USES[use][0]], [mw], _USES[use][1]) for use, mw in used]
        figure = Figure("weakest", "Use", "Steady draw (mW)", series, stacked=True, height_px=320)
        return Part("What the weakest node spends", f"Node {self.weakest}, with no change.", figure)

    def save(self, folder: Path | str, figures: Figures = False) -> Path:
        """Write `summary.csv`, `runs.csv`, the report and, if asked, `figures/`. Return the report's path."""
        tables = {"summary": self.ranking, "runs": self.runs}
        found = {
            "weakest": self.weakest,
            "weakest_mw": dict(self.weakest_mw),
            "collapsed": int(self.collapsed),
            "refusal": self.refusal,
            "caveat": self.caveat,
        }
        description = {"name": self.name, **found, **self.settings}
        return save_study(Path(folder), "advise", description, tables, self.page(), figures, ["weakest"])


def _steps(row: Any, wording: Mapping[str, str]) -> list[str]:
    kinds = row["change"].split(" + ")
    places = row["node"].split(" + ", len(kinds) - 1)
    return [wording[kind].format(where) for kind, where in zip(kinds, places, strict=True)]


def _name(row: Any) -> str:
    return ", ".join(_steps(row, _NAMES))


def _actions(row: Any) -> str:
    return listed(_steps(row, _ACTIONS))


def _life(row: Any) -> str:
    if row["days"] == np.inf:
        return "no battery is left"
    return f"the first battery then lasts {days(row['days'])}"


def _flags(row: Any) -> str:
    flags = (
        f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in json.loads(row["settings"]).items()
    )
    return "Try it with: " + " ".join(f"--set {shlex.quote(flag)}" for flag in flags)
