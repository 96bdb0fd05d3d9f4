"""The schedule's lanes as numbers, and the search for a lane's next cell, in compiled code.

Schedules make the same lanes over and over. `LaneTable` gives equal ones one number and forgets none, so it
grows with the lanes that differ: by some megabytes an hour where Orchestra's 100 nodes keep changing parents.
Their sets of slots are *patterns* in one array of integers: a period, a count, and that many slot offsets in
rising order.

`find_cell` answers by arithmetic and bisection. It steps from cell to cell only in a lane with slots to
avoid.
"""

from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

import numpy as np

from ...common.boxes import enlarged, records
from ...common.kernels import Ints, helper
from ..schedules.cells import Lane, countdown_slots

NONE = -1
_FIRST_LANES, _FIRST_ITEMS = 256, 4096  # chosen; each doubles when it is full


class LaneRow:
    """A `Lane`. Patterns are named by their places in `Lanes.patterns`."""

    cells: int
    """A pattern, followed by the channel offset of each of its slots."""
    avoid: int
    """A count, followed by the places of so many patterns."""
    countdown: int
    """A pattern, or `NONE`."""
    fallback: int
    """The number of a lane, or `NONE`."""
    priority: float
    shared: bool
    has_report: bool


class Lanes(NamedTuple):
    rows: list[LaneRow]
    patterns: Ints


class LaneTable:
    """`grown` is called when `lanes` has been replaced by a larger one."""

    def __init__(self, grown: Callable[[], object]) -> None:
        self.lanes = Lanes(records(LaneRow, _FIRST_LANES), np.zeros(_FIRST_ITEMS, np.int64))
        self._grown = grown
        self._lanes: dict[Hashable, int] = {}
        self._places: dict[tuple[int, ...], int] = {}
        self._countdowns: dict[Hashable, int] = {(): NONE}
        self._filled = 0

    def number(self, lane: Lane) -> int:
        if lane.number is None:
            fallback = self.number(lane.fallback) if lane.fallback else NONE
            cells, flags = (lane.length, lane.slots, lane.offsets), (lane.shared, lane.report is not None)
            key = (cells, lane.avoid, lane.countdown, fallback, lane.priority, flags)
            if key not in self._lanes:
                self._lanes[key] = self._add(lane, fallback)
            lane.number = self._lanes[key]
        return lane.number

    def _add(self, lane: Lane, fallback: int) -> int:
        cells = self._place((lane.length, len(lane.slots), *lane.slots, *lane.offsets))
        avoid = self._place((len(lane.avoid), *(self._pattern(*slots) for slots in lane.avoid)))
        if lane.countdown not in self._countdowns:
            self._countdowns[lane.countdown] = self._pattern(*countdown_slots(lane.countdown))
        countdown, number = self._countdowns[lane.countdown], len(self._lanes)
        if number == len(self.lanes.rows):
            self._replace(rows=enlarged(self.lanes.rows, 2 * number))
        row = cells, avoid, countdown, fallback, lane.priority, lane.shared, lane.report is not None
        np.asarray(self.lanes.rows)[number] = row  # in the order of `LaneRow`
        return number

    def _pattern(self, period: int, slots: Iterable[int]) -> int:
        rising = sorted(slots)
        return self._place((period, len(rising), *rising))

    def _place(self, items: tuple[int, ...]) -> int:
        if items not in self._places:
            self._places[items] = first = self._filled
            self._filled += len(items)
            if self._filled > len(self.lanes.patterns):
                self._replace(patterns=enlarged(self.lanes.patterns, 2 * self._filled))
            self.lanes.patterns[first : self._filled] = items
        return self._places[items]

    def _replace(self, **larger: object) -> None:
        self.lanes = self.lanes._replace(**larger)  # type: ignore[arg-type]
        self._grown()


@helper
def find_cell(patterns: Ints, lane: LaneRow, asn: int, skip: int) -> tuple[int, int]:
    """The slot number and channel offset of the lane's first usable cell from `asn` on, after a backoff."""
    if skip and lane.countdown != NONE:
        last_turn = _turns_before(patterns, lane.countdown, asn) + skip - 1
        asn, skip = _slot_of_turn(patterns, lane.countdown, last_turn) + 1, 0
    turn = _turns_before(patterns, lane.cells, asn)
    if not patterns[lane.avoid]:
        turn, skip = turn + skip, 0
    while True:
        asn = _slot_of_turn(patterns, lane.cells, turn)
        if not _is_avoided(patterns, lane, asn):
            if not skip:
                count = cell_count(patterns, lane)
                return asn, patterns[lane.cells + 2 + count + turn % count]
            skip -= 1
        turn += 1


@helper
def cell_count(patterns: Ints, lane: LaneRow) -> int:
    return patterns[lane.cells + 1]


@helper
def _is_avoided(patterns: Ints, lane: LaneRow, asn: int) -> bool:
    for at in range(patterns[lane.avoid]):
        pattern = patterns[lane.avoid + 1 + at]
        if _turns_before(patterns, pattern, asn + 1) > _turns_before(patterns, pattern, asn):
            return True
    return False


@helper
def _turns_before(patterns: Ints, pattern: int, asn: int) -> int:
    """How many of the slots before `asn` are the pattern's. That is also the number of its next turn."""
    period, count = patterns[pattern], patterns[pattern + 1]
    low, high = 0, count
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if patterns[pattern + 2 + middle] < asn % period else (low, middle)
    return asn // period * count + low


@helper
def _slot_of_turn(patterns: Ints, pattern: int, turn: int) -> int:
    period, count = patterns[pattern], patterns[pattern + 1]
    return turn // count * period + patterns[pattern + 2 + turn % count]
