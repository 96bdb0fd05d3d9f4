"""`control.mode: oracle`: the controller is handed the true links, and the nodes their tables, for free."""

from collections.abc import Mapping

from ...control.config import Config
from ...control.controller import Controller
from ...control.controller.oracle import Oracle
from ...control.node import Hop, Route
from ...control.planner.links import LinkTable
from ...network import Network
from ...wire import control as wire
from ..core.addresses import NodeIndex, address_of
from ..environment.tag_events import TagChange
from .driver import ModelDriver
from .foresight import true_links
from .world import World


class OracleWorld(World):
    """Its nodes send readings, and pass floods and beats on. Their hellos are answered at once, for free."""

    def _route(self, index: NodeIndex, route: Route | Hop, data: bytes) -> None:
        if route is Route.SERIAL:
            greeting = wire.Message(address_of(index), 1, self.clocks.asn(index) + 1, wire.Query(0, 0))
            self.nodes[index].receive(wire.emit(greeting), self.clocks.asn(index))
        elif route in (Route.NEIGHBOURS, Route.PARENT) or wire.body_type(data) is wire.Batch:
            super()._route(index, route, data)


class OracleDriver(ModelDriver):
    """Schedules at the start, and again between two periods if links or tags have changed."""

    def _new_controller(
        self, config: Config, hosts: Mapping[str, str], previous: Controller | Oracle | None
    ) -> Oracle:
        self._oracle = Oracle(config, hosts, self._solve)
        return self._oracle

    def _start(self) -> None:
        self._mesh.on_links = self._on_links
        self._reschedule(self._setup.network)
        super()._start()

    def _prepare_period(self) -> None:
        rotates = self._setup.scheduling.objective == "lifetime" and self.asn >= self._rotate_asn
        if self._changed or rotates:
            self._reschedule(self._mesh.network_now(self._setup.carrier.channel))

    def _restart_controller(self, origin_asn: int) -> None:
        super()._restart_controller(origin_asn)
        self._reschedule(self._mesh.network_now(self._setup.carrier.channel))
        self._book_poll()

    def _reschedule(self, network: Network) -> None:
        self.fast_forward.disturb()
        links = true_links(self._mesh) if self.world.layout.planned else LinkTable({}, ())
        self._oracle.reschedule(network, links, self.asn - self._origin_asn)
        self._note_schedule()
        self._changed = False
        self._rotate_asn = max(self.asn, self.plan.start) + (self._oracle.config.survey_period_slots or 0)
        for index in range(len(self.world.nodes)):
            self._install(index)

    def _install(self, index: NodeIndex) -> None:
        if self.world.clocks.origin_asn[index] == self._origin_asn:
            self.world.nodes[index].install(self._oracle.table(address_of(index)))
            self.world.dispatch(index)

    def _on_sync(self, node: NodeIndex) -> None:
        super()._on_sync(node)
        self._install(node)

    def _on_links(self) -> None:
        # With `trace_share` the schedule was chosen for the whole trace, so it is left to stand.
        self._changed |= self._setup.scheduling.trace_share is None

    def _on_tag_change(self, change: TagChange) -> None:
        super()._on_tag_change(change)
        self._changed = True
