"""A layout's report, from its folder alone: the floor, the coverage, what to buy, and each tag's margin."""

from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any

import numpy as np
import pandas as pd

from ..report import Figure, Headline, Page, PageTable, Part, Series
from ..report.figure import BLUE, GREEN, GREY, ORANGE, PINK, RED, Symbol
from ..report.wording import counted, listed, share
from ..results.network_map import MOST_FLOORS, TAG_COLOR, wall_series

MOST_ROWS = 2000
FIGURES = [
    f"{name}{storey}"
    for name in ("floor", "coverage")
    for storey in ("", *(f"-{n + 1}" for n in range(MOST_FLOORS)))
]
"""Those that one layout's page may have and another's may lack."""
_NODES: dict[str, tuple[str, float, Symbol]] = {
    "emitter": (ORANGE, 2.0, "triangle"),
    "root": (GREEN, 1.7, "square"),
    "relay": (PINK, 1.3, "square"),
    "host": (BLUE, 1.3, "circle"),
}
"""Each role's colour, size and marker. Large ones come first, so that they hide none."""
_AMPLE_DB = 6  # beyond the fade margin
_BAND_COLORS = ("#f6e8a8", "#b5dcf2", "#7fcdb7")  # pale, so that the nodes show on them
_NODE_COLUMNS = {"id": "Node", "role": "Role", "x_m": "x (m)", "y_m": "y (m)", "z_m": "z (m)"} | {
    "tx_power_dbm": "Power (dBm)"
}
_TAG_COLUMNS = {"tag": "Tag", "x_m": "x (m)", "y_m": "y (m)", "z_m": "z (m)", "best_host": "Host"} | {
    "best_carrier": "Carrier from",
    "margin_db": "Margin (dB)",
    "unserved": "Not served, because",
}


def layout_page(
    summary: Mapping[str, Any], nodes: pd.DataFrame, tags: pd.DataFrame, coverage: pd.DataFrame
) -> Page:
    """`summary` is the content of `placement.json`, and the tables are the CSV files of those names."""
    width_m, depth_m = np.ptp(summary["floor"]["corners_m"], axis=0)
    subtitle = (
        f"A plan from the radio model, on a floor of {width_m:.4g} m by {depth_m:.4g} m. A battery-free tag "
        "answers by reflecting a carrier, which an emitter sends, to a host close by. The hosts pass the "
        "readings to a root, over relays where it is too far."
    )
    parts = [
        *_plans(summary, nodes, tags, coverage),
        _nodes_part(summary, nodes),
        _margins_part(summary, tags),
    ]
    headlines, title = list(_headlines(summary, tags)), f"Layout for {summary['name']}"
    return Page(title, subtitle, headlines, parts, summary["warnings"], notes=summary["notes"])


def _headlines(summary: Mapping[str, Any], tags: pd.DataFrame) -> Iterator[Headline]:
    bought = [counted(count, role) for role, count in summary["bought"].items()]
    yield Headline(
        "Cost",
        f"{summary['cost']:,.10g}",
        f"{listed(bought or ['Nothing'])} to buy, at the scenario's prices. No layout on the "
        f"{summary['sites']:,} sites that were considered costs under {summary['lower_bound']:,.10g}; "
        f"a greedy one costs {summary['greedy_cost']:,.10g}.",
    )
    served, fade = len(tags) - len(summary["unserved"]), f"{summary['fade_margin_db']:g} dB"
    spare = ", also when any one relay or emitter fails" * summary["survive_failure"]
    margins = (
        f"Each has at least {fade} to spare for fading{spare}" if served else f"None has {fade} to spare"
    )
    by_budget = summary["tag_model"] == "link-budget"
    model = "the source papers' link budget, which we have not measured" if by_budget else "the threshold"
    yield Headline("Tags served", f"{served:,} of {len(tags):,}", f"{margins}. That is by {model}.")
    if (trial := summary["trial"]) and trial["reads_due"]:
        yield Headline(
            "Read in simulation",
            share(trial["readings_delivered"], trial["reads_due"]),
            f"Of the served tags, in {counted(trial['draws'], 'random draw')} of the shadowing. Run the "
            "layout's scenario.yaml for the losses on the way to the root, and for the batteries' life.",
        )


def _plans(
    summary: Mapping[str, Any], nodes: pd.DataFrame, tags: pd.DataFrame, coverage: pd.DataFrame
) -> Iterator[Part]:
    """The floor and the coverage of each storey that has tags. A node is drawn on the nearest of them."""
    heights_m = np.unique(coverage["z_m"])[:MOST_FLOORS]
    storeys = heights_m // summary["floor"]["storey_m"]

    def on(number: int, table: pd.DataFrame) -> pd.DataFrame:
        own = table["z_m"].to_numpy() // summary["floor"]["storey_m"]
        return table.loc[np.abs(own[:, None] - storeys).argmin(axis=1) == number]

    for n, height_m in enumerate(heights_m):
        ending, where = (f"-{n + 1}", f", storey {n + 1}") if len(heights_m) > 1 else ("", "")
        size = float(np.clip(110 / np.sqrt(max(len(on(n, tags)), 1)), 3, 9))
        marks = _node_marks(on(n, nodes), size)
        series = [_reads(on(n, tags), nodes), *marks, *_tag_marks(on(n, tags), size)]
        text = "Hover over a node for its name, and over a tag for its margin."
        yield Part(f"The floor{where}", text, _plan(f"floor{ending}", summary, [], series))
        bands = _bands(coverage.loc[coverage["z_m"] == height_m], summary["fade_margin_db"])
        text = (
            f"The margin that one more tag would have with these nodes, on average, at a height of "
            f"{height_m:g} m. Where the floor is white, it would not be read."
        )
        yield Part(f"Coverage{where}", text, _plan(f"coverage{ending}", summary, bands, marks))


def _plan(name: str, summary: Mapping[str, Any], below: list[Series], above: list[Series]) -> Figure:
    """The floor's edge and walls, between two layers."""
    (left, low), (right, high) = summary["floor"]["corners_m"]
    edge = Series("line", "", [left, right, right, left, left], [low, low, high, high, low], GREY, 1)
    layers = (*below, edge, wall_series(pd.DataFrame(summary["floor"]["walls"])), *above)
    height_px = int(np.clip(150 + 950 * (high - low) / max(right - left, 1), 260, 620))
    series = [series for series in layers if len(series.x)]
    return Figure(name, "x (m)", "y (m)", series, equal_axes=True, height_px=height_px)


def _points(name: str, rows: pd.DataFrame, labels: Any, color: str, size: float, symbol: Symbol) -> Series:
    x_m, y_m = (rows[axis].round(3).tolist() for axis in ("x_m", "y_m"))
    return Series("points", name, x_m, y_m, color, size, list(labels), symbol=symbol)


def _node_marks(nodes: pd.DataFrame, size: float) -> list[Series]:
    own = {role: nodes.loc[nodes["role"] == role] for role in _NODES}
    return [
        _points(role, own[role], own[role]["id"], color, size * scale, symbol)
        for role, (color, scale, symbol) in _NODES.items()
    ]


def _tag_marks(tags: pd.DataFrame, size: float) -> list[Series]:
    served, others = tags.loc[tags["unserved"] == ""], tags.loc[tags["unserved"] != ""]
    labels = [f"{tag}: {db:.1f} dB" for tag, db in zip(served["tag"], served["margin_db"], strict=True)]
    return [
        _points("tag", served, labels, TAG_COLOR, size * 0.5, "circle"),
        _points("tag that is not served", others, others["tag"], RED, max(size * 1.3, 8), "cross"),
    ]


def _reads(tags: pd.DataFrame, nodes: pd.DataFrame) -> Series:
    served = tags.loc[tags["unserved"] == ""]
    hosts = nodes.set_index("id").loc[served["best_host"]]
    x_m, y_m = (
        [stop for ends in zip(served[axis], hosts[axis], strict=True) for stop in (*ends, None)]
        for axis in ("x_m", "y_m")
    )
    return Series("line", "tag to host", x_m, y_m, "#9cc7e0", 1.2)


def _bands(grid: pd.DataFrame, fade_db: float) -> list[Series]:
    """Three bands of margin, each as one rectangle for every unbroken run of it in a column of the grid."""
    edges_db = (0, fade_db, fade_db + _AMPLE_DB)
    names = (f"0 to {fade_db:g} dB", f"{fade_db:g} to {edges_db[2]:g} dB", f"over {edges_db[2]:g} dB")
    xs_m, ys_m = np.unique(grid["x_m"]), np.unique(grid["y_m"])
    half_x_m, half_y_m = (np.ptp(along_m) / (len(along_m) - 1) / 2 for along_m in (xs_m, ys_m))
    bands = np.searchsorted(edges_db, grid["margin_db"], side="right").reshape(len(xs_m), len(ys_m))
    corners: list[list[tuple[Any, Any]]] = [[] for _ in range(len(edges_db) + 1)]
    for x_m, column in zip(xs_m, bands, strict=True):
        left, right = x_m - half_x_m, x_m + half_x_m
        for band, run in groupby(zip(column, ys_m, strict=True), key=lambda cell: cell[0]):
            cells = list(run)
            low, high = cells[0][1] - half_y_m, cells[-1][1] + half_y_m
            corners[band] += [(left, low), (right, low), (right, high), (left, high), (None, None)]
    return [
        Series("areas", name, [x for x, _ in own], [y for _, y in own], color)
        for name, own, color in zip(names, corners[1:], _BAND_COLORS, strict=True)
    ]


def _nodes_part(summary: Mapping[str, Any], nodes: pd.DataFrame) -> Part:
    present = len(nodes) - sum(summary["bought"].values())
    text = "Where to mount each node." + f" The first {present:,} are there already." * (present > 0)
    text += f" These are the first {MOST_ROWS:,}; nodes.csv has all." * (len(nodes) > MOST_ROWS)
    return Part("The nodes", text, table=_table(nodes, _NODE_COLUMNS))


def _margins_part(summary: Mapping[str, Any], tags: pd.DataFrame) -> Part:
    margins_db = np.sort(tags["margin_db"].dropna()).tolist()
    ranks = list(range(1, len(margins_db) + 1))
    series = [
        Series("points", "tag", ranks, margins_db, BLUE, 5),
        Series("marks", "fade margin", [1, max(len(ranks), 2)], [summary["fade_margin_db"]] * 2, RED, 1.5),
    ]
    y_range = (0, 1.05 * max([*margins_db, summary["fade_margin_db"], 1]))
    figure = Figure(
        "margins", "Tags, from the weakest", "Margin (dB)", series, whole_numbers=True, y_range=y_range
    )
    text = "How far the best carrier at a tag is above what its best host needs. The weakest come first."
    text += f" The table has {MOST_ROWS:,}; tags.csv has all." * (len(tags) > MOST_ROWS)
    columns = {key: name for key, name in _TAG_COLUMNS.items() if key != "unserved" or summary["unserved"]}
    weakest = tags.sort_values("margin_db", na_position="first", kind="stable")
    return Part("Each tag's margin", text, figure, _table(weakest, columns))


def _table(table: pd.DataFrame, columns: Mapping[str, str]) -> PageTable:
    def text(cell: Any) -> str:
        return cell or "-" if isinstance(cell, str) else "-" if np.isnan(cell) else f"{cell:.2f}"

    rows = table.loc[:, list(columns)].head(MOST_ROWS).itertuples(index=False)
    return PageTable(list(columns.values()), [list(map(text, row)) for row in rows])
