"""Spreading a command to every node: Trickle (RFC 6206) for each message, as MPL does (RFC 7731)."""

from collections import deque

from ..cells import mix

REDUNDANCY = 2
INTERVALS = 2
MAX_SPREADING = 8
MAX_SEEN = 32
MAX_AGE = 16_384
"""Slots after its stamp for which a message is still passed on."""


class MessageTrickle:
    """When one node passes one message on. `key` tells its draws from those for other messages."""

    __slots__ = ("_address", "_begins", "_copies", "_key", "_left", "_length", "send_at")

    def __init__(self, address: int, key: int, asn: int, first_slots: int, intervals: int) -> None:
        self._address, self._key, self._left = address, key, intervals
        self.send_at: int | None = None
        """None after the last interval."""
        self._begin(asn, first_slots)

    def hear(self, asn: int) -> None:
        """A neighbour has sent a copy."""
        self._copies += asn >= self._begins

    def poll(self, asn: int) -> bool:
        """Whether to broadcast the message now."""
        if self.send_at is None or asn < self.send_at:
            return False
        sends, self._left = self._copies < REDUNDANCY, self._left - 1
        self._begin(max(self._begins + self._length, asn), 2 * self._length)
        return sends

    def _begin(self, asn: int, length: int) -> None:
        self._begins, self._length, self._copies, half = asn, length, 0, length // 2
        self.send_at = asn + half + mix(mix(self._address + asn) ^ self._key) % half if self._left else None


class Flood:
    def __init__(self, address: int) -> None:
        self._address = address
        self._seen: deque[bytes] = deque(maxlen=MAX_SEEN)
        self._spreading: list[tuple[bytes, MessageTrickle]] = []

    def accept(self, data: bytes, flood: int, stamp: int, asn: int) -> bool:
        """Take in a copy, and say whether it is the first."""
        if abs(asn - stamp) > MAX_AGE:
            return False
        check = data[-4:]
        if check in self._seen:
            for held, trickle in self._spreading:
                if held[-4:] == check:
                    trickle.hear(asn)
            return False
        self._seen.append(check)
        if len(self._spreading) == MAX_SPREADING:
            del self._spreading[0]
        trickle = MessageTrickle(self._address, int.from_bytes(check), asn, 16 << flood, INTERVALS)
        self._spreading.append((data, trickle))
        return True

    def poll_at(self) -> int | None:
        return min([trickle.send_at or 0 for _, trickle in self._spreading]) if self._spreading else None

    def poll(self, asn: int) -> list[bytes]:
        """The messages to broadcast now, oldest first."""
        due = [data for data, trickle in self._spreading if trickle.poll(asn)]
        self._spreading = [entry for entry in self._spreading if entry[1].send_at is not None]
        return due
