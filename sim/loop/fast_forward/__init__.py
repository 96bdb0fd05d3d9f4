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

A script makes the same keyed draws as `WindowCells` would, and a test holds a run to the same results with
and without it. Only radio time that is looked at in the middle of a tag cell differs, by that cell. `rest.py`
says which networks can be at rest. A cycle with outside interference is played slot by slot too.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ....wire import control as wire
from ...core.timer import SECOND_US, Timer, microseconds
from ..calendar import Turn
from ..world import World
from .beacons import Beacons
from .rest import Cycle, Rest, at_rest_until, cycle_now, may_rest, resting_tables
from .script import Script, Step
from .windows import PLAIN_BEAT, draw_windows

_NO_READS = np.zeros((0, 2), np.int64)
_PLAN_CHECK_US = 5 * SECOND_US  # chosen: how often to look whether the roots have tables yet


class FastForward:
    """Give it each of the controller's messages with `takes`, and call `disturb` before any event."""

    def __init__(self, world: World) -> None:
        self._world, self._mesh = world, world.mesh
        self.cycles = 0
        """How many have been passed over whole."""
        self._timer = Timer(world.mesh.env, lambda: self._next_step(), Turn.FAST_FORWARD)
        self._next_step: Callable[[], object] = self._begin_cycle
        self._has_plain_beat = False  # whether the controller's last message was one
        self._rest: Rest | None = None
        # These exist while it runs.
        self._script: Script | None = None
        self._steps: Iterator[Step] = iter(())
        self._beacons: Beacons | None = None
        self._untold: Script | None = None  # the last whole one, until the nodes have had its last beat
        self._rest_until_asn = 0  # by when they need one
        if may_rest(world):
            self._mesh.in_arrears.append(self._charge)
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
        self._rest = self._world.cells.played = None

    def _charge(self) -> None:
        if self._script:
            self._script.charge(int(self._mesh.env.now))

    def _at(self, time_us: int, step: Callable[[], object]) -> None:
        self._next_step = step
        self._timer.start(time_us - self._mesh.env.now)

    def _begin_cycle(self) -> None:
        """While the run goes slot by slot: see whether a cycle begins that can be passed over."""
        world, now_us = self._world, int(self._mesh.env.now)
        if (cycle := cycle_now(world)) is None:
            self._at(now_us + _PLAN_CHECK_US, self._begin_cycle)
            return
        self._at(cycle.end_asn * self._mesh.slot_us, self._begin_cycle)
        is_start = cycle.start_asn * self._mesh.slot_us == now_us
        if not (is_start and self._has_plain_beat and (tables := resting_tables(world, cycle))):
            world.cells.played = None
            return
        if not (self._rest and self._rest.is_on(tables)):
            self._rest = Rest(world, tables)
        rest, self._rest_until_asn = self._rest, at_rest_until(world, cycle) or 0
        rest.end_recording(cycle)
        if cycle.period is not None and rest.reads is None and not self._has_interference(cycle):
            rest.record_reads(cycle)
        elif self._can_pass_over(cycle, rest):
            world.suspend()
            self._beacons = Beacons(self._mesh, rest.nodes)
            self._pass_over(cycle, rest)

    def _has_interference(self, cycle: Cycle) -> bool:
        span_us = cycle.start_asn * self._mesh.slot_us, cycle.end_asn * self._mesh.slot_us
        return any(source.may_be_on(*span_us) for source in self._mesh.medium.outsiders)

    def _can_pass_over(self, cycle: Cycle, rest: Rest) -> bool:
        slot_us = self._mesh.slot_us
        is_traced = self._mesh.trace.wants_slots(cycle.start_asn * slot_us, cycle.end_asn * slot_us)
        if is_traced or self._has_interference(cycle) or self._rest_until_asn <= cycle.end_asn:
            return False
        if cycle.period is None:
            return True
        return rest.reads is not None and rest.reads.are_in_time(self._world.clocks, cycle.first_planned_asn)

    def _pass_over(self, cycle: Cycle, rest: Rest) -> None:
        assert self._beacons
        world, reads = self._world, None if cycle.period is None else rest.reads
        carried = reads.carried if reads else _NO_READS
        windows = draw_windows(rest.windows, cycle.first_planned_asn, world.clocks.offsets_us, carried)
        self._script = Script(
            world, cycle, windows, self._beacons.draw(cycle.start_asn, cycle.end_asn), reads
        )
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
        world, script, rest, following = self._world, self._script, self._rest, cycle_now(self._world)
        if not (script and rest and following and script.has_acknowledged()) or script.windows.failed_asn:
            self._cut_short()
            return
        self._charge()
        world.clocks.offsets_us[:] = script.windows.offsets_us
        self._script, self._untold = None, script
        self.cycles += 1
        if self._rest_until_asn <= following.end_asn:
            self._tell_last_beat()
            self._rest_until_asn = at_rest_until(world, following) or 0
        if self._can_pass_over(following, rest):
            self._pass_over(following, rest)
        else:
            self._tell_last_beat()
            self._resume()

    def _tell_last_beat(self) -> None:
        if self._untold:
            self._untold.tell_last_beat()
            self._untold = None

    def _cut_short(self) -> None:
        script, self._script = self._script, None
        assert script
        self._tell_last_beat()
        script.tell_nodes(int(self._mesh.env.now))
        self._resume()

    def _resume(self) -> None:
        assert self._beacons
        self._beacons.hand_back()
        self._world.resume()
        self._at(int(self._mesh.env.now), self._begin_cycle)
