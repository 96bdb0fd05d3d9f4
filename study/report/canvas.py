"""A figure drawn with matplotlib at a given width, with all of its text legible.

The width is fixed and the height gives way. Text is measured before it is placed: labels are broken into
lines, the legend takes as many columns as fit, and categories whose names do not fit side by side are listed
down the left, with their bars lying. Last, the ticks of numeric axes are thinned until no two labels touch.
"""

import textwrap
from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle, pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure as Canvas
from matplotlib.font_manager import FontProperties
from matplotlib.patches import PathPatch
from matplotlib.path import Path
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from .figure import PALETTE, Figure, Series, box_statistics, log_ticks, tick_text

FONT_PT = 8
# Chosen, by looking at the bundled scenarios' figures.
_LINE_PT = 1.25 * FONT_PT
_PT_PER_PX = 0.55
_MARGIN_PT = 55  # what the tick labels and the name of an axis take
_LEGEND_KEY_PT = 4 * FONT_PT  # an entry's sample, and the gaps around it
_MOST_CATEGORIES = 40
_MOST_LINES = 3
_TALL_PT = 450
_MOST_ATTEMPTS = 8
_MARKERS = {"circle": "o", "cross": "X", "square": "s", "triangle": "^"}
# By colour, so that curves differ in black and white too.
_CURVE_MARKERS: dict[str, str] = dict(zip(PALETTE, cycle("os^Dv<>pP")))


def draw(figure: Figure, width_in: float) -> Canvas:
    """Call this, and save its result, with matplotlib's font size set to `FONT_PT`."""
    width_pt, categories = 72 * width_in, figure.categories
    height_pt = figure.height_px * (0.3 + 0.03 * width_in)
    names = None if figure.lying else _upright_names(categories, width_pt)
    lying = names is None
    if names is None:
        names, rows = _lying_names(categories, width_pt), min(len(categories), _MOST_CATEGORIES)
        bars_pt = min(5 * _bars_per_category(figure), _TALL_PT / 1.5 / rows)
        height_pt = max(rows * max(_LINE_PT * (max(map(_lines, names)) + 0.3), bars_pt) + 50, 120)
    if figure.y_names:
        height_pt = max(height_pt, _LINE_PT * len(figure.y_names) + 50)

    canvas = Canvas(figsize=(width_in, 1), layout="constrained")
    FigureCanvasAgg(canvas)
    axes = canvas.add_subplot()
    axes.spines[["top", "right"]].set_visible(False)
    _draw_series(figure, axes, lying, shrink=min(1, 0.35 + width_in / 10))
    along, across = (axes.yaxis, axes.xaxis) if lying else (axes.xaxis, axes.yaxis)
    for axis, log in (along, figure.log_x), (across, figure.log_y):
        if log:
            (axes.set_xscale if axis is axes.xaxis else axes.set_yscale)("log")
    if categories:
        step = -(-len(names) // _MOST_CATEGORIES)
        along.set_ticks(range(0, len(names), step), names[::step])
        if lying:
            axes.set_ylim(len(names) - 0.5, -0.5)
        else:
            axes.set_xlim(-0.5, len(names) - 0.5)
    if figure.y_names:
        across.set_ticks(range(1, len(figure.y_names) + 1), figure.y_names)
    for axis, limits in (along, figure.x_range), (across, figure.y_range):
        if limits:
            (axes.set_xlim if axis is axes.xaxis else axes.set_ylim)(limits)
    if figure.equal_axes:
        height_pt = float(np.clip((width_pt - _MARGIN_PT) * axes.get_data_ratio(), 45, 320)) + 40
    canvas.set_figheight((height_pt + _add_legend(canvas, axes, width_pt)) / 72)
    titles: dict[Axis, str] = {along: figure.x_label, across: figure.y_label}
    numeric = [axis for axis, named in ((along, categories), (across, figure.y_names)) if not named]
    _settle(canvas, titles, numeric, figure)
    return canvas


def _width_pt(text: str) -> float:
    font = FontProperties(size=FONT_PT)
    return max(text_to_path.get_text_width_height_descent(line, font, False)[0] for line in text.split("\n"))


def _lines(text: str) -> int:
    return text.count("\n") + 1


def _broken(text: str, width_pt: float, most_lines: int | None = None) -> str:
    """`text` in lines no wider than `width_pt`. Beyond `most_lines`, its middle is left out."""
    broken, characters = text, len(text)
    while characters > 1 and (found_pt := _width_pt(broken)) > width_pt:
        characters = max(1, min(characters - 1, int(characters * width_pt / found_pt) + 1))
        lines = textwrap.wrap(text, characters)
        if most_lines and len(lines) > most_lines:
            lines = [*lines[: most_lines - 1], "…" + text[len(text) - characters + 1 :]]
        broken = "\n".join(lines)
    return broken


def _upright_names(categories: Sequence[str], width_pt: float) -> list[str] | None:
    """The categories' names if they fit side by side, each on up to two lines, and otherwise None."""
    room_pt = (width_pt - _MARGIN_PT - 15) / max(len(categories), 1) - FONT_PT / 2
    if len(categories) > _MOST_CATEGORIES:
        return None
    if any(_width_pt(word) > room_pt for name in categories for word in name.split()):
        return None
    names = [_broken(name, room_pt) for name in categories]
    return names if all(_lines(name) <= 2 for name in names) else None


def _lying_names(categories: Sequence[str], width_pt: float) -> list[str]:
    """The categories' names for the left side. They are shortened only if they then still differ."""
    most_lines = int(np.clip(_TALL_PT / len(categories) / _LINE_PT, 2, _MOST_LINES))
    names = [_broken(name, 0.42 * width_pt, most_lines) for name in categories]
    return names if len(set(names)) == len(names) else [_broken(name, 0.42 * width_pt) for name in categories]


def _add_legend(canvas: Canvas, axes: Axes, width_pt: float) -> float:
    """Put the legend above the axes, and return its height in points."""
    handles, labels = axes.get_legend_handles_labels()
    if not handles:
        return 0
    labels = [_broken(label[1:], width_pt - _LEGEND_KEY_PT - 15, _MOST_LINES) for label in labels]
    entries_pt = np.array([_width_pt(label) + _LEGEND_KEY_PT for label in labels])
    # The fewest rows that fit. matplotlib fills column by column, and each is as wide as its widest entry.
    counts = (-(-len(labels) // rows) for rows in range(1, len(labels)))
    columns = next((n for n in counts if sum(map(max, np.array_split(entries_pt, n))) <= width_pt - 10), 1)
    spacing = {"handlelength": 1.6, "handletextpad": 0.6, "columnspacing": 1.4, "labelspacing": 0.3}
    legend = canvas.legend(
        handles, labels, loc="outside upper center", ncols=columns, frameon=False, **spacing
    )
    return legend.get_window_extent().height * 72 / canvas.dpi


def _label(series: Series) -> str:
    """matplotlib leaves out of a legend what begins with `_`, so a name gets a first character of ours."""
    return f" {series.name}" if series.name else "_"


def _settle(canvas: Canvas, titles: dict[Axis, str], numeric: Sequence[Axis], figure: Figure) -> None:
    """Fit the axes' titles and numbers to the room that the layout leaves, which in turn depends on them."""
    axes, most = canvas.axes[0], dict.fromkeys(numeric, 7)
    limits = np.array([axes.get_xlim(), axes.get_ylim()])
    for axis, title in titles.items():
        axis.set_label_text(title)
    for attempt in range(_MOST_ATTEMPTS):
        for axis, count in most.items():
            _set_ticks(axis, count, figure.whole_numbers)
        canvas.draw_without_rendering()
        box, settled = axes.get_window_extent(), not (figure.equal_axes and attempt == 0)
        for axis, title in titles.items():
            # A title is centred on its axis, so it has twice the way from there to the canvas's nearer edge.
            # The upright one must also stay below the legend.
            n = int(axis is axes.yaxis)
            middle = box.get_points()[:, n].mean()
            room_pt = 2 * min(middle, canvas.bbox.size[n] - middle) * 72 / canvas.dpi
            room_pt = min(room_pt, box.size[n] * 72 / canvas.dpi + (8 if n else 40)) - 8
            if _width_pt(axis.get_label_text()) > room_pt:
                axis.set_label_text(_broken(title, room_pt))
                settled = False
        for axis in numeric:
            if most[axis] > 1 and _touch(axis):
                most[axis], settled = most[axis] * 2 // 3, False
        if settled:
            canvas.set_layout_engine("none")  # or each saving would lay it out again
            break
        if figure.equal_axes:  # widen one range, so that both have the same scale
            half = (np.ptp(limits, axis=1) / box.size).max() * box.size / 2
            x_range, y_range = limits.mean(axis=1, keepdims=True) + np.outer(half, [-1, 1])
            axes.set(xlim=x_range, ylim=y_range)
    canvas.set_layout_engine("none")  # so that every format keeps the layout that was checked
    if figure.equal_axes:
        axes.set_aspect("equal")


def _set_ticks(axis: Axis, most: int, whole: bool) -> None:
    low, high = sorted(axis.get_view_interval())
    ticks = np.asarray(
        MaxNLocator(most, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=1 if whole else 2).tick_values(
            low, high
        )
    )
    if axis.get_scale() == "log" and len(log_ticks(low, high)):
        ticks = log_ticks(low, high)
    ticks = ticks[(low <= ticks) & (ticks <= high)]
    axis.set_ticks(ticks[:: -(-len(ticks) // (most + 1)) or 1])
    axis.set_major_formatter(FuncFormatter(lambda value, _: tick_text(value)))
    axis.set_minor_formatter(NullFormatter())


def _touch(axis: Axis) -> bool:
    boxes = [label.get_window_extent().padded(3) for label in axis.get_ticklabels()]
    return any(first.overlaps(second) for first, second in pairwise(boxes))


def _bars_per_category(figure: Figure) -> int:
    return 1 if figure.stacked else max(sum(series.kind in ("bars", "boxes") for series in figure.series), 1)


def _draw_series(figure: Figure, axes: Axes, lying: bool, shrink: float) -> None:
    places = {category: i for i, category in enumerate(figure.categories)}
    width, drawn, tops = 0.8 / _bars_per_category(figure), 0, np.zeros(len(places))
    column_tops: defaultdict[float, float] = defaultdict(float)
    for series, color in figure.colored():
        if series.kind == "columns":
            _draw_columns(axes, series, color, column_tops)
            continue
        if series.kind == "areas":
            _draw_areas(axes, series, color)
            continue
        if series.kind not in ("bars", "boxes"):
            _draw_points(axes, series, color, shrink)
            continue
        shift = 0 if figure.stacked else (drawn + 0.5) * width - 0.4
        drawn += 1
        if series.kind == "boxes":
            _draw_boxes(axes, series, color, {x: i + shift for x, i in places.items()}, width, lying)
            continue
        at, y = np.array([places[str(x)] for x in series.x], int), np.array(series.y, float)
        style: dict[str, Any] = {"color": color, "label": _label(series), "error_kw": {"elinewidth": 0.8}}
        if lying:
            axes.barh(at + shift, y, width, tops[at], xerr=series.error, **style)
        else:
            axes.bar(at + shift, y, width, tops[at], yerr=series.error, **style)
        tops[at] += np.nan_to_num(y) * figure.stacked
        if figure.stacked:  # or the top of the highest stack would be taken for the foot of a bar
            for bar in axes.containers[-1]:
                (bar.sticky_edges.x if lying else bar.sticky_edges.y)[:] = [0]


def _draw_columns(axes: Axes, series: Series, color: str, tops: defaultdict[float, float]) -> None:
    """Stack a series on `tops`, the height so far at each `x`, and raise those."""
    shown = [(x, y) for x, y in zip(series.x, series.y, strict=True) if y]
    feet, width = [tops[x] for x, _ in shown], 0.9 * (series.size or 1)
    for bar in axes.bar(
        [x for x, _ in shown], [y for _, y in shown], width, feet, color=color, label=_label(series)
    ):
        bar.sticky_edges.y[:] = [0]
    for x, y in shown:
        tops[x] += y


def _draw_areas(axes: Axes, series: Series, color: str) -> None:
    """As one path, so that no seam shows where two polygons meet."""
    corners = np.array([series.x, series.y], float).T
    polygons = np.split(corners, np.flatnonzero(np.isnan(corners[:, 0])) + 1)[:-1]
    path = Path.make_compound_path(*(Path(np.nan_to_num(polygon), closed=True) for polygon in polygons))
    axes.add_patch(PathPatch(path, facecolor=color, linewidth=0, label=_label(series)))


def _draw_points(axes: Axes, series: Series, color: str, shrink: float) -> None:
    if not len(series.x):
        return
    x, y = np.array(series.x, float), np.array(series.y, float)
    marker_px = series.size if series.kind == "points" and series.size else 7
    curve_marker = _CURVE_MARKERS.get(color, "o")
    style = {"line": "-", "marks": "--", "curve": f"{curve_marker}-"}.get(
        series.kind, _MARKERS[series.symbol]
    )
    width, diameter = (series.size or 2) * _PT_PER_PX * shrink, marker_px * _PT_PER_PX * shrink
    axes.plot(x, y, style, color=color, label=_label(series), lw=width, ms=diameter, solid_capstyle="butt")
    if series.error is not None:
        axes.errorbar(x, y, series.error, fmt="none", ecolor=color, elinewidth=0.8)


def _draw_boxes(
    axes: Axes, series: Series, color: str, places: dict[str, float], width: float, lying: bool
) -> None:
    if boxes := box_statistics(series):
        axes.bxp(
            list(boxes.values()),
            [places[x] for x in boxes],
            widths=0.85 * width,
            orientation="horizontal" if lying else "vertical",
            patch_artist=True,
            showmeans=True,
            meanline=True,
            showfliers=False,
            manage_ticks=False,
            boxprops={"facecolor": color + "80", "edgecolor": color},
            # In the series' colour, so that a box without height still shows whose it is.
            medianprops={"color": color, "linewidth": 1.6},
            whiskerprops={"color": color},
            capprops={"color": color},
            meanprops={"color": "black", "linestyle": ":", "linewidth": 0.8},
            label=_label(series),
        )
