"""The report of one run."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..report.figure import BLUE, GREEN, ORANGE, PINK, RED, SKY, YELLOW, Figure, Series
from ..report.page import Page, PageTable, Part
from ..report.wording import share
from .contents import RunContents
from .delivery_parts import delivery_by_node_part, latency_part
from .digest import Digest
from .energy_parts import energy_parts
from .explorer import explorer_data
from .headlines import headlines
from .network_map import MOST_FLOORS, NetworkMap
from .statistics import BASELINE_OF_A_RUN
from .story import story_parts, why, with_events

MOST_ROWS = 2000
MOST_NAMED_NODES, LONGEST_NAME = 36, 16
"""Chosen. Beyond either, the schedule's axis has the nodes' numbers in place of their names."""
FIGURES = (
    *("map", "schedule", "energy-uses", "energy-nodes", "energy-tags", "energy", "delivery", "upkeep"),
    *("losses", "packet-losses", "latency", "delivery-nodes", "radio-period"),
    *(f"map-floor-{floor + 1}" for floor in range(MOST_FLOORS)),
)
TABLE_TITLES = ("Where the energy goes", "All radio energy", "Failing tags", "Latency")
"""With `FIGURES`: what one run's page may have and another's may lack."""
_BASES = {
    "simulation": "A simulation",
    "emulation": "An emulation, in which no real radio took part,",
    "hardware": "A run on real hardware",
}


def run_page(run: RunContents) -> Page:
    plan, digest = NetworkMap(run), Digest(run)
    parts = [
        *story_parts(run, digest),
        *plan.parts(replays=bool(digest.changes)),
        *_schedule(run),
        *energy_parts(run),
        *latency_part(run, digest),
        *delivery_by_node_part(run, digest),
        *_over_time(run, digest),
        *_failing_tags(run),
        _figures(run),
    ]
    data, scripts = (
        explorer_data(run, plan, digest),
        ["network.js", *(["replay.js"] if digest.changes else [])],
    )
    warnings, notes = run.summary["warnings"], run.summary["notes"]
    return Page(run.name, _subject(run), headlines(run), parts, warnings, scripts, data, notes)


def _subject(run: RunContents) -> str:
    summary = run.summary
    text = (
        f"{_BASES[summary['basis']]} of {summary['network']['nodes']:,} wireless nodes over "
        f"{summary['duration_s']:,.0f} s, with seed {summary['seed']}."
    )
    if summary["tags"]["count"]:
        text += (
            f" They read {summary['tags']['count']:,} battery-free sensor tags every "
            f"{run.scenario['tags']['period_s']:g} s, and pass the readings from node to node to a root."
        )
    return text


def _schedule(run: RunContents) -> Iterator[Part]:
    if not run.schedule.slots:
        return
    rows = {node: row for row, node in enumerate(run.nodes["node"], 1)}
    slots = list(enumerate(run.schedule.slots))
    is_named = len(rows) <= MOST_NAMED_NODES and max(map(len, rows)) <= LONGEST_NAME
    height_px = int(np.clip(100 + 16 * len(rows), 240, 680))
    width_px = max(0.75 * (height_px - 80) / len(rows), 1)

    def bars(name: str, color: str, cells: list[tuple[int, str, str]]) -> Series:
        x = [edge for slot, _, _ in cells for edge in (slot - 0.45, slot + 0.45, None)]
        y = [edge for _, node, _ in cells for edge in (rows[node], rows[node], None)]
        labels = [label for _, node, deed in cells for label in (f"{node} {deed}", f"{node} {deed}", None)]
        return Series("line", name, x, y, color, min(width_px, 11), labels)

    reads = [(n, read.host, f"reads {read.tag}") for n, slot in slots for read in slot.reads]
    carriers = [(n, node, "emits") for n, slot in slots for node in slot.carriers]
    series = [bars("reads a tag", BLUE, reads), bars("emits a carrier", ORANGE, carriers)]
    figure = Figure(
        "schedule",
        "Slot",
        "Node" if is_named else "Node (row of nodes.csv)",
        series,
        whole_numbers=True,
        height_px=height_px,
        x_range=(-0.6, len(slots) - 0.4),
        y_range=(0.3, len(rows) + 0.7),
        y_names=list(rows) if is_named else (),
    )
    text = "Who emits a carrier, and who reads a tag with it, in each slot of the last schedule."
    yield Part("Schedule", f"{text} On the baseline in the headlines: {BASELINE_OF_A_RUN}", figure)


def _over_time(run: RunContents, digest: Digest) -> Iterator[Part]:
    timeline = run.timeline

    def totals(*columns: tuple[str, str, str, float]) -> list[Series]:
        return [
            Series("line", name, [0, *timeline["time_s"]], [0, *timeline[column].cumsum()], color, width)
            for column, name, color, width in columns
            if column in timeline and timeline[column].to_numpy().any()
        ]

    if delivery := totals(
        ("reads_due", "readings due", SKY, 5),
        ("readings_delivered", "readings delivered", BLUE, 2),
        ("packets_generated", "packets generated", YELLOW, 5),
        ("packets_delivered", "packets delivered", RED, 2),
    ):
        text = "A period's readings are due at its end, so deliveries can run ahead of them."
        text = "" if run.tags.empty else text
        figure = Figure("delivery", "Time (s)", "Count so far", delivery)
        yield Part("Delivery over time", text, with_events(figure, digest, max(max(s.y) for s in delivery)))
    if upkeep := totals(
        ("control_frames", "control frames", PINK, 2), ("parent_changes", "parent changes", GREEN, 2)
    ):
        text = "A line that keeps getting steeper is a network that does not settle."
        figure = Figure("upkeep", "Time (s)", "Count so far", upkeep, height_px=300)
        yield Part("Upkeep over time", text, with_events(figure, digest, max(max(s.y) for s in upkeep)))


def _failing_tags(run: RunContents) -> Iterator[Part]:
    tags = run.tags
    if tags.empty:
        return
    lost = tags.filter(regex="^lost_").rename(columns=lambda name: name.removeprefix("lost_"))
    losses = lost.to_numpy().sum(axis=1)
    failing = np.flatnonzero((losses > 0) | (tags["reason"] != ""))
    shown = failing[np.argsort(-losses[failing], kind="stable")[:MOST_ROWS]]
    rows = [
        [
            tag["tag"],
            tag["host"],
            share(tag["readings_delivered"], tag["reads_due"] - tag["in_flight"]),
            tag["reason"] or why(+Counter(counts)),
        ]
        for tag, counts in zip(
            tags.iloc[shown].to_dict("records"), lost.iloc[shown].to_dict("records"), strict=True
        )
    ]
    text = f"{len(failing):,} of {len(tags):,} tags lost a reading or are not in the last schedule."
    text = text if rows else "None: every tag is in the last schedule, and lost no reading."
    text += f" These are the worst {MOST_ROWS:,}; tags.csv has all." if len(failing) > MOST_ROWS else ""
    yield Part(
        "Failing tags", text, table=PageTable(["Tag", "Host", "Delivered", "Why"], rows) if rows else None
    )


def _figures(run: RunContents) -> Part:
    def flat(prefix: str, value: Any) -> Iterator[list[str]]:
        if isinstance(value, dict):
            for key, item in value.items():
                yield from flat(f"{prefix}.{key}" if prefix else key, item)
        elif value is not None and prefix not in ("warnings", "notes"):
            yield [prefix, f"{value:.6g}" if isinstance(value, float) else str(value)]

    return Part(
        "All figures",
        "As summary.json has them.",
        table=PageTable(["Key", "Value"], list(flat("", run.summary))),
    )
