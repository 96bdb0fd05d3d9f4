"""Passing over the cycles in which a planned network only sleeps, reads and reports.

A node *at rest* follows its table and nothing else, and a cycle in which every window goes well leaves it as
it was, but for a new lease. Most of a long run is such cycles. They need no node's own logic, only the
medium's:

    slot by slot ---- a cycle begins with every node at rest ----> fast-forward
         ^                                                              |
         +---- a window fails, a beat has news, an event comes, or a tracer wants to see ----+

Each cycle is then drawn ahead as a `Script`, in compiled code. The controller gets the roots' messages at
their times as ever, and radio time is charged from the script whenever somebody looks. The nodes are not
told, unless the script is cut short. Then they are taken through its cycle so far, and go on slot by slot.

Nothing is approximated. A script makes the same keyed draws as `WindowCells` would, and a test holds a run to
the same results with and without it. A run with the nodes' own traffic, fading, moving nodes, a link trace or
tags that harvest is never fast-forwarded.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ....control import slots
from ....control.node import Table
from ....wire import control as wire
from ...core.addresses import NodeIndex
from ...core.timer import Timer, microseconds
from ...core.tracing import POINTS, ROW_POINTS
from ..calendar import Turn
from ..tag_cells import PlayedCell
from ..world import World
from .beacons import Beacons
from .reads import Reads
from .script import Cycle, Script, Step
from .windows import PLAIN_BEAT, Sleepers, draw_windows, sleepers_of

_NO_READS = np.zeros((0, 2), np.int64)


def may_rest(world: World) -> bool:
    """Whether this network's cycles can ever be as alike as a script needs."""
    setup = world.setup
    is_changeable = setup.mobility or setup.network.trace or world.mesh.medium.fading_db
    has_uneven_reads = setup.reading.harvest_uw is not None or setup.reading.pause_periods
    return world.layout.planned and not (is_changeable or has_uneven_reads or setup.traffic)


class FastForward:
    """Give it each of the controller's messages with `takes`, and call `disturb` before any event."""

    def __init__(self, world: World) -> None:
        self._world, self._mesh = world, world.mesh
        self.cycles = 0
        """How many have been passed over whole."""
        self._timer = Timer(world.mesh.env, self._step, Turn.FAST_FORWARD)
        self._steps: Iterator[Step] = iter(())
        self._next_step: Callable[[], object] = self._begin_cycle
        self._has_plain_beat = False  # whether the controller's last message was one
        # These hold until the network is disturbed, or a node has another table.
        self._tables: dict[NodeIndex, Table] = {}
        self._sleepers: Sleepers | None = None
        self._reads: Reads | None = None
        self._recorded: Cycle | None = None  # the one whose tag cells are being recorded
        # These exist while it runs.
        self._script: Script | None = None
        self._beacons: Beacons | None = None
        self._untold: Script | None = None  # the last whole one, until the nodes have had its last beat
        self._rest_until_asn = 0
        if may_rest(world):
            self._mesh.settle_accounts = self._charge
            self._timer.start(0)
            for event in world.setup.events:
                Timer(world.mesh.env, self.disturb, Turn.BEFORE_EVENTS).start(microseconds(event.at_s))

    def takes(self, data: bytes) -> bool:
        """Whether a message for the roots goes into the script, and must not be sent."""
        beat = wire.parse(data).body if wire.body_type(data) is wire.Beat else None
        self._has_plain_beat = isinstance(beat, wire.Beat) and beat._replace(lease=0, period=0) == PLAIN_BEAT
        if (script := self._script) is None:
            return False
        if self._has_plain_beat and self._mesh.asn <= script.cycle.last_beat_asn:
            script.beats.append((self._mesh.asn, data))
            return True
        self._cut_short()
        return False

    def disturb(self) -> None:
        """Something is about to happen to a node, a link or a tag."""
        if self._script:
            self._cut_short()
        self._tables, self._recorded, self._world.cells.played = {}, None, None

    def _charge(self) -> None:
        if self._script:
            self._script.charge(int(self._mesh.env.now))

    def _step(self) -> None:
        self._next_step()

    def _at(self, time_us: int, step: Callable[[], object]) -> None:
        self._next_step = step
        self._timer.start(time_us - self._mesh.env.now)

    def _begin_cycle(self) -> None:
        """Slot by slot, as a cycle begins: see whether it can be passed over."""
        played, self._world.cells.played = self._world.cells.played, None
        recorded, self._recorded = self._recorded, None
        cycle = self._cycle_now()
        if cycle is None:
            self._at(
                int(self._mesh.env.now) + microseconds(self._world.setup.reading.period_s), self._begin_cycle
            )
            return
        self._at(cycle.end_asn * self._mesh.slot_us, self._begin_cycle)
        is_start = cycle.start_asn * self._mesh.slot_us == self._mesh.env.now
        if not (is_start and self._has_plain_beat and self._find_sleepers(cycle)):
            return
        if recorded and played is not None and self._sleepers:
            self._keep_reads(played, recorded)
        if cycle.period is not None and self._reads is None and self._is_undisturbed(cycle):
            self._sleepers = self._sleepers or sleepers_of(self._world, list(self._tables))
            self._recorded, self._world.cells.played = cycle, []
        elif self._can_pass_over(cycle):
            self._world.suspend()
            self._beacons = Beacons(self._mesh, list(self._tables))
            self._pass_over(cycle)

    def _cycle_now(self) -> Cycle | None:
        """By the table of a root, if one has any."""
        world = self._world
        root = next((root for root in self._mesh.network.roots if world.nodes[root].active), None)
        if root is None or (table := world.nodes[root].active) is None or table.timetable is None:
            return None
        origin, plan = world.clocks.origin_asn[root], table.plan
        start, end = slots.cycle_at(plan, table.timetable.cycles, self._mesh.asn - origin)
        period, into_period = divmod(start - plan.start, plan.period)
        is_due = world.cells.end_asn is None or origin + start < world.cells.end_asn
        beats = [window.start for window in table.windows if window.kind is wire.WindowKind.SEND_BEAT]
        return Cycle(
            origin + start,
            origin + slots.planned_asn(start, 0),
            origin + slots.planned_asn(start, max(beats, default=0)),
            origin + end,
            period if period >= 0 and not into_period and is_due else None,
            origin,
            table.epoch,
        )

    def _find_sleepers(self, cycle: Cycle) -> bool:
        """Whether every node that runs is at rest on the same plan, and no other can hear them."""
        world, mesh, tables = self._world, self._mesh, {}
        self._note_rest(cycle.start_asn, cycle.origin_asn)
        if not self._rest_until_asn:
            return False
        for index, node in enumerate(world.nodes):
            if node.synced and node.active:
                tables[index] = node.active
                queues = mesh.stack.tsch.nodes[index].queues.values()
                is_sending = any(queue.frames for queue in queues if queue.neighbour >= 0)
                if is_sending or world.clocks.origin_asn[index] != cycle.origin_asn:
                    return False
        if len({(t.epoch, t.plan, t.timetable and t.timetable.cycles) for t in tables.values()}) > 1:
            return False
        for channel in mesh.stack.schedule.hopping if mesh.stack.tsch.scanning else ():
            reach = mesh.medium.links_on(channel).reach
            if any(reach[index] & mesh.stack.tsch.scanning for index in tables):
                return False
        if tables.keys() != self._tables.keys() or any(self._tables[i] is not t for i, t in tables.items()):
            self._tables, self._sleepers, self._reads = tables, None, None
        return True

    def _note_rest(self, asn: int, origin_asn: int) -> None:
        """Find the slot until which all nodes stay at rest without a beat. It is 0 if one is not at rest."""
        until_asn = wire.LAST_ASN
        for node in self._world.nodes:
            if node.synced and not (until_asn := min(until_asn, node.at_rest_until(asn - origin_asn))):
                break
        self._rest_until_asn = until_asn and origin_asn + until_asn

    def _keep_reads(self, played: list[PlayedCell], recorded: Cycle) -> None:
        if all(cell.is_flawless for cell in played):
            mesh, is_virtual = self._mesh, self._world.setup.reading.virtual
            self._reads = Reads(played, recorded.first_planned_asn, mesh.slot_us, mesh.roots, is_virtual)

    def _is_undisturbed(self, cycle: Cycle) -> bool:
        span_us = cycle.start_asn * self._mesh.slot_us, cycle.end_asn * self._mesh.slot_us
        return not any(source.may_be_on(*span_us) for source in self._mesh.medium.outsiders)

    def _can_pass_over(self, cycle: Cycle) -> bool:
        mesh, reads = self._mesh, self._reads
        if self._rest_until_asn <= cycle.end_asn or not self._is_undisturbed(cycle):
            return False
        for point in POINTS[len(ROW_POINTS) :]:
            for from_us, until_us in mesh.trace.windows_us(point):
                if from_us < cycle.end_asn * mesh.slot_us and cycle.start_asn * mesh.slot_us < until_us:
                    return False
        if cycle.period is None:
            return True
        return reads is not None and reads.are_in_time(self._world.clocks, cycle.first_planned_asn)

    def _pass_over(self, cycle: Cycle) -> None:
        assert self._beacons
        world, reads = self._world, None if cycle.period is None else self._reads
        self._sleepers = self._sleepers or sleepers_of(world, list(self._tables))
        carried = reads.carried if reads else _NO_READS
        windows = draw_windows(self._sleepers, cycle.first_planned_asn, world.clocks.offsets_us, carried)
        beacons = self._beacons.draw(cycle.start_asn, cycle.end_asn)
        self._script = Script(world, cycle, windows, beacons, reads)
        self._steps = self._script.steps()
        self._await_step()

    def _await_step(self) -> None:
        assert self._script
        time_us, step = next(self._steps, (self._script.end_us, None))
        self._at(time_us, self._end_cycle if step is None else partial(self._take_step, step))

    def _take_step(self, step: Callable[[], object]) -> None:
        step()
        self._await_step()

    def _end_cycle(self) -> None:
        script, following = self._script, self._cycle_now()
        assert script
        assert following
        if script.windows.failed_asn or not self._has_acknowledged(script):
            self._cut_short()
            return
        self._charge()
        self._world.clocks.offsets_us[:] = script.windows.offsets_us
        self._script, self._untold = None, script
        self.cycles += 1
        if self._rest_until_asn <= following.end_asn:
            self._tell_last_beat()
            self._note_rest(following.start_asn, following.origin_asn)
        if self._can_pass_over(following):
            self._pass_over(following)
        else:
            self._tell_last_beat()
            self._resume(following.start_asn)

    def _has_acknowledged(self, script: Script) -> bool:
        """Whether the cycle's last beat was new, and has let the nodes drop its readings."""
        if not script.beats:
            return False
        beat, period = wire.parse(script.beats[-1][1]).body, script.cycle.period
        return period is None or (isinstance(beat, wire.Beat) and beat.period == period & 0xFFFF)

    def _tell_last_beat(self) -> None:
        """That is all that the nodes need of the cycles that went well."""
        script, self._untold = self._untold, None
        if script is None:
            return
        (sent_asn, beat), origin = script.beats[-1], script.cycle.origin_asn
        script.give_roots(sent_asn, beat)
        heard_asns = script.windows.beat_asns.tolist()
        for index, table in self._tables.items():
            node = self._world.nodes[index]
            assert node.transport
            if table.timetable and table.timetable.parent:
                node.receive(beat, heard_asns[index] - origin, sender=table.timetable.parent)
            node.transport.skip_children(script.cycle.end_asn - origin)

    def _cut_short(self) -> None:
        script, self._script = self._script, None
        assert script
        self._tell_last_beat()
        script.tell_nodes(int(self._mesh.env.now))
        self._resume(min(self._mesh.asn + 1, script.cycle.end_asn))

    def _resume(self, beacons_end_asn: int) -> None:
        assert self._beacons
        self._beacons.hand_back(beacons_end_asn)
        self._world.resume()
        self._at(int(self._mesh.env.now), self._begin_cycle)
