"""TSCH's queues. Each one that holds a frame books its next cell, so no other slot is ever visited.

A node has a queue for each neighbour, one for broadcasts and one for beacons. 6P messages have queues of
their own. All draw on the node's one pool of packet buffers.

The frames are kept here. Compiled code knows only the first of each queue (`bookings.py`), and books its
further attempts by itself. A queue with frames always has a booking, except between the slot in which it
sent and the reading of that slot's news.

A queue remembers its `Lane` until `refresh`, so the schedule is asked once for each change of a node's cells,
and not once for each frame.
"""

from collections.abc import Callable

import numpy as np
from simpy import Environment
from simpy.events import NORMAL

from ...common.boxes import bound, column, enlarged, records
from ...common.errors import InputError
from ..core.packet import BEACON, Frame, Kind, Packet, fragments
from ..core.timer import Alarm
from ..schedules.base import Schedule
from ..schedules.cells import Lane
from ..settings import TschSettings
from .bookings import (
    EARLIEST,
    NEVER,
    Bookings,
    QueueHead,
    book_frame,
    boxed_bookings,
    release,
    wider_calendar,
)
from .lanes import LaneTable
from .state import MacState, Queue, Upper

_FIRST_QUEUES = 256  # chosen; a power of two, which doubles when they are used up
_SIXP = Kind.SIXP
_SIXP_KEYS = 1 << 32
"""In `MacState.queues`, a queue of 6P messages goes by its neighbour plus this."""


class Queues:
    def __init__(
        self,
        env: Environment,
        settings: TschSettings,
        schedule: Schedule,
        upper: Upper,
        slot_alarm: Alarm,
        backoff_key: int,
        grown: Callable[[], object],
    ) -> None:
        """`slot_alarm` is rung at the time of each slot that is booked.

        `grown` is called when `bookings` has been replaced by a larger one.
        """
        self.by_number: list[Queue] = []
        self.alarm_times_us = [NEVER]
        """For which `slot_alarm` is set, with the earliest last. Whoever it calls pops that one."""
        self._env = env
        self._schedule = schedule
        self._upper = upper
        self._slot_alarm = slot_alarm
        self._size = settings.queue_frames
        # Contiki-NG's queue is a ring of the next power of two, at least 4, in which one place stays empty.
        self._longest = max(4, 1 << (self._size - 1).bit_length()) - 1
        self._grown = grown
        self._lanes = LaneTable(lambda: self._bind(self.bookings._replace(lanes=self._lanes.lanes)))
        joins = [channel in (settings.join_channels or ()) for channel in schedule.hopping]
        self._bind(
            Bookings(
                records(QueueHead, _FIRST_QUEUES),
                np.full(2 * _FIRST_QUEUES, NEVER),
                self._lanes.lanes,
                np.array(joins if any(joins) and not all(joins) else [], bool),
                settings.slot_us,
                settings.min_backoff_exponent,
                settings.max_backoff_exponent,
                np.array([backoff_key]),
            )
        )

    def put(self, node: MacState, neighbour: int, packet: Packet) -> bool:
        """Queue all the frames of `packet`, or report it lost."""
        queue = node.queues.get(neighbour)
        if queue is None or packet.kind is _SIXP:
            queue = self._queue_for(node, neighbour, packet.kind is _SIXP)
        frames, count = queue.frames, len(packet.lengths)
        buffered, waiting = node.buffered + count, len(frames) + count
        if buffered > self._size or waiting > self._longest:
            self._upper.lost(node.index, packet, "queue_full")
            return False
        if queue.lane is None and not self._find_lane(queue):
            self._upper.lost(node.index, packet, "no_cell")
            return False
        if count == 1:
            frames.append(Frame(packet, node.sequence))
        else:
            frames.extend(fragments(packet, node.sequence))
        node.sequence += count
        node.buffered = buffered
        if waiting == count:
            self.book(queue, self._env.now)
        elif self._schedule.backlogged and 4 * waiting >= self._size:
            self._schedule.backlogged(node.index, neighbour, waiting)
        return True

    def put_beacon(self, node: MacState, beacon: Frame, now_us: float) -> None:
        """Queue the node's one beacon frame again, unless it still waits. Most frames are beacons."""
        queue = node.queues.get(BEACON) or self._queue_for(node, BEACON, False)
        if not queue.frames and node.buffered < self._size:
            beacon.sequence = node.sequence
            queue.frames.append(beacon)
            node.sequence += 1
            node.buffered += 1
            self.book(queue, now_us)

    def book(self, queue: Queue, now_us: float) -> None:
        """Book the queue's first cell after the present slot, and after any backoff that it has drawn."""
        lane = queue.lane or self._find_lane(queue)
        if lane is None:
            self.flush(queue, "no_cell")
            return
        queue.booked, frame = lane, queue.frames[0]
        due_us = self._book_frame(queue.number, frame.air_bytes, frame.packet.cause, now_us)
        if due_us < self.alarm_times_us[-1]:
            self.set_alarm(self._env.now)

    def turn_to_next(self, queue: Queue, now_us: int) -> Frame:
        """Take out the queue's first frame, which has had its last attempt."""
        frame = queue.frames.popleft()
        queue.node.buffered -= 1
        if queue.frames:
            self.book(queue, now_us)
        return frame

    def out_of_attempts(self, queue: Queue, frame: Frame) -> None:
        """After `turn_to_next`, if `frame` was never acknowledged. An empty queue forgets its backoff."""
        if not queue.frames:
            self._release(queue.number)
        self.give_up(queue.node, frame, "retries")

    def set_alarm(self, now_us: float) -> None:
        """For the earliest booking, unless it is set already. The later ones wait their turn."""
        if (due_us := self._calendar[EARLIEST]) < self.alarm_times_us[-1]:
            self.alarm_times_us.append(due_us)
            self._env.schedule(self._slot_alarm, NORMAL, due_us - now_us)

    def lane_of_cell(self, queue: Queue) -> Lane:
        """Of the cell in which the queue has just sent."""
        fallback = queue.booked.fallback
        return fallback if fallback and fallback.number == self._cell_lanes[queue.number] else queue.booked

    def refresh(self, node: MacState) -> None:
        """Pick cells anew after the node's schedule changed. An unchanged lane keeps its backoff."""
        for queue in list(node.queues.values()):
            old, queue.lane = queue.lane, None
            if queue.frames and self._booked_us[queue.number] != NEVER and self._find_lane(queue) != old:
                self.book(queue, self._env.now)

    def flush(self, queue: Queue, reason: str) -> None:
        frames = list(queue.frames)
        queue.frames.clear()
        queue.node.buffered -= len(frames)
        self._release(queue.number)
        for frame in frames:
            self.give_up(queue.node, frame, reason)

    def drop_routed(self, node: MacState, neighbour: int, reason: str) -> None:
        """Drop the frames for `neighbour` that it would pass on. Those meant for it alone stay."""
        if (queue := node.queues.get(neighbour)) and queue.frames:
            first, dropped = queue.frames[0], [frame for frame in queue.frames if frame.packet.routed]
            for frame in dropped:
                queue.frames.remove(frame)
            node.buffered -= len(dropped)
            if first.packet.routed:
                self._release(queue.number)
                if queue.frames:
                    self.book(queue, self._env.now)
            for frame in dropped:
                self.give_up(node, frame, reason)

    def clear(self, node: MacState, reason: str) -> None:
        for queue in list(node.queues.values()):
            assert not queue.frames or self._booked_us[queue.number] != NEVER, "nodes leave between slots"
            queue.lane = None
            self.flush(queue, reason)

    def give_up(self, node: MacState, frame: Frame, reason: str) -> None:
        """Drop a frame. Its packet lives on if only the acknowledgements were lost."""
        if frame.received:
            return
        if frame.reassembly:
            if frame.reassembly.failed:
                return
            frame.reassembly.failed = True
        self._upper.lost(node.index, frame.packet, reason)

    def waiting(self, node: MacState, neighbour: int) -> int:
        queue = node.queues.get(neighbour)
        return len(queue.frames) if queue else 0

    def _queue_for(self, node: MacState, neighbour: int, sixp: bool) -> Queue:
        key = neighbour + _SIXP_KEYS if sixp else neighbour
        if key not in node.queues:
            if not BEACON <= neighbour < (nodes := len(self._schedule.numbers)):
                raise InputError(f"there is no node {neighbour} to send to; use an index below {nodes}")
            number, bookings = len(self.by_number), self.bookings
            if number == len(bookings.queues):
                queues, calendar = enlarged(bookings.queues, 2 * number), wider_calendar(bookings.calendar)
                self._bind(bookings._replace(queues=queues, calendar=calendar))
            column(self.bookings.queues, "node")[number] = node.index
            column(self.bookings.queues, "neighbour")[number] = neighbour
            node.queues[key] = Queue(number, node, neighbour, sixp)
            self.by_number.append(node.queues[key])
        return node.queues[key]

    def _find_lane(self, queue: Queue) -> Lane | None:
        find = self._schedule.sixp_lane if queue.sixp else self._schedule.lane
        queue.lane = lane = find(queue.node.index, queue.neighbour)
        if lane:
            number = self._lanes.number(lane)
            self._lane_numbers[queue.number] = number
        return lane

    def _bind(self, bookings: Bookings) -> None:
        self.bookings, box = bookings, boxed_bookings(bookings)
        self._book_frame, self._release = bound(book_frame, box, 0, 0, 0, 0), bound(release, box, 0)
        self._lane_numbers, self._cell_lanes = (
            column(bookings.queues, "lane"),
            column(bookings.queues, "cell_lane"),
        )
        self._calendar = bookings.calendar.data
        self._booked_us = self._calendar[len(bookings.queues) :]
        self._grown()
