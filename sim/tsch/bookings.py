"""The cell that each queue has booked for its first frame, in compiled code.

Backoff is not counted down cell by cell: `book` skips that many cells at once.

A slot goes by the time of its middle, which is about when a frame ends. The *calendar* finds the earliest
booking. It is a binary tree in an array, with its root at 1. The second half of the array has each queue's
booked time or `NEVER`, and each place before that the lower of its two children.
"""

from typing import NamedTuple

import numpy as np

from ...common.boxes import Box
from ...common.kernels import Flags, Ints, compiled, helper
from ..core.packet import BEACON
from ..core.streams import draw_at, next_key
from .lanes import NONE, LaneRow, Lanes, cell_count, find_cell

NEVER = 2**62
EARLIEST = 1
"""The place in the calendar of the earliest booking."""
# Chosen: a frame whose dedicated cell is dead still gets two of its eight attempts elsewhere.
_FALLBACK_EVERY = 3


class QueueHead:
    """What compiled code knows of a queue, and of the first frame in it."""

    node: int
    neighbour: int
    lane: int
    """The number of the queue's lane."""
    air_bytes: int
    cause: int
    attempts: int
    failures: int
    """Attempts in shared cells since the last acknowledgement. Each doubles the backoff, up to a limit."""
    backoff: int
    """The cells that the next booking skips."""
    cell_lane: int
    """The lane of the booked cell: `lane` or its fallback."""
    channel_offset: int


class Bookings(NamedTuple):
    queues: list[QueueHead]
    calendar: Ints
    lanes: Lanes
    join_hops: Flags
    """For each place in the hopping sequence, whether its channel is scanned. Empty if all are alike."""
    slot_us: int
    min_exponent: int
    max_exponent: int
    draws: Ints
    """For `next_key`."""


def wider_calendar(calendar: Ints) -> Ints:
    """For twice as many queues. The old tree becomes the left half of the new one."""
    wider, first = np.full(2 * len(calendar), NEVER), EARLIEST
    wider[EARLIEST] = calendar[EARLIEST]
    while first < len(calendar):  # level by level
        wider[2 * first : 3 * first] = calendar[first : 2 * first]
        first *= 2
    return wider


@helper
def book(bookings: Bookings, number: int, now_us: int) -> int:
    """Book the queue's first cell after the present slot and its backoff, and return that cell's time."""
    queue, (rows, patterns), asn = bookings.queues[number], bookings.lanes, now_us // bookings.slot_us + 1
    queue.cell_lane = queue.lane
    if rows[queue.lane].fallback != NONE and queue.attempts % _FALLBACK_EVERY == _FALLBACK_EVERY - 1:
        queue.cell_lane = rows[queue.lane].fallback
    lane = rows[queue.cell_lane]
    if queue.neighbour == BEACON and len(bookings.join_hops):
        asn = _next_join_slot(bookings, lane, asn)
    asn, queue.channel_offset = find_cell(patterns, lane, asn, queue.backoff)
    queue.backoff = 0
    due_us = asn * bookings.slot_us + bookings.slot_us // 2
    _enter(bookings.calendar, number, due_us)
    return due_us


@helper
def back_off(bookings: Bookings, queue: QueueHead) -> None:
    """Draw the backoff after an attempt that failed."""
    if bookings.lanes.rows[queue.cell_lane].shared:
        queue.failures += 1
        exponent = min(bookings.min_exponent + queue.failures, bookings.max_exponent)
        queue.backoff = int(draw_at(next_key(bookings.draws)) * (1 << exponent))


@helper
def take_earliest(calendar: Ints) -> int:
    """End one of the earliest bookings, and return the number of its queue."""
    at, leaves = EARLIEST, len(calendar) // 2
    while at < leaves:
        at = 2 * at + (calendar[2 * at] != calendar[at])
    _enter(calendar, at - leaves, NEVER)
    return at - leaves


@helper
def _enter(calendar: Ints, number: int, due_us: int) -> None:
    at = len(calendar) // 2 + number
    calendar[at] = due_us
    while at > EARLIEST:
        due_us = min(due_us, calendar[at ^ 1])
        at //= 2
        if calendar[at] == due_us:
            break
        calendar[at] = due_us


@helper
def _next_join_slot(bookings: Bookings, lane: LaneRow, asn: int) -> int:
    """The slot of the lane's next cell on a channel that is scanned or, if it never hops there, `asn`."""
    hops, patterns, from_asn = bookings.join_hops, bookings.lanes.patterns, asn
    for _ in range(len(hops) * cell_count(patterns, lane)):
        due, channel_offset = find_cell(patterns, lane, from_asn, 0)
        if hops[(due + channel_offset) % len(hops)]:
            return due
        from_asn = due + 1
    return asn


@compiled
def boxed_bookings(bookings: Bookings) -> Box[Bookings]:
    return Box(bookings)


@compiled
def book_frame(box: Box[Bookings], number: int, air_bytes: int, cause: int, now_us: int) -> int:
    """`book`, for callers in Python, who say which frame is now the queue's first."""
    bookings = box.contents
    queue = bookings.queues[number]
    queue.air_bytes, queue.cause = air_bytes, cause
    return book(bookings, number, now_us)


@compiled
def release(box: Box[Bookings], number: int) -> None:
    """End a queue's booking, and forget its attempts and its backoff."""
    bookings = box.contents
    queue = bookings.queues[number]
    queue.attempts = queue.failures = queue.backoff = 0
    _enter(bookings.calendar, number, NEVER)
