"""Which value of a setting wins, by paired differences.

Two runs with the same seed share their network, their tags and much of their luck. So the difference between
them varies far less than either does, and can be clear where the two means' intervals overlap.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from ..report import PageTable, Part
from ..report.labels import key_label
from ..report.tables import interval_text
from ..report.wording import listed

COLUMNS = ("key", "where", "metric", "best", "other", "difference", "ci95_low", "ci95_high", "n", "verdict")
WINS, UNCLEAR, TIE = "wins", "unclear", "tie"
TITLE = "Which setting wins"
MOST_ROWS = 500
_MOST_PAIRS = 4


class Measure(NamedTuple):
    """A metric by which settings are ranked."""

    name: str
    unit: str
    more_is_better: bool


def contrasts(
    runs: pd.DataFrame, keys: Sequence[str], by: Sequence[str], pair_on: str, goals: Mapping[str, Measure]
) -> pd.DataFrame:
    """The best value of each of `keys` against each other value, while the rest of `by` stays the same.

    Rows with the same `pair_on` are a pair. `difference` is the mean of best - other, over the `n` pairs in
    which both have a figure, with Student's 95% interval.
    """
    rows = []
    for metric, goal in goals.items():
        for key in keys if metric in runs else ():
            fixed = [other for other in by if other != key]
            for _, part in runs.groupby(fixed or np.zeros(len(runs)), sort=False, dropna=False):
                where = ", ".join(f"{key_label(other)}: {part[other].iloc[0]}" for other in fixed)
                figures = part.pivot(index=pair_on, columns=key, values=metric)[list(part[key].unique())]
                rows += [(key, where, metric, *row) for row in _against_best(figures.astype(float), goal)]
    return pd.DataFrame(rows, columns=list(COLUMNS))


def _against_best(figures: Any, goal: Measure) -> Iterator[tuple[Any, ...]]:
    """`figures` has a row for each pair and a column for each value."""
    figures, sign = figures.dropna(axis=1, how="all"), 1 if goal.more_is_better else -1
    if len(figures.columns) < 2:
        return
    # A value that failed on the hard seeds must not lead for that, so the means are over seeds that all have.
    complete = figures.dropna()
    best = (sign * (complete if len(complete) else figures).mean()).idxmax()
    for other in figures.columns.drop(best):
        differences = (figures[best] - figures[other]).dropna()
        count, mean = len(differences), differences.mean()
        half = differences.sem() * stdtrit(max(count - 1, 1), 0.975)
        verdict = TIE if count and not differences.any() else WINS if sign * mean > half else UNCLEAR
        yield str(best), str(other), mean, mean - half, mean + half, count, verdict


def verdicts(found: pd.DataFrame, goals: Mapping[str, Measure]) -> list[str]:
    """For each metric and key, one sentence on which value wins."""
    return [
        f"{goals[metric].name}: {_verdict(rows, key, goals[metric])}."
        for (metric, key), rows in found.groupby(["metric", "key"], sort=False)  # pyright: ignore
    ]


def _verdict(rows: pd.DataFrame, key: str, goal: Measure) -> str:
    """A case is one combination of the other keys' values."""
    cases = [part for _, part in rows.groupby("where", sort=False)]
    winners = Counter(part["best"].iloc[0] for part in cases if set(part["verdict"]) == {WINS})
    if set(rows["verdict"]) == {TIE}:
        return f"{key} makes no difference"
    if len(cases) == 1:
        rivals = rows if winners else rows.loc[rows["verdict"] != WINS]
        nearest = min(rivals.to_dict("records"), key=lambda row: abs(row["difference"]))
        outcome = "wins" if winners else "leads, but not clearly"
        return (
            f"{key}={nearest['best']} {outcome}, with {_difference(nearest, goal)} against {nearest['other']}"
        )
    if winners.total() == len(cases):
        tally = [f"{key}={best} wins in {count}" for best, count in winners.most_common()]
    else:
        won = Counter(map(tuple, rows.loc[rows["verdict"] == WINS, ["best", "other"]].to_numpy()))
        tally = [f"{key}={best} beats {other} in {n}" for (best, other), n in won.most_common(_MOST_PAIRS)]
    if not tally:
        return f"no value of {key} wins clearly in any of {len(cases)} cases"
    return f"{listed(tally)} of {len(cases)} cases"


def contrasts_part(found: pd.DataFrame, goals: Mapping[str, Measure], pairs: str) -> Iterator[Part]:
    """`pairs` says what the two sides of a pair share."""
    if found.empty:
        return
    rows = [
        [
            goals[row["metric"]].name,
            key_label(row["key"]),
            row["where"] or "-",
            row["best"],
            row["other"],
            _difference(row, goals[row["metric"]]).replace(" ", "\u00a0"),
            row["n"],
            row["verdict"],
        ]
        for row in found.head(MOST_ROWS).to_dict("records")
    ]
    text = (
        f"Each row is the best value minus another, paired on {pairs}, "
        "with its 95% interval. The best wins where that interval excludes zero. The intervals are not "
        "widened for the number of rows. A case is one combination of the other settings."
    )
    text += f" These are the first {MOST_ROWS}; differences.csv has all." if len(found) > MOST_ROWS else ""
    columns = ["Metric", "Setting", "Case", "Best", "Against", "Difference", "Pairs", "Verdict"]
    yield Part(TITLE, text, table=PageTable(columns, rows), points=verdicts(found, goals))


def _difference(row: Mapping[Any, Any], goal: Measure) -> str:
    sign = "+" if row["difference"] > 0 else ""
    return f"{sign}{interval_text(row['difference'], row['ci95_high'])} {goal.unit}"
