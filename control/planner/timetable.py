"""Laying a cycle out, and writing each node's timetable.

    | reads | readings climb, deepest first ...         | beat |   ... the climb goes on   | beat |
    0       read_slots                                   (only where clocks need several)   the cycle's end

Windows are sized so that some window of the network fails with a chance of `NETWORK_RISK`. Spare slots are
listened to only while something is owed, so that costs time but hardly any energy. Where the period has no
room for it, less is kept for repairs, then fewer cycles are tried, and then each of `RISKS` for a link.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache, cached_property

from ...common.errors import SettingError
from ...wire.control import Plan, Timetable, Window, WindowKind
from .. import slots
from ..cells import READ_SLOTS
from ..config import Config
from ..node.table import MAX_WINDOWS
from .airtime import cycles_in
from .booking import Bookings, SlotMap
from .links import LinkTable
from .traffic import strides
from .transfers import Transfer, beat_transfers, children_of, climb_transfers, hops_of

# Tuned on the scenarios of benchmarks/robustness.py.
RISKS = (1e-5, 1e-3, 2e-2, 0.2)
NETWORK_RISK = 1e-4
"""That any window of a cycle fails, where there is room. One failure wakes the whole network, which costs as
much as an hour of sleep, so the more nodes there are the safer each link must be."""
ATTEMPTS = 8
"""At a read, where `tags.retries` is not set and there is room. One that is not needed costs its carrier
128 us of sensing."""
ROOMY_ATTEMPTS = 3
"""Spare room is kept for later repairs only while reads still have so many attempts."""
SLACK_SLOTS = 18
"""Left between a window and one that waits for it, so that a repair need not move either."""
BEACON_S_PER_NEIGHBOUR, BEACON_RANGE_S = 4, (8, 120)
"""A newcomer then hears a beacon on its channel in about 16 s, however dense the network is."""
BEACON_S_PER_WAY_BACK = 12
"""A relay that has lost the time may have silenced its subtree, and must hear one of its other neighbours.
Where those are few, as on a bridge to a crowd, its parent's beacons come sooner."""
LONGEST_ADVISED_S = 1200
_MOST_SLOTS = 0xFFFF


class Spare(Enum):
    """The room that a layout keeps for repairs. One that does not fit it changes every node's table."""

    AMPLE = auto()
    SOME = auto()
    NONE = auto()


@dataclass(frozen=True)
class CycleLayout:
    """What the timetables of all nodes share. Lengths are in planned slots."""

    plan: Plan
    positions: int
    """How many slots of the carrier schedule there is room for."""
    risk: float
    cycles: int
    beats: int
    beat_slots: int

    @cached_property
    def cycle_slots(self) -> int:
        return min(slots.planned_slots(self.plan, self.cycles), _MOST_SLOTS)

    @property
    def read_slots(self) -> int:
        return self.positions * self.plan.attempts * READ_SLOTS

    @property
    def beat_gap(self) -> int:
        return self.cycle_slots // self.beats

    @cached_property
    def beat_starts(self) -> list[int]:
        return [
            self.cycle_slots - self.beat_slots - beat * self.beat_gap for beat in reversed(range(self.beats))
        ]


@dataclass(frozen=True, eq=False)
class Timetables:
    layout: CycleLayout
    by_node: dict[int, Timetable]
    climb: Bookings
    beat: Bookings

    @cached_property
    def climb_end(self) -> int:
        """The planned slot by which a cycle's readings have all reached a root."""
        return max((booking.end for booking in self.climb.values()), default=self.layout.read_slots)

    @cached_property
    def beat_end(self) -> int:
        """How many planned slots a beat takes to reach every node."""
        return max((booking.end for booking in self.beat.values()), default=0)


class TimetableWriter:
    """For one tree and its load. `parents` lists each node after its parent.

    Its methods are given the config anew, so that they can try other periods.
    """

    def __init__(
        self,
        config: Config,
        links: LinkTable,
        parents: Mapping[int, int],
        readings: Mapping[int, int],
        traffic: Mapping[int, tuple[float, float]],
    ) -> None:
        self._links, self._parents, self._readings = links, parents, readings
        self._channels, self._tags = config.layout.channels, sum(readings.values())
        self._strides = strides(links, parents, traffic, config.layout.slot_us)
        self._children = children_of(parents)
        self._depth = max([1, *hops_of(parents).values()])
        self._fresh_beat = cache(self._book_beat)  # it does not depend on the period

    def fit(
        self, config: Config, schedule_length: int, previous: Timetables | None = None, most_risk: float = 1.0
    ) -> Timetables | None:
        """In the previous layout, or else in the most generous that fits. None if the period is too short."""
        has_positions = previous and schedule_length <= previous.layout.positions
        if previous and has_positions and (kept := self._book(previous.layout, previous)):
            return kept
        layouts = self._layouts(config, schedule_length, most_risk)
        return next(filter(None, (self._book(layout, None, slack) for layout, slack in layouts)), None)

    def no_room(self, config: Config, schedule_length: int) -> SettingError:
        """The refusal of a period in which `fit` found no room, with one that has it to within a fifth."""
        period_s, remedy = config.reading.period_s, "add roots, or give relays fewer tags"
        while (period_s := float(f"{period_s * 1.2:.2g}")) < LONGEST_ADVISED_S:
            if self.fit(config.with_period(period_s), schedule_length):
                remedy = f"use at least {period_s:g} s, or add roots"
                break
        return SettingError(
            "tags.period_s",
            f"{config.reading.period_s:g} s has no room for {schedule_length} slots of reads and the "
            f"windows in which {self._tags:,} readings climb to a root; {remedy}",
        )

    def _layouts(
        self, config: Config, schedule_length: int, most_risk: float
    ) -> Iterator[tuple[CycleLayout, int]]:
        """Each with the slack to leave between its windows."""
        period_s = config.reading.period_s
        most_cycles = cycles_in(period_s)
        least_risk = min(NETWORK_RISK / max(len(self._parents), 1), RISKS[0])
        for risk in dict.fromkeys((least_risk, *RISKS)):
            if risk > most_risk:
                return
            for cycles in dict.fromkeys(max(most_cycles >> halvings, 1) for halvings in range(5)):
                for spare in Spare:
                    layout = CycleLayout(
                        config.plan(), 0, risk, cycles, config.beats_in(period_s / cycles), 0
                    )
                    slack = (
                        min(SLACK_SLOTS, layout.beat_gap // (8 * self._depth)) if spare is Spare.AMPLE else 0
                    )
                    booked = self._fresh_beat(risk, slack // 2)
                    needed = max((booking.end for booking in booked.values()), default=1)
                    if sized := _sized(layout, spare, schedule_length, needed, config.reading.retries):
                        yield sized, slack

    def _book(self, layout: CycleLayout, previous: Timetables | None, slack: int = 0) -> Timetables | None:
        links, parents = self._links, self._parents
        if layout.read_slots > layout.beat_starts[0]:
            return None
        beat = (
            self._book_beat(layout.risk, slack // 2, previous.beat)
            if previous
            else self._fresh_beat(layout.risk, slack // 2)
        )
        transfers = climb_transfers(links, parents, self._readings, layout.risk)
        gatherers = self._gatherers(transfers)
        closed = (1 << layout.read_slots) - 1 | sum(
            (1 << layout.beat_slots) - 1 << at for at in layout.beat_starts
        )
        climb = SlotMap(links, self._channels, closed, gatherers).book(
            transfers, previous.climb if previous else {}, slack
        )
        found = Timetables(layout, {}, climb, beat)
        if found.beat_end > layout.beat_slots or found.climb_end > layout.beat_starts[-1]:
            return None
        for node, windows in self._windows(found, gatherers).items():
            if len(windows) > MAX_WINDOWS:
                return None
            shared = layout.cycles, layout.beats, layout.beat_gap
            beacon_s = self._beacon_s(node, previous)
            found.by_node[node] = Timetable(
                *shared, parents[node], *self._strides[node], beacon_s, tuple(windows)
            )
        return found

    def _book_beat(self, risk: float, slack: int, previous: Bookings | None = None) -> Bookings:
        beats = beat_transfers(self._links, self._parents, risk)
        return SlotMap(self._links, self._channels, 0, {}).book(beats, previous or {}, slack)

    def _gatherers(self, transfers: list[Transfer]) -> dict[int, int]:
        """Roots and nodes with too many windows listen throughout, each on the offset of its address."""
        windows: defaultdict[int, int] = defaultdict(lambda: 2)
        for transfer in transfers:
            for node in (transfer.sender, *transfer.receivers):
                windows[node] += 1
        return {
            node: node for node, parent in self._parents.items() if not parent or windows[node] > MAX_WINDOWS
        }

    def _windows(self, found: Timetables, gatherers: Mapping[int, int]) -> dict[int, list[Window]]:
        windows: dict[int, list[Window]] = {node: [] for node in self._parents}
        kinds = (
            (found.climb, 0, WindowKind.SEND, WindowKind.RECEIVE),
            (found.beat, found.layout.beat_starts[0], WindowKind.SEND_BEAT, WindowKind.HEAR_BEAT),
        )
        for bookings, origin, sends, receives in kinds:
            for (sender, _), booking in bookings.items():
                window = Window(origin + booking.start, booking.slots, sends, booking.channel_offset)
                windows[sender].append(window)
                for receiver in booking.receivers:
                    windows[receiver].append(window._replace(kind=receives))
        return {
            node: _gathered(own, found.layout) if node in gatherers else sorted(own)
            for node, own in windows.items()
        }

    def _beacon_s(self, node: int, previous: Timetables | None) -> int:
        if previous and node in previous.by_node:
            return previous.by_node[node].beacon_s  # it is not worth a new table
        shortest_s, longest_s = BEACON_RANGE_S
        wanted_s = min(BEACON_S_PER_NEIGHBOUR * len(self._links.neighbours[node]), longest_s)
        for child in self._children[node]:
            wanted_s = self._beacon_s_for(child, wanted_s)
        return max(wanted_s, shortest_s)

    def _beacon_s_for(self, child: int, longest_s: int) -> int:
        """Each neighbour outside the child's subtree is a way back, as far as its frames arrive."""
        subtree, bearable_s = [child], 0.0
        for below in subtree:
            subtree += self._children[below]
        for other in self._links.neighbours[child].difference(subtree):
            bearable_s += BEACON_S_PER_WAY_BACK * self._links.delivery(other, child)
            if bearable_s >= longest_s:
                return longest_s
        return round(bearable_s)


def _sized(
    layout: CycleLayout, spare: Spare, schedule_length: int, beat_slots: int, retries: int | None
) -> CycleLayout | None:
    """With room for the reads and for a beat of `beat_slots`, or None if `spare` would cost too many
    attempts."""
    # Changed reads move to fresh positions, and a repair may deepen the tree.
    positions, wanted_slots = {
        Spare.AMPLE: (2 * schedule_length + 8, 2 * beat_slots + 48),
        Spare.SOME: (schedule_length * 3 // 2 + 4, beat_slots * 5 // 4),
        Spare.NONE: (schedule_length + (layout.risk <= RISKS[0]), beat_slots),
    }[spare]
    beat_slots = min(wanted_slots, max(layout.beat_gap // 3, beat_slots))
    room = (layout.beat_gap - beat_slots) // (1 if layout.beats > 1 else 2)
    fitting = min(room // (READ_SLOTS * max(positions, 1)), ATTEMPTS)
    if spare is not Spare.NONE and retries is None and fitting < ROOMY_ATTEMPTS:
        return None
    plan = layout.plan._replace(attempts=max(fitting, 1) if retries is None else retries + 1)
    return replace(layout, plan=plan, positions=positions, beat_slots=beat_slots)


def _gathered(windows: list[Window], layout: CycleLayout) -> list[Window]:
    """Merge each run of windows for receiving that no beat and no other window comes between."""
    merged: list[Window] = []
    for window in sorted(windows):
        last = merged[-1] if merged else None
        if window.kind is not WindowKind.RECEIVE:
            merged.append(window)
        elif (
            last
            and last.kind is WindowKind.GATHER
            and not any(last.start < at < window.start for at in layout.beat_starts)
        ):
            merged[-1] = last._replace(length=window.start + window.length - last.start)
        else:
            merged.append(window._replace(kind=WindowKind.GATHER))
    return merged
