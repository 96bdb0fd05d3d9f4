"""The maps of a run, one for each floor: nodes, carrier links, the routing tree, and who emits and reads."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import shortest_path

from ..report.figure import BLUE, BROWN, GREEN, GREY, ORANGE, RED, SLATE, YELLOW, Figure, Series, Symbol
from ..report.page import Part
from .contents import RunContents

MOST_LINKS = 20_000
MOST_FLOORS = 30
SLOT_TRACES = ("serves", "reads a tag", "emits a carrier")
"""The series that show one slot, which the page's slider replaces."""
TROUBLES = {"dead": RED, "out of sync": SLATE, "not joined": YELLOW}
"""The colour of the cross on a node that is not part of the network."""
TAG_COLOR, _WALL_COLOR, _TREE_COLOR = "#30363d", "#57606a", "#9aa4af"
_UPSTAIRS_COLOR = "#ebc9dc"  # pale, since most nodes of a building may have it
# Chosen: nodes on desks and on the ceiling of one room are closer than this in height to some other node.
_FLOOR_GAP_M = 2
_PIVOTS = 50


class NetworkMap:
    """Where each node is drawn: its `places`, and its `floors`, which count from 0 and index `names`.

    A tag with a position is drawn at its `tag_places`, on its host's floor.
    """

    def __init__(self, run: RunContents) -> None:
        self._run, nodes = run, run.nodes
        self._rows = rows = {node: i for i, node in enumerate(nodes["node"])}
        pairs = zip(run.neighbours["node"], run.neighbours["neighbour"], strict=True)
        self._links = [(rows[a], rows[b]) for a, b in pairs]
        self._tree = [(i, rows[parent]) for i, parent in enumerate(nodes["parent"]) if parent]
        places, self._unit, self._note = _places(
            nodes[["x_m", "y_m"]].to_numpy(float), self._links + self._tree
        )
        self.places = places.round(3)
        self._heights_m = nodes["z_m"].to_numpy(float) if self._unit == "m" else np.zeros(len(nodes))
        self.floors = floors_at(self._heights_m, run.scenario["radio"])
        if self.floors.max() >= MOST_FLOORS:
            self._note += f" The {self.floors.max() + 1:,} floors are too many to draw apart."
            self.floors[:] = 0
        count = self.floors.max() + 1
        self.names = [f"map-floor-{floor + 1}" for floor in range(count)] if count > 1 else ["map"]
        self.tag_places = run.tags.reindex(columns=["x_m", "y_m"]).to_numpy(float).round(3)
        self.tag_floors = self.floors[[rows[host] for host in run.tags["host"]]]
        if run.tags.empty:
            self._links = []
        if len(self._links) > MOST_LINKS:
            self._note += f" The {len(self._links):,} carrier links are too many to draw."
            self._links = []

    def parts(self, replays: bool = False) -> Iterator[Part]:
        text = "Search, or click a node, to see its part in the network. Its route is drawn in black"
        served = ", and the nodes whose carriers serve it are ringed in red, here and in the schedule."
        text += served if self._run.schedule.slots else "."
        text += " The slot slider steps through the last schedule." if self._run.schedule.slots else ""
        text += " The time slider replays the tree, and who was dead or out of sync." if replays else ""
        text += f" {self._note}".rstrip()
        wanted: dict[Any, object] = {"search": True, "slots": self._run.schedule.slots, "time": replays}
        controls = [control for control, is_wanted in wanted.items() if is_wanted]
        if len(self.names) == 1:
            yield Part("Map", text, self._figure(0), controls=controls)
            return
        yield Part("Map", text, controls=controls)
        for floor in range(len(self.names)):
            heights_m = self._heights_m[self.floors == floor]
            ends = dict.fromkeys(f"{z_m:g}" for z_m in (np.nanmin(heights_m), np.nanmax(heights_m)))
            yield Part(f"Floor {floor + 1}, at {' to '.join(ends)} m", figure=self._figure(floor))

    def replayed_series(self) -> list[Series]:
        """Those that the time slider fills, empty."""
        size = _marker_px(np.bincount(self.floors).max())
        upstairs = Series(
            "points", "parent off this floor", [], [], _UPSTAIRS_COLOR, size + 6, symbol="square"
        )
        return [
            Series("line", "routing tree", [], [], _TREE_COLOR, 1.3),
            *([upstairs] if len(self.names) > 1 else []),
            *(
                Series("points", name, [], [], color, size + 5, symbol="cross")
                for name, color in TROUBLES.items()
            ),
        ]

    def _figure(self, floor: int) -> Figure:
        nodes, places, here = self._run.nodes, self.places, self.floors == floor
        size = _marker_px(here.sum())

        def lines(name: str, pairs: Iterable[tuple[int, int]], color: str, width: float) -> Series:
            return Series(
                "line", name, *_segments(places, (p for p in pairs if here[list(p)].all())), color, width
            )

        def points(
            name: str, rows: Iterable[int], color: str, larger: float = 0, symbol: Symbol = "circle"
        ) -> Series:
            shown = [row for row in rows if here[row]]
            labels = [f"{nodes['node'].iat[row]}: {nodes['tags'].iat[row]} tags" for row in shown]
            return Series(
                "points", name, *_points(places[shown]), color, size + larger, labels, symbol=symbol
            )

        states = nodes["state"].to_numpy() if "state" in nodes else np.full(len(nodes), "")
        tags = self._run.tags
        losing = tags.loc[tags.filter(regex="^lost_").sum(axis=1) > 0, "host"]
        losers = sorted({self._rows[host] for host in losing})
        placed = (self.tag_floors == floor) & ~np.isnan(self.tag_places[:, 0])
        tag_labels = [f"tag {tag}" for tag in tags.loc[placed, "tag"]]
        emitters = np.flatnonzero(nodes["emitter"]) if "emitter" in nodes else []
        upstairs = [row for row, parent in self._tree if not here[parent]]
        series = [
            lines("carrier link", self._links, "#e3e7ec", 1),
            *([] if self._run.walls is None else [wall_series(self._run.walls)]),
            lines("routing tree", self._tree, _TREE_COLOR, 1.3),
            Series("points", "tag", *_points(self.tag_places[placed]), TAG_COLOR, size / 2.5, tag_labels),
            points("parent off this floor", upstairs, _UPSTAIRS_COLOR, 6, "square"),
            points("its tags lost readings", losers, "#f3c1a1", 14),
            points("root", np.flatnonzero(nodes["root"]), GREEN, 9, "square"),
            points("emitter", emitters, BROWN, 13, "triangle"),
            points("node", range(len(nodes)), GREY),
            points("not joined", np.flatnonzero(states == "scanning"), TROUBLES["not joined"], 5, "cross"),
            points("dead", np.flatnonzero(states == "dead"), TROUBLES["dead"], 5, "cross"),
        ]
        series = [one for one in series if one.x]
        if slots := self._run.schedule.slots:
            reads = [(self._rows[read.carrier], self._rows[read.host]) for read in slots[0].reads]
            serves, reader, carrier = SLOT_TRACES
            series += [
                lines(serves, reads, ORANGE, 2),
                points(reader, (host for _, host in reads), BLUE, 1),
                points(carrier, {node for node, _ in reads}, ORANGE, 4),
            ]
        # All floors have the same axes. A network in a line still gets some breadth.
        drawn = np.vstack([places, self.tag_places])
        low, high = np.nanmin(drawn, axis=0), np.nanmax(drawn, axis=0)
        middle, span = (low + high) / 2, high - low
        half = np.maximum(span, span.max() / 6) / 2 + (0.05 * span.max() or 1)
        (left, bottom), (right, top) = (middle - half).tolist(), (middle + half).tolist()
        return Figure(
            self.names[floor],
            f"x ({self._unit})",
            f"y ({self._unit})",
            series,
            equal_axes=True,
            height_px=int(np.clip(100 + 950 * half[1] / half[0], 280, 560)),
            x_range=(left, right),
            y_range=(bottom, top),
        )


def wall_series(walls: pd.DataFrame) -> Series:
    x, y = (
        [stop for ends in walls[[f"{axis}1", f"{axis}2"]].to_numpy().tolist() for stop in (*ends, None)]
        for axis in "xy"
    )
    return Series("line", "wall", x, y, _WALL_COLOR, 2)


def _marker_px(num_nodes: int) -> float:
    return float(np.clip(120 / np.sqrt(num_nodes), 3, 11))


def floors_at(heights_m: NDArray, radio: dict[str, Any]) -> NDArray[np.intp]:
    """The radio model's floors where it has any, and otherwise the groups that gaps in height set apart."""
    known = ~np.isnan(heights_m)
    heights_m = np.where(known, heights_m, heights_m[known].min() if known.any() else 0)
    if radio["floor_loss_db"]:
        return np.unique(np.floor(heights_m / radio["floor_height_m"] + 1e-9), return_inverse=True)[1]
    levels_m, level = np.unique(heights_m, return_inverse=True)
    return np.cumsum(np.diff(levels_m, prepend=levels_m[0]) >= _FLOOR_GAP_M, dtype=np.intp)[level]


def _points(places: NDArray) -> tuple[list, list]:
    return places[:, 0].tolist(), places[:, 1].tolist()


def _segments(places: NDArray, pairs: Iterable[tuple[int, int]]) -> tuple[list, list]:
    x, y = _points(places)
    stops = [stop for a, b in pairs for stop in (a, b, None)]
    return [None if i is None else x[i] for i in stops], [None if i is None else y[i] for i in stops]


def _places(positions_m: NDArray, pairs: list[tuple[int, int]]) -> tuple[NDArray, str, str]:
    """Where to draw each node, the unit of the axes, and what to say of it."""
    ends = np.array(pairs, np.int32).reshape(-1, 2).T
    graph = csr_array((np.ones(len(pairs)), (ends[0], ends[1])), shape=(len(positions_m),) * 2)
    places, unknown = positions_m[:, :2].copy(), np.isnan(positions_m[:, :2]).any(axis=1)
    if unknown.mean() > 0.5:
        return (
            _layout(graph).round(3),
            "hops",
            "Positions are not known, so nodes are laid out by their links.",
        )
    if unknown.any():
        # The small weight on all known nodes puts a node without any known neighbour in the middle.
        near, known = (graph + graph.T)[unknown][:, ~unknown], places[~unknown]
        places[unknown] = (near @ known + 1e-6 * known.mean(axis=0)) / (near.sum(axis=1)[:, None] + 1e-6)
        return places, "m", f"{unknown.sum():,} nodes have no position, and are drawn amid their neighbours."
    return places, "m", ""


def _layout(graph: csr_array) -> NDArray:
    """Pivot MDS on hop counts (Brandes and Pich, 2006), whose cost is linear in the links."""
    rng, count = np.random.default_rng(0), len(graph.indptr) - 1
    hops = shortest_path(graph, directed=False, unweighted=True, indices=rng.permutation(count)[:_PIVOTS])
    reach = hops[np.isfinite(hops)].max() + 1
    squares = np.minimum(hops, reach).T ** 2
    centred = squares - squares.mean(axis=0) - squares.mean(axis=1, keepdims=True) + squares.mean()
    vectors, scales, _ = np.linalg.svd(centred, full_matrices=False)
    places = np.zeros((count, 2))
    places[:, : len(scales[:2])] = vectors[:, :2] * np.sqrt(scales[:2])
    # Nodes with the same neighbours land on one point; a little noise parts them.
    return places * reach / (np.ptp(places) or 1) + rng.normal(0, 0.12, places.shape)
