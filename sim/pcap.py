"""The modelled nodes' transmissions as real frames.

Air time in the simulation comes from the same encoders. The bytes differ from Contiki-NG's in these ways:

- A routed packet always carries both interface identifiers and its hop limit, so it is up to 9 bytes longer
  on its first and last hops.
- A DIO's configuration option holds Contiki-NG's defaults, whatever the `rpl` section says, and the metric of
  a user's objective is left out.
- 6P uses the draft's subtype, 201.
"""

import heapq

from ..common.plugins import Choice
from ..wire import frames, lowpan, rpl, sizes
from ..wire.control import UDP_PORT
from .backend import FrameWriter
from .core.addresses import address_of
from .core.packet import BROADCAST, ROOT, Frame, Kind, Packet, Transmission
from .schedules import find_schedule
from .setup import Setup

TRAFFIC_PORT = 0xF0BF


class Capture:
    """A tracer that writes frames, and their acknowledgements, in order of time."""

    def __init__(self, write: FrameWriter, setup: Setup) -> None:
        routing = setup.rpl.resolved()
        self._write = write
        self._root = setup.network.roots[0]
        self._storing = routing.mode == "storing" and not find_schedule(setup.tsch.schedule).steered
        self._mrhof = Choice.parse(routing.objective).name != "of0"
        self._wants_ack, self._redundancy = bool(routing.dao_ack), routing.trickle_redundancy or 0
        self._hop_rank = 128 if self._mrhof else 256
        self._ranks: dict[int, int] = {}  # as each node last advertised it
        self._last: dict[tuple[int, int], tuple[Frame, bytes]] = {}
        self._acks: list[tuple[int, int, bytes]] = []

    def on_frame(self, sent: Transmission) -> None:
        self.flush(sent.time_us)
        # A retry repeats the first attempt's bytes: after a lost acknowledgement the packet has moved on.
        link = sent.sender, sent.receiver
        if sent.receiver < 0 or link not in self._last or self._last[link][0] is not sent.frame:
            self._last[link] = sent.frame, self._frame(sent)
        self._write(sent.time_us, sent.channel, self._last[link][1])
        if sent.ack_us is not None:
            ack = frames.ack(address_of(sent.sender), sent.frame.sequence)
            heapq.heappush(self._acks, (sent.ack_us, sent.channel, ack))

    def flush(self, until_us: float = float("inf")) -> None:
        """Write the acknowledgements that were held back for the other frames of their slot."""
        while self._acks and self._acks[0][0] <= until_us:
            self._write(*heapq.heappop(self._acks))

    def _frame(self, sent: Transmission) -> bytes:
        frame, src, dst = sent.frame, address_of(sent.sender), address_of(sent.receiver)
        packet, body = frame.packet, frame.packet.body
        if packet.kind is Kind.DIO:
            self._ranks[sent.sender] = body.rank
        rank = self._ranks.get(sent.sender, self._hop_rank)
        if packet.kind is Kind.BEACON:
            return frames.beacon(src, sent.asn, max(rank // self._hop_rank - 1, 0))
        if packet.kind is Kind.KEEPALIVE:
            return frames.unicast(src, dst, frame.sequence)
        if packet.kind is Kind.SIXP:
            cells, count = body.released + body.cells, body.wanted or len(body.released)
            return frames.sixp(src, dst, frame.sequence, body.command, cells, body.sequence, count, body.code)
        broadcast = sent.receiver == BROADCAST
        room = sizes.MAX_FRAME_BYTES - (sizes.BROADCAST_BYTES if broadcast else sizes.UNICAST_BYTES)
        piece = lowpan.fragments(self._packet(packet, rank), room, frame.sequence - frame.index)[frame.index]
        return frames.broadcast(src, piece) if broadcast else frames.unicast(src, dst, frame.sequence, piece)

    def _packet(self, packet: Packet, rank: int) -> lowpan.CompressedPacket:
        body, upward = packet.body, packet.target == ROOT
        dst = None if packet.target == BROADCAST else address_of(self._root if upward else packet.target)
        via = tuple(address_of(node) for node in packet.via)
        # A root that turns a packet down along a source route sends it as its own (RFC 6554, 4.1).
        origin = self._root if via and packet.hops_up else packet.origin
        hops, down = packet.hops - (packet.hops_up if via else 0), not (upward or packet.rising)
        path = lowpan.Path(address_of(origin), dst, packet.routed, hops, rank, down, via)
        match packet.kind:
            case Kind.DIS:
                return rpl.dis(path)
            case Kind.DIO:
                return rpl.dio(
                    path,
                    address_of(self._root),
                    body.rank,
                    storing=self._storing,
                    mrhof=self._mrhof,
                    redundancy=self._redundancy,
                )
            case Kind.DAO:
                parent = None if body.parent is None else address_of(body.parent)
                return rpl.dao(
                    path,
                    address_of(body.target),
                    body.sequence,
                    parent=parent,
                    wants_ack=self._wants_ack,
                    no_path=body.no_path,
                )
            case Kind.DAO_ACK:
                return rpl.dao_ack(path, body.sequence)
            case Kind.TRAFFIC:
                return lowpan.udp(path, TRAFFIC_PORT, bytes(body.size_bytes))
        return lowpan.udp(path, UDP_PORT, bytes(body))
