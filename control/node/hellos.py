"""When a node says *hello*, which is its status, sent unasked.

Hellos start whenever the node needs the controller's attention, and go on with a growing gap until it gets a
command of its own. They also start when its *alarm* falls due. That is put off by each renewal of the lease
or, without a table, by each command.
"""

from ..cells import mix

PLANNED_HELLO_SLOTS, ROUTED_HELLO_SLOTS, LAST_HELLO_SLOTS = 2048, 8192, 32_768
"""The first hello comes within so many slots, and the gap grows up to the last. Tuned on 300 nodes in one
room, and on 100 nodes that share the minimal schedule's one cell."""
PLANNED_HELLO_BACKOFF, ROUTED_HELLO_BACKOFF = 4, 2
"""The factor by which the gap grows. Tuned on deep lossy corridors, whose relays a shorter gap would jam."""
ALARM_EIGHTHS = 5
"""Of a lease, so many eighths pass before the node asks. Two renewals were due by then."""
FORGOTTEN_SLOTS = 4 * LAST_HELLO_SLOTS
"""A node without a table says hello again so long after its last command, or it might stay awake for ever. A
root with a thousand nodes takes half as long to come back to one."""


class Hellos:
    """Each method is told the slot number."""

    def __init__(self, address: int, planned: bool) -> None:
        self.due_asn: int | None = None
        self.alarm_asn: int | None = None
        self.is_overheard = False
        """The node takes part in a broadcast survey, whose reports do the work of its hellos."""
        self._mixed_address = mix(address)
        self._first_gap_slots = self._gap_slots = PLANNED_HELLO_SLOTS if planned else ROUTED_HELLO_SLOTS
        self._backoff = PLANNED_HELLO_BACKOFF if planned else ROUTED_HELLO_BACKOFF

    def start(self, asn: int, within_slots: int = LAST_HELLO_SLOTS) -> None:
        self._gap_slots, self.is_overheard = min(self._first_gap_slots, within_slots), False
        self.due_asn = asn + self._draw(self._gap_slots, asn)

    def start_at_once(self, asn: int) -> None:
        """Unless they have started already."""
        if self.due_asn is None:
            self._gap_slots, self.due_asn = self._first_gap_slots, asn

    def watch_lease(self, end_asn: int, asn: int) -> None:
        """Renewals to all are not acknowledged, so a node that misses them asks in good time."""
        self.alarm_asn = asn + (end_asn - asn) // 8 * ALARM_EIGHTHS if end_asn > asn else None

    def await_table(self, asn: int) -> None:
        """A node without a table has heard from the controller."""
        self.alarm_asn = asn + FORGOTTEN_SLOTS

    def take_due(self, asn: int) -> bool:
        """Whether to say hello now. If so, the next one is booked."""
        if self.due_asn is None or asn < self.due_asn:
            return False
        self._gap_slots = gap = min(self._backoff * self._gap_slots, LAST_HELLO_SLOTS)
        self.due_asn = asn + gap // 2 + self._draw(gap // 2, asn)
        return True

    def _draw(self, below: int, asn: int) -> int:
        return mix(self._mixed_address + asn) % below
