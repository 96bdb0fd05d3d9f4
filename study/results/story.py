"""The parts of a run's report that tell what happened when: events, losses and recovery."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import cycle

from ...control.trace import EVENTS, NetworkEvent
from ..report.figure import (
    BLUE,
    BROWN,
    GREEN,
    GREY,
    ORANGE,
    PINK,
    RED,
    SKY,
    SPARE_COLORS,
    YELLOW,
    Figure,
    Series,
)
from ..report.page import Part
from ..report.wording import listed
from .contents import RunContents
from .digest import MOST_COLUMNS, Digest, Gap

# Chosen, so that the story fits a screen.
MOST_TOLD = 6
"""Of the scenario's events, of the controller's decisions, and of the gaps."""
MOST_NAMED = 6
MOST_MARKS = 3
"""With more of the scenario's events than this, a figure's legend names only their kinds."""
_DEEDS = {
    "die": "node {node} died",
    "reboot": "node {node} rebooted",
    "move": "node {node} moved {detail}",
    "fade": "the link between {node} and {peer} was given a further loss of {detail}",
    "global-repair": "the roots began a global repair",
    "add-tag": "tag {detail} was added at node {node}",
    "move-tag": "tag {detail} moved to node {node}",
    "remove-tag": "tag {detail} was removed",
    "presumed-down": "the controller took node {node} for down",
    "heard-again": "the controller heard node {node} again",
    "schedule": "the controller made a new schedule ({detail})",
}
_WHY = {
    "host_down": "the host was dead",
    "host_not_synced": "the host was out of the network",
    "no_carrier": "no carrier reached the tag",
    "other_carriers": "carriers disturbed each other",
    "clock_error": "the host's and the carrier's clocks had parted",
    "interference": "other signals drowned the read",
    "unreachable": "the schedule left the tag out",
    "not_installed": "the host had no cell for the tag",
    "tag_absent": "the tag had gone",
    "tag_uncharged": "the tag had not charged",
    "buffer_full": "the host's buffer overflowed",
    "late": "they did not reach a root in time",
    "read_failed": "the tag did not answer",
    "failed": "the tag did not answer",  # in a live run's folder of release 0.1.0
    "never_heard": "nothing came from the host",
}
_CAUSE_COLORS = (ORANGE, BLUE, PINK, SKY, YELLOW, BROWN, *SPARE_COLORS)
_MARK_COLORS = (RED, "#000000", GREY, *SPARE_COLORS)


def deed(event: NetworkEvent) -> str:
    """An event in words. One that a plug-in noted goes by its name."""
    return _DEEDS.get(event.event, "{event} {node} {detail}").format(**event._asdict()).strip()


def why(causes: Counter[str]) -> str:
    reasons = [(count, _WHY.get(cause, cause.replace("_", " "))) for cause, count in causes.most_common()]
    if len(reasons) == 1:
        return f"because {reasons[0][1]}"
    return ", ".join(f"{count:,} because {reason}" for count, reason in reasons)


def story_parts(run: RunContents, digest: Digest) -> Iterator[Part]:
    """Nothing, for a run in which nothing was lost and the scenario had no events."""
    stated = [event for event in digest.milestones if event.event not in EVENTS]
    if not (stated or digest.gaps or digest.packet_losses):
        return
    told = _story(digest, stated)
    if digest.packet_losses:
        lost = Counter({cause: counts.total() for cause, counts in digest.packet_losses.items()})
        cause, count = lost.most_common(1)[0]
        told.append(f"{lost.total():,} of the nodes' own packets were lost, {count:,} of them as {cause}.")
    elif not digest.gaps:
        told.append("Nothing was lost.")
    is_cut = len(stated) > MOST_TOLD or digest.num_gaps > MOST_TOLD
    text = "The first events and the largest losses. events.csv and readings.csv have all." if is_cut else ""
    figure = None
    if digest.reading_losses:
        period_s = digest.period_s
        periods = math.ceil(run.summary["duration_s"] / period_s / MOST_COLUMNS)
        label = f"Readings lost per {'period' if periods == 1 else f'{periods} periods'}"
        figure = _losses("losses", label, run, digest, digest.reading_losses, periods * period_s)
    yield Part("What happened", text, figure, points=told)
    if digest.packet_losses:
        label = f"Packets lost per {digest.packet_step_s:,} s"
        figure = _losses("packet-losses", label, run, digest, digest.packet_losses, digest.packet_step_s)
        yield Part("Lost packets", "By the time at which they were sent, and by cause.", figure)


def with_events(figure: Figure, digest: Digest, top: float) -> Figure:
    """A figure over time with an upright line, from 0 to `top`, at each event and each new schedule."""
    stated = [event for event in digest.milestones if event.event not in EVENTS]
    groups: defaultdict[str, list[NetworkEvent]] = defaultdict(list)
    for event in stated:
        groups[deed(event) if len(stated) <= MOST_MARKS else event.event].append(event)
    marks = [
        _mark(name, events, color, top) for (name, events), color in zip(groups.items(), cycle(_MARK_COLORS))
    ]
    if schedules := [event for event in digest.milestones if event.event == "schedule"]:
        marks.append(_mark("new schedule", schedules, GREEN, top))
    return replace(figure, series=[*figure.series, *marks])


def _mark(name: str, events: Sequence[NetworkEvent], color: str, top: float) -> Series:
    x = [time_s for event in events for time_s in (event.time_s, event.time_s, None)]
    labels = [f"{event.time_s:,.0f} s: {deed(event)}" for event in events for _ in range(3)]
    return Series("marks", name, x, [0, top, None] * len(events), color, 1.5, labels)


def _story(digest: Digest, stated: Sequence[NetworkEvent]) -> list[str]:
    gaps = sorted(digest.gaps, key=lambda gap: -gap.causes.total())[:MOST_TOLD]
    began_s = min([event.time_s for event in stated] + [gap.start_s for gap in gaps], default=math.inf)
    decided = [event for event in digest.milestones if event.event in EVENTS and event.time_s >= began_s]
    lines = [
        (e.time_s, f"At {e.time_s:,.0f} s, {deed(e)}.") for e in (*stated[:MOST_TOLD], *decided[:MOST_TOLD])
    ]
    for gap in gaps:
        # An event within a period can spoil it, so a gap is told after the events of its first period.
        lines.append((_told_at_s(gap, stated, digest), _gap_sentence(gap)))
    return [text for _, text in sorted(lines, key=lambda line: line[0])]


def _told_at_s(gap: Gap, stated: Sequence[NetworkEvent], digest: Digest) -> float:
    within = [e.time_s for e in stated if gap.start_s <= e.time_s < gap.start_s + digest.period_s]
    return max(within, default=gap.start_s)


def _gap_sentence(gap: Gap) -> str:
    tags, hosts = _some("tag", gap.hosts), _some("node", dict.fromkeys(gap.hosts.values()))
    count, causes = gap.causes.total(), why(gap.causes)
    lost = f"{count:,} reading{'s' * (count > 1)}{',' if len(gap.causes) == 1 else ':'} {causes}"
    end = "did not recover" if gap.back_s is None else f"had recovered by {gap.back_s:,.0f} s"
    they = "They" if len(gap.hosts) > 1 else "It"
    return f"From {gap.start_s:,.0f} s, {tags} at {hosts} lost {lost}. {they} {end}."


def _some(kind: str, names: Iterable[str]) -> str:
    names = list(names)
    if len(names) > MOST_NAMED:
        return f"{len(names):,} {kind}s ({', '.join(names[: MOST_NAMED // 2])}, …)"
    return f"{kind}{'s' * (len(names) > 1)} {listed(names)}"


def _losses(
    name: str,
    label: str,
    run: RunContents,
    digest: Digest,
    lost: Mapping[str, Counter[float]],
    width_s: float,
) -> Figure:
    first_s, series, totals = min(min(counts) for counts in lost.values()), [], Counter()
    for cause, color in zip(sorted(lost, key=lambda cause: -lost[cause].total()), cycle(_CAUSE_COLORS)):
        columns: Counter[float] = Counter()
        for start_s, count in lost[cause].items():
            # A period starts on a slot, so a little before or after a multiple of its length.
            columns[first_s + (math.floor((start_s - first_s) / width_s + 1e-3) + 0.5) * width_s] += count
        totals += columns
        series.append(
            Series("columns", cause.replace("_", " "), list(columns), list(columns.values()), color, width_s)
        )
    top = 1.1 * max(totals.values())
    ranges = {"x_range": (0, run.summary["duration_s"]), "y_range": (0, top)}
    figure = Figure(
        name, "Time (s)", label, series, stacked=True, whole_numbers=True, height_px=330, **ranges
    )
    return with_events(figure, digest, top)
