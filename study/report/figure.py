"""A figure as plain data, which the page draws with plotly and `export` draws with matplotlib."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, RED, PINK, SKY, YELLOW, GREY = _OKABE_ITO = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#d55e00",
    "#cc79a7",
    "#56b4e9",
    "#d9c92b",
    "#8c939b",
)
# For more series than that.
BROWN, SLATE = "#7a4b1e", "#3d4a5c"
SPARE_COLORS = ("#332288", "#882255", "#999933", "#117733", "#aa4499", "#44aa99", "#ee8866", "#000000")
PALETTE = (*_OKABE_ITO, BROWN, *SPARE_COLORS)
Symbol = Literal["circle", "cross", "square", "triangle"]
WHISKER_PERCENTILES = (1, 99)
WIDTHS_IN = {"": 7.0, "-one-column": 3.33}
"""By the ending of an exported file's name. The widths of ACM's two-column pages, which also fit IEEE's."""


@dataclass(frozen=True)
class Series:
    """Values of one kind and colour. Text is plain: each renderer escapes it.

    - `line`: points joined in order; None in `x` and `y` breaks the line.
    - `marks`: the same, dashed, for moments on an axis of time.
    - `curve`: a line with a marker on each point.
    - `points`: markers alone.
    - `bars`: one bar for each `x`.
    - `columns`: bars on a numeric axis, each centred on its `x` and `size` wide. They stack.
    - `boxes`: one box for each distinct `x`, over the `y` that share it.
    - `areas`: filled polygons; None in `x` and `y` ends each.
    """

    kind: Literal["line", "marks", "curve", "points", "bars", "columns", "boxes", "areas"]
    name: str
    """In the legend, which leaves out a series without one."""
    x: Sequence[Any]
    y: Sequence[Any]
    color: str | None = None
    size: float | None = None
    """A line's width or a marker's diameter, in pixels. A column's width, in the units of `x`."""
    labels: Sequence[str | None] | None = None
    """What hovering over each point shows."""
    error: Sequence[float] | None = None
    """Half the height of each point's error bar."""
    symbol: Symbol = "circle"
    """The marker of `points`."""


@dataclass(frozen=True)
class Figure:
    """Bars and boxes stand over categories, which are the distinct `x` as text, in order of appearance."""

    name: str
    """The stem of its exported files."""
    x_label: str
    y_label: str
    series: Sequence[Series]
    stacked: bool = False
    """The series share each category's place, and do not stand side by side in it."""
    log_x: bool = False
    log_y: bool = False
    equal_axes: bool = False
    whole_numbers: bool = False
    """Both axes count things, and have no fractions."""
    height_px: int = 380
    x_range: tuple[float, float] | None = None
    """The limits of the axis, where they are not to follow from the series."""
    y_range: tuple[float, float] | None = None
    y_names: Sequence[str] = ()
    """What the y axis shows in place of the numbers 1, 2, 3 and so on."""
    lying: bool = False
    """The bars lie, and their categories are listed down the left. An export also does this by itself."""

    @property
    def categories(self) -> list[str]:
        return list(dict.fromkeys(str(x) for s in self.series if s.kind in ("bars", "boxes") for x in s.x))

    def colored(self) -> list[tuple[Series, str]]:
        return [(series, series.color or PALETTE[i % len(PALETTE)]) for i, series in enumerate(self.series)]


def box_statistics(series: Series) -> dict[str, dict[str, float]]:
    """For each category: quartiles, mean and whiskers, under matplotlib's names."""
    groups: dict[str, list[float]] = {}
    for x, y in zip(series.x, series.y, strict=True):
        if y is not None and np.isfinite(y):
            groups.setdefault(str(x), []).append(y)
    low, high = WHISKER_PERCENTILES
    names = ("whislo", "q1", "med", "q3", "whishi")
    return {
        x: dict(zip(names, np.percentile(ys, [low, 25, 50, 75, high]).tolist(), strict=True))
        | {"mean": float(np.mean(ys))}
        for x, ys in groups.items()
    }


def log_ticks(low: float, high: float) -> np.ndarray:
    """Decades where three lie within these limits, or else 1-2-5 steps where three do, or else none."""
    decades = 10.0 ** np.arange(np.floor(np.log10(low)), np.ceil(np.log10(high)) + 1)
    for steps in [1], [1, 2, 5]:
        ticks = np.outer(decades, steps).ravel()
        if len(ticks := ticks[(low <= ticks) & (ticks <= high)]) >= 3:
            return ticks
    return ticks[:0]


def tick_text(value: float) -> str:
    """Written out in full, with no exponent."""
    return f"{round(value, 12) + 0:,.12f}".rstrip("0").rstrip(".") if abs(value) < 1 else f"{value:,.12g}"
