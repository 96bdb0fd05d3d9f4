"""Survey cells on the modelled medium: a few nodes send a probe, and the rest listen.

Listeners are not asked slot by slot. Who takes part is fixed at the start of each lap, and their listening is
charged at its end. What they hear waits in a `ProbeTally` until they stop.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from ...control import cells
from ...control.node import Node
from ...control.node.survey import SurveyPart
from ...control.record import Cause
from ...radio.timing import TX_OFFSET_US
from ...wire import sizes
from ...wire.control import Survey
from ..core.addresses import NodeIndex, address_of
from ..core.nodesets import NodeSet, node_set
from ..core.packet import BROADCAST, Frame, Kind, Packet, Transmission
from ..core.tracing import Listening
from ..mesh import Mesh
from .clocks import Clocks
from .probe_tally import ProbeTally


class SurveyCells:
    """One survey, for the nodes that have been told of it. It runs lap by lap while any of them takes part.

    A node that stops in the middle of a lap is charged for half of that lap, and hears nothing more in it.
    """

    def __init__(
        self, mesh: Mesh, nodes: Sequence[Node], clocks: Clocks, survey: Survey, origin_asn: int
    ) -> None:
        self._mesh, self._nodes, self._clocks = mesh, nodes, clocks
        self._survey, self._origin_asn = survey, origin_asn
        self._lengths = sizes.udp_broadcast_frames(len(nodes[0].probe(0)))
        self._air_bytes = sizes.PHY_BYTES + self._lengths[0]
        if mesh.stack.schedule.steered:
            self._air_bytes += sizes.SECURITY_BYTES
        self._probe_us = sizes.BYTE_US * self._air_bytes
        self._parts: dict[NodeIndex, SurveyPart] = {}
        self._listening: dict[NodeIndex, SurveyPart] = {}  # in this lap
        self._probers: defaultdict[int, list[NodeIndex]] = defaultdict(list)  # by turn
        self._listeners: NodeSet = 0  # those of this lap that have not stopped
        most_sources = max(map(int.bit_count, mesh.medium.links_on(survey.channel).sources))
        self._tally = ProbeTally(clocks, most_sources)
        self._lap = 0
        self.running = False

    def join(self, index: NodeIndex, part: SurveyPart) -> None:
        self._listeners &= ~(1 << index)
        self._tally.take(index)  # whatever it heard before a reboot
        self._parts[index], part.on_stop = part, partial(self._stop, index, part)
        if not self.running:
            self.running, self._lap = True, part.first_lap
            self._book(0)

    def _stop(self, index: NodeIndex, part: SurveyPart) -> None:
        self._listeners &= ~(1 << index)
        self._hand_over(index, part)

    def _hand_over(self, index: NodeIndex, part: SurveyPart) -> None:
        for sender, rssi_dbm, hopped, times in self._tally.take(index):
            part.hear(address_of(sender), rssi_dbm, bool(hopped), times)

    def _takes_part(self, index: NodeIndex, part: SurveyPart) -> bool:
        node = self._nodes[index]
        return node.survey is part and node.synced and self._lap < part.end_lap

    def _book(self, turn: int) -> None:
        cell = self._lap * self._survey.turns + turn
        asn = self._origin_asn + cells.cell_asn(self._survey.lane, 1, 0, cell)
        self._mesh.at(asn * self._mesh.slot_us, partial(self._run, turn))

    def _run(self, turn: int) -> None:
        if turn == 0 and not self._begin_lap():
            return
        mesh, offset = self._mesh, cells.probe_channel_offset(self._lap)
        hopping = mesh.stack.schedule.hopping
        channel = self._survey.channel if offset is None else hopping[(mesh.asn + offset) % len(hopping)]
        senders = [i for i in self._probers.get(turn, ()) if self._takes_part(i, self._listening[i])]
        if not mesh.stack.schedule.steered:  # there, nothing else uses these slots
            mesh.stack.tsch.reserve(self._listeners, mesh.asn, 1, None)
            mesh.reserve(senders, mesh.asn, emitting_on=channel)
        for sender in senders:
            sending_us = mesh.startup.tx_us + self._probe_us
            mesh.charge(sender, Cause.CONTROL, tx_us=sending_us, rx_us=-mesh.stack.tsch.idle_us)
        mesh.stack.tsch.frames_by_cause[Cause.CONTROL] += len(senders)
        if mesh.trace.frame or mesh.trace.listen:
            self._trace(senders, channel)
        if senders:
            self._listen(senders, channel, hopped=offset is not None)
        if turn + 1 == self._survey.turns:
            self._end_lap()
        self._book(self._next_turn(turn))

    def _next_turn(self, turn: int) -> int:
        """A lap's first and last cells are always visited, and any other if something comes of it."""
        last = self._survey.turns - 1
        if turn == last:
            return 0
        following = turn + 1
        if self._mesh.stack.schedule.steered and not self._mesh.trace.windows_us("listen"):
            while following < last and following not in self._probers:
                following += 1
        return following

    def _trace(self, senders: list[NodeIndex], channel: int) -> None:
        trace, asn, now_us = self._mesh.trace, self._mesh.asn, int(self._mesh.env.now)
        for index, part in self._listening.items():
            if trace.frame and index in senders:
                probe = self._nodes[index].probe(asn - self._origin_asn)
                frame = Frame(Packet(Kind.DATAGRAM, index, BROADCAST, probe, self._lengths, Cause.CONTROL), 0)
                trace.frame(Transmission(now_us + TX_OFFSET_US, asn, channel, index, BROADCAST, frame, None))
            elif trace.listen and index not in senders and self._takes_part(index, part):
                trace.listen(Listening(now_us, index, channel))

    def _begin_lap(self) -> bool:
        self._parts = {index: part for index, part in self._parts.items() if self._takes_part(index, part)}
        self._listening = {index: part for index, part in self._parts.items() if part.first_lap <= self._lap}
        self._listeners = node_set(self._listening)
        self._probers.clear()
        for index, part in self._listening.items():
            self._probers[cells.probe_turn(part.survey, self._lap)].append(index)
        self.running = bool(self._parts)
        return self.running

    def _end_lap(self) -> None:
        mesh = self._mesh
        # On average a frame begins halfway through the guard time.
        probe_us, lap_us = (
            self._probe_us - mesh.tsch_settings.guard_us // 2,
            self._survey.turns * mesh.stack.tsch.idle_us,
        )
        heard = self._tally.heard.tolist()
        self._tally.heard[:] = 0
        for index, part in self._listening.items():
            share = 1 if self._takes_part(index, part) else 0.5
            mesh.charge(index, Cause.CONTROL, rx_us=round(share * lap_us) + heard[index] * probe_us)
        self._lap += 1

    def _listen(self, senders: list[NodeIndex], channel: int, hopped: bool) -> None:
        medium, now_us = self._mesh.medium, int(self._mesh.env.now)
        listeners = self._listeners & ~node_set(senders)
        receptions = medium.receptions(senders, listeners, channel, now_us, self._air_bytes)
        if not medium.fading_db:
            for listener in self._tally.add(receptions, hopped, now_us):
                self._hand_over(listener, self._listening[listener])
            return
        # Under fading no probe is like another, and a node's estimate of the fading depends on their order.
        for listener, sender, dbm in zip(*(column.tolist() for column in receptions), strict=True):
            if self._clocks.agree(listener, sender):
                self._listening[listener].hear(address_of(sender), round(dbm), hopped)
                self._tally.heard[listener] += 1
