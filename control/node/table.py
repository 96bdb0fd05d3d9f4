"""The table that a node follows, and the checks that it must pass first.

A simulation asks for the next window several times a slot. So the last answer is kept, and holds until that
window ends.
"""

from bisect import bisect_left, bisect_right
from dataclasses import dataclass, field
from itertools import pairwise

from ...wire import control as wire
from ...wire.control import Cell, Plan, TableContent, Timetable, Window, WindowKind
from .. import cells, slots
from .actions import IDLE, Action, Role

MAX_CELLS, MAX_WINDOWS = 128, 40
_BEAT_KINDS = (WindowKind.HEAR_BEAT, WindowKind.SEND_BEAT)


@dataclass(slots=True)
class Table:
    """A node's part of a schedule. It holds in the slots from `at` and before `lease`."""

    epoch: int
    version: int
    at: int
    lease: int
    plan: Plan
    timetable: Timetable | None
    cells: tuple[Cell, ...]
    digest: int
    windows: list[Window] = field(init=False)
    """All those of a cycle, in order."""
    _ends: list[int] = field(init=False)
    # The last answer of `next_window`, which holds for all slots until that window ends.
    _found: tuple[Window, int, int] | None = field(init=False, default=None)
    _found_from_asn: int = field(init=False, default=0)

    def __post_init__(self) -> None:
        self.windows = _every_window(self.timetable) if self.timetable else []
        self._ends = [window.start + window.length for window in self.windows]

    def tag_action(self, asn: int) -> Action:
        """The read or carrier that begins in slot `asn`, if any."""
        plan = self.plan
        if asn < plan.start or asn + cells.READ_SLOTS > self.lease or not self.cells:
            return IDLE
        period = (asn - plan.start) // plan.period
        start = plan.start + period * plan.period
        cell = cells.cell_at(plan.lane, cells.READ_SLOTS, start, asn)
        if cell >= (self.cells[-1].position + 1) * plan.attempts:
            return IDLE
        if cells.is_paused(plan, period) or cells.cell_asn(plan.lane, cells.READ_SLOTS, start, cell) != asn:
            return IDLE
        position, attempt = divmod(cell, plan.attempts)
        at = bisect_left(self.cells, (position, 0))
        if at == len(self.cells) or self.cells[at].position != position:
            return IDLE
        tag = self.cells[at].tag
        role = Role.CARRIER if tag == wire.CARRIER else Role.READ
        return Action(role, plan.channel, tag, period, attempt, position)

    def next_window(self, asn: int) -> tuple[Window, int, int] | None:
        """The first window with a slot at or after `asn`, that slot, and the slot after the window's last."""
        if self._found is None or not self._found_from_asn <= asn < self._found[2]:
            self._found_from_asn, self._found = asn, self.find_window(asn, None)
        if self._found is None or asn <= self._found[1]:
            return self._found
        return self._found[0], slots.next_planned_asn(asn), self._found[2]

    def find_window(self, asn: int, kind: WindowKind | None) -> tuple[Window, int, int] | None:
        """As `next_window`, among the windows of one kind."""
        if self.timetable is None:
            return None
        for cycle_start in slots.cycle_at(self.plan, self.timetable.cycles, asn):
            index = slots.planned_index(cycle_start, asn)
            for at in range(bisect_right(self._ends, index), len(self._ends)):
                window = self.windows[at]
                if kind is None or window.kind is kind:
                    first = slots.planned_asn(cycle_start, max(index, window.start))
                    return window, first, slots.planned_asn(cycle_start, self._ends[at] - 1) + 1
        return None


def _every_window(timetable: Timetable) -> list[Window]:
    """A cycle's windows in order, with those of the beat as often as they come."""
    return sorted(
        window._replace(start=window.start + beat * timetable.beat_gap)
        for window in timetable.windows
        for beat in range(timetable.beats if window.kind in _BEAT_KINDS else 1)
    )


def is_sound(content: TableContent, max_cells: int) -> bool:
    """Whether a node can follow a table safely: every slot that it names exists, and has one use."""
    plan, timetable, own = content
    if not (
        cells.lane_is_sound(plan.lane, cells.READ_SLOTS) and plan.attempts and plan.period and plan.retry
    ):
        return False
    if not 11 <= plan.channel < plan.channel + plan.reply_offset <= 26 or len(own) > max_cells:
        return False
    positions = [*(cell.position for cell in own), cells.positions(plan)]
    if any(a >= b for a, b in pairwise(positions)):
        return False
    if timetable is None:
        return True
    if not timetable.beats or len(timetable.windows) > MAX_WINDOWS:
        return False
    windows = _every_window(timetable)
    starts = [*(window.start for window in windows), slots.planned_slots(plan, timetable.cycles)]
    return starts[-1] > 0 and all(
        0 < w.length <= after - w.start for w, after in zip(windows, starts[1:], strict=True)
    )
