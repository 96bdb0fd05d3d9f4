"""The readings that a planned network's node holds: its own, and those that it passes on for its children.

A reading is *waiting* until the parent has acknowledged its frame. A child's reading is then dropped. A
node's own is kept as *sent* until a beat says that the controller has it, and waits again if the beat says
that it is missing. A beat speaks for the last `ACKNOWLEDGED_PERIODS` periods only. Older readings are a
backlog from an outage, which goes up once, after the fresh ones.
"""

from dataclasses import dataclass

from ...wire.control import BATCH_READINGS, Beat, Reading, TagValue, has_folded_bit

MAX_CARGO = 192
ACKNOWLEDGED_PERIODS = 3


@dataclass(slots=True)
class _Held:
    value: int
    own: bool
    sent: bool = False


def _periods_before(period: int, other: int) -> int:
    """Negative if it is the later one. Periods wrap round at 16 bits."""
    return (other - period + 0x8000 & 0xFFFF) - 0x8000


class Cargo:
    def __init__(self) -> None:
        self.dropped = 0
        self._held: dict[tuple[int, int], _Held] = {}  # by tag and period, in the order of their arrival

    @property
    def is_empty(self) -> bool:
        return not self._held

    @property
    def own(self) -> list[Reading]:
        return [Reading(*key, held.value) for key, held in self._held.items() if held.own]

    @property
    def waiting(self) -> int:
        return sum(not held.sent for held in self._held.values())

    def add(self, reading: Reading, own: bool) -> None:
        """Hold a reading, unless it is a copy. Without room, one that is sent gives way, or else the stalest.

        A backlog must not push fresh readings out: those would be missing in turn, and make the next backlog.
        """
        key = reading.tag, reading.period
        if key in self._held:
            return
        if len(self._held) == MAX_CARGO:
            leaver = next((key for key, held in self._held.items() if held.sent), None)
            if leaver is None:
                self.dropped += 1
                leaver = max([*self._held, key], key=lambda other: _periods_before(other[1], reading.period))
                if leaver == key:
                    return
            del self._held[leaver]
        self._held[key] = _Held(reading.value, own)

    def next_batch(self, period_now: int) -> tuple[int, tuple[TagValue, ...]]:
        """A frame's worth of the waiting readings of the latest period that has any."""
        waiting = [key for key, held in self._held.items() if not held.sent]
        period = min({period for _, period in waiting}, key=lambda p: (period_now - p) & 0xFFFF, default=0)
        keys = [key for key in waiting if key[1] == period][:BATCH_READINGS]
        return period, tuple([TagValue(key[0], self._held[key].value) for key in keys])

    def passed_on(self, readings: list[Reading]) -> None:
        for tag, period, _ in readings:
            if (held := self._held.get((tag, period))) and held.own:
                held.sent = True
            elif held:
                del self._held[tag, period]

    def acknowledge(self, beat: Beat) -> None:
        for (tag, period), held in list(self._held.items()):
            age = (beat.period - period) & 0xFFFF
            if age >= 0x8000:
                continue  # read since the beat was made
            if age < ACKNOWLEDGED_PERIODS and has_folded_bit(beat.missing, tag):
                held.sent = False
            elif age < ACKNOWLEDGED_PERIODS or held.sent:
                del self._held[tag, period]

    def clear(self) -> None:
        self.dropped += self.waiting
        self._held.clear()
