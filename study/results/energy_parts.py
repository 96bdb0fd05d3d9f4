"""The parts of a run's report that show where the energy goes."""

from collections.abc import Iterator

from ...control.record import Cause
from ..lifetime import FOR_READINGS
from ..report.figure import BLUE, BROWN, GREEN, GREY, ORANGE, PINK, RED, SKY, SLATE, YELLOW, Figure, Series
from ..report.page import PageTable, Part
from ..report.wording import amount
from .contents import RunContents
from .headlines import PARTS

MOST_BARS = 20
USES = {
    Cause.CARRIER: ("carriers", ORANGE),
    Cause.READING: ("reading tags", BLUE),
    Cause.FORWARDING: ("forwarding", GREEN),
    Cause.CONTROL: ("control", PINK),
    Cause.NETWORK: ("TSCH and RPL", SKY),
    Cause.TRAFFIC: ("own traffic", RED),
    Cause.IDLE: ("idle listening", GREY),
    Cause.SCANNING: ("scanning", YELLOW),
}
"""What every page calls each cause of radio time, and its colour."""
_PART_COLORS = {"radio": BLUE, "cpu": BROWN, "sleep": SLATE}
_LEAST_PARTS = {"reads": Cause.READING, "carriers": Cause.CARRIER, "forwarding": Cause.FORWARDING}


def energy_parts(run: RunContents) -> Iterator[Part]:
    if run.summary["energy"].get("total_mw"):
        yield _by_use(run)
        yield _by_node(run)
    yield from _radio_period(run)
    yield from _radio(run)


def _radio_period(run: RunContents) -> Iterator[Part]:
    if "radio-period" not in run.long_tables or (steps := run.long_tables["radio-period"].frame()).empty:
        return
    start_s, end_s, node = steps["start_s"].iat[0], steps["end_s"].iat[-1], steps["node"].iat[0]
    width_s, middles_s = (end_s - start_s) / len(steps), ((steps["start_s"] + steps["end_s"]) / 2).tolist()
    on_ms = {cause: steps[f"{cause.name.lower()}_ms"].tolist() for cause in Cause}
    used = sorted((cause for cause in Cause if any(on_ms[cause])), key=lambda cause: -sum(on_ms[cause]))
    if not used:
        return
    series = [Series("columns", USES[c][0], middles_s, on_ms[c], USES[c][1], width_s) for c in used]
    total_ms = sum(sum(on_ms[cause]) for cause in used)
    uses = ", ".join(f"{amount(sum(on_ms[cause]), 'ms')} for {USES[cause][0]}" for cause in used)
    text = (
        f"Node {node} had the busiest radio of the battery nodes. From {start_s:,.0f} to {end_s:,.0f} s it "
        f"was on for {total_ms / 1000 / (end_s - start_s):.2%} of the time: {uses}."
    )
    text += " Listening in empty cells is spread evenly." if run.summary["basis"] == "simulation" else ""
    label = f"Radio on per {width_s:.3g}\u00a0s (ms)"
    x_range = start_s - width_s, end_s + width_s
    figure = Figure("radio-period", "Time (s)", label, series, stacked=True, height_px=320, x_range=x_range)
    yield Part("One period of one node's radio", text, figure)


def _by_use(run: RunContents) -> Part:
    energy = run.summary["energy"]
    uses = {name: (energy["by_use_mw"][cause.name.lower()], color) for cause, (name, color) in USES.items()}
    uses["sleep"] = energy["by_part_mw"]["sleep"], SLATE
    ordered = sorted((name for name in uses if uses[name][0]), key=lambda name: -uses[name][0])
    shares = {name: uses[name][0] / energy["total_mw"] for name in ordered}
    series = [Series("bars", "", [name], [100 * shares[name]], uses[name][1]) for name in ordered]
    columns = ["Use", "Draw", "Share"]
    rows = [[name, amount(uses[name][0], "mW"), f"{shares[name]:.1%}"] for name in ordered]
    text = (
        "What all battery nodes draw once the network has settled. Each use counts the radio and the "
        "processor; sleep is what the boards draw with nothing to do."
    )
    if least_uj := energy["least_by_part_uj"]:
        least = {USES[cause][0]: least_uj[part] for part, cause in _LEAST_PARTS.items()}
        least["sleep"] = least_uj["sleep"]
        columns += ["Per reading", "Least possible"]
        for row, name in zip(rows, ordered, strict=True):
            # Rounded alike, or a use that is at its least could seem to be below it.
            both_uj = shares[name] * energy["total_per_reading_uj"], least.get(name, 0)
            row += [amount(round(uj, 4), "µJ") for uj in both_uj]
        text += " The last column is what no protocol could avoid with these boards, links and tags."
        if "x_m" in run.tags:
            text += " It is generous: it counts nothing for a tag whose host the scheduler may choose."
    figure = Figure("energy-uses", "Use", "Share of the draw (%)", series, stacked=True, height_px=320)
    return Part("Where the energy goes", text, figure, PageTable(columns, rows))


def _by_node(run: RunContents) -> Part:
    batteries = run.nodes.loc[~run.nodes["mains"]]
    top = batteries.nlargest(MOST_BARS, "total_mw")
    series = [
        Series("bars", name, list(top["node"]), list(top[f"{part}_mw"]), _PART_COLORS[part])
        for part, name in PARTS.items()
    ]
    which = (
        f"The {MOST_BARS} battery nodes that draw most" if len(batteries) > MOST_BARS else "Each battery node"
    )
    figure = Figure(
        "energy-nodes", "Node", "Steady draw (mW)", series, stacked=True, height_px=_height_px(run)
    )
    return Part("Which batteries pay", f"{which}, as a whole board.", figure)


def _radio(run: RunContents) -> Iterator[Part]:
    # A root listens all the time, and would dwarf the nodes whose energy matters.
    kind, nodes = "battery node", run.nodes.loc[~run.nodes["mains"]]
    if nodes.empty:
        kind, nodes = "node", run.nodes
    spent_j = nodes.set_index("node")[[f"{cause.name.lower()}_uj" for cause in Cause]].dropna() / 1e6
    spent_j.columns = list(Cause)
    by_cause = spent_j.to_numpy().sum(axis=0)
    if not by_cause.any():
        return

    def bars(name: str, shown: list[Cause]) -> Figure:
        top = spent_j.loc[spent_j[shown].sum(axis=1).nlargest(MOST_BARS).index]
        series = [
            Series("bars", USES[cause][0], list(top.index), list(top[cause]), USES[cause][1])
            for cause in shown
            if by_cause[cause]
        ]
        return Figure(name, "Node", "Radio energy (J)", series, stacked=True, height_px=_height_px(run))

    which = f"The {MOST_BARS} {kind}s that spend most" if len(spent_j) > MOST_BARS else f"Each {kind}"
    if by_cause[FOR_READINGS].any():
        text = (
            f"{which}: radio time over the whole run, times the board's draw. Control includes learning the "
            "links and installing the first schedule."
        )
        yield Part("Radio energy spent on tags", text, bars("energy-tags", FOR_READINGS))
    rows = [
        [name, amount(by_cause[cause], "J"), f"{by_cause[cause] / by_cause.sum():.1%}"]
        for cause, (name, _) in USES.items()
        if by_cause[cause]
    ]
    yield Part(
        "All radio energy",
        f"{which}, by cause, from the moment when it was switched on. The table adds up all {kind}s.",
        bars("energy", list(Cause)),
        PageTable(["Cause", "Energy", "Share"], rows),
    )


def _height_px(run: RunContents) -> int:
    """With room for long ids, which the page turns upright."""
    return 340 + 7 * min(max(map(len, run.nodes["node"])), 30)
