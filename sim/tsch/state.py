"""The MAC state of one modelled node, and its queues."""

from collections import deque
from collections.abc import MutableSequence
from typing import Protocol

from ..core.addresses import NodeIndex
from ..core.nodesets import NodeSet
from ..core.packet import BEACON, BROADCAST, NOBODY, Frame, Packet
from ..schedules.cells import Lane

IDLE, SENDING = -1, -2


class MacState:
    __slots__ = (
        "bit",
        "buffered",
        "drift",
        "heard_us",
        "index",
        "offsets_us",
        "queues",
        "sending",
        "sequence",
        "silent_since_us",
        "time_source",
    )

    def __init__(self, index: NodeIndex, offsets_us: MutableSequence[float]) -> None:
        self.index = index
        self.bit: NodeSet = 1 << index
        self.queues: dict[int, Queue] = {}
        self.buffered = 0
        """Frames in all its queues together."""
        self.sequence = 0
        self.sending: Queue
        """The queue that last got a cell."""
        self.heard_us: dict[int, int] = {}
        """When each neighbour's last unicast arrived."""
        self.time_source = NOBODY
        self.silent_since_us = 0
        self.drift = 0.0
        self.offsets_us = offsets_us
        """Those of all nodes. A clock's error is its offset plus its `drift` times the time."""

    def clock_error_us(self, now_us: int) -> float:
        return self.offsets_us[self.index] + self.drift * now_us

    def resync(self, source: "MacState", now_us: int) -> None:
        offsets_us = self.offsets_us
        offsets_us[self.index] = offsets_us[source.index] + (source.drift - self.drift) * now_us


class Queue:
    """The frames that wait for one neighbour, `BROADCAST` or `BEACON`, and the cell booked for the first."""

    __slots__ = (
        "booked",
        "due",
        "exponent",
        "frames",
        "lane",
        "neighbour",
        "node",
        "offset",
        "order",
        "sixp",
    )

    def __init__(self, node: MacState, neighbour: int, sixp: bool, exponent: int) -> None:
        self.node = node
        self.neighbour = neighbour
        self.sixp = sixp
        self.frames: deque[Frame] = deque()
        self.exponent = exponent
        self.lane: Lane | None = None
        """None until the schedule has been asked since its last change."""
        self.booked: Lane
        """The lane of the booked cell: `lane` or its fallback."""
        self.due = IDLE
        """The booked slot's number, `IDLE` or `SENDING`."""
        self.offset = 0
        self.order = {BEACON: 0, BROADCAST: 1}.get(neighbour, 2)
        """Of two queues with cells in one slot of one slotframe, the lower goes first."""


class Upper(Protocol):
    """What the MAC tells the layers above it."""

    def received(self, node: int, sender: int, packet: Packet, rssi_dbm: float) -> None:
        """A whole packet arrived, for the first time."""

    def sent(self, node: int, neighbour: int, frame: Frame, acknowledged: bool, now_us: int) -> None:
        """A unicast frame had its last attempt."""

    def spread(self, node: int, packet: Packet) -> None:
        """The last frame of a broadcast of traffic has been sent, and has reached whoever it will."""

    def lost(self, node: int, packet: Packet, reason: str) -> None:
        """A packet will not reach its next hop. Called at most once for each packet."""


class BeaconEvents(Protocol):
    """What the MAC asks and tells about beacons."""

    def scan_channel(self, node: NodeIndex) -> int:
        """The channel on which a scanning node listens now."""
        ...

    def beacon_received(self, node: MacState, sender: MacState, now_us: int) -> None:
        """A beacon reached a node that scans, or one that follows its sender."""
