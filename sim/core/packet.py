"""What the modelled nodes send: packets from end to end, and the frames that carry them over one hop."""

from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Any, NamedTuple

from ...control.record import Cause
from ...wire.frames import SixpCommand, SixpReturn
from ...wire.sizes import BYTE_US, PHY_BYTES
from .addresses import NodeIndex
from .nodesets import NodeSet

BROADCAST = -1
"""In place of a neighbour: every neighbour."""
BEACON = -2
"""In place of a neighbour: where beacons go."""
ROOT = -3
"""In place of a packet's target: whichever root is reached."""
NOBODY = -4
"""In place of a parent or time source."""


class Kind(IntEnum):
    """What a packet is, which decides its `body`."""

    DATAGRAM = auto()  # the payload of whoever sent it through the mesh
    TRAFFIC = auto()  # Payload
    DIO = auto()  # Dio
    DAO = auto()  # Dao
    DAO_ACK = auto()  # the Dao that it answers
    DIS = auto()
    SIXP = auto()  # Sixp
    KEEPALIVE = auto()
    BEACON = auto()


class Payload(NamedTuple):
    """The body of a packet of the nodes' own traffic."""

    size_bytes: int
    flow: int = 0
    """Its place in the scenario's list of flows."""
    is_request: bool = False
    """Its target answers it, and it counts as delivered when the answer reaches a root."""
    number: int = 0
    """Tells it from every other packet of the run. An answer has its request's."""


class Dio(NamedTuple):
    rank: int
    version: int
    dtsn: int
    """Changes when the sender wants new DAOs from its children."""
    metric: Any = None
    """What a user's objective function tells the sender's neighbours."""


class Dao(NamedTuple):
    target: int
    sequence: int
    parent: int | None = None
    """The target's parent, in non-storing mode."""
    no_path: bool = False


class Need(IntEnum):
    """In a 6P request's metadata: how badly the sender needs the cells."""

    OPTIONAL = 0
    PLANNED = 1
    PRESSING = 2


class Sixp(NamedTuple):
    command: SixpCommand | None
    """None in a response."""
    sequence: int
    cells: tuple[tuple[int, int], ...] = ()
    """Candidates in a request, and what was granted in a response."""
    wanted: int = 0
    released: tuple[tuple[int, int], ...] = ()
    """The cells that a request deletes or relocates. A parent's DELETE of none recalls spare ones."""
    need: Need = Need.PLANNED
    code: SixpReturn = SixpReturn.SUCCESS
    """Of a response."""
    answers_clear: bool = False


@dataclass(slots=True, eq=False)
class Packet:
    """One packet. Nodes are indices into the network's ids."""

    kind: Kind
    origin: NodeIndex
    target: int
    """A node, `ROOT` or `BROADCAST`."""
    body: Any
    lengths: tuple[int, ...]
    """The bytes of each frame that it takes on a hop."""
    cause: Cause = Cause.NETWORK
    routed: bool = False
    born_us: int = 0
    hops: int = 0
    """Hops made so far."""
    via: tuple[NodeIndex, ...] = ()
    """Its source route: the nodes between `origin` and `target`."""
    rising: bool = False
    """It goes from node to node, and has not yet met one that knows the way down."""
    hops_up: int = 0
    """The hops that it made before it turned down."""
    sender_rank: int = 0
    """The rank of the node that last queued it, at that time (RFC 6553)."""
    rank_errors: int = 0
    """How often it rose to a node that ranks below the sender (RFC 6550, 11.2.2.2)."""


@dataclass(slots=True)
class Reassembly:
    """What the fragments of one packet share on one hop."""

    missing: int
    holders: NodeSet = -1
    """For a broadcast, the set of nodes that have every fragment so far."""
    failed: bool = False

    def completed_by_one(self) -> bool:
        """Count one more fragment, and say whether it was the last."""
        self.missing -= 1
        return not self.missing


class Frame:
    """A packet, or one fragment of it, in a queue."""

    __slots__ = (
        "air_bytes",
        "attempts",
        "index",
        "packet",
        "reassembly",
        "received",
        "sequence",
    )

    def __init__(
        self, packet: Packet, sequence: int, index: int = 0, reassembly: Reassembly | None = None
    ) -> None:
        self.packet = packet
        self.sequence = sequence
        self.index = index
        self.reassembly = reassembly
        self.air_bytes = PHY_BYTES + packet.lengths[index]
        self.attempts = 0
        self.received = False

    @property
    def air_us(self) -> int:
        return BYTE_US * self.air_bytes


def fragments(packet: Packet, sequence: int) -> list[Frame]:
    """The frames of a packet that takes several, numbered from `sequence`."""
    reassembly = Reassembly(len(packet.lengths))
    return [Frame(packet, sequence + index, index, reassembly) for index in range(len(packet.lengths))]


class Transmission(NamedTuple):
    """One frame on the air, as a tracer is told of it. Read `frame` at once: it changes afterwards."""

    time_us: int
    asn: int
    channel: int
    sender: NodeIndex
    receiver: int
    """A node, `BROADCAST` or `BEACON`."""
    frame: Frame
    ack_us: int | None
    """When the receiver's acknowledgement went on the air, if it sent one."""
