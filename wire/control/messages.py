"""What the controller and the nodes say to each other. The package's docstring gives each field's bytes.

Times are absolute slot numbers (ASN), cut to 32 bits, and durations are counts of slots.
"""

from enum import IntEnum, IntFlag
from typing import NamedTuple

PROTOCOL = 2
UDP_PORT = 0xF0B7  # 6LoWPAN compresses 0xF0Bx to four bits
MAX_BYTES = 92
"""What one secured frame carries to a neighbour: 127, less 23 of MAC, 6 of security and 6 of IPv6 and UDP."""
MAX_ROUTED_BYTES = 66
"""What one frame carries along RPL's routes, whose headers are longer."""
EVERYONE = 0xFFFF
LAST_ASN = 0xFFFFFFFF
FAILED = -0x8000
"""In place of a reading's value: every attempt failed."""
EMPTYING = 2
"""In place of a pending digest: the table that waits is empty. Real digests are odd."""
NOT_ON_CARRIER_CHANNEL = 255
"""In place of a neighbour's loss: its probes came through on the data channels only."""
WANT_STATUS, WANT_RADIO_TIME, WANT_METERED_TIME = 1, 2, 4
METERED = 2
"""Added to a `RadioTime`'s direction: the times are those between two beats, and not since the boot."""

FRAME_READINGS, BATCH_READINGS = 8, 19
ROUTED_PAGE_LINKS, PLANNED_PAGE_LINKS = 12, 16
BITMAP_BYTES, BEAT_BITMAP_BYTES = 49, 32


class SlotRange(NamedTuple):
    """`count` cells in every `frame` slots, side by side from slot offset `first`."""

    frame: int
    first: int
    count: int  # pyright: ignore[reportIncompatibleMethodOverride]


class Reading(NamedTuple):
    tag: int
    period: int
    value: int


class TagValue(NamedTuple):
    tag: int
    value: int


class Heard(NamedTuple):
    address: int
    loss: int
    """Mean RSSI on the carrier's channel, in half decibels below 0 dBm."""
    probes: int
    """How many of its probes arrived on the data channels."""


class Query(NamedTuple):
    want: int
    pages: int


class SetPower(NamedTuple):
    power_dbm: int


class Survey(NamedTuple):
    """Probe once in each lap of `turns` cells, and listen in the rest, until asked to report."""

    number: int
    end: int
    lane: SlotRange
    channel: int
    turns: int
    turn: int
    quiet_until: int = 0
    """Unless this is 0, the survey is *broadcast*: a planned network's nodes pass it on to each other. Those
    that hear of it before this slot say no hello."""


class Stage(NamedTuple):
    """A part of a table's bytes."""

    version: int
    offset: int
    part: bytes


class Lead(NamedTuple):
    """As `Stage`, but it gets no answer: it leads a `Stage` or a `Commit` that has the same stamp."""

    version: int
    offset: int
    part: bytes


class Commit(NamedTuple):
    """The last part of a table's bytes. The table runs from slot `at`, and before slot `lease`."""

    version: int
    offset: int
    at: int
    lease: int
    part: bytes


class Renew(NamedTuple):
    lease: int
    withheld: bytes
    """A bitmap of the nodes whose lease is not renewed, by address modulo its bits."""


class Ack(NamedTuple):
    period: int
    first: int
    stored: bytes


class BeatFlag(IntFlag):
    METERING = 1
    """Nodes add up their radio time from the first beat that has this to the first that lacks it."""
    LOST = 2
    """Set by a parent, never by the controller: its clock may have strayed, and it is about to leave."""


class Beat(NamedTuple):
    """Goes down a planned network's tree, with the time, the lease and the acknowledgement of readings."""

    lease: int
    awake_until: int
    flags: int
    period: int
    """The latest period whose readings are acknowledged."""
    withheld: bytes
    """As in `Renew`."""
    missing: bytes
    """A bitmap of the tags with a reading still to come, by number modulo its bits."""


class StatusFlag(IntFlag):
    ROOT = 1
    PARENT_SILENT = 2
    """It heard nothing from its planned parent in the last window for a beat."""
    CHILD_SILENT = 4
    """A child's window has passed without its last frame, since the node was last given a command."""


class Status(NamedTuple):
    protocol: int
    flags: int
    obeyed: int
    boot: int
    parent: int
    """The neighbour through which it sends up now."""
    table_epoch: int
    version: int
    digest: int
    lease: int
    pending_digest: int
    staged_version: int
    staged: int
    max_cells: int
    max_links: int
    max_readings: int
    max_windows: int
    survey: int
    power_dbm: int
    sleep_mode: int
    """The deepest power mode that its processor enters, as its data sheet numbers them."""
    dropped: int


class Report(NamedTuple):
    survey: int
    page: int
    pages: int
    full: int
    spread: int
    """How far a probe's RSSI lies from its link's mean, on average, in eighths of a decibel."""
    first_lap: int
    laps: int
    """The node took part in so many laps from `first_lap`."""
    links: tuple[Heard, ...]


class Readings(NamedTuple):
    """Readings on their way along RPL's routes."""

    hops: int
    hold: int
    readings: tuple[Reading, ...]


class Batch(NamedTuple):
    """One period's readings in a planned window. With `more` at 0, the window is over."""

    more: int
    period: int
    values: tuple[TagValue, ...]

    @property
    def readings(self) -> list[Reading]:
        return [Reading(tag, self.period, value) for tag, value in self.values]


class RadioTime(NamedTuple):
    boot: int
    """The slot of the boot or, for metered times, how many slots they cover."""
    direction: int
    by_cause_us: tuple[int, ...]


class Probe(NamedTuple):
    survey: int


class TschSchedule(IntEnum):
    """The TSCH schedule that an image runs."""

    MINIMAL = 0
    ORCHESTRA = 1
    PLANNED = 2
    OTHER = 3


class Clock(NamedTuple):
    """A root tells its host the slot number, which is the message's stamp. It never goes on the air."""

    slot_us: int
    frame: int = 7
    first: int = 1
    clear: int = 6
    """The root's TSCH schedule leaves this many slots clear, from `first` in each `frame`."""
    schedule: int = TschSchedule.MINIMAL
    guard_us: int = 2200
    channels: bytes = bytes((15, 25, 26, 20))


class Relay(NamedTuple):
    """Another message on its way through a planned network, whose header it shares.

    A command names its route: each node takes its own address off the front of `route`. A route too long
    for the frame is sent ahead without a message, and the nodes remember it for `hops` hops. Any other
    message goes up, and `hops` counts those that it has made.
    """

    hops: int
    route: tuple[int, ...]
    inner: bytes
    """The message's kind and body."""


Command = Query | SetPower | Survey | Lead | Stage | Commit | Renew | Ack | Beat
COMMANDS = frozenset(Command.__args__)
Body = Command | Status | Report | Readings | Batch | RadioTime | Probe | Clock | Relay


class Message(NamedTuple):
    node: int
    """The target of a command, and the sender of anything else."""
    epoch: int
    stamp: int
    body: Body
    flood: int = 0
    """0, or 1 to 7 for a command that nodes pass on by Trickle, starting with `16 << flood` slots."""


def is_newer(epoch: int, than: int) -> bool:
    """Epochs wrap as in RFC 1982, and 0 is none."""
    return epoch != 0 and (than == 0 or 0 < (epoch - than) & 0xFFFF < 0x8000)


def bitmap(bits: set[int], size: int) -> bytes:
    """`size` bytes in which bit `i` is bit `i % 8` of byte `i // 8`."""
    return sum(1 << bit for bit in bits).to_bytes(size, "little")


def has_bit(data: bytes, bit: int) -> bool:
    return 0 <= bit < 8 * len(data) and bool(data[bit >> 3] >> (bit & 7) & 1)


def folded_bitmap(numbers: set[int], highest: int, most_bytes: int) -> bytes:
    """A bitmap of `numbers` modulo its bits. It is exact up to `highest` if that fits, and empty for none."""
    size = min(highest // 8 + 1, most_bytes) if numbers else 0
    return bitmap({number % (8 * size) for number in numbers}, size)


def has_folded_bit(data: bytes, number: int) -> bool:
    return bool(data) and has_bit(data, number % (8 * len(data)))
