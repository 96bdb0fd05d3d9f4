"""Where tag and survey cells fall among TSCH's slots. All of it is integer arithmetic that nodes repeat.

A read takes two consecutive slots, among those that the TSCH schedule leaves clear. Each slot of a carrier
schedule takes one read cell for each attempt. At the schedules' default lengths:

    schedule    frame   read cells begin at   survey cells
    planned      11     4, 6, 8               10; before the first plan, 4 to 10
    uplink       17     2, 4, 6, 8, 10        12 to 16
    minimal       7     1, 3                  5, 6
    orchestra    31     1, 3, ... 19          21 to 30
    msf         101     1, 3, ... 65          67 to 99
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

from ..common.errors import InputError
from ..wire.control import Cell, Plan, SlotRange, Survey

READ_SLOTS = 2
MAX_POSITIONS = 0x10000


def mix(x: int) -> int:
    """Scramble 32 bits (MurmurHash3's finaliser). Nodes draw all their randomness from it."""
    x &= 0xFFFFFFFF
    x = (x ^ x >> 16) * 0x85EBCA6B & 0xFFFFFFFF
    x = (x ^ x >> 13) * 0xC2B2AE35 & 0xFFFFFFFF
    return x ^ x >> 16


def cell_asn(lane: SlotRange, width: int, start: int, cell: int) -> int:
    """The first slot of a lane's cell, counting cells from the first whole frame at or after `start`."""
    frames, place = divmod(cell, lane.count)
    return start + -start % lane.frame + frames * lane.frame + lane.first + place * width


def cell_at(lane: SlotRange, width: int, start: int, asn: int) -> int:
    """The first cell, counted as in `cell_asn`, that begins at or after `asn`."""
    frames, offset = divmod(max(asn - start - -start % lane.frame, 0), lane.frame)
    return frames * lane.count + min(max(offset - lane.first + width - 1, 0) // width, lane.count)


def lane_is_sound(lane: SlotRange, width: int) -> bool:
    return lane.count > 0 and lane.first + lane.count * width <= lane.frame


def positions(plan: Plan) -> int:
    """How many schedule slots fit every period, each with all its attempts."""
    frames = max(plan.period - plan.lane.frame + 1, 0) // plan.lane.frame
    return min(frames * plan.lane.count // plan.attempts, MAX_POSITIONS)


def read_asn(plan: Plan, period: int, position: int, attempt: int = 0) -> int:
    """The first of the two slots of an attempt at a read."""
    return cell_asn(
        plan.lane, READ_SLOTS, plan.start + period * plan.period, position * plan.attempts + attempt
    )


def next_read_asn(plan: Plan, table: Sequence[Cell], asn: int) -> int:
    """The first slot, at or after `asn`, in which one of a table's cells begins. The table is not empty."""
    period = max(asn - plan.start, 0) // plan.period
    position, attempt = divmod(
        cell_at(plan.lane, READ_SLOTS, plan.start + period * plan.period, asn), plan.attempts
    )
    at = bisect_left(table, (position, 0))
    if at == len(table):
        return read_asn(plan, period + 1, table[0].position)
    return read_asn(plan, period, table[at].position, attempt if table[at].position == position else 0)


def is_paused(plan: Plan, period: int) -> bool:
    """With `plan.pause` set, that many periods with reads alternate with as many without."""
    return plan.pause > 0 and period // plan.pause % 2 == 1


def survey_lap(survey: Survey, asn: int) -> int:
    """The lap of the first survey cell at or after `asn`."""
    return cell_at(survey.lane, 1, 0, asn) // survey.turns


def probe_turn(survey: Survey, lap: int) -> int:
    """The cell of a lap in which a node probes. Two nodes that must share a turn part in the next lap."""
    return (survey.turn + lap % survey.turns * (survey.turn // survey.turns)) % survey.turns


def drawn_turn(address: int) -> int:
    """The turn of a node that is dealt none. No two addresses have the same, and close ones are far apart."""
    scattered = address * 40_503 & 0xFFFF  # Knuth's multiplier for 16 bits
    return scattered ^ scattered >> 8


def probe_channel_offset(lap: int) -> int | None:
    """Odd laps hop over the data channels, to count deliveries. Even ones measure the carrier's channel."""
    return mix(lap) % 16 if lap % 2 else None


@dataclass(frozen=True)
class SlotLayout:
    """The slots clear of shared and beacon cells: `count` of them from `first` in each frame.

    The default is Contiki-NG's minimal schedule. About a third of the clear slots are kept for
    surveys, so that a probe never meets a read.
    """

    frame: int = 7
    first: int = 1
    count: int = 6
    slot_us: int = 10_000
    planned: bool = False
    """Whether this is the planned schedule, whose frame `slots.py` describes."""
    guard_us: int = 2200
    channels: int = 4
    """The length of the hopping sequence."""

    def __post_init__(self) -> None:
        if self.count <= READ_SLOTS:
            raise InputError(
                f"the TSCH schedule leaves {self.count} slots in a row clear of shared cells, and tags need "
                f"{READ_SLOTS + 1}; use a longer slotframe"
            )

    @property
    def reads(self) -> SlotRange:
        pairs = self.count // READ_SLOTS if self.planned else max(min(self.count, 255 - self.first) // 3, 1)
        return SlotRange(self.frame, self.first, pairs)

    @property
    def surveys(self) -> SlotRange:
        taken = self.reads.count * READ_SLOTS
        return SlotRange(self.frame, self.first + taken, min(self.count - taken, self.reads.count))

    def slots(self, seconds: float) -> int:
        return round(seconds * 1e6 / self.slot_us)

    def seconds(self, slots: int) -> float:
        return slots * self.slot_us / 1e6
