"""TSCH's slot operation, for the slots in which something is sent.

There is no loop over slots. A queue that holds a frame books its next cell (`queues.py`), and only a booked
slot becomes an event. `_run_slot` then plays that slot for the whole network, at the slot's middle:

1. Senders. A booking counts unless its queue has booked again since, or its radio is reserved. Where a node
   has several, the lane's priority decides, and the others book their next cell.
2. Listeners, for each channel offset. Slotframes keep them as a `NodeSet` for each slot, so this takes
   a few operations on integers however many nodes listen.
3. Frames, channel by channel (`_play`). `Contention` says who decodes what. A unicast that arrives goes
   through `_accept` (hand it up; does the acknowledgement get back?), and each one through `_conclude` (back
   off, or turn to the next frame).

The layers above are called in the middle of step 3, and may change cells and queues. That is why step 2 is
finished for all channels first.

No radio time is added up here. Each frame is noted for `RadioMeter`, which prices the notes in bulk.
"""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from simpy import Environment, Event

from ...control.record import Cause
from ...radio.timing import ACK_DELAY_US, TX_OFFSET_US, startup_of
from ..core.nodesets import NodeSet
from ..core.packet import BEACON, NOBODY, Frame, Kind, Transmission
from ..core.timer import Alarm
from ..core.tracing import TracePoints
from ..environment.medium import Medium
from ..schedules.base import Schedule
from ..settings import TschSettings
from .contention import Contention
from .queues import Queues
from .radio_time import ANSWERED, UNANSWERABLE, UNANSWERED, RadioMeter
from .reservations import Reservations
from .state import IDLE, SENDING, BeaconEvents, MacState, Queue, Upper

# Chosen: a tag read asks about its own two slots, just after them.
_REMEMBERED_SLOTS = 8
_TRAFFIC = Kind.TRAFFIC


@dataclass(slots=True)
class Counts:
    """A unicast attempt is acknowledged, or has exactly one of the four causes of failure that follow."""

    acknowledged: int = 0
    not_listening: int = 0
    """The receiver was sending, in another cell, reserved, out of step, or gone."""
    collided: int = 0
    """Not decoded, with another signal at the receiver."""
    link_lost: int = 0
    ack_lost: int = 0
    out_of_step: int = 0
    """Those of `not_listening` in which the receiver listened, but the two clocks were too far apart."""
    duplicates: int = 0
    """Received again after a lost acknowledgement, and filtered."""
    yielded: int = 0
    """Cells given up, or sent in to no avail, because a radio was reserved."""


class Tsch:
    __slots__ = (
        "_asn",
        "_backoff",
        "_beacons",
        "_channels",
        "_contentions",
        "_env",
        "_half_guard_us",
        "_held",
        "_hops",
        "_max_exponent",
        "_min_exponent",
        "_now_us",
        "_recent",
        "_reservations",
        "_retries",
        "_slot_callbacks",
        "_slot_us",
        "_slotframes",
        "_trace",
        "_upper",
        "clocks_differ",
        "counts",
        "followers",
        "frames_by_cause",
        "idle_us",
        "nodes",
        "offsets_us",
        "queues",
        "scanning",
        "seeking",
        "startup",
        "time",
    )

    def __init__(
        self,
        env: Environment,
        settings: TschSettings,
        medium: Medium,
        schedule: Schedule,
        upper: Upper,
        beacons: BeaconEvents,
        backoff: Random,
        trace: TracePoints,
    ) -> None:
        self.startup = startup_of(medium.network.radio.hardware)
        self.time = RadioMeter(len(medium.network), self.startup, settings.guard_us)
        self.idle_us = self.time.idle_us
        """The radio time of an empty cell."""
        self.offsets_us = array("d", bytes(8 * len(medium.network)))
        """Of the nodes' clocks. Python reads an `array` nearly as fast as a list, and NumPy can view it."""
        self.nodes = [MacState(index, self.offsets_us) for index in range(len(medium.network))]
        slot_alarm = Alarm(env)
        slot_alarm.callbacks = self._slot_callbacks = [self._run_slot]
        self.queues = Queues(env, settings, schedule, upper, slot_alarm)
        self.counts = Counts()
        self.frames_by_cause = [0] * len(Cause)
        self.scanning: NodeSet = 0
        """The set of nodes that look for a beacon."""
        self.followers: list[NodeSet] = [0] * len(self.nodes)
        """For each node, the set of those that have a use for its beacons."""
        self._env = env
        self._min_exponent, self._max_exponent = settings.min_backoff_exponent, settings.max_backoff_exponent
        self._retries = settings.retries
        self._slotframes = schedule.slotframes
        self._upper, self._beacons = upper, beacons
        self._backoff = backoff
        self._trace = trace
        self._slot_us = settings.slot_us
        self._channels, self._hops = schedule.hopping, len(schedule.hopping)
        self._contentions = [Contention(medium, channel) for channel in self._channels]
        self._half_guard_us = settings.guard_us // 2
        self.clocks_differ = settings.drift_ppm > 0
        self.seeking: NodeSet = 0
        """The steered nodes that have no RPL parent, and so have a use for anyone's beacon."""
        self._reservations = Reservations()
        self._recent: list[tuple[int, dict[int, list[Queue]]]] = [(-1, {})] * _REMEMBERED_SLOTS
        # The slot being run, which its helpers read in place of a long list of arguments.
        self._asn = self._now_us = self._held = 0

    def reserve(self, radios: NodeSet, asn: int, slots: int, emitting_on: int | None) -> None:
        """Keep these radios from their cells for some slots, in which they may emit a carrier."""
        channel = emitting_on if emitting_on in self._channels else None
        for slot in range(asn, asn + slots):
            listening = 0
            for slotframe in self._slotframes:
                listening |= slotframe.listening[slot % slotframe.length]
            if idlers := self._reservations.add(radios, slot, channel) & listening:
                self.time.skipped.append(idlers)
        if len(self.time.skipped) > self.time.batch:
            self.time.flush()
        self._reservations.prune(int(self._env.now) // self._slot_us)

    def senders(self, asn: int, channel: int) -> list[int]:
        """Who sent a frame on `channel` in one of the last few slots."""
        remembered, groups = self._recent[asn % _REMEMBERED_SLOTS]
        if remembered != asn or channel not in self._channels:
            return []
        offset = (self._channels.index(channel) - asn) % self._hops
        return [queue.node.index for queue in groups.get(offset, ())]

    def _run_slot(self, alarm: Event) -> None:
        alarm.callbacks = self._slot_callbacks  # it is on the calendar for the other booked slots too
        self._now_us = now_us = int(self._env.now)
        self._asn = asn = now_us // self._slot_us
        self._held = held = busy = self._reservations.held.get(asn, 0)
        groups: dict[int, list[Queue]] = {}
        for queue in self.queues.calendar.pop(asn):
            node = queue.node
            if queue.due == asn and (not busy & node.bit or self._takes_over(queue, groups)):
                busy |= node.bit
                queue.due = SENDING
                node.sending = queue
                if queue.offset in groups:
                    groups[queue.offset].append(queue)
                else:
                    groups[queue.offset] = [queue]
        self._recent[asn % _REMEMBERED_SLOTS] = asn, groups
        listening, time = 0, self.time
        tuned: list[tuple[Sequence[NodeSet], NodeSet]] = []  # by channel offset, and those who are free to
        for slotframe in self._slotframes:
            slot = asn % slotframe.length
            if here := slotframe.listening[slot]:
                tuned.append((slotframe.listening_on[slot], ~(busy | listening)))
                listening |= here
        senders = busy ^ held if held else busy
        if skipped := senders & listening:
            time.skipped.append(skipped)
        for offset in groups:
            if len(groups) > 1:
                senders = 0
                for queue in groups[offset]:
                    senders |= queue.node.bit
            contention, listeners = self._contentions[(asn + offset) % self._hops], 0
            if held:
                senders |= self._reservations.tones.get((asn, contention.channel), 0)
            for by_offset, free in tuned:
                listeners |= by_offset[offset] & free
            contention.begin(senders, now_us)
            self._play(contention, groups[offset], listeners)
        if len(time.frames) > time.batch:
            time.flush()

    def _takes_over(self, queue: Queue, groups: dict[int, list[Queue]]) -> bool:
        """Decide a cell of a node that is reserved or already sends. The loser waits for its next cell."""
        loser = queue
        if self._held & queue.node.bit:
            self.counts.yielded += 1
        else:
            rival = queue.node.sending
            if (queue.booked.priority, queue.order) < (rival.booked.priority, rival.order):
                loser = rival
                groups[rival.offset].remove(rival)
        self.queues.book(loser, self._now_us, 0)
        return loser is not queue

    def _play(self, contention: Contention, group: list[Queue], listeners: NodeSet) -> None:
        """Play out the frames that share one channel in one slot."""
        notes, audible, unoccupied = self.time.frames, contention.channel_links.audible, listeners
        for queue in group:
            node, frame = queue.node, queue.frames[0]
            cause = frame.packet.cause
            frame.attempts += 1
            self.frames_by_cause[cause] += 1
            # A listener stays on to the end of the first frame that it hears, whoever that is for.
            hearers = audible[node.index] & unoccupied
            if queue.neighbour < 0:
                notes += hearers, node.index, cause, frame.air_bytes, NOBODY, UNANSWERABLE
                self._broadcast(contention, queue, listeners)
            elif (rssi_dbm := self._reach(contention, queue, frame, listeners)) is None:
                notes += hearers, node.index, cause, frame.air_bytes, NOBODY, UNANSWERED
                self._conclude(queue, frame, False)
            else:
                receiver = self.nodes[queue.neighbour]
                if receiver.bit & unoccupied or self.time.withdraw_hearer(receiver.bit):
                    hearers |= receiver.bit
                    unoccupied |= receiver.bit
                acknowledged = self._accept(contention, node, receiver, frame, rssi_dbm)
                wait = ANSWERED if acknowledged else UNANSWERED
                notes += hearers, node.index, cause, frame.air_bytes, receiver.index, wait
                self._conclude(queue, frame, acknowledged)
            unoccupied ^= hearers

    def _reach(self, contention: Contention, queue: Queue, frame: Frame, listeners: NodeSet) -> float | None:
        """The RSSI of a unicast at its receiver, or None with the cause counted."""
        receiver, rssi_dbm = self.nodes[queue.neighbour], None
        bit = receiver.bit
        if not listeners & bit or (self.clocks_differ and not self._in_step(queue.node, receiver)):
            self.counts.not_listening += 1
            if self._held & bit:
                self.counts.yielded += 1
            elif listeners & bit:
                self.counts.out_of_step += 1
        elif (rssi_dbm := contention.decode(queue.node, receiver.index, frame.air_bytes)) is None:
            if contention.is_contested(receiver.index):
                self.counts.collided += 1
            else:
                self.counts.link_lost += 1
        if self._trace.frame:
            self._observe(contention.channel, queue, rssi_dbm is not None)
        return rssi_dbm

    def _in_step(self, a: MacState, b: MacState) -> bool:
        apart_us = self.offsets_us[a.index] - self.offsets_us[b.index] + (a.drift - b.drift) * self._now_us
        return abs(apart_us) <= self._half_guard_us

    def _accept(
        self, contention: Contention, node: MacState, receiver: MacState, frame: Frame, rssi_dbm: float
    ) -> bool:
        """Hand over a unicast that arrived, and say whether its acknowledgement gets back."""
        now_us = receiver.heard_us[node.index] = self._now_us
        if receiver.time_source == node.index:
            receiver.silent_since_us = now_us
            if self.clocks_differ:
                receiver.resync(node, now_us)
        if frame.received:
            self.counts.duplicates += 1
        else:
            frame.received = True
            if not frame.reassembly or frame.reassembly.completed_by_one():
                self._upper.received(receiver.index, node.index, frame.packet, rssi_dbm)
        if not contention.acknowledges(receiver, node):
            self.counts.ack_lost += 1
            return False
        self.counts.acknowledged += 1
        if node.time_source == receiver.index:
            node.silent_since_us = now_us
            if self.clocks_differ:
                node.resync(receiver, now_us)
        return True

    def _conclude(self, queue: Queue, frame: Frame, acknowledged: bool) -> None:
        """End a unicast attempt: back off and book another, or turn to the next frame."""
        lane, skip = queue.booked, 0
        if acknowledged:
            queue.exponent = self._min_exponent
        elif lane.shared:
            if queue.exponent < self._max_exponent:
                queue.exponent += 1
            skip = self._backoff.getrandbits(queue.exponent)
        finished = acknowledged or frame.attempts > self._retries
        if finished:
            queue.frames.popleft()
            queue.node.buffered -= 1
        if queue.frames:
            self.queues.book(queue, self._now_us, skip)
        else:
            queue.due = IDLE
            queue.exponent = self._min_exponent
        if lane.report:
            lane.report(self._asn % lane.length, acknowledged)
        if finished:
            if not acknowledged:
                self.queues.give_up(queue.node, frame, "retries")
            self._upper.sent(queue.node.index, queue.neighbour, frame, acknowledged, self._now_us)

    def _broadcast(self, contention: Contention, queue: Queue, listeners: NodeSet) -> None:
        if self._trace.frame:
            self._observe(contention.channel, queue, False)
        node, frame = queue.node, queue.frames.popleft()
        node.buffered -= 1
        if queue.frames:
            self.queues.book(queue, self._now_us, 0)
        else:
            queue.due = IDLE
        if queue.neighbour != BEACON:
            self._spread(contention, node, frame, contention.channel_links.reach[node.index] & listeners)
        elif self.followers[node.index] or self.seeking or self.scanning:
            audience = self.scanning | (self.followers[node.index] | self.seeking) & listeners
            if audience := audience & contention.channel_links.reach[node.index]:
                self._beacon(contention, node, frame, audience)

    def _beacon(self, contention: Contention, node: MacState, frame: Frame, audience: NodeSet) -> None:
        for index, _ in contention.decoders(node, audience, frame.air_bytes):
            listener = self.nodes[index]
            if listener.bit & self.scanning:
                tuned = self._beacons.scan_channel(index) == contention.channel
            else:
                tuned = not self.clocks_differ or self._in_step(node, listener)
            if tuned:
                self._beacons.beacon_received(listener, node, self._now_us)

    def _spread(self, contention: Contention, node: MacState, frame: Frame, listeners: NodeSet) -> None:
        """Deliver a broadcast to those of `listeners` that decode it, and all its earlier fragments."""
        packet, reassembly, is_whole = frame.packet, frame.reassembly, True
        if reassembly:
            is_whole = reassembly.completed_by_one()
            listeners &= reassembly.holders
            reassembly.holders = 0
        for index, rssi_dbm in contention.decoders(node, listeners, frame.air_bytes):
            listener = self.nodes[index]
            if self.clocks_differ and not self._in_step(node, listener):
                continue
            if listener.time_source == node.index:
                listener.silent_since_us = self._now_us
                listener.resync(node, self._now_us)
            if is_whole:
                self._upper.received(index, node.index, packet, rssi_dbm)
            elif reassembly:
                reassembly.holders |= listener.bit
        if is_whole and packet.kind is _TRAFFIC:
            self._upper.spread(node.index, packet)

    def _observe(self, channel: int, queue: Queue, answered: bool) -> None:
        assert self._trace.frame
        asn = self._asn
        frame, start_us = queue.frames[0], asn * self._slot_us + TX_OFFSET_US
        ack_us = start_us + frame.air_us + ACK_DELAY_US if answered else None
        self._trace.frame(
            Transmission(start_us, asn, channel, queue.node.index, queue.neighbour, frame, ack_us)
        )
