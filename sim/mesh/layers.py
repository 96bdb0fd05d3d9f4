"""The layers of every node, once they are built, and the base of the parts that join them."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...control.record import Cause
from ..core.addresses import NodeIndex
from ..core.packet import NOBODY
from ..rpl.router import Router
from ..rpl.routes import Routes
from ..schedules import Schedule
from ..schedules.cells import listening_share
from ..settings import TschSettings
from ..tsch.slots import Tsch
from ..tsch.sync import Sync
from .states import Application, NodeStates


@dataclass(frozen=True, slots=True)
class Layers:
    states: NodeStates
    settings: TschSettings
    schedule: Schedule
    tsch: Tsch
    syncs: Sequence[Sync]
    routers: Sequence[Router]
    routes: Routes

    def refresh(self, node: NodeIndex) -> None:
        """Take up whatever the schedule has changed for `node`, and for others."""
        changed, share = self.schedule.changed, self.tsch.idle_us / self.settings.slot_us
        while changed:
            if self.states.running[other := changed.pop()]:
                rate = share * listening_share(self.schedule.slotframes, other)
                self.tsch.time.set_rate(other, Cause.IDLE, rate, int(self.states.env.now))
        if not self.schedule.has_fixed_lanes:
            self.tsch.queues.refresh(self.tsch.nodes[node])

    def follow(self, node: NodeIndex, source: int) -> None:
        """Make `source`, which may be `NOBODY`, the node's time source."""
        sources = self.tsch.clocks.time_sources
        old, sources[node] = sources[node], source
        if source not in (NOBODY, old):
            self.schedule.time_source_changed(node, None if old == NOBODY else old, source)


class Junction:
    """The other end of a layer's protocol. The layers are built with it, and it gets them in `start`."""

    _layers: Layers

    def __init__(self, states: NodeStates, application: Application) -> None:
        self._states, self._application = states, application
        self._env, self._trace = states.env, states.trace

    def start(self, layers: Layers) -> None:
        """The layers are built, and no node has booted yet."""
        self._layers = layers
