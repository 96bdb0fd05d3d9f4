"""Readings along RPL's routes: a host holds them until acknowledged, and forwarders merge them.

A host sends what it holds frame by frame, at a moment of its own in the period. When all are sent it waits
`Plan.retry` for the acknowledgement, and then starts again with those that are left.
"""

from collections.abc import Callable

from ...wire.control import FRAME_READINGS, Ack, Plan, Reading, Readings, has_bit
from ..cells import mix

MAX_HOPS = 64
MAX_AGE_PERIODS = 255
FRAME_GAP_SLOTS = 25
"""Slots between a host's full frames, so that a long buffer does not overrun the MAC's queue."""


def _covers(ack: Ack, reading: Reading) -> bool:
    """Without a bitmap, an acknowledgement is for its whole period and the `first` periods before it."""
    if not ack.stored:
        return (ack.period - reading.period) & 0xFFFF <= ack.first
    return reading.period == ack.period and has_bit(ack.stored, reading.tag - ack.first)


class Merger:
    """Fills one frame with a node's own readings and its children's, and sends it when full or old."""

    def __init__(self, send: Callable[[int, Readings], None]) -> None:
        self._send = send
        self.readings: list[Reading] = []
        self.send_at: int | None = None
        self._epoch = self._hops = self._hold = 0

    def add(self, epoch: int, frame: Readings, asn: int) -> None:
        if epoch != self._epoch:
            self.flush()
        for reading in frame.readings:
            if not self.readings:
                self._epoch, self._hops, self._hold, self.send_at = epoch, 0, frame.hold, asn + frame.hold
            self._hops = max(self._hops, frame.hops)
            self.readings.append(reading)
            if len(self.readings) == FRAME_READINGS:
                self.flush()

    def flush(self) -> None:
        if self.readings:
            self._send(self._epoch, Readings(self._hops + 1, self._hold, tuple(self.readings)))
        self.readings, self.send_at = [], None


class HostBuffer:
    """A host's unacknowledged readings, oldest first. When full it drops the oldest."""

    def __init__(self, address: int, capacity: int) -> None:
        self._address = address
        self.capacity = capacity
        self.readings: list[Reading] = []
        self.dropped = 0
        self.due_at: int | None = None
        self._sent = 0  # how many, from the oldest, wait for their acknowledgement
        self._resend_at = 0  # when that wait ends
        self._waiting = False  # whether all are sent, so that `due_at` is `_resend_at`

    def add(self, reading: Reading, plan: Plan, asn: int) -> None:
        if len(self.readings) == self.capacity:
            self._keep([False] + [True] * (self.capacity - 1))
            self.dropped += 1
        self.readings.append(reading)
        if self.due_at is None or self._waiting:
            self.due_at, self._waiting = asn + 1 + mix(self._address) % (plan.spread + 1), False

    def acknowledge(self, ack: Ack, plan: Plan, asn: int) -> None:
        """The wait restarts when the oldest period is through."""
        oldest = self.readings[0].period if self.readings else None
        self._keep([not _covers(ack, reading) for reading in self.readings])
        if self.readings and self.readings[0].period != oldest:
            self._resend_at = asn + plan.retry
            if self._waiting:
                self.due_at = self._resend_at

    def clear(self) -> None:
        self.dropped += len(self.readings)
        self._keep([False] * len(self.readings))

    def _keep(self, kept: list[bool]) -> None:
        self._sent = sum(kept[: self._sent])
        self.readings = [reading for reading, keep in zip(self.readings, kept, strict=True) if keep]
        if not self.readings:
            self.due_at, self._waiting = None, False

    def take(self, plan: Plan, asn: int) -> tuple[Reading, ...]:
        """The next frame's worth, once `due_at` has come. After the wait, all that is left goes again."""
        if self._sent and asn >= self._resend_at:
            period, before = max(asn - plan.start, 0) // plan.period, len(self.readings)
            self._sent = 0
            self._keep([(period - r.period) & 0xFFFF <= MAX_AGE_PERIODS for r in self.readings])
            self.dropped += before - len(self.readings)
        if not self._sent:
            self._resend_at = asn + plan.retry
        taken = tuple(self.readings[self._sent : self._sent + FRAME_READINGS])
        self._sent += len(taken)
        if self.readings:
            self._waiting = self._sent == len(self.readings)
            self.due_at = self._resend_at if self._waiting else asn + FRAME_GAP_SLOTS
        return taken
