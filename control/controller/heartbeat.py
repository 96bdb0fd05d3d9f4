"""The beats of a planned network: when the roots need the next, what it says, and when the network is awake.

A sleeping network can be woken only by a beat. So when the controller has commands to send, the next beat
says "stay awake until the one after", and the commands leave once that beat has reached every node.
"""

from ...wire import control as wire
from ...wire.control import EVERYONE, Beat
from .. import slots
from ..cells import is_paused, mix
from ..config import Config
from ..node.cargo import ACKNOWLEDGED_PERIODS
from ..planner.timetable import Timetables
from .expected import ExpectedReads
from .outbox import Outbox
from .store import Store

LEADS_S = (2.5, 1.0)
"""The roots get each beat twice, so long before its first window: a serial line can lose one."""
UNPLANNED_GAP_S, UNPLANNED_AWAKE_S = 10, 150
"""Before there is a plan, nodes may sleep on an earlier controller's, and wake at unknown times."""
AWAKE_MARGIN_S = 5
FOLDS = 8
"""Chosen: so many lengths of the bitmap of missing readings are in use."""


def last_beat_asn(timetables: Timetables, asn: int) -> int:
    """The first slot, at or after `asn`, in which a cycle's last beat begins. New tables start there."""
    layout = timetables.layout
    starts = slots.cycle_at(layout.plan, layout.cycles, asn)
    return next(at for start in starts if (at := slots.planned_asn(start, layout.beat_starts[-1])) >= asn)


def next_beat(timetables: Timetables, asn: int) -> tuple[int, int]:
    """The first slot of the first beat that begins at or after `asn`, and the slot after its last."""
    layout = timetables.layout
    return next(
        (begins, slots.planned_asn(start, index + timetables.beat_end))
        for start in slots.cycle_at(layout.plan, layout.cycles, asn)
        for index in layout.beat_starts
        if (begins := slots.planned_asn(start, index)) >= asn
    )


def missing_bitmap(missing: set[int], tags: int, asn: int) -> bytes:
    """For the beat made in slot `asn`.

    Among many tags each bit stands for several, and all those are sent again. The length therefore varies, so
    that a reading which has arrived is soon apart from one that never will.
    """
    is_folded = tags >= 8 * wire.BEAT_BITMAP_BYTES
    return wire.folded_bitmap(missing, tags, wire.BEAT_BITMAP_BYTES - is_folded * (mix(asn) % FOLDS))


class Heartbeat:
    def __init__(self, config: Config, outbox: Outbox, store: Store, expected: ExpectedReads) -> None:
        self._config, self._outbox, self._store, self._expected = config, outbox, store, expected
        self.metering = False
        self.wakings = 0
        self.due_asn = 0
        """When `send` must next be called."""
        self._timetables: list[Timetables] = []  # those that roots may be following, the newest last
        self._switch_asn = 0
        self._awake = (0, wire.LAST_ASN)  # from and until

    def follow(self, timetables: Timetables, switch_asn: int, asn: int) -> None:
        """Nodes take up `timetables` from `switch_asn` on."""
        if not self._timetables:
            self._awake = (0, switch_asn)
        self._timetables, self._switch_asn = [*self._timetables[-1:], timetables], switch_asn
        self.due_asn = min(self.due_asn, self._next_due(asn))

    def awake_at(self, asn: int) -> int | None:
        """The first slot from `asn` on in which the network is known to be awake."""
        begins, ends = self._awake
        return max(begins, asn) if asn < ends else None

    def send(self, lease: int, withheld: bytes, wake: bool, asn: int) -> None:
        flags = wire.BeatFlag.METERING * self.metering
        beat = Beat(lease, self._keep_awake(wake, asn), flags, *self._acknowledgement(asn, withheld))
        self._outbox.put(asn, EVERYONE, self._outbox.emit(EVERYONE, asn, beat))
        if len(self._timetables) > 1 and asn > self._switch_asn and not wake:
            del self._timetables[0]  # with nothing left to command, every root has its new table
        self.due_asn = self._next_due(asn)

    def _keep_awake(self, wake: bool, asn: int) -> int:
        """Note how long the beat that is being made keeps the network awake, and return that slot."""
        in_slots = self._config.layout.slots
        if not self._timetables:
            return asn + in_slots(UNPLANNED_AWAKE_S)
        begins, ends = min(next_beat(timetables, asn) for timetables in self._timetables)
        if not wake:
            return self._awake[1] if self._awake[1] > ends + in_slots(AWAKE_MARGIN_S) else 0
        until = max(next_beat(timetables, begins + 1)[1] for timetables in self._timetables)
        stays_awake = self._awake[1] >= begins
        self.wakings += not stays_awake
        self._awake = (self._awake[0] if stays_awake else ends, max(until, self._awake[1]))
        return self._awake[1] + in_slots(AWAKE_MARGIN_S)

    def _next_due(self, asn: int) -> int:
        in_slots = self._config.layout.slots
        if not self._timetables:
            return asn + in_slots(UNPLANNED_GAP_S)
        times = []
        for timetables in self._timetables:
            first = next_beat(timetables, asn + 1)[0]
            second = next_beat(timetables, first + 1)[0]
            leads = [min(in_slots(lead_s), (second - first) // (n + 2)) for n, lead_s in enumerate(LEADS_S)]
            times += [begins - lead for begins in (first, second) for lead in leads]
        return min(time for time in times if time > asn)

    def _acknowledgement(self, asn: int, withheld: bytes) -> tuple[int, bytes, bytes]:
        """A beat's last fields: the latest period whose windows are over, and the tags still owed."""
        plan, store = self._store.plan, self._store
        if not self._timetables:
            return 0, withheld, b"\xff"  # it is not known what nodes may be reading
        period = store.period_at(asn)
        if asn < slots.planned_asn(plan.start + period * plan.period, self._timetables[-1].climb_end):
            period -= 1
        missing = set()
        for recent in range(max(period - ACKNOWLEDGED_PERIODS + 1, 0), period + 1):
            row, start = store.row(recent), plan.start + recent * plan.period
            if 0 in row and not is_paused(plan, recent):
                missing.update(tag for tag in self._expected.tags_from(start) if not row[tag])
        return period & 0xFFFF, withheld, missing_bitmap(missing, len(store.row(0)), asn)
