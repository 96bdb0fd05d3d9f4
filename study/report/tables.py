"""Tables and box plots that the reports of several studies share."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from .figure import SLATE, Figure, Series
from .labels import key_label
from .page import PageTable
from .wording import capital

BOXES = "Boxes span the quartiles and whiskers the 1st to 99th percentile; the dashed line is the mean."


def box_plot(
    runs: pd.DataFrame, metric: str, label: str, by: Sequence[str], colors: Mapping[str, str]
) -> Figure:
    """Boxes of `metric` for each combination of the columns `by`.

    Where the scheduler is among them it alone has colour, by `colors`. Otherwise the first column is the
    axis, and each combination of the others has a colour.
    """
    if "scheduler" in by:
        x, hue = [key for key in by if key != "scheduler"] or ["scheduler"], ["scheduler"]
    else:
        x, hue = list(by[:1]), list(by[1:])

    def joined(columns: Sequence[str], named: bool) -> list[str]:
        rows = zip(*(runs[column] for column in columns), strict=True)
        texts = (zip(columns, row, strict=True) for row in rows)
        return [", ".join(f"{key_label(k)}: {v}" if named else str(v) for k, v in text) for text in texts]

    points = pd.DataFrame({"y": runs[metric].astype(float).to_numpy()})
    points["x"] = joined(x, False) if x else "all runs"
    points["hue"] = joined(hue, hue != ["scheduler"]) if hue else ""
    colors = {"": SLATE, **colors}
    series = [
        Series(
            "boxes", "" if x == hue else str(name), list(part["x"]), list(part["y"]), colors.get(str(name))
        )
        for name, part in points.groupby("hue", sort=False)
    ]
    # Left to itself, the axis of a share that is always 100% would go on to 104%.
    y_range = (98.9, 100.1) if label.endswith("(%)") and set(points["y"].dropna()) == {100} else None
    return Figure(metric, ", ".join(map(key_label, x)), label, series, stacked=x == hue, y_range=y_range)


def as_table(frame: pd.DataFrame, keys: Sequence[str] = ()) -> PageTable:
    """The columns `keys` are scenario keys, and are headed in words."""
    columns = [key_label(column) if column in keys else capital(column) for column in frame.columns]
    return PageTable(columns, frame.replace(" ± ", "\u00a0±\u00a0", regex=True).to_numpy().tolist())


def interval_text(mean: float, high: float, low: float | None = None) -> str:
    """Such as `12.3 ± 0.4`, or `99.8 (99.1 to 100.0)` for an interval that is cut off, or the mean alone."""
    if np.isnan(mean):
        return "none"
    half = high - mean if low is None else max(high - mean, mean - low)
    if not half > 1e-9 * abs(mean):
        return f"{mean:,.0f}" if abs(mean) >= 1000 else f"{mean:.4g}"
    # As many decimals as the interval can vouch for, and at most four digits of the mean.
    scale = max(half * 3, abs(mean) / 100)
    decimals = max(0, 1 - math.floor(math.log10(scale)))
    if round(abs(mean), decimals) == round(half, decimals):  # which would hide whether it excludes zero
        decimals += 1
    if low is not None and not math.isclose(high - mean, mean - low, rel_tol=1e-6):
        return f"{mean:,.{decimals}f} ({low:,.{decimals}f} to {high:,.{decimals}f})"
    return f"{mean:z,.{decimals}f} ± {half:,.{decimals}f}"


def interval_table(summary: pd.DataFrame, by: Sequence[str], headings: dict[str, str]) -> pd.DataFrame:
    """The metrics in `headings` of a table from `mean_intervals`, side by side and as text."""
    rows: dict[tuple[object, ...], dict[str, str]] = {}
    for row in summary.loc[summary["metric"].isin(list(headings))].to_dict("records"):
        cells = rows.setdefault(tuple(row[key] for key in by), dict.fromkeys(headings.values(), "none"))
        cells[headings[row["metric"]]] = interval_text(row["mean"], row["ci95_high"], row["ci95_low"])
    return pd.DataFrame(
        [dict(zip(by, map(str, group), strict=True)) | cells for group, cells in rows.items()]
    )
