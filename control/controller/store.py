"""Readings at the controller: each is stored once, then acknowledged."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from ...wire import control as wire
from ...wire.control import Ack, Plan, Reading
from ..cells import is_paused
from ..node.readings import MAX_AGE_PERIODS
from ..record import ReadingCounts

LATE_PERIODS = 2
ACK_TAGS = 8 * wire.BITMAP_BYTES
_NEVER = 2**32


class ReadingOutcome(IntEnum):
    NONE = 0
    FAILED = 1  # the host says that every attempt failed
    DELIVERED = 2
    LATE = 3


def periods_due(plan: Plan, first: int, end: int) -> int:
    """How many of the periods from `first` and before `end` have reads."""

    def before(period: int) -> int:
        blocks, rest = divmod(period, 2 * plan.pause)
        return blocks * plan.pause + min(rest, plan.pause)

    return 0 if end <= first else before(end) - before(first) if plan.pause else end - first


class Store:
    """Remembers a period for as long as a host may repeat it, and only totals after that.

    Tags go by their numbers. `on_reading(tag, period, value, asn, arrival)` is called once for each new
    reading, before it can be acknowledged; `value` is None for a failed read.
    """

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.on_reading: Callable[[int, int, int | None, int, ReadingOutcome], None] | None = None
        self.duplicates = 0
        self._first: list[int] = []  # each tag's first period
        self._absences: dict[int, list[range]] = {}  # by tag, the periods in which it was removed
        self._periods: dict[int, bytearray] = {}
        self._forgotten: Counter[tuple[int, int]] = Counter()  # (tag, arrival)
        self._oldest = 0

    def period_at(self, asn: int) -> int:
        return (asn - self.plan.start) // self.plan.period

    def grow(self, num_tags: int, asn: int) -> None:
        """Make room for new tags, which are due from the next period to begin."""
        more = num_tags - len(self._first)
        self._first += [max(self.period_at(asn - 1) + 1, 0)] * more
        for row in self._periods.values():
            row.extend(bytes(more))

    def set_removed(self, tags: Collection[int], asn: int) -> None:
        """From the next period to begin these tags are not due, and all others are."""
        period = max(self.period_at(asn - 1) + 1, 0)
        for tag in {*tags, *self._absences}:
            spans = self._absences.setdefault(tag, [])
            was_removed = bool(spans) and spans[-1].stop == _NEVER
            if tag in tags and not was_removed:
                spans.append(range(period, _NEVER))
            elif was_removed and tag not in tags:
                spans[-1] = range(spans[-1].start, period)

    def row(self, period: int) -> bytes | bytearray:
        """Each tag's `ReadingOutcome` in a period that is still remembered."""
        return self._periods.get(period) or bytes(len(self._first))

    def add(self, reading: Reading, asn: int) -> tuple[int, ReadingOutcome] | None:
        """Store a reading. Returns its period and arrival, which is NONE for a repeat; None for nonsense."""
        # The bridge's clock may be a little behind the nodes', so the next period is possible too.
        newest = self.period_at(asn) + 1
        period = newest - (newest - reading.period) % 0x10000
        self._forget(newest - MAX_AGE_PERIODS - 2 * LATE_PERIODS)
        if reading.tag >= len(self._first) or period < max(self._oldest, self._first[reading.tag]):
            return None
        if is_paused(self.plan, period):
            return None
        row = self._periods.get(period) or self._periods.setdefault(period, bytearray(len(self._first)))
        failed = reading.value == wire.FAILED
        if row[reading.tag] > ReadingOutcome.FAILED or (failed and row[reading.tag]):
            self.duplicates += 1
            return period, ReadingOutcome.NONE
        late = self.period_at(asn) >= period + LATE_PERIODS
        arrival = (
            ReadingOutcome.FAILED if failed else ReadingOutcome.LATE if late else ReadingOutcome.DELIVERED
        )
        if self.on_reading:
            self.on_reading(reading.tag, period, None if failed else reading.value, asn, arrival)
        row[reading.tag] = arrival
        return period, arrival

    def _forget(self, before: int) -> None:
        if before > self._oldest:
            self._oldest = before
            for period in [period for period in self._periods if period < before]:
                self._forgotten.update(enumerate(self._due_outcomes(period).tolist()))
                del self._periods[period]

    def acks(self, period: int, tags: Iterable[int]) -> list[Ack]:
        """Acknowledgements that cover `tags`, and whatever else is stored between them."""
        row, acks = self.row(period), []
        left = sorted(tags)
        while left:
            first = left[0]
            last = max(tag for tag in left[:ACK_TAGS] if tag < first + ACK_TAGS)
            bits = (tag - first for tag in range(first, last + 1) if row[tag])
            acks.append(Ack(period & 0xFFFF, first, wire.bitmap(set(bits), (last - first) // 8 + 1)))
            left = [tag for tag in left if tag > last]
        return acks

    def readings(self, asn: int, unreachable: Iterable[int] = ()) -> ReadingCounts:
        """The account of the whole periods up to `asn`, from what has arrived alone."""
        end, tags = max(self.period_at(asn), 0), len(self._first)
        counts = np.zeros((len(ReadingOutcome), tags), np.int64)
        for (tag, arrival), count in self._forgotten.items():
            counts[arrival, tag] += count
        for period in self._periods:
            if period < end:
                counts[self._due_outcomes(period), np.arange(tags)] += 1
        due = np.array([periods_due(self.plan, first, end) for first in self._first], np.int64)
        for tag, spans in self._absences.items():
            due[tag] -= sum(periods_due(self.plan, span.start, min(span.stop, end)) for span in spans)
        left_out = np.zeros(tags, bool)
        left_out[list(unreachable)] = True
        awaited = self._awaited(end - 1) & ~left_out
        unheard = due - counts[ReadingOutcome.FAILED :].sum(axis=0) - awaited
        lost = {
            "unreachable": unheard * left_out,
            "read_failed": counts[ReadingOutcome.FAILED],
            "late": counts[ReadingOutcome.LATE],
            "never_heard": unheard * ~left_out,
        }
        return ReadingCounts(
            due,
            counts[ReadingOutcome.DELIVERED] + counts[ReadingOutcome.LATE],
            counts[ReadingOutcome.DELIVERED],
            awaited.astype(np.int64),
            {cause: count for cause, count in lost.items() if count.any()},
            bool(self.plan.virtual),
        )

    def _awaited(self, period: int) -> NDArray[np.bool_]:
        due = (np.array(self._first, np.int64) <= period) & (not is_paused(self.plan, period))
        due[self._removed_in(period)] = False
        return due & (np.frombuffer(bytes(self.row(period)), np.uint8) == ReadingOutcome.NONE)

    def _due_outcomes(self, period: int) -> NDArray[np.intp]:
        """A removed tag's host goes on failing to read it until its table has changed, which does not
        count."""
        outcomes = np.array(self._periods[period], np.intp)
        outcomes[self._removed_in(period)] = ReadingOutcome.NONE
        return outcomes

    def _removed_in(self, period: int) -> list[int]:
        return [tag for tag, spans in self._absences.items() if any(period in span for span in spans)]
