"""The MAC state of one modelled node, and its queues."""

from collections import deque
from typing import Protocol

from ..core.addresses import NodeIndex
from ..core.packet import Frame, Packet
from ..schedules.cells import Lane


class MacState:
    __slots__ = ("buffered", "heard_us", "index", "queues", "sequence")

    def __init__(self, index: NodeIndex) -> None:
        self.index = index
        self.queues: dict[int, Queue] = {}
        self.buffered = 0
        """Frames in all its queues together."""
        self.sequence = 0
        self.heard_us: dict[int, int] = {}
        """When each neighbour's last unicast arrived."""


class Queue:
    """The frames that wait for one neighbour, `BROADCAST` or `BEACON`."""

    __slots__ = ("booked", "frames", "lane", "neighbour", "node", "number", "sixp")

    def __init__(self, number: int, node: MacState, neighbour: int, sixp: bool) -> None:
        self.number = number
        """Of its `QueueHead`."""
        self.node = node
        self.neighbour = neighbour
        self.sixp = sixp
        self.frames: deque[Frame] = deque()
        self.lane: Lane | None = None
        """None until the schedule has been asked since its last change."""
        self.booked: Lane
        """The lane that it last booked in."""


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

    def beacon_received(self, node: NodeIndex, sender: NodeIndex, now_us: int) -> None:
        """A beacon reached a node that scans, or one that follows its sender."""
