"""Tag cells on the modelled medium: the request, the carriers, the interrogation and the reply.

A cell is played in two steps. At its start the hosts' requests decide which carriers come on, and the radios
are reserved. At its end, when the data frames of its two slots are known, each read is judged.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from ...control import tag_mac as mac
from ...control.cells import READ_SLOTS, next_read_asn, read_asn
from ...control.node import Action, Node, Role, Table
from ...control.record import Cause
from ..core.tracing import Emission, ReadAttempt
from ..environment.tag_physics import ReadFailure, TagPhysics, sensor_value, strength_dbm
from ..mesh import Mesh
from .calendar import Calendar, Turn
from .clocks import Clocks


class _Part(NamedTuple):
    """A node's part in one cell."""

    index: int  # pyright: ignore[reportIncompatibleMethodOverride]
    node: Node
    action: Action
    table: Table


def cell_end_us(asn: int, slot_us: int) -> int:
    """Just before the next cell, which is a retry only for the hosts that have failed by then."""
    return (asn + READ_SLOTS) * slot_us - 1


def _next_cell_asn(node: Node, asn: int) -> int | None:
    """The first slot from `asn` on in which the node may read or sense. It is asked about no other."""
    found = []
    for table in (node.active, node.pending) if node.synced else ():
        if table and table.cells:
            from_asn = max(asn, table.at)
            if table is node.active and node.finished and table.plan.attempts > 1:
                last_asn = read_asn(table.plan, *node.finished, table.plan.attempts - 1)
                from_asn = last_asn + 1 if 0 <= last_asn - from_asn < table.plan.period else from_asn
            found.append(next_read_asn(table.plan, table.cells, from_asn))
    return min(found, default=None)


@dataclass(slots=True)
class PlayedCell:
    """All that came of one cell, by the indices of its nodes."""

    asn: int
    carriers: int = 0
    unasked: list[int] = field(default_factory=list)
    """Those that sensed no request."""
    reads: list[tuple[int, int, int | None]] = field(default_factory=list)
    """Each host, its tag, and the value or None."""
    charges: list[tuple[int, Cause, int, int]] = field(default_factory=list)
    """Each node, a cause, and its microseconds of sending and of receiving."""
    pairs: set[tuple[int, int]] = field(default_factory=set)
    """The hosts and carriers that hear each other, so that their clocks matter."""
    is_flawless: bool = True
    """Whether all those clocks agreed, and all reads succeeded."""


class TagCells:
    """Runs the cells that the nodes' own tables call for, and knows nothing of the schedule."""

    def __init__(
        self,
        mesh: Mesh,
        nodes: Sequence[Node],
        clocks: Clocks,
        physics: TagPhysics,
        dispatch: Callable[[int], None],
    ) -> None:
        self._mesh, self._nodes, self._physics, self._dispatch = mesh, nodes, physics, dispatch
        self._clocks = clocks
        self.calendar = Calendar(mesh, self.begin, Turn.TAG_CELLS)
        self._ran = -1
        self.end_asn: int | None = None
        """No cell begins from this slot on."""
        self.on_read: Callable[[int, int, ReadFailure | None], None] = lambda host, tag, failure: None
        """Called after each attempt, before the host stores its reading."""
        self.played: list[PlayedCell] | None = None
        """Set it to a list to have the cells recorded."""
        self.attempts = self.carriers = self.spoiled_by_other_version = 0
        """Totals for the record. A fast-forwarded period adds to the first two."""

    def book(self, index: int) -> None:
        """Look up a node's next cell, because its tables have changed or it has finished with one."""
        origin = self._clocks.origin_asn[index]
        asn = _next_cell_asn(self._nodes[index], max(self._mesh.asn, self._ran + 1) - origin)
        if asn is not None and (self.end_asn is None or origin + asn < self.end_asn):
            self.calendar.move(index, origin + asn)

    def begin(self, indices: Sequence[int], asn: int) -> None:
        """Start the cell of slot `asn`, for those of these nodes that have a part in it."""
        self._ran, origins, cell = asn, self._clocks.origin_asn, PlayedCell(asn)
        if self.played is not None:
            self.played.append(cell)
        hosts, sensing = [], []
        for index in indices:
            node = self._nodes[index]
            action = node.action(asn - origins[index])
            if node.active and action.role in (Role.READ, Role.CARRIER):
                (hosts if action.role is Role.READ else sensing).append(
                    _Part(index, node, action, node.active)
                )
        mesh, asked, mistimed = self._mesh, set(), set()
        for index, requests in self._powers(hosts, sensing).items():
            in_time = {host.index: mw for host, mw in requests if self._is_in_time(host.index, index, cell)}
            mistimed.update([host.index for host, _ in requests if host.index not in in_time])
            if self._physics.is_asked(sum(in_time.values())):
                asked.add(index)
        carriers = [part for part in sensing if part.index in asked]
        for part in sensing:
            emitted_us = READ_SLOTS * mac.HALF_CARRIER_US if part.index in asked else 0
            self._charge(cell, part.index, Cause.CARRIER, emitted_us, mac.SENSE_US)
            if part.index not in asked:
                cell.unasked.append(part.index)
                part.node.finish_unasked(part.action)
        for index in indices:
            self.book(index)
        mesh.reserve([*cell.unasked, *(part.index for part in hosts)], asn, READ_SLOTS)
        for part in carriers:
            mesh.reserve([part.index], asn, READ_SLOTS, emitting_on=part.action.channel)
            if mesh.trace.carrier:
                mesh.trace.carrier(Emission(asn * mesh.slot_us, part.index, part.action.channel))
        cell.carriers = len(carriers)
        self.carriers += len(carriers)
        if hosts:
            heard = {
                host: [(part, mw) for part, mw in powers if self._is_in_time(host, part.index, cell)]
                for host, powers in self._powers(carriers, hosts).items()
            }
            mesh.at(cell_end_us(asn, mesh.slot_us), partial(self._end, hosts, heard, mistimed, cell))

    def _charge(self, cell: PlayedCell, index: int, cause: Cause, tx_us: int, rx_us: int) -> None:
        cell.charges.append((index, cause, tx_us, rx_us))
        self._mesh.charge(index, cause, tx_us, rx_us)

    def _is_in_time(self, host: int, carrier: int, cell: PlayedCell) -> bool:
        """Whether the carrier's node senses while the host's request is on the air."""
        earliest_us, latest_us = mac.HOST_AHEAD_US
        if self.played is not None:
            cell.pairs.add((host, carrier))
        if earliest_us <= self._clocks.ahead_us(host, carrier) <= latest_us:
            return True
        cell.is_flawless = False
        return False

    def _powers(self, senders: list[_Part], listeners: list[_Part]) -> dict[int, list[tuple[_Part, float]]]:
        """What each listener receives from each sender that it can hear."""
        medium, heard = self._mesh.medium, defaultdict(list)
        now_us = int(self._mesh.env.now)
        channels = {part.index: part.action.channel for part in listeners}
        for sender in senders if channels else ():
            channel = sender.action.channel
            for index in sorted(medium.heard_by(sender.index, channel).keys() & channels.keys()):
                if channels[index] == channel:
                    heard[index].append((sender, medium.signal_mw(sender.index, index, channel, now_us)))
        return heard

    def _end(
        self,
        hosts: list[_Part],
        heard: dict[int, list[tuple[_Part, float]]],
        mistimed: set[int],
        cell: PlayedCell,
    ) -> None:
        for host in hosts:
            if self._nodes[host.index] is not host.node or not host.node.synced:
                continue  # it went down within the cell
            failure, value = self._read(host, heard.get(host.index, []), cell)
            cell.reads.append((host.index, host.action.tag, value))
            cell.is_flawless &= failure is None
            if failure is ReadFailure.NO_CARRIER and host.index in mistimed:
                failure = ReadFailure.CLOCK_ERROR
            self.attempts += 1
            if tell := self._mesh.trace.read:
                tell(ReadAttempt(cell.asn * self._mesh.slot_us, host.index, host.action.tag, failure))
            self.on_read(host.index, host.action.tag, failure)
            host.node.finish_read(host.action, value, self._clocks.asn(host.index))
            self.book(host.index)
            self._dispatch(host.index)

    def _read(
        self, host: _Part, heard: list[tuple[_Part, float]], cell: PlayedCell
    ) -> tuple[ReadFailure | None, int | None]:
        asn = cell.asn
        mesh, physics, action, plan = self._mesh, self._physics, host.action, host.table.plan
        powers = [(part.index, power) for part, power in heard]
        noise, reply_noise = (
            max(
                mesh.interference_mw(host.index, channel, asn),
                mesh.interference_mw(host.index, channel, asn + 1),
            )
            for channel in (action.channel, action.channel + plan.reply_offset)
        )
        failure = physics.judge(action.tag, host.index, mesh.env.now / 1e6, powers, noise, reply_noise)
        if failure is ReadFailure.OTHER_CARRIERS:
            self.spoiled_by_other_version += self._is_mixed(host, heard)
        if plan.virtual:
            self._charge(cell, host.index, Cause.READING, mac.TONE_US, mac.SENSE_US)
            strength = strength_dbm(physics.at_host_mw(powers) + noise)
            return None if strength >= plan.floor_dbm else ReadFailure.NO_CARRIER, strength
        failure = failure or physics.interrogate(action.tag, host.index, asn * mesh.slot_us / 1e6)
        listened_us = mac.REPLY_WAIT_US if failure else mac.REPLY_US
        self._charge(cell, host.index, Cause.READING, mac.TONE_US + mac.INTERROGATION_US, listened_us)
        return failure, None if failure else sensor_value(action.tag, action.period)

    def _is_mixed(self, host: _Part, heard: list[tuple[_Part, float]]) -> bool:
        """Whether a read met a carrier of another version, and is spoiled even at mean power."""
        medium, own = self._mesh.medium, (host.table.epoch, host.table.version)
        mean_mw = [
            (part.index, medium.power_mw(part.index, host.index, host.action.channel)) for part, _ in heard
        ]
        mixed = any((part.table.epoch, part.table.version) != own for part, _ in heard)
        read = host.action.tag, host.index, self._mesh.env.now / 1e6
        return mixed and self._physics.judge(*read, mean_mw) is ReadFailure.OTHER_CARRIERS
