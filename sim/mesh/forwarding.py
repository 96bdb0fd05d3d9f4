"""Packets between the layers: each one that arrives is passed on, handed to its protocol, or delivered.

A datagram or a packet of traffic ends in exactly one call of `deliver` or `lost`, which count its fate.
"""

from dataclasses import replace

from ...wire.sizes import udp_frames
from ..account.packets import Fates, PacketLog
from ..core.addresses import NodeIndex
from ..core.packet import BROADCAST, ROOT, Frame, Kind, Packet
from ..rpl.router import Router
from ..rpl.routes import MAX_HOPS
from .family import Family
from .layers import Junction, Layers
from .states import Application, NodeStates

# Globals are found faster than an enumeration's members.
_DATAGRAM, _TRAFFIC, _SIXP = Kind.DATAGRAM, Kind.TRAFFIC, Kind.SIXP
_DIO, _DIS, _DAO, _DAO_ACK = Kind.DIO, Kind.DIS, Kind.DAO, Kind.DAO_ACK


class Forwarder(Junction):
    """It is TSCH's `Upper`, RPL's `PacketService` and a schedule's `SixpService`."""

    def __init__(self, states: NodeStates, application: Application, family: Family) -> None:
        super().__init__(states, application)
        self.fates = {_DATAGRAM: Fates(), _TRAFFIC: Fates()}
        self.packet_log = PacketLog(states.trace)
        self._family = family
        self._running, self._parents, self._steered = states.running, states.parents, states.steered

    def start(self, layers: Layers) -> None:
        super().start(layers)
        self._nodes, self._queues = layers.tsch.nodes, layers.tsch.queues
        self._routers, self._routes = layers.routers, layers.routes

    def send(self, node: NodeIndex, neighbour: int | None, packet: Packet) -> bool:
        """Queue `packet` for one hop. Without a neighbour it is lost."""
        if neighbour is not None and self._running[node]:
            return self._queues.put(self._nodes[node], neighbour, packet)
        self.lost(node, packet, "no_route" if self._states.alive(node) else "node_down")
        return False

    def forward(self, node: NodeIndex, packet: Packet) -> bool:
        """Send a routed packet on its next hop."""
        packet.sender_rank = self._routers[node].rank
        if packet.rising:
            return self._turn_down(node, packet)
        hop = self._parents[node] if packet.target == ROOT else self._routes.next_hop(node, packet)
        return self.send(node, hop, packet)

    def waiting(self, node: NodeIndex, neighbour: int) -> int:
        return self._queues.waiting(self._nodes[node], neighbour)

    def last_heard_us(self, node: NodeIndex, neighbour: int) -> int:
        return self._nodes[node].heard_us[neighbour]

    def refresh(self, node: NodeIndex) -> None:
        self._layers.refresh(node)

    def received(self, node: NodeIndex, sender: NodeIndex, packet: Packet, rssi_dbm: float) -> None:
        kind, router = packet.kind, self._routers[node]
        if packet.routed:
            packet.hops += 1
            if packet.target != node and not (packet.target == ROOT and router.is_root):
                self._relay(router, sender, packet)
                return
        if kind is _DIO:
            if not self._steered[node]:
                router.heard_dio(sender, packet.body, rssi_dbm)
        elif kind is _TRAFFIC or kind is _DATAGRAM:
            self.deliver(node, packet)
        elif kind is _DAO:
            self._routes.heard_dao(node, packet)
        elif kind is _DAO_ACK:
            self._routes.heard_ack(node, packet.body)
        elif kind is _DIS:
            router.solicited()
        elif kind is _SIXP:
            self._layers.schedule.sixp_received(node, sender, packet.body)
            self._layers.refresh(node)

    def sent(self, node: NodeIndex, neighbour: int, frame: Frame, acknowledged: bool, now_us: int) -> None:
        is_dao = frame.packet.kind is _DAO and not frame.packet.body.no_path
        if is_dao and acknowledged and self._family.unconfirmed[node] == neighbour:
            self._family.parent_confirmed(node)
        self._routers[node].sent(neighbour, frame.attempts, acknowledged, now_us)

    def spread(self, node: NodeIndex, packet: Packet) -> None:
        if not packet.hops:
            self.lost(node, packet, "unheard")

    def deliver(self, node: NodeIndex, packet: Packet) -> None:
        """A datagram, or a packet of traffic, has reached its target."""
        is_traffic = packet.kind is _TRAFFIC
        if is_traffic and packet.body.is_request:
            self._answer(node, packet)
            return
        if packet.target == BROADCAST:
            packet.hops += 1  # counts its hearers: a broadcast of traffic is delivered at the first
        if packet.target != BROADCAST or (is_traffic and packet.hops == 1):
            fates = self.fates[packet.kind]
            fates.delivered += 1
            fates.latency_us += int(self._env.now) - packet.born_us
            if is_traffic:
                root = node if packet.target == ROOT else None
                self.packet_log.deliver(packet.body.number, packet.hops, root)
        if not is_traffic:
            self._application.received(node, packet)

    def lost(self, node: NodeIndex, packet: Packet, reason: str) -> None:
        is_traffic = packet.kind is _TRAFFIC
        if is_traffic or (packet.kind is _DATAGRAM and packet.target != BROADCAST):
            reason = self._cause_of_loss(packet, reason)
            self.fates[packet.kind].lost[reason] += 1
            self._trace.note(node, "drop" if is_traffic else "drop-message", packet.origin, reason)
        if is_traffic:
            self.packet_log.lose(packet.body.number, reason, packet.hops, node)
        elif packet.kind is _DATAGRAM:
            self._application.dropped(node, packet, reason)

    def _cause_of_loss(self, packet: Packet, reason: str) -> str:
        joined, has_target = self._states.join_us, packet.target >= 0
        if has_target and not self._states.alive(packet.target):
            return "node_down"
        if reason == "no_route" and (
            packet.origin not in joined or (has_target and packet.target not in joined)
        ):
            return "not_joined"
        return reason

    def _answer(self, node: NodeIndex, request: Packet) -> None:
        body = request.body._replace(is_request=False)
        lengths = udp_frames(body.size_bytes)
        self.packet_log.answer(body.number, request.hops)
        self.forward(node, Packet(_TRAFFIC, node, ROOT, body, lengths, request.cause, True, request.born_us))

    def _relay(self, router: Router, sender: NodeIndex, packet: Packet) -> None:
        node = router.index
        if packet.target == ROOT or packet.rising:
            is_suspect = packet.sender_rank < router.rank or packet.rank_errors
            if is_suspect and not self._steered[node] and not router.check_rank(sender, packet):
                self.lost(node, packet, "hop_limit")
                return
            packet.sender_rank = router.rank
            if packet.kind is _DAO:
                self._family.descendant_seen(node, packet.origin)
        if packet.hops >= MAX_HOPS:
            self.lost(node, packet, "hop_limit")
        elif packet.target == ROOT and (parent := self._parents[node]) is not None:  # by far the commonest
            self._queues.put(self._nodes[node], parent, packet)
        else:
            self.forward(node, packet)

    def _turn_down(self, node: NodeIndex, packet: Packet) -> bool:
        """Send on a packet from node to node. It rises until a node on its way knows a route down."""
        if node not in self._states.roots:
            if not (self._routes.storing and self._routes.next_hop(node, packet) is not None):
                return self.send(node, self._parents[node], packet)
            return self.forward(node, replace(packet, rising=False, hops_up=packet.hops))
        if (route := self._routes.route(packet.target)) is None:
            return self.send(node, None, packet)
        root, via = route
        lengths = udp_frames(packet.body.size_bytes, len(via))
        return self.forward(
            root, replace(packet, rising=False, hops_up=packet.hops, via=via, lengths=lengths)
        )
