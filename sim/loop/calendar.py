"""Many nodes' wake-ups, with one event for each slot that has any.

Nothing is taken out of a slot's list. When the slot comes, the keys that have since been entered for an
earlier one are passed over. Most moves put an appointment off, again and again, so the key stays where it is
and is entered anew only when that slot comes. An appointment for a slot that has begun is put off to the
next, but one for the very instant of the slot being run has that slot run again.
"""

from collections.abc import Callable
from enum import IntEnum, auto

from simpy import Event
from simpy.events import NORMAL, URGENT, EventPriority

from ..core.timer import Alarm
from ..mesh import Mesh


class Turn(IntEnum):
    """The order of what happens at one instant, as SimPy's priorities. It does not depend on when each thing
    was booked, so that a run is the same however much of it is fast-forwarded."""

    BEFORE_EVENTS = URGENT
    EVENTS = NORMAL  # the scenario's, the controller's and TSCH's
    FAST_FORWARD = auto()
    NODE_TIMERS = auto()
    TAG_CELLS = auto()
    WINDOWS = auto()


class Calendar:
    """Each key has one appointment. `run(keys, asn)` is given the keys in order, and books the next."""

    def __init__(self, mesh: Mesh, run: Callable[[list[int], int], None], turn: Turn) -> None:
        self._env, self._slot_us, self._run = mesh.env, mesh.slot_us, run
        self._priority = EventPriority(int(turn))
        self._wanted: dict[int, int] = {}
        self._entered: dict[int, int] = {}  # never later than what is wanted
        self._keys: dict[int, list[int]] = {}
        self._alarm = Alarm(mesh.env)
        self._alarm.callbacks = self._callbacks = [self._open]

    @property
    def next_asn(self) -> int:
        """The first slot that has not begun, or that begins at this very instant."""
        return -(-int(self._env.now) // self._slot_us)

    def book(self, key: int, asn: int | None) -> None:
        """Give `key` an appointment in slot `asn`, unless it has an earlier one."""
        if asn is not None and asn < self._wanted.get(key, asn + 1):
            self.move(key, asn)

    def move(self, key: int, asn: int) -> None:
        """Give `key` an appointment in slot `asn`, in place of any that it has."""
        if asn < self._entered.get(key, asn + 1):
            self._entered[key] = asn = max(asn, self.next_asn)
            if asn in self._keys:
                self._keys[asn].append(key)
            else:
                self._keys[asn] = [key]
                self._env.schedule(self._alarm, self._priority, asn * self._slot_us - self._env.now)
        self._wanted[key] = asn

    def clear(self) -> None:
        """Cancel every appointment."""
        self._wanted.clear()
        self._entered.clear()

    def _open(self, alarm: Event) -> None:
        alarm.callbacks = self._callbacks  # it is on SimPy's calendar for the other slots too
        asn, due = int(self._env.now) // self._slot_us, []
        for key in self._keys.pop(asn):
            if self._entered.get(key) == asn:
                del self._entered[key]
                if (wanted := self._wanted.pop(key)) > asn:
                    self.move(key, wanted)
                else:
                    due.append(key)
        if due:
            self._run(sorted(due), asn)
