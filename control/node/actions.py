"""What a node asks of its platform: where messages go, what to do in a slot, and how to keep the network."""

from enum import IntEnum
from typing import NamedTuple


class Route(IntEnum):
    """Where a node's message goes. At a root, the first two lead to the controller itself."""

    CONTROLLER = 0  # routed to the root
    PARENT = 1  # one hop, to the parent's `receive`
    NEIGHBOURS = 2  # one broadcast
    SERIAL = 3  # a line on the node's own port


class Hop(NamedTuple):
    """In place of a `Route`: one hop to this neighbour's `receive`, in its unicast cell."""

    address: int


Outgoing = list[tuple[Route | Hop, bytes]]


class Role(IntEnum):
    NONE = 0
    READ = 1
    CARRIER = 2  # sense for a request, and emit if there is one
    PROBE = 3
    LISTEN = 4  # for probes
    SEND = 5  # one attempt at `frame` to `peer`, then `sent`
    RECEIVE = 6  # listen for one frame, and acknowledge it if it is a unicast
    BROADCAST = 7  # `frame`, once


class Action(NamedTuple):
    """What to do in a slot. Reads and carriers go on through the next one."""

    role: Role
    channel: int = 0
    """With `hops`, a channel offset in TSCH's hopping sequence."""
    tag: int = 0
    period: int = 0
    attempt: int = 0
    position: int = 0
    hops: bool = False
    peer: int = 0


IDLE = Action(Role.NONE)


class Steering(NamedTuple):
    """How a planned network's node wants TSCH and RPL to behave. It can change with any call to the node."""

    parent: int
    """The next hop of the nodes' own traffic. With 0 RPL runs and chooses; otherwise RPL rests."""
    time_source: int
    """The neighbour from which TSCH takes its time; 0 for none."""
    beacon_s: int
    """The gap between beacons; 0 for none."""
    hears_shared_cell: bool
    own_stride: int
    """It listens in its unicast cell of every so many frames; with 0, never."""
    parent_stride: int
    """The stride with which it sends to `parent`; with 0, such frames are dropped."""
    other_stride: int
    """The same for any other neighbour."""
    keeps_alive: bool = False
    """Whether TSCH sends its time source keep-alives, and leaves the network if they go unanswered."""
    brisk: bool = False
    """Whether it listens in all three unicast slots of each frame, and not only in its own."""
    brisk_neighbours: tuple[int, int] = (0, 0)
    """Those that are known to do so, and to which it sends in all three. 0 is none."""
