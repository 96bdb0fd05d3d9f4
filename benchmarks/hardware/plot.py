"""Predicted against measured, for every case."""

from pathlib import Path
from typing import NamedTuple

from cases import Case
from figures import Figures
from matplotlib.figure import Figure

_PANELS = {
    "delivery": "Delivery, %",
    "duty": "Radio duty cycle, %",
    "latency": "Latency or round trip, s",
    "join": "Join or formation time, s",
    "transmissions": "Transmissions",
}
_STYLES = {
    "m3 collection": ("o", "#0072b2"),
    "m3 query": ("s", "#009e73"),
    "firefly": ("D", "#cc79a7"),
    "images": ("^", "#e69f00"),
}
_LABELS = {"firefly": "Firefly testbed", "images": "Contiki-NG images (emulation)"}


class Row(NamedTuple):
    case: Case
    model: Figures
    peer: Figures | None


def plot(rows: list[Row], path: Path) -> None:
    page = Figure(figsize=(11.5, 7.4), layout="constrained")
    *panels, spare = page.subplots(2, 3).flat
    handles = {}
    for axes, (figure, title) in zip(panels, _PANELS.items(), strict=True):
        for case, model, peer in rows:
            name = "formation" if figure == "join" and "formation" in case.measured else figure
            if name not in case.measured:
                continue
            marker, colour = _STYLES[case.group]
            label = f"tagloom: {_LABELS.get(case.group, case.group)}"
            handles[label] = axes.scatter(
                case.measured[name], model[name], 24, colour, marker=marker, zorder=3
            )
            if peer:
                handles["TSCH-Sim: m3"] = axes.scatter(
                    case.measured[name], peer[name], 28, "#555555", marker="x"
                )
        top = max(axes.get_xlim()[1], axes.get_ylim()[1])
        axes.plot([0, top], [0, top], color="#bbbbbb", linewidth=1, zorder=1)
        axes.set(title=title, xlabel="Measured", ylabel="Predicted", xlim=(0, top), ylim=(0, top))
        axes.locator_params(nbins=6)
    spare.axis("off")
    spare.legend(handles.values(), handles.keys(), loc="center", frameon=False)
    page.savefig(path, dpi=100)
