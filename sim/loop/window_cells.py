"""A planned network's windows, beats and knocks on the modelled medium, one attempt in a slot.

Only the slots in which something can happen are visited:

* A node's own knock cell is not among them. The planned schedule counts it as idle listening, and the node is
  asked about it only when somebody knocks.
* In a window for sending the beat, or for gathering, a node does the same in every slot whatever comes of it.
  Such a window is a *vigil*. Its node takes part in the slots that are visited for others, and pays for the
  rest at its end. Most slots of a cycle are of that kind. A tracer has them all visited.

Draws are keyed by the slot and the node, so that `fast_forward` can make the same ones.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ...control import slots
from ...control.node import Action, Node, Role, Table
from ...control.record import Cause
from ...radio.timing import ACK_DELAY_US, TX_OFFSET_US
from ...wire.control import WindowKind
from ..core.addresses import NodeIndex, address_of, index_of
from ..core.nodesets import node_set
from ..core.packet import BROADCAST, Frame, Kind, Packet, Transmission
from ..core.tracing import Listening
from ..environment.channel_links import AUDIBLE_PDR
from ..environment.compiled_rule import compiled_draw_at
from ..mesh import Mesh
from .calendar import Calendar, Turn
from .clocks import Clocks
from .window_outcomes import ACK_AIR_BYTES, SlotOutcome, count, draw_key, payload_of, prices, radio_us

_SILENCE, _IDLE = SlotOutcome.SILENCE, Cause.IDLE  # globals are found faster than an enumeration's members


class _Sending:
    __slots__ = ("action", "air_bytes", "cause", "data", "frame_bytes")

    def __init__(self, action: Action, data: bytes) -> None:
        self.action, self.data = action, data
        self.frame_bytes, self.air_bytes, self.cause = payload_of(data, action.role is Role.SEND)


@dataclass(slots=True)
class _Vigil:
    table: Table
    action: Action
    sent: _Sending | None
    last_asn: int
    """Of its window, by the run's count."""
    unpaid_slots: int
    """Those to come, and those that have passed without a visit."""
    is_traced: bool


def _planned_between(from_asn: int, end_asn: int) -> int:
    return max(slots.planned_index(0, end_asn) - slots.planned_index(0, from_asn), 0)


class WindowCells:
    """`dispatch` is called when a node has received a frame.

    After any other change to a node, call `book`.
    """

    def __init__(
        self,
        mesh: Mesh,
        nodes: Sequence[Node],
        clocks: Clocks,
        dispatch: Callable[[NodeIndex], None],
        key: int,
    ) -> None:
        self._mesh, self._nodes, self._clocks = mesh, nodes, clocks
        self._dispatch, self._trace = dispatch, mesh.trace
        self.calendar, self.key = Calendar(mesh, self._run, Turn.WINDOWS), key
        self._prices, self._meter = prices(mesh), mesh.stack.tsch.time
        self._hopping, self._tsch = mesh.stack.schedule.hopping, mesh.stack.tsch
        self._ran_asn = -1
        self._sequence = 0
        self._vigils: dict[NodeIndex, _Vigil] = {}
        mesh.in_arrears.append(self._settle_vigils)

    def book(self, index: NodeIndex) -> None:
        node, origin = self._nodes[index], self._clocks.origin_asn[index]
        vigil = self._vigils.get(index)
        if not vigil and not (node.transport and node.transport.has_cells):
            return
        from_asn = max(self.calendar.next_asn, self._ran_asn + 1)
        if vigil and not (node.synced and node.active is vigil.table):
            self._end_vigil(index, from_asn)
            vigil = None
        if not (node.synced and node.transport):
            return
        if vigil and from_asn <= vigil.last_asn and not vigil.is_traced:
            knock_asn = node.transport.next_knock_asn(from_asn - origin)
            self.calendar.book(index, vigil.last_asn)
            self.calendar.book(index, None if knock_asn is None else knock_asn + origin)
        elif (asn := node.transport.next_asn(from_asn - origin)) is not None:
            self.calendar.book(index, asn + origin)

    def _settle_vigils(self) -> None:
        for index, vigil in self._vigils.items():
            self._pay(index, vigil, max(self.calendar.next_asn, self._ran_asn + 1))

    def _run(self, indices: list[NodeIndex], asn: int) -> None:
        self._ran_asn, origins, nodes = asn, self._clocks.origin_asn, self._nodes
        vigils = self._vigils if asn % slots.FRAME_SLOTS != slots.SPARE_SLOT else {}
        actions = {index: entry.action for index, entry in vigils.items()}
        for index in indices:
            if index not in actions:
                actions[index] = action = nodes[index].action(asn - origins[index])
                if action.role is Role.BROADCAST or action.role is Role.RECEIVE:
                    self._begin_vigil(index, action, asn)
        for action in list(actions.values()):
            if action.role is Role.SEND and (door := index_of(action.peer)) not in actions:
                actions[door] = nodes[door].action(asn - origins[door])
        senders: defaultdict[int, dict[NodeIndex, _Sending]] = defaultdict(dict)
        listeners, hopping = [], self._hopping
        for index, action in sorted(actions.items()):
            role, channel = action.role, hopping[(asn + action.channel) % len(hopping)]
            if role is Role.RECEIVE:
                listeners.append((index, channel))
                if self._trace.listen:
                    self._trace.listen(Listening(asn * self._mesh.slot_us, index, channel))
            elif role is Role.SEND:
                senders[channel][index] = _Sending(action, nodes[index].frame(action, asn - origins[index]))
            elif index in vigils and (sent := vigils[index].sent):
                senders[channel][index] = sent
        for entry in vigils.values():
            entry.unpaid_slots -= 1
        reached = {self._listen(index, channel, senders[channel], asn) for index, channel in listeners}
        for channel, sending in senders.items():
            for index, sent in sending.items():
                self._conclude(index, channel, sent, index in reached, actions, asn)
        for index in indices:
            if index in vigils and vigils[index].last_asn == asn:
                self._end_vigil(index, asn + 1)
            self.book(index)

    def _begin_vigil(self, index: NodeIndex, action: Action, asn: int) -> None:
        """If the node's window, which has this slot, is of that kind."""
        node, origin = self._nodes[index], self._clocks.origin_asn[index]
        if node.active is None or asn % slots.FRAME_SLOTS == slots.SPARE_SLOT:
            return
        found = node.active.next_window(asn - origin)
        if found and found[0].kind in (WindowKind.SEND_BEAT, WindowKind.GATHER):
            sent = (
                _Sending(action, node.frame(action, asn - origin)) if action.role is Role.BROADCAST else None
            )
            length = _planned_between(found[1], found[2])
            end_asn, slot_us = origin + found[2], self._mesh.slot_us
            is_traced = self._trace.wants_slots(asn * slot_us, end_asn * slot_us)
            self._vigils[index] = _Vigil(node.active, action, sent, end_asn - 1, length, is_traced)

    def _end_vigil(self, index: NodeIndex, end_asn: int) -> None:
        self._pay(index, self._vigils.pop(index), end_asn)

    def _pay(self, index: NodeIndex, vigil: _Vigil, end_asn: int) -> None:
        """For its slots before `end_asn` that were not visited."""
        origin = self._clocks.origin_asn[index]
        to_come = _planned_between(end_asn - origin, vigil.last_asn + 1 - origin)
        passed, vigil.unpaid_slots = vigil.unpaid_slots - to_come, to_come
        if sent := vigil.sent:
            self._tsch.frames_by_cause[sent.cause] += passed
            self._charge(index, SlotOutcome.BROADCAST, sent.cause, sent.air_bytes, passed)
        else:
            self._charge(index, _SILENCE, _IDLE, 0, passed)

    def _charge(self, index: NodeIndex, outcome: int, cause: Cause, air_bytes: int, times: int = 1) -> None:
        tx_us, rx_us = radio_us(self._prices[outcome], air_bytes)
        self._meter.charge(index, cause, times * tx_us, times * rx_us)

    def _key_of(self, index: NodeIndex, asn: int) -> int:
        return draw_key(self.key, len(self._nodes), index, asn)

    def _listen(
        self, index: NodeIndex, channel: int, sending: dict[NodeIndex, _Sending], asn: int
    ) -> NodeIndex | None:
        """Play out one listener's slot, and return the sender whose frame it has taken."""
        medium, now_us = self._mesh.medium, asn * self._mesh.slot_us
        if asn % slots.FRAME_SLOTS == slots.SPARE_SLOT:
            self._charge(index, _SILENCE, _IDLE, 0, -1)  # a knock cell is counted as idle listening already
        draw = map(compiled_draw_at, itertools.count(self._key_of(index, asn))).__next__
        locked = medium.lock_on(index, node_set(sending), channel, now_us, draw) if sending else None
        if not locked or not self._clocks.agree(index, locked[0]):
            self._charge(index, _SILENCE, _IDLE, 0)
            return None
        sender, link, power_mw, others_mw = locked
        if medium.outsiders:
            others_mw += medium.outside_mw(index, channel, now_us)
        sent = sending[sender]
        is_broadcast = sent.action.role is Role.BROADCAST
        is_for_it = is_broadcast or sent.action.peer == address_of(index)
        if not (is_for_it and medium.arrives(link, power_mw, others_mw, sent.air_bytes, draw())):
            outcome = SlotOutcome.OVERHEARD if link.pdr >= AUDIBLE_PDR else _SILENCE
            self._charge(index, outcome, _IDLE, sent.air_bytes)
            return None
        outcome = SlotOutcome.GOT_BROADCAST if is_broadcast else SlotOutcome.GOT_UNICAST
        self._charge(index, outcome, sent.cause, sent.air_bytes)
        self._nodes[index].receive(sent.data, asn - self._clocks.origin_asn[index], sender=address_of(sender))
        self._dispatch(index)  # the frame may have made its sender the time source
        self._clocks.take_time(index, sender, now_us)
        return sender

    def _conclude(
        self,
        index: NodeIndex,
        channel: int,
        sent: _Sending,
        arrived: bool,
        actions: dict[int, Action],
        asn: int,
    ) -> None:
        self._tsch.frames_by_cause[sent.cause] += 1
        peer = index_of(sent.action.peer) if sent.action.role is Role.SEND else BROADCAST
        if self._trace.frame:
            self._observe(index, peer, channel, sent, arrived and peer != BROADCAST, asn)
        if peer == BROADCAST:
            self._charge(index, SlotOutcome.BROADCAST, sent.cause, sent.air_bytes)
            return
        now_us = asn * self._mesh.slot_us
        answered = arrived and compiled_draw_at(self._key_of(index, asn)) < self._mesh.medium.ack_chance(
            peer, index, channel, now_us, ACK_AIR_BYTES
        )
        if answered:
            outcome = SlotOutcome.ACKNOWLEDGED
            self._clocks.take_time(index, peer, now_us)
        elif arrived:
            outcome = SlotOutcome.ACK_LOST
        elif actions[peer].role is Role.RECEIVE and self._clocks.agree(index, peer):
            outcome = SlotOutcome.LINK_LOST
        else:
            outcome = SlotOutcome.NOT_LISTENING
        count(self._tsch, outcome, 1)
        self._charge(index, outcome, sent.cause, sent.air_bytes)
        self._nodes[index].sent(sent.action, answered, asn - self._clocks.origin_asn[index])

    def _observe(
        self, index: NodeIndex, peer: int, channel: int, sent: _Sending, answered: bool, asn: int
    ) -> None:
        assert self._trace.frame
        self._sequence += 1
        frame = Frame(
            Packet(Kind.DATAGRAM, index, peer, sent.data, (sent.frame_bytes,), sent.cause), self._sequence
        )
        start_us = asn * self._mesh.slot_us + TX_OFFSET_US
        ack_us = start_us + frame.air_us + ACK_DELAY_US if answered else None
        self._trace.frame(Transmission(start_us, asn, channel, index, peer, frame, ack_us))
