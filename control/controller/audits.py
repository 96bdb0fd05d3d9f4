"""When the failure detector looks for what has not come: after each period's readings, and each cycle's
windows."""

from ...wire.control import Plan
from .. import slots
from ..config import Config
from ..planner.timetable import Timetables
from .failures import FailureDetector
from .store import LATE_PERIODS

AUDIT_DELAY_S = 1.0
"""From the last window of a cycle until its readings have crossed the serial line."""


class Audits:
    def __init__(self, config: Config, plan: Plan, failures: FailureDetector) -> None:
        self._plan, self._failures = plan, failures
        self._delay_slots = config.layout.slots(AUDIT_DELAY_S)
        self._timetables: Timetables | None = None
        self._period = 0  # the next to be audited
        self._cycle_start_asn = 0  # of the next to be audited, once there are timetables
        self._period_due_asn = self._due_of_period()
        self._cycle_due_asn: int | None = None

    def follow(self, timetables: Timetables, from_asn: int) -> None:
        """The nodes run `timetables` from slot `from_asn` on."""
        self._timetables = timetables
        self._period_due_asn = self._due_of_period()
        self._book_cycle(timetables, from_asn)

    def poll_at(self) -> int:
        return min(self._period_due_asn, self._cycle_due_asn or self._period_due_asn)

    def poll(self, asn: int) -> None:
        if self._timetables and self._cycle_due_asn is not None and self._cycle_due_asn <= asn:
            self._failures.audit_cycle(self._cycle_start_asn, asn)
            self._book_cycle(self._timetables, asn)
        while self._period_due_asn <= asn:
            self._failures.audit(self._period, asn)
            self._period += 1
            self._period_due_asn = self._due_of_period()

    def _due_of_period(self) -> int:
        """When the readings of the next period have all had their time."""
        plan = self._plan
        start_asn = plan.start + self._period * plan.period
        if self._timetables is None:
            return start_asn + max(LATE_PERIODS * plan.period, plan.retry)
        return self._after_climb(self._timetables, start_asn)

    def _book_cycle(self, timetables: Timetables, asn: int) -> None:
        self._cycle_start_asn = slots.cycle_at(self._plan, timetables.layout.cycles, asn)[1]
        self._cycle_due_asn = self._after_climb(timetables, self._cycle_start_asn)

    def _after_climb(self, timetables: Timetables, start_asn: int) -> int:
        return slots.planned_asn(start_asn, timetables.climb_end) + self._delay_slots
