"""TSCH for the whole network: plays the slots in which something is sent, and tells the layers above.

There is no loop over slots. A queue that holds a frame books its next cell (`queues.py`), and only a booked
slot becomes an event, at the slot's middle. Compiled code plays it (`slot_operation.py`), and `_run_slot`
then goes through the news: it hands up the packets that arrived, and turns each queue to its next frame.

So the layers above are called when the slot is over for everyone. They may change cells and queue packets,
but must not stop a node that has sent in the slot until all its news is read.
"""

from collections.abc import Iterator
from itertools import islice
from struct import Struct

import numpy as np
from simpy import Environment, Event

from ...common.boxes import bound, column, records
from ...common.errors import InputError
from ...control.record import Cause
from ...radio.timing import ACK_DELAY_US, TX_OFFSET_US, startup_of
from ..core.addresses import NodeIndex
from ..core.nodesets import NodeSet, node_set, packed
from ..core.packet import BEACON, Frame, Kind, Transmission
from ..core.timer import Alarm
from ..core.tracing import TracePoints
from ..environment.medium import Medium
from ..schedules.base import Schedule
from ..settings import TschSettings
from .queues import Queues
from .radio_time import RadioMeter
from .reservations import Reservations
from .slot_operation import (
    ACKNOWLEDGED,
    HEARD,
    MISSED,
    REMEMBERED_SLOTS,
    SCANNED,
    SENT_TO_ALL,
    UNACKNOWLEDGED,
    Count,
    News,
    Radio,
    SlotState,
    boxed_state,
    play_slot,
    skip_reserved_cells,
)
from .state import BeaconEvents, MacState, Queue, Upper
from .timekeeping import Timekeeping

_NEWS = Struct("qqqd?7x")  # the fields of `News`
_NEWS_BYTES = _NEWS.size
_TRAFFIC, _DUPLICATES = Kind.TRAFFIC, Count.DUPLICATES

NewsItems = Iterator[tuple[int, int, int, float, bool]]


class Tsch:
    def __init__(
        self,
        env: Environment,
        settings: TschSettings,
        medium: Medium,
        schedule: Schedule,
        upper: Upper,
        beacons: BeaconEvents,
        backoff_key: int,
        trace: TracePoints,
    ) -> None:
        nodes, hops = len(medium.network), len(schedule.hopping)
        self._env, self._medium, self._schedule, self._trace = env, medium, schedule, trace
        self._upper, self._beacons = upper, beacons
        self._slot_us = settings.slot_us
        self.reads_news = False
        """Whether the layers above are being told of a slot."""
        self.startup = startup_of(medium.network.radio.hardware)
        self.time = RadioMeter(nodes, self.startup, settings.guard_us)
        self.idle_us = self.time.tariff.idle_us
        """The radio time of an empty cell."""
        slot_alarm = Alarm(env)
        slot_alarm.callbacks = self._slot_callbacks = [self._run_slot]
        self.queues = Queues(env, settings, schedule, upper, slot_alarm, backoff_key, self._unbind)
        schedule.receive_cells.grown = self._unbind
        self._reservations = Reservations(schedule.hopping)
        for channel in schedule.hopping:
            medium.links_on(channel)
        self._state = state = SlotState(
            air=medium.air(0),
            bookings=self.queues.bookings,
            clocks=Timekeeping.of(nodes),
            radios=records(Radio, nodes),
            hopping=np.array(schedule.hopping),
            slotframes=schedule.receive_cells.slotframes,
            receive_cells=schedule.receive_cells.table,
            present_rows=np.zeros(0, np.int64),
            reserved=np.zeros((hops + 1, len(packed(0, nodes))), np.uint8),
            tariff=self.time.tariff,
            spent_us=self.time.spent_us,
            counts=np.zeros(len(Count), np.int64),
            frames_by_cause=np.zeros(len(Cause), np.int64),
            recent=np.full((REMEMBERED_SLOTS, 2), -1),
            senders=np.zeros((REMEMBERED_SLOTS, nodes, 2), np.int64),
            news=records(News, hops * nodes),  # a node that scans can be news on each channel
            retries=settings.retries,
            half_guard_us=settings.guard_us // 2,
            follows_beacons=settings.beacons_resync is not False,
        )
        self._bound_air = None
        self.nodes = [MacState(index) for index in range(nodes)]
        self.clocks = state.clocks.views()
        self.scanning, self.seeking = column(state.radios, "scanning"), column(state.radios, "seeking")
        """By node, as in `Radio`."""
        self._channels = column(state.radios, "channel")
        self.counts, self.frames_by_cause = state.counts.data, state.frames_by_cause.data
        """By `Count`, and by `Cause`."""
        self._news, self._reserved = np.asarray(state.news).data.cast("B"), state.reserved.data.cast("B")

    def figures(self) -> dict[str, int]:
        return {count.name.lower(): self.counts[count] for count in Count}

    def reserve(self, radios: NodeSet, asn: int, slots: int, emitting_on: int | None) -> None:
        """Keep these radios from their cells for some slots, in which they may emit a carrier."""
        if radios >> len(self.nodes):
            raise InputError(
                f"there is no node {radios.bit_length() - 1} to reserve; use indices below {len(self.nodes)}"
            )
        if self._bound_air is None:
            self._bind()
        for slot in range(asn, asn + slots):
            if newcomers := self._reservations.add(radios, slot, emitting_on):
                flags = packed(newcomers, len(self.nodes))
                self._reserved[-len(flags) :] = flags
                self._skip_reserved_cells(slot)
        self._reservations.prune(int(self._env.now) // self._slot_us)

    def senders(self, asn: int, channel: int) -> list[int]:
        """Who sent a frame on `channel` in one of the last few slots."""
        place, recent = asn % REMEMBERED_SLOTS, self._state.recent
        if recent[place, 0] != asn:
            return []
        return [
            node for node, used in self._state.senders[place, : recent[place, 1]].tolist() if used == channel
        ]

    def _unbind(self) -> None:
        """One of the arrays that compiled code holds has been replaced by a larger one."""
        self._bound_air = None

    def _bind(self) -> None:
        cells, self._bound_air = self._schedule.receive_cells, self._medium.air(int(self._env.now))
        self._state = self._state._replace(
            air=self._bound_air,
            bookings=self.queues.bookings,
            slotframes=cells.slotframes,
            receive_cells=cells.table,
            present_rows=np.zeros(len(cells.slotframes), np.int64),
        )
        box = boxed_state(self._state)
        self._play_slot = bound(play_slot, box, 0, False, False)
        self._skip_reserved_cells = bound(skip_reserved_cells, box, 0)

    def _run_slot(self, alarm: Event) -> None:
        alarm.callbacks = self._slot_callbacks  # it is on SimPy's calendar for later slots too
        queues, is_traced = self.queues, self._trace.frame is not None
        now_us = queues.alarm_times_us.pop()
        if self._medium.air(now_us) is not self._bound_air:
            self._bind()
        has_reservations = self._load_reservations(now_us) if self._reservations.by_slot else False
        written = self._news[: _NEWS_BYTES * self._play_slot(now_us, has_reservations, is_traced)]
        if is_traced:
            self._observe(_NEWS.iter_unpack(written), now_us)
        self.reads_news = True
        for kind, number, count, rssi_dbm, is_last in (news := _NEWS.iter_unpack(written)):
            queue = queues.by_number[number]
            if kind < SENT_TO_ALL:
                self._conclude(queue, kind, count, rssi_dbm, is_last, now_us)
            elif kind == SENT_TO_ALL:
                frame = queues.turn_to_next(queue, now_us)
                if queue.neighbour != BEACON:
                    self._spread(queue.node, frame, islice(news, count))
                elif count:
                    self._beacon(queue.node.index, now_us, islice(news, count))
        self.reads_news = False
        queues.set_alarm(now_us)

    def _load_reservations(self, now_us: int) -> bool:
        """Give compiled code those of this slot, and say whether there are any."""
        if reserved := self._reservations.by_slot.get(now_us // self._slot_us):
            self._reserved[:] = b"".join([packed(radios, len(self.nodes)) for radios in reserved])
        return reserved is not None

    def _conclude(
        self, queue: Queue, outcome: int, attempts: int, rssi_dbm: float, is_last: bool, now_us: int
    ) -> None:
        """Hand over a unicast if it arrived. Then book another attempt, or turn to the next frame."""
        node, receiver, acknowledged = queue.node, queue.neighbour, outcome == ACKNOWLEDGED
        frame = queue.frames[0]
        frame.attempts = attempts
        lane = self.queues.lane_of_cell(queue) if queue.booked.reports else None
        if outcome != MISSED:
            self.nodes[receiver].heard_us[node.index] = now_us
            if frame.received:
                self.counts[_DUPLICATES] += 1
            else:
                frame.received = True
                if not frame.reassembly or frame.reassembly.completed_by_one():
                    self._upper.received(receiver, node.index, frame.packet, rssi_dbm)
        if is_last:
            self.queues.turn_to_next(queue, now_us)
        else:
            self.queues.book(queue, now_us)
        if lane and lane.report:
            lane.report(now_us // self._slot_us % lane.length, acknowledged)
        if is_last:
            if not acknowledged:
                self.queues.out_of_attempts(queue, frame)
            self._upper.sent(node.index, receiver, frame, acknowledged, now_us)

    def _beacon(self, sender: NodeIndex, now_us: int, hearers: NewsItems) -> None:
        for kind, node, _, _, _ in hearers:
            if kind != SCANNED or (
                self.scanning[node] and self._beacons.scan_channel(node) == self._channels[sender]
            ):
                self._beacons.beacon_received(node, sender, now_us)

    def _spread(self, node: MacState, frame: Frame, hearers: NewsItems) -> None:
        """Deliver a broadcast to those that decoded it, and all its earlier fragments."""
        packet = frame.packet
        if reassembly := frame.reassembly:
            whole = [hearer for hearer in hearers if reassembly.holders >> hearer[1] & 1]
            reassembly.holders, hearers = node_set(hearer[1] for hearer in whole), iter(whole)
            if not reassembly.completed_by_one():
                return
        for _, index, _, rssi_dbm, _ in hearers:
            self._upper.received(index, node.index, packet, rssi_dbm)
        if packet.kind is _TRAFFIC:
            self._upper.spread(node.index, packet)

    def _observe(self, news: NewsItems, now_us: int) -> None:
        """Tell the tracers of each frame of the slot."""
        assert self._trace.frame
        asn = now_us // self._slot_us
        start_us = asn * self._slot_us + TX_OFFSET_US
        for kind, number, count, _, _ in news:
            if kind not in (HEARD, SCANNED):
                queue = self.queues.by_number[number]
                sender, frame = queue.node.index, queue.frames[0]
                frame.attempts = 1 if kind == SENT_TO_ALL else count
                ack_us = (
                    start_us + frame.air_us + ACK_DELAY_US if kind in (UNACKNOWLEDGED, ACKNOWLEDGED) else None
                )
                channel = self._channels[sender]
                self._trace.frame(
                    Transmission(start_us, asn, channel, sender, queue.neighbour, frame, ack_us)
                )
