"""Joining a controller to the modelled network."""

from collections.abc import Callable

from ..core.addresses import Address, NodeIndex
from ..driver import Driver
from ..settings import Event
from .fast_forward import FastForward
from .world import World


class ModelDriver(Driver):
    def __init__(self, world: World) -> None:
        self.world, self._mesh = world, world.mesh
        end_asn = world.mesh.end_us // world.mesh.slot_us
        super().__init__(world.setup, world.layout, end_asn, world.mesh.timeline, world.mesh.trace)
        # Reads that are not due would only skew the energy.
        world.cells.end_asn = self.reads_end_asn
        world.cells.on_read, world.on_output = self._on_read, self._on_output
        world.on_restart, world.on_change = self.account.lose_power, self._on_tag_change
        world.on_sync = self._on_sync
        world.mesh.on_event = self._on_event
        self.fast_forward = FastForward(world)
        self._start()

    @property
    def asn(self) -> int:
        return self._mesh.asn

    def _at_slot(self, asn: int, action: Callable[[], object]) -> None:
        self._mesh.at(asn * self._mesh.slot_us, action)

    def _send(self, messages: list[bytes]) -> None:
        for data in messages:
            if not self.fast_forward.takes(data):
                self.world.send(data)

    def _on_event(self, event: Event) -> None:
        self.fast_forward.disturb()
        self._witness.add_event(event)

    def _alive(self, node: NodeIndex) -> bool:
        return self._mesh.alive(node)

    def _synced(self, node: NodeIndex) -> bool:
        return self.world.nodes[node].synced

    def _on_output(self, address: Address, serial: bool, data: bytes) -> None:
        if not serial:
            self._receive(data)

    def _on_sync(self, node: NodeIndex) -> None:
        if (
            node in self._mesh.roots
            and (origin_asn := self.world.clocks.origin_asn[node]) != self._origin_asn
        ):
            self._restart_controller(origin_asn)
