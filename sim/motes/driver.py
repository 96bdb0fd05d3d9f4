"""Joining a controller to the root mote's serial port."""

from collections.abc import Callable

from ...wire import control as wire
from ..account.timeline import Timeline
from ..core.addresses import NodeIndex
from ..driver import Driver
from ..environment.tag_physics import ReadFailure
from .world import MoteWorld

_LONGEST_LINE_BYTES = 4 * wire.MAX_BYTES  # chosen, with room to spare for a message as text
_CLOCK_KIND = wire.emit(wire.Message(0, 0, 0, wire.Clock(slot_us=0)))[:1]
"""The root's clocks are most of its lines, and a simulation knows the slot without them."""


class MoteDriver(Driver):
    def __init__(self, world: MoteWorld, timeline: Timeline) -> None:
        self._world, slot_us = world, world.slot_us
        # A root begins slot 0 one slot after its boot. A period that lacks only that slot counts as whole.
        end_asn = (world.end_us - max(world.origin_us - slot_us, 0)) // slot_us
        super().__init__(world.setup, world.layout, end_asn, timeline, world.trace)
        self._unfinished_line = b""
        world.on_output, world.on_root_start = self._on_output, self._on_root_start
        world.tags.on_read, world.tags.on_sense = self._on_read, self._on_sense
        world.on_restart, world.on_change = self.account.lose_power, self._on_tag_change
        self._start()

    @property
    def asn(self) -> int:
        return self._world.asn

    def _at_slot(self, asn: int, action: Callable[[], object]) -> None:
        self._world.at_slot(asn, action)

    def _send(self, messages: list[bytes]) -> None:
        lines = "".join(f"{wire.to_line(data)}\n" for data in messages)
        self._world.serial_write(self._world.root, lines.encode())

    def _alive(self, node: NodeIndex) -> bool:
        return self._world.fleet.motes[node].alive

    def _synced(self, node: NodeIndex) -> bool:
        return bool(self._world.fleet.motes[node].state.synced)

    def _on_root_start(self, origin_asn: int) -> None:
        self._unfinished_line = b""
        self._restart_controller(origin_asn)

    def _on_output(self, index: NodeIndex, output: bytes) -> None:
        if index == self._world.root:
            *lines, rest = (self._unfinished_line + output).split(b"\n")
            self._unfinished_line = rest[-_LONGEST_LINE_BYTES:]
            for line in lines:
                if (data := wire.from_line(line.decode("latin-1"))) and not data.startswith(_CLOCK_KIND):
                    self._receive(data)

    def _on_sense(self, host: NodeIndex, tag: int, strength_dbm: int) -> None:
        failure = None if strength_dbm >= self.plan.floor_dbm else ReadFailure.NO_CARRIER
        self._on_read(host, tag, failure)
