"""Figures in plotly's JSON form, written directly: its Python classes take longer than a whole small run."""

import math
import textwrap
from collections.abc import Iterable
from html import escape
from typing import Any

from .figure import Figure, Series, box_statistics, log_ticks, tick_text

_MODES = {"line": "lines", "marks": "lines", "curve": "lines+markers", "points": "markers"}
_FEW_NUMBERS = 12  # on a shorter axis, plotly would choose fractions
_SYMBOLS = {"circle": "circle", "cross": "x", "square": "square", "triangle": "triangle-up"}
# Chosen, for a narrow window.
_MOST_LOG_TICKS, _MOST_NAMED_CATEGORIES, LYING_NAME_CHARACTERS = 7, 30, 26
_CHARACTER_PX = 8  # of an axis's title, in a wide font
_BOX_FIELDS = {
    "lowerfence": "whislo",
    "q1": "q1",
    "median": "med",
    "q3": "q3",
    "upperfence": "whishi",
    "mean": "mean",
}


def plotly_json(figure: Figure) -> dict[str, Any]:
    x_axis = _axis(figure.x_label, figure.log_x, (x for series in figure.series for x in series.x))
    y_axis = _axis(figure.y_label, figure.log_y, (y for series in figure.series for y in series.y))
    if not figure.lying:  # plotly would cut off a title that is longer than the figure is high
        y_axis["title"]["text"] = _in_lines(figure.y_label, (figure.height_px - 80) // _CHARACTER_PX)
    if categories := figure.categories:
        x_axis |= _category_axis(categories, figure.lying)
    if names := figure.y_names:
        y_axis |= {"tickvals": list(range(1, len(names) + 1)), "ticktext": list(map(plotly_text, names))}
    for axis, limits in (x_axis, figure.x_range), (y_axis, figure.y_range):
        if limits:
            axis |= {"range": limits, "constrain": "domain"}
        if limits and figure.whole_numbers and limits[1] - limits[0] < _FEW_NUMBERS:
            axis["dtick"] = 1
    if figure.equal_axes:
        y_axis["scaleanchor"] = "x"
    layout = {
        "xaxis": y_axis if figure.lying else x_axis,
        "yaxis": x_axis if figure.lying else y_axis,
        "height": figure.height_px,
        "barmode": "stack" if figure.stacked else "group",
        "boxmode": "overlay" if figure.stacked else "group",
        "showlegend": any(series.name for series in figure.series),
        "hovermode": "closest",
        "margin": {"l": 60, "r": 10, "t": 30, "b": 45},
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom", "traceorder": "normal"},
        "font": {"family": "system-ui, sans-serif", "size": 13},
    }
    traces = [plotly_trace(series, color) for series, color in figure.colored()]
    return {"data": list(map(_laid_down, traces)) if figure.lying else traces, "layout": layout}


def plotly_text(value: Any) -> str:
    """Plotly reads tags and entities in every label."""
    return escape(str(value), quote=False)


def _in_lines(text: str, characters: int) -> str:
    return "<br>".join(map(plotly_text, textwrap.wrap(text, characters)))


def _numbers(values: Iterable[Any]) -> list[float | None]:
    return [float(f"{v:.7g}") if v is not None and math.isfinite(v) else None for v in values]


def _axis(label: str, log: bool, values: Iterable[Any]) -> dict[str, Any]:
    axis: dict[str, Any] = {
        "title": {"text": plotly_text(label), "standoff": 10},
        "type": "log" if log else "linear",
        **{"automargin": True, "zeroline": False, "exponentformat": "none", "separatethousands": True},
        "autotickangles": [0, 90],
        # The ticks keep the two axes' numbers apart where they meet.
        **{"showline": True, "linecolor": "#9aa4af", "ticks": "outside", "tickcolor": "#9aa4af"},
    }
    shown = [value for value in _numbers(values) if value and value > 0] if log else []
    # plotly's own numbers on a log axis run into each other.
    if shown and len(ticks := log_ticks(min(shown), max(shown))):
        ticks = ticks[:: -(-len(ticks) // _MOST_LOG_TICKS)].tolist()
        axis |= {"tickvals": ticks, "ticktext": list(map(tick_text, ticks))}
    elif log:
        axis |= {"minorloglabels": "complete", "nticks": 4}
    return axis


def _category_axis(categories: list[str], lying: bool) -> dict[str, Any]:
    names = list(map(plotly_text, categories))
    axis: dict[str, Any] = {"type": "category", "categoryarray": names, "showgrid": False}
    if lying:
        lines = [_in_lines(name, LYING_NAME_CHARACTERS) for name in categories]
        return axis | {"autorange": "reversed", "tickvals": names, "ticktext": lines}
    # Left to itself, plotly names only some of the bars in a narrow window.
    return axis | ({"dtick": 1} if len(names) <= _MOST_NAMED_CATEGORIES else {})


def _laid_down(bars: dict[str, Any]) -> dict[str, Any]:
    swapped = {"x": "y", "y": "x", "error_y": "error_x"}
    return {swapped.get(key, key): value for key, value in bars.items()} | {"orientation": "h"}


def plotly_trace(series: Series, color: str) -> dict[str, Any]:
    trace: dict[str, Any] = {"name": plotly_text(series.name), "marker": {"color": color}}
    trace["showlegend"] = bool(series.name)
    if series.kind == "boxes":
        boxes = box_statistics(series)
        fields = {ours: [box[theirs] for box in boxes.values()] for ours, theirs in _BOX_FIELDS.items()}
        return trace | fields | {"type": "box", "x": [plotly_text(x) for x in boxes], "boxmean": True}
    trace["y"] = _numbers(series.y)
    if series.error is not None:
        trace["error_y"] = {"array": _numbers(series.error), "thickness": 1}
    if series.labels is not None:
        trace |= {"hovertext": [plotly_text(label or "") for label in series.labels], "hoverinfo": "text"}
    if series.kind == "bars":
        return trace | {"type": "bar", "x": [plotly_text(x) for x in series.x]}
    if series.kind == "columns":
        return trace | {"type": "bar", "x": _numbers(series.x), "width": 0.9 * (series.size or 1)}
    if series.kind == "areas":
        fill = {"mode": "none", "fill": "toself", "fillcolor": color, "hoverinfo": "skip"}
        return trace | fill | {"type": "scatter", "x": _numbers(series.x)}
    trace["marker"]["size"] = series.size if series.kind == "points" and series.size else 7
    trace["marker"]["symbol"] = _SYMBOLS[series.symbol]
    line = {"color": color, "width": series.size or 2, "dash": "dash" if series.kind == "marks" else "solid"}
    return trace | {"type": "scatter", "mode": _MODES[series.kind], "x": _numbers(series.x), "line": line}
