"""One cycle, drawn ahead: what the controller sees of it, and how the nodes are told if they must be."""

from collections.abc import Callable, Iterator
from functools import partial
from heapq import merge
from itertools import groupby
from operator import itemgetter

from ....control.cells import READ_SLOTS
from ....wire import control as wire
from ...core.addresses import NodeIndex, address_of
from ..tag_cells import PlayedCell, cell_end_us
from ..window_outcomes import SlotOutcome
from ..world import World
from .entries import NODE, OUTCOME, PEER, TIME_US, Entries
from .reads import Reads
from .rest import Cycle
from .windows import DrawnWindows

Step = tuple[int, Callable[[], object]]
"""A time, and what happens then."""


class Script:
    """Play its `steps` at their times, up to `end_us`. To stop before the cycle's end, call `tell_nodes`."""

    def __init__(
        self, world: World, cycle: Cycle, windows: DrawnWindows, beacons: Entries, reads: Reads | None
    ) -> None:
        self._world, self._slot_us, self._reads = world, world.mesh.slot_us, reads
        self.cycle, self.windows = cycle, windows
        self._entries = [Entries(windows.entries), beacons]
        self._cells: list[tuple[int, PlayedCell]] = []
        if reads:
            self._entries.append(reads.entries(cycle.first_planned_asn))
            self._cells = [(cycle.first_planned_asn + slot, cell) for slot, cell in reads.cells]
        self.end_us = (windows.failed_asn or cycle.end_asn) * self._slot_us
        self.beats: list[tuple[int, bytes]] = []
        """Those that the roots have been sent meanwhile, each with its slot."""

    def charge(self, until_us: int) -> None:
        for entries in self._entries:
            entries.charge(self._world.mesh.stack.tsch, until_us)

    def steps(self) -> Iterator[Step]:
        """The reads, for the run's accounts, and the roots' messages to the controller."""
        roots = self._world.mesh.roots
        for asn, cell in self._cells:
            yield cell_end_us(asn, self._slot_us), partial(self._account_for, cell)
            for host, tag, _ in cell.reads:
                if host in roots:
                    handover_asn = asn + READ_SLOTS
                    yield (
                        handover_asn * self._slot_us,
                        partial(self._output, host, host, handover_asn, 0, [tag]),
                    )
        parents = self._world.mesh.stack.parents
        for asn, child, more, size, *tags in self.windows.batches.tolist():
            yield asn * self._slot_us, partial(self._output, parents[child], child, asn, more, tags[:size])

    def tell_nodes(self, now_us: int) -> None:
        """Take the nodes through all that has happened before `now_us`, and charge them for it.

        What a root would pass on is dropped, since the controller has had it.
        """
        world, slot_us = self._world, self._slot_us
        self.charge(now_us)
        for time_us, tell in merge(
            self._beat_steps(), self._cell_steps(), self._slot_steps(), key=itemgetter(0)
        ):
            if time_us >= now_us:
                break
            tell()
        for asn, data in self.beats:
            if asn * slot_us >= now_us:  # the controller's turn comes first
                self._give_roots(asn, data)
        for root in world.mesh.roots:
            world.nodes[root].outbox.clear()
        for asn, _ in self._cells:
            if asn * slot_us < now_us <= cell_end_us(asn, slot_us):
                world.cells.begin(range(len(world.nodes)), asn)

    def has_acknowledged(self) -> bool:
        """Whether the cycle has had a beat, and its last one lets the nodes drop the cycle's readings."""
        beat = wire.parse(self.beats[-1][1]).body if self.beats else None
        period = self.cycle.period
        return isinstance(beat, wire.Beat) and (period is None or beat.period == period & 0xFFFF)

    def tell_last_beat(self) -> None:
        """That is all that the nodes need to know of whole cycles, up to this one, that went well."""
        (sent_asn, beat), origin_asn = self.beats[-1], self.cycle.origin_asn
        self._give_roots(sent_asn, beat)
        for node, heard_asn in zip(self._world.nodes, self.windows.beat_asns.tolist(), strict=True):
            if node.synced and node.transport and (timetable := node.transport.bearings.timetable):
                if timetable.parent:
                    node.receive(beat, heard_asn - origin_asn, sender=timetable.parent)
                node.transport.skip_children(self.cycle.end_asn - origin_asn)

    def _give_roots(self, asn: int, beat: bytes) -> None:
        for root in self._world.mesh.roots:
            self._world.nodes[root].receive(beat, asn - self.cycle.origin_asn)

    def _value(self, tag: int) -> int:
        assert self._reads
        return self._reads.value(tag, self.cycle.period or 0)

    def _account_for(self, cell: PlayedCell) -> None:
        cells = self._world.cells
        cells.carriers += cell.carriers
        cells.attempts += len(cell.reads)
        for host, tag, _ in cell.reads:
            cells.on_read(host, tag, None)

    def _output(self, root: NodeIndex, sender: NodeIndex, asn: int, more: int, tags: list[int]) -> None:
        cycle, values = self.cycle, tuple([wire.TagValue(tag, self._value(tag)) for tag in tags])
        batch = wire.Batch(more, (cycle.period or 0) & 0xFFFF if tags else 0, values)
        message = wire.Message(address_of(sender), cycle.epoch, asn - cycle.origin_asn, batch)
        self._world.on_output(address_of(root), False, wire.emit(message))

    def _beat_steps(self) -> Iterator[Step]:
        for asn, data in self.beats:
            yield asn * self._slot_us, partial(self._give_roots, asn, data)

    def _cell_steps(self) -> Iterator[Step]:
        for asn, cell in self._cells:
            own_asn = asn - self.cycle.origin_asn
            yield cell_end_us(asn, self._slot_us), partial(self._tell_cell, cell, own_asn)
            for host, _, _ in cell.reads:
                if host in self._world.mesh.roots:
                    hand_over = partial(self._world.nodes[host].poll, own_asn + READ_SLOTS)
                    yield (asn + READ_SLOTS) * self._slot_us, hand_over

    def _slot_steps(self) -> Iterator[Step]:
        entries = self.windows.entries
        with_frames = entries[entries[:, OUTCOME] > SlotOutcome.OVERHEARD][:, [TIME_US, NODE, OUTCOME, PEER]]
        for time_us, slot in groupby(with_frames.tolist(), itemgetter(0)):
            yield time_us, partial(self._tell_slot, list(slot))

    def _tell_cell(self, cell: PlayedCell, own_asn: int) -> None:
        nodes = self._world.nodes
        for index in cell.unasked:
            nodes[index].finish_unasked(nodes[index].action(own_asn))
        for host, tag, _ in cell.reads:
            nodes[host].finish_read(nodes[host].action(own_asn), self._value(tag), own_asn + READ_SLOTS - 1)

    def _tell_slot(self, slot: list[list[int]]) -> None:
        nodes, clocks, sent = self._world.nodes, self._world.clocks, {}
        own_asn = slot[0][0] // self._slot_us - self.cycle.origin_asn
        for _, index, outcome, _ in slot:
            if outcome >= SlotOutcome.BROADCAST:
                action = nodes[index].action(own_asn)
                sent[index] = action, nodes[index].frame(action, own_asn)
        for time_us, index, outcome, peer in slot:
            if outcome < SlotOutcome.BROADCAST:
                nodes[index].receive(sent[peer][1], own_asn, sender=address_of(peer))
            elif outcome > SlotOutcome.BROADCAST:
                nodes[index].sent(sent[index][0], outcome == SlotOutcome.ACKNOWLEDGED, own_asn)
            if outcome < SlotOutcome.BROADCAST or outcome == SlotOutcome.ACKNOWLEDGED:
                clocks.take_time(index, peer, time_us)
