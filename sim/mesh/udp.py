"""UDP over the modelled network: the headers, fragments and first hop of each datagram."""

from functools import cache
from typing import Any

from ...control.record import Cause
from ...wire import lowpan
from ...wire.control import UDP_PORT
from ...wire.sizes import frame_lengths, udp_broadcast_frames, udp_frames
from ..core.packet import BROADCAST, ROOT, Kind, Packet, Payload
from ..core.timer import call_at
from ..environment.traffic import Flow
from .stack import Stack


@cache
def link_local_frames(payload_bytes: int) -> tuple[int, ...]:
    return frame_lengths(lowpan.udp(lowpan.Path(1, 2), UDP_PORT, bytes(payload_bytes)))


class Transport:
    """Carries one kind of packet. Each way of sending returns False if the packet was dropped at once."""

    def __init__(self, stack: Stack, kind: Kind) -> None:
        self.fates = stack.fates[kind]
        self._stack, self._forwarder = stack, stack.forwarder
        self._env = stack.env
        self._kind = kind
        self._only_root = min(stack.roots) if len(stack.roots) == 1 else None

    def up(self, node: int, body: Any, size: int, cause: Cause) -> bool:
        stack = self._stack
        packet = Packet(self._kind, node, ROOT, body, udp_frames(size), cause, True, int(self._env.now))
        self.fates.generated += 1
        if node in stack.roots and stack.alive(node):
            call_at(self._env, packet.born_us, lambda: self._forwarder.deliver(node, packet))
            return True
        return self._forwarder.forward(node, packet)

    def down(self, node: int, body: Any, size: int, cause: Cause) -> bool:
        stack = self._stack
        if node in stack.roots:
            return self.up(node, body, size, cause)
        route = stack.routes.route(node)
        root, via = route or (min(stack.roots), ())
        lengths = udp_frames(size, len(via))
        packet = Packet(self._kind, root, node, body, lengths, cause, True, int(self._env.now), via=via)
        self.fates.generated += 1
        if route is None:
            self._forwarder.lost(root, packet, "no_route")
        return route is not None and self._forwarder.forward(root, packet)

    def across(self, node: int, peer: int, body: Payload, cause: Cause) -> bool:
        """Route traffic from one node to another."""
        lengths = udp_frames(body.size_bytes)
        packet = Packet(self._kind, node, peer, body, lengths, cause, True, int(self._env.now), rising=True)
        self.fates.generated += 1
        return self._forwarder.forward(node, packet)

    def hop(self, node: int, neighbour: int, body: Any, size: int, cause: Cause) -> bool:
        """Send to one neighbour, or to `BROADCAST`."""
        lengths = udp_broadcast_frames(size) if neighbour == BROADCAST else link_local_frames(size)
        packet = Packet(self._kind, node, neighbour, body, lengths, cause, False, int(self._env.now))
        self.fates.generated += neighbour != BROADCAST or self._kind is Kind.TRAFFIC
        return self._forwarder.send(node, neighbour, packet)

    def send_traffic(self, flow: Flow, node: int, peer: int | None) -> bool:
        """Send one packet of `flow`, from or to `node`."""
        direction, size = flow.settings.direction, flow.settings.payload_bytes
        number = self._stack.packet_log.begin(flow.number, *self._ends(direction, node, peer))
        body = Payload(size, flow.number, direction == "reply", number)
        if peer is not None:
            return self.across(node, peer, body, Cause.TRAFFIC)
        if direction == "broadcast":
            return self.hop(node, BROADCAST, body, size, Cause.TRAFFIC)
        return (self.up if direction == "up" else self.down)(node, body, size, Cause.TRAFFIC)

    def _ends(self, direction: str, node: int, peer: int | None) -> tuple[int, int | None]:
        """A packet's source, and its destination if that is known yet."""
        if direction == "up":
            return node, self._only_root
        if direction in ("peer", "broadcast"):
            return node, peer
        route = self._stack.routes.route(node) if self._only_root is None else None
        return route[0] if route else min(self._stack.roots), node
