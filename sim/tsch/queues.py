"""TSCH's queues. Each one that holds a frame books its next cell, so no other slot is ever visited.

A node has a queue for each neighbour, one for broadcasts and one for beacons. 6P messages have queues of
their own. All draw on the node's one pool of packet buffers. `Queue.due` is a queue's state:

    IDLE            empty                        `put` books a cell
    a slot number   booked, and in `calendar`    the slot comes, or `refresh` books another
    SENDING         in the slot being run        the attempt ends: booked again, or IDLE

Backoff is not counted down cell by cell: `book` skips that many cells at once. A booking is never taken out
of the calendar either. The slot ignores any queue whose `due` is no longer that slot.

A queue remembers its `Lane` until `refresh`, so the schedule is asked once for each change of a node's cells,
and not once for each frame.
"""

from simpy import Environment
from simpy.events import NORMAL

from ..core.packet import BEACON, Frame, Kind, Packet, fragments
from ..core.timer import Alarm
from ..schedules.base import Schedule
from ..schedules.cells import Lane
from ..settings import TschSettings
from .state import IDLE, SENDING, MacState, Queue, Upper

# Chosen: a frame whose dedicated cell is dead still gets two of its eight attempts elsewhere.
_FALLBACK_EVERY = 3
_SIXP = Kind.SIXP


class Queues:
    def __init__(
        self,
        env: Environment,
        settings: TschSettings,
        schedule: Schedule,
        upper: Upper,
        slot_alarm: Alarm,
    ) -> None:
        """`slot_alarm` is rung in the middle of each slot that is booked, about when a frame ends."""
        self.calendar: dict[int, list[Queue]] = {}
        """The queues that booked each slot. One whose `due` differs has changed its mind."""
        self._env = env
        self._schedule = schedule
        self._upper = upper
        self._slot_alarm = slot_alarm
        self._slot_us, self._half_slot_us = settings.slot_us, settings.slot_us // 2
        self._size = settings.queue_frames
        # Contiki-NG's queue is a ring of the next power of two, at least 4, in which one place stays empty.
        self._longest = max(4, 1 << (self._size - 1).bit_length()) - 1
        self._min_exponent = settings.min_backoff_exponent
        joins = [channel in (settings.join_channels or ()) for channel in schedule.hopping]
        self._join_hops = joins if any(joins) and not all(joins) else []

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
            self.book(queue, self._env.now, 0)
        elif self._schedule.backlogged and 4 * waiting >= self._size:
            self._schedule.backlogged(node.index, neighbour, waiting)
        return True

    def put_beacon(self, node: MacState, beacon: Frame, now_us: float) -> None:
        """Queue the node's one beacon frame again, unless it still waits. Most frames are beacons."""
        queue = node.queues.get(BEACON) or self._queue_for(node, BEACON, False)
        if queue.due == IDLE and node.buffered < self._size:
            beacon.sequence = node.sequence
            beacon.attempts = 0
            queue.frames.append(beacon)
            node.sequence += 1
            node.buffered += 1
            self.book(queue, now_us, 0)

    def book(self, queue: Queue, now_us: float, skip: int) -> None:
        """Book the queue's first cell after the present slot, and after `skip` cells of backoff."""
        lane = queue.lane or self._find_lane(queue)
        if lane is None:
            self.flush(queue, "no_cell")
            return
        asn = int(now_us) // self._slot_us + 1
        if lane.is_plain and not (skip and lane.countdown) and not self._join_hops:
            asn += (lane.slots[0] - asn) % lane.length
            if skip:
                asn += skip * lane.length
            queue.offset = lane.offsets[0]
            queue.booked = lane
        else:
            asn = self._find_cell(queue, lane, asn, skip)
        queue.due = asn
        if asn in self.calendar:
            self.calendar[asn].append(queue)
        else:
            self.calendar[asn] = [queue]
            env = self._env
            env.schedule(self._slot_alarm, NORMAL, asn * self._slot_us + self._half_slot_us - env.now)

    def refresh(self, node: MacState) -> None:
        """Pick cells anew after the node's schedule changed. An unchanged lane keeps its backoff."""
        for queue in list(node.queues.values()):
            old, queue.lane = queue.lane, None
            if queue.due >= 0 and self._find_lane(queue) != old:
                self.book(queue, self._env.now, 0)

    def flush(self, queue: Queue, reason: str) -> None:
        frames = list(queue.frames)
        queue.frames.clear()
        queue.node.buffered -= len(frames)
        queue.due = IDLE
        for frame in frames:
            self.give_up(queue.node, frame, reason)

    def drop_routed(self, node: MacState, neighbour: int, reason: str) -> None:
        """Drop the frames for `neighbour` that it would pass on. Those meant for it alone stay."""
        if queue := node.queues.get(neighbour):
            for frame in [frame for frame in queue.frames if frame.packet.routed]:
                queue.frames.remove(frame)
                node.buffered -= 1
                self.give_up(node, frame, reason)
            if not queue.frames:
                queue.due = IDLE

    def clear(self, node: MacState, reason: str) -> None:
        queues, node.queues = node.queues, {}
        for queue in queues.values():
            assert queue.due != SENDING, "nodes leave between slots"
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
        key = neighbour + (1 << 32) if sixp else neighbour
        if key not in node.queues:
            node.queues[key] = Queue(node, neighbour, sixp, self._min_exponent)
        return node.queues[key]

    def _find_cell(self, queue: Queue, lane: Lane, asn: int, skip: int) -> int:
        """The slot of the queue's next cell from `asn` on. The queue is told the cell's lane and channel."""
        if lane.fallback and queue.frames[0].attempts % _FALLBACK_EVERY == _FALLBACK_EVERY - 1:
            lane = lane.fallback
        is_for_joiners = self._join_hops and queue.neighbour == BEACON
        asn, queue.offset = self._find_join_cell(lane, asn) if is_for_joiners else lane.find(asn, skip)
        queue.booked = lane
        return asn

    def _find_join_cell(self, lane: Lane, asn: int) -> tuple[int, int]:
        """The lane's next cell on a channel that is scanned or, if it never hops there, just its next."""
        hops = self._join_hops
        cells = (lane.find(asn, skip) for skip in range(len(hops) * len(lane.slots)))
        return next((cell for cell in cells if hops[sum(cell) % len(hops)]), lane.find(asn, 0))

    def _find_lane(self, queue: Queue) -> Lane | None:
        find = self._schedule.sixp_lane if queue.sixp else self._schedule.lane
        queue.lane = find(queue.node.index, queue.neighbour)
        return queue.lane
