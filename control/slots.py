"""A planned network's slots. All of it is integer arithmetic that nodes repeat.

Time is cut into frames of 11 slots, a number that shares no factor with the usual 4 or 16 channels:

    slot     0         1 to 3           4 to 9                       10
             shared    unicast cells    planned: reads and windows   knocks and surveys

The shared cell carries beacons and RPL's broadcasts. A node listens for unicasts in one of slots 1 to 3,
or in all three while it is *brisk* (`node/bearings.py`). Only a node that is awake listens in any of these
four.

A period is cut into equal cycles. Each cycle begins with room for the reads, which only the first one uses.
The windows in which readings climb the tree follow, and the beat comes down the tree at the very end, so
that clocks have just been set when the next reads begin.
"""

from ..wire.control import Plan, SlotRange
from .cells import cell_asn, cell_at, mix

FRAME_SLOTS = 11
SHARED_SLOT = 0
UNICAST_SLOTS = (1, 2, 3)
PLANNED = SlotRange(FRAME_SLOTS, 4, 6)
SPARE_SLOT = 10
ROOT_TURN_FRAMES = 15
"""The shared cell of every 15th frame is the roots' alone, so that no crowd can drown their beacons."""
KNOCK_FRAMES = 127
"""A sleeping node listens for a knock once in so many frames: 14 s, and 0.011 mW."""
CHANNEL_OFFSETS = 16
BEATS_IN_GUARD = 2.5
"""Clocks may part by half the guard time. Beats come this often in that time, so that one can be missed."""


def unicast_cell(address: int, stride: int) -> tuple[int, int]:
    """Where a node listens once in `stride` frames: a slot of those frames, and a channel offset."""
    frame, turn = mix(address) % stride, address % len(UNICAST_SLOTS)
    return frame * FRAME_SLOTS + UNICAST_SLOTS[turn], address // len(UNICAST_SLOTS) % CHANNEL_OFFSETS


def knock_cell(address: int) -> tuple[int, int]:
    """Where a node listens for knocks: a slot of `KNOCK_FRAMES` frames, and a channel offset."""
    offset, frame = divmod(mix(address) % (KNOCK_FRAMES * CHANNEL_OFFSETS), KNOCK_FRAMES)
    return frame * FRAME_SLOTS + SPARE_SLOT, offset


def next_knock_asn(address: int, asn: int) -> int:
    """The first slot, at or after `asn`, in which the node `address` listens for a knock."""
    return asn + (knock_cell(address)[0] - asn) % (KNOCK_FRAMES * FRAME_SLOTS)


def cycle_at(plan: Plan, cycles: int, asn: int) -> tuple[int, int]:
    """The first slots of the cycle that holds `asn` and of the next.

    Cycles also run before the first period.
    """
    period_start = asn - (asn - plan.start) % plan.period
    length = plan.period // cycles
    cycle = min((asn - period_start) // length, cycles - 1)
    start = period_start + cycle * length
    return start, start + length if cycle + 1 < cycles else period_start + plan.period


def planned_slots(plan: Plan, cycles: int) -> int:
    """How many planned slots every cycle has, wherever in a frame it begins."""
    return max(plan.period // cycles - FRAME_SLOTS + 1, 0) // FRAME_SLOTS * PLANNED.count


def planned_asn(cycle_start: int, index: int) -> int:
    """The slot number of a cycle's planned slot."""
    return cell_asn(PLANNED, 1, cycle_start, index)


def planned_index(cycle_start: int, asn: int) -> int:
    """The first of a cycle's planned slots at or after `asn`."""
    return cell_at(PLANNED, 1, cycle_start, asn)


def next_planned_asn(asn: int) -> int:
    """The first planned slot at or after `asn`."""
    offset = asn % FRAME_SLOTS
    if offset < PLANNED.first:
        return asn + PLANNED.first - offset
    return asn if offset < SPARE_SLOT else asn + FRAME_SLOTS - offset + PLANNED.first
