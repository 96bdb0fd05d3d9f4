"""Whether a planned network is at rest as a cycle begins, and what has been learned of it while it was."""

from typing import NamedTuple

from ....control import slots
from ....control.node import Node, Table
from ....wire import control as wire
from ...core.addresses import NodeIndex
from ...core.nodesets import node_set
from ..world import World
from .reads import Reads
from .windows import WindowSetup, window_setup


class Cycle(NamedTuple):
    """Slots go by the run's count."""

    start_asn: int
    first_planned_asn: int
    last_beat_asn: int
    """The slot in which its last beat leaves the roots."""
    end_asn: int
    period: int | None
    """The one whose reads it has, if any."""
    origin_asn: int
    """The slot that the nodes count as 0."""
    epoch: int


def may_rest(world: World) -> bool:
    """Whether this network's cycles can ever be as alike as a script needs."""
    setup = world.setup
    is_changeable = setup.mobility or setup.network.trace or world.mesh.medium.fading_db
    has_uneven_reads = setup.reading.harvest_uw is not None or setup.reading.pause_periods
    return world.layout.planned and not (is_changeable or has_uneven_reads or setup.traffic)


def cycle_now(world: World) -> Cycle | None:
    """By the roots' tables, if they have any."""
    tables = {root: table for root in world.mesh.network.roots if (table := world.nodes[root].active)}
    root, table = next(iter(tables.items()), (0, None))
    if table is None or table.timetable is None:
        return None
    origin, plan = world.clocks.origin_asn[root], table.plan
    start, end = slots.cycle_at(plan, table.timetable.cycles, world.mesh.asn - origin)
    period, into_period = divmod(start - plan.start, plan.period)
    is_due = world.cells.end_asn is None or origin + start < world.cells.end_asn
    last_beats = [
        slots.planned_asn(start, own.windows[-1].start)
        for own in tables.values()
        if own.windows and own.windows[-1].kind is wire.WindowKind.SEND_BEAT
    ]
    return Cycle(
        origin + start,
        origin + slots.planned_asn(start, 0),
        origin + min(last_beats, default=end),
        origin + end,
        period if period >= 0 and not into_period and is_due else None,
        origin,
        table.epoch,
    )


def _own_rest_until(node: Node, asn: int) -> int | None:
    """Until which slot a node only follows its table, if all its windows go well; None if it is not at rest.

    That is when it would ask for its lease, which each beat puts off.
    """
    is_busy = node.pending or node.hellos.due_asn is not None or (node.survey and node.survey.end_asn > asn)
    return (
        node.hellos.alarm_asn if not is_busy and node.transport and node.transport.is_at_rest(asn) else None
    )


def at_rest_until(world: World, cycle: Cycle) -> int | None:
    """The slot until which all nodes that run stay at rest without another beat, if all are at rest now."""
    until_asn = wire.LAST_ASN
    for node in world.nodes:
        if node.synced:
            if (own_asn := _own_rest_until(node, cycle.start_asn - cycle.origin_asn)) is None:
                return None
            until_asn = min(until_asn, own_asn)
    return cycle.origin_asn + until_asn


def resting_tables(world: World, cycle: Cycle) -> dict[NodeIndex, Table] | None:
    """The tables of the nodes that run, if all are at rest on one plan and no other node can hear them."""
    mesh, tsch = world.mesh, world.mesh.stack.tsch
    if at_rest_until(world, cycle) is None:
        return None
    tables = {index: node.active for index, node in enumerate(world.nodes) if node.synced and node.active}
    plans = {
        (world.clocks.origin_asn[index], table.epoch, table.plan, table.timetable and table.timetable.cycles)
        for index, table in tables.items()
    }
    is_sending = any(
        queue.frames
        for index in tables
        for queue in tsch.nodes[index].queues.values()
        if queue.neighbour >= 0
    )
    scanning = node_set(index for index, scans in enumerate(tsch.scanning) if scans)
    is_overheard = scanning and any(
        mesh.medium.links_on(channel).reach[index] & scanning
        for channel in mesh.stack.schedule.hopping
        for index in tables
    )
    return tables if len(plans) == 1 and not (is_sending or is_overheard) else None


class Rest:
    """What holds until the network is disturbed, or a node has another table."""

    def __init__(self, world: World, tables: dict[NodeIndex, Table]) -> None:
        self._world, self._tables = world, tables
        self.nodes = list(tables)
        self.windows: WindowSetup = window_setup(world, self.nodes)
        self.reads: Reads | None = None
        self._recorded: Cycle | None = None

    def is_on(self, tables: dict[NodeIndex, Table]) -> bool:
        return tables.keys() == self._tables.keys() and all(self._tables[i] is t for i, t in tables.items())

    def record_reads(self, cycle: Cycle) -> None:
        """Of this cycle, which is played slot by slot."""
        self._recorded, self._world.cells.played = cycle, []

    def end_recording(self, next_cycle: Cycle) -> None:
        """Keep what was recorded if that was the cycle before, and nothing failed in it."""
        world, recorded, played = self._world, self._recorded, self._world.cells.played
        self._recorded = world.cells.played = None
        is_whole = recorded is not None and recorded.end_asn == next_cycle.start_asn
        if recorded and is_whole and played is not None and all(cell.is_flawless for cell in played):
            mesh, is_virtual = world.mesh, world.setup.reading.virtual
            self.reads = Reads(played, recorded.first_planned_asn, mesh.slot_us, mesh.roots, is_virtual)
