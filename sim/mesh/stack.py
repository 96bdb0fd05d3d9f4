"""The modelled nodes' network stack: builds TSCH, its schedule and RPL, and joins them.

The layers do not know each other. Each is given small protocols, whose other ends are in this package:

    Layer           Protocol                     Other end     About
    Tsch            tsch.state.Upper             Forwarder     frames received, sent and lost
                    tsch.state.BeaconEvents      Association   scanning, and beacons received
    Sync            tsch.sync.SyncEvents         OrphanWatch   when to send beacons; loss of the time source
    Router, Routes  rpl.context.PacketService    Forwarder     sending
                    rpl.context.RoutingEvents    Family        parents, children and descendants
    Schedule        schedules.view.SixpService   Forwarder     6P messages

No layer calls a protocol before the first node boots. The schedule, which may be a user's, is built first,
from a `MeshView` that is complete.
"""

from collections.abc import Sequence

from simpy import Environment

from ...common.plugins import is_plugin
from ...wire.sizes import MAX_SOURCE_ROUTE
from ..core.addresses import NodeIndex
from ..core.streams import first_key, stream
from ..core.tracing import TracePoints
from ..environment.medium import Medium
from ..rpl.context import RplContext
from ..rpl.forming import Forming
from ..rpl.own_router import OwnRouter
from ..rpl.profiles import FORMING, PROFILES, find_objective
from ..rpl.router import Router
from ..rpl.routes import MAX_HOPS, NonStoring, PlannedRoutes, Storing
from ..schedules import MeshView, build_schedule
from ..settings import RplSettings, TschSettings
from ..tsch.slots import Tsch
from ..tsch.sync import Sync
from .association import Association
from .capacity import deepest_hops
from .family import Family
from .forwarding import Forwarder
from .layers import Layers
from .orphans import OrphanWatch
from .states import Application, NodeStates
from .steering import STEERED_RPL, STEERED_TSCH, steer_parent, steer_time


class Stack(NodeStates):
    def __init__(
        self,
        env: Environment,
        medium: Medium,
        tsch: TschSettings,
        rpl: RplSettings,
        uplink_load: Sequence[float],
        seed: int,
        application: Application,
        trace: TracePoints,
    ) -> None:
        network = medium.network
        super().__init__(env, network, trace)
        random = stream(seed, "schedule")
        self.schedule = schedule = build_schedule(
            MeshView(env, network, self.roots, medium, tsch, rpl, uplink_load, random, self.parents, trace)
        )
        if schedule.steered:
            if is_plugin(rpl.objective):
                application.warn(
                    "rpl.objective has no effect, since the controller chooses the parents under the planned "
                    "schedule. Set tsch.schedule to another."
                )
            tsch, rpl = tsch.model_copy(update=STEERED_TSCH), RplSettings(**STEERED_RPL).resolved()

        self._association = association = Association(self, application)
        orphans = OrphanWatch(self, application, association, medium.links_on(schedule.hopping[0]))
        family = Family(self, application, orphans)
        self.forwarder = forwarder = Forwarder(self, application, family)
        self.fates, self.packet_log = forwarder.fates, forwarder.packet_log

        backoff_key = first_key(stream(seed, "backoff"))
        self.tsch = Tsch(env, tsch, medium, schedule, forwarder, association, backoff_key, trace)
        nodes, clocks = self.tsch.nodes, self.tsch.clocks
        crystals, beacons = stream(seed, "clocks"), stream(seed, "beacons")
        for node in range(len(nodes)):
            clocks.drifts[node] = crystals.uniform(-1, 1) * tsch.drift_ppm / 1e6
        for root in self.roots:  # the backbone that joins the roots gives them one clock
            clocks.drifts[root] = clocks.drifts[network.roots[0]]
        keys = stream(seed, "beacons", 1)
        self.syncs = syncs = [
            Sync(
                env, tsch, schedule.hopping, node, clocks, self.tsch.queues, orphans, beacons, first_key(keys)
            )
            for node in nodes
        ]

        profile = FORMING if schedule.steered else PROFILES[str(rpl.profile)]
        self.rpl_settings = rpl
        """As they apply: resolved and, under a steered schedule, the ready images'."""
        self.objective = Forming() if schedule.steered else find_objective(rpl, profile)
        context = RplContext(
            env,
            rpl,
            profile,
            self.objective,
            stream(seed, "rpl"),
            packets=forwarder,
            events=family,
            ids=network.ids,
            battery=application.battery,
            queue=lambda node: nodes[node].buffered,
        )
        router = OwnRouter if is_plugin(rpl.objective) else Router
        self.routers = [router(context, node, node in self.roots) for node in range(len(nodes))]
        self.storing = rpl.mode == "storing"
        mode = PlannedRoutes if schedule.steered else Storing if self.storing else NonStoring
        self.routes = mode(context, self.routers)
        if not schedule.steered and (warning := self._too_deep(deepest_hops(medium, schedule.hopping[0]))):
            application.warn(warning)

        self._layers = Layers(self, tsch, schedule, self.tsch, syncs, self.routers, self.routes)
        for junction in (association, orphans, family, forwarder):
            junction.start(self._layers)
        schedule.start(forwarder)

    def synced(self, node: NodeIndex) -> bool:
        return self.running[node]

    def boot(self, node: NodeIndex) -> None:
        self._association.boot(node)

    def kill(self, node: NodeIndex) -> None:
        self._association.kill(node)

    def desynchronise(self, node: NodeIndex) -> None:
        self._association.desynchronise(node)

    def refresh(self, node: NodeIndex) -> None:
        """Take up whatever the schedule has changed for `node`, and for others."""
        self._layers.refresh(node)

    def steer(
        self, node: NodeIndex, parent: int | None, time_source: int | None, beacon_us: int, keeps_alive: bool
    ) -> None:
        """Under a steered schedule, choose a node's parent and time source. Without a `parent`, RPL runs."""
        steer_parent(self._layers, node, parent)
        steer_time(self._layers, node, time_source, beacon_us, keeps_alive)
        self.refresh(node)

    def _too_deep(self, hops: int) -> str | None:
        if hops <= (most := MAX_HOPS if self.storing else MAX_SOURCE_ROUTE + 1):
            return None
        remedy = "Add roots." if self.storing else "Use RPL Classic in storing mode, or add roots."
        return f"Some nodes are {hops} hops from a root, and routes reach only {most}. {remedy}"
