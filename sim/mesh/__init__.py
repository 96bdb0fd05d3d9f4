"""The modelled TSCH/RPL network, seen from above. Nodes are indices, and time is in microseconds."""

import logging
import math
from collections.abc import Callable, Iterable, Sequence, Sized
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray
from simpy import Environment

from ...common.limits import check_limit
from ...control.record import Cause, Record
from ...network import Network
from ..account.diagnosis import keepalive_advice
from ..account.record import NetworkFacts, build_record
from ..account.timeline import SteadyState, Timeline, network_timeline
from ..core.addresses import NodeIndex
from ..core.nodesets import node_set
from ..core.packet import BROADCAST, Kind, Packet
from ..core.timer import SECOND_US, call_at, microseconds
from ..core.tracing import TracePoints
from ..environment.events import Events
from ..environment.medium import Medium, outsiders
from ..environment.mobility import start_mobility
from ..environment.traffic import Flow, TrafficSource, find_flows
from ..rpl.routes import MAX_HOPS
from ..schedules.cells import longest_clear_run
from ..settings import Event, Interferer, Mobility, RplSettings, TrafficSettings, TschSettings
from .batteries import Charge, RunningBatteries
from .capacity import most_per_s, overload, root_load_per_s
from .stack import Stack
from .states import Application, State
from .udp import Transport

MAX_SIMULATED_NODES = 20_000
_CAUSES = tuple(Cause)
"""To refuse any other number, which compiled code would take as an index."""

log = logging.getLogger(__name__)


class Mesh:
    """The TSCH/RPL network without tags. Every node boots at time zero.

    Assign the `on_` callbacks, run `env` until `end_us`, and call `record` for the result. Nodes are indices
    into `network.ids`.

    Args:
        env: A SimPy environment at time zero. It counts microseconds.
        network: The nodes, their links and the roots.
        duration_s: The length of the run.
        tsch, rpl, traffic, events, interference, mobility: As in a scenario. Without `traffic`, none is sent.
        floor_m: The scenario's `floor.size_m`.
        seed: Decides every random draw.
        uplink_load: The frames a second that each node will send up besides `traffic`, to size its cells by.
        steady_from_s: From when radio time counts as steady; by default the middle of the run.
        tracers: Objects with a method `on_POINT` for each trace point that they subscribe to.
        charge: What the batteries hold. Without it they never run down.

    Attributes:
        on_receive: Called with a node and the `Packet` of a datagram that has reached it.
        on_drop: Called with a node, the `Packet` of a datagram that was lost there, and the reason.
        on_state: Called with a node and its new `State`.
        on_beacon: Called with a synchronised node and the sender of a beacon that it had a use for.
        on_links: Called when a link has changed, or a node has died or rebooted.
        on_event: Called with each `Event` that `events` did not list, such as a battery's end.
        in_arrears: Each is called before radio time or frames are counted, to charge what it still owes.

    Raises:
        InputError: A setting does not suit the network, or the network has too many nodes.

    Example:
        env = simpy.Environment()
        mesh = Mesh(env, grid_network(3, 3, 30), 600, traffic=TrafficSettings(start_s=300))
        env.run(until=mesh.end_us)
        print(mesh.record().packets)
    """

    def __init__(
        self,
        env: Environment,
        network: Network,
        duration_s: float,
        tsch: TschSettings | None = None,
        rpl: RplSettings | None = None,
        traffic: TrafficSettings | Sequence[TrafficSettings] | None = None,
        *,
        events: Sequence[Event] = (),
        interference: Sequence[Interferer] = (),
        mobility: Mobility = None,
        floor_m: tuple[float, float] | None = None,
        seed: int = 1,
        uplink_load: Iterable[float] | None = None,
        steady_from_s: float | None = None,
        tracers: Iterable[object] = (),
        charge: Charge | None = None,
    ) -> None:
        check_limit("simulated nodes", len(network), MAX_SIMULATED_NODES)
        self.env = env
        self.network = network
        self.trace = TracePoints(env, network.ids, tracers)
        self.roots = frozenset(network.roots)
        self.tsch_settings = tsch or TschSettings()
        self.rpl_settings = (rpl or RplSettings()).resolved()
        self.slot_us = self.tsch_settings.slot_us
        self.end_us = microseconds(duration_s)
        self.warnings: list[str] = []
        self._outages: set[NodeIndex] = set()
        self._ran_out = False

        self.on_receive: Callable[[int, Packet], object] = lambda node, packet: None
        self.on_drop: Callable[[int, Packet, str], object] = lambda node, packet, reason: None
        self.on_state: Callable[[int, State], object] = lambda node, state: None
        self.on_beacon: Callable[[int, int], object] = lambda node, sender: None
        self.on_links: Callable[[], object] = lambda: None
        self.on_event: Callable[[Event], object] = lambda event: None
        self.in_arrears: list[Callable[[], object]] = []

        self.uplink_load = [0.0] * len(network) if uplink_load is None else [float(x) for x in uplink_load]
        flows = find_flows(network, traffic)
        self.traffic_per_s = self._add_load(flows)
        self.medium = Medium(network, seed, outsiders(network, interference, seed))
        self.batteries = RunningBatteries(env, network, charge, self.slot_us, self.radio_us, self._run_out)
        # The callbacks are looked up at each call, since the user assigns them later.
        application = Application(
            received=lambda node, packet: self.on_receive(node, packet),
            dropped=lambda node, packet, reason: self.on_drop(node, packet, reason),
            changed=lambda node, state: self.on_state(node, state),
            beacon=lambda node, sender: self.on_beacon(node, sender),
            warn=self.warn,
            battery=self.batteries.gauge,
        )
        self.stack = Stack(
            env,
            self.medium,
            self.tsch_settings,
            self.rpl_settings,
            self.uplink_load,
            seed,
            application,
            self.trace,
        )
        self.startup = self.stack.tsch.startup
        """What the radio spends before it listens or sends. `charge` does not add it."""
        self._udp = Transport(self.stack, Kind.DATAGRAM)
        self.datagrams, self.traffic = self.stack.fates[Kind.DATAGRAM], self.stack.fates[Kind.TRAFFIC]
        self.kept = self.stack.schedule.kept
        """The slots of shared and beacon cells, as (period, offsets)."""
        self.timeline = self._timeline()
        self.at(0, self._boot)
        steady_from_us = self.end_us // 2 if steady_from_s is None else microseconds(steady_from_s)
        self._steady = SteadyState(env, steady_from_us, self.radio_us)

        self._check_hopping()
        self._check_drift()
        for flow in flows:
            TrafficSource(self, flow, seed, Transport(self.stack, Kind.TRAFFIC).send_traffic)
        if flows:
            self._check_traffic(flows)
        self._events = Events(self, events, self.global_repair, start_mobility(self, mobility, seed, floor_m))

    @property
    def asn(self) -> int:
        return int(self.env.now) // self.slot_us

    @property
    def clear_slots(self) -> tuple[int, int, int]:
        """A period, and the start and length of its longest run of slots that the schedule does not keep."""
        return longest_clear_run(self.kept)

    def at(self, time_us: int, action: Callable[[], object]) -> None:
        call_at(self.env, time_us, action)

    def alive(self, node: NodeIndex) -> bool:
        return self.stack.alive(node)

    def synced(self, node: NodeIndex) -> bool:
        return self.stack.synced(node)

    def parent(self, node: NodeIndex) -> int | None:
        return self.stack.parents[node]

    def rank(self, node: NodeIndex) -> int:
        return self.stack.routers[node].rank

    def depth(self, node: NodeIndex) -> int | None:
        """Hops along parents to a live root, or None if they lead to none."""
        for hops in range(MAX_HOPS + 1):
            if (parent := self.parent(node)) is None:
                return hops if node in self.roots and self.alive(node) else None
            node = parent
        return None

    def has_route(self, node: NodeIndex) -> bool:
        """Whether a root knows a way down to `node`."""
        return node in self.roots or self.stack.routes.route(node) is not None

    def network_now(self, channel: int) -> Network:
        """The true links of this instant on `channel`. Dead nodes have none."""
        return self.medium.network_now(channel, self.stack.dead)

    def send_up(self, node: NodeIndex, payload: Sized, cause: Cause) -> bool:
        """Route a datagram to a root. Like the other three, returns False if it was dropped at once."""
        return self._udp.up(node, payload, len(payload), _CAUSES[cause])

    def send_down(self, node: NodeIndex, payload: Sized, cause: Cause) -> bool:
        """Route a datagram to `node`, from whichever root knows the way."""
        return self._udp.down(node, payload, len(payload), _CAUSES[cause])

    def send_to(self, node: NodeIndex, neighbour: int, payload: Sized, cause: Cause) -> bool:
        """Send a datagram over one acknowledged hop."""
        return self._udp.hop(node, neighbour, payload, len(payload), _CAUSES[cause])

    def broadcast(self, node: NodeIndex, payload: Sized, cause: Cause) -> bool:
        return self._udp.hop(node, BROADCAST, payload, len(payload), _CAUSES[cause])

    def reserve(self, nodes: Iterable[int], asn: int, slots: int = 1, emitting_on: int | None = None) -> None:
        """Take these radios, by the start of slot `asn`. Their cells yield, and that is counted."""
        self.stack.tsch.reserve(node_set(nodes), asn, slots, emitting_on)

    def charge(self, node: NodeIndex, cause: Cause, tx_us: int = 0, rx_us: int = 0) -> None:
        self.stack.tsch.time.charge(node, cause, tx_us, rx_us)

    def radio_us(self) -> NDArray[np.float64]:
        """Radio time so far, indexed by node, `Cause`, and `TX` or `RX`."""
        self._settle_accounts()
        return self.stack.tsch.time.totals_us(int(self.env.now))

    def kill(self, node: NodeIndex) -> None:
        """Take a node's power. Called from an `on_` callback, this and `reboot` wait for the slot's end."""
        if self.stack.tsch.reads_news:
            self.at(int(self.env.now), partial(self.kill, node))
            return
        self._outages.add(node)
        self.stack.kill(node)
        self.batteries.switch(node, is_on=False)
        self.on_state(node, "died")
        self.on_links()

    def reboot(self, node: NodeIndex) -> None:
        """Restart a node, or revive a dead one."""
        if self.stack.tsch.reads_news:
            self.at(int(self.env.now), partial(self.reboot, node))
            return
        self._outages.add(node)
        self.stack.kill(node)
        self.batteries.switch(node, is_on=True)
        self.on_state(node, "rebooted")
        self.stack.boot(node)
        self.on_links()

    def inject(self, event: Event) -> None:
        """Let an event that is about no tag happen now. Raises `SettingError` if it cannot."""
        happen = self._events.prepared(event, "event")
        self.on_event(event)
        happen()

    def global_repair(self) -> None:
        routers = [self.stack.routers[root] for root in self.network.roots]
        version = 1 + max(router.version for router in routers)
        for router in routers:
            router.new_version(version)

    def interference_mw(self, node: NodeIndex, channel: int, asn: int) -> float:
        """Outside power and that of data frames at `node`, in one of the last few slots."""
        medium = self.medium
        power_mw = medium.outside_mw(node, channel, asn * self.slot_us) if medium.outsiders else 0.0
        for sender in self.stack.tsch.senders(asn, channel):
            power_mw += medium.signal_mw(sender, node, channel, asn * self.slot_us + self.slot_us // 2)
        return power_mw

    def check_load(self, load_per_s: float, period_s: float, key: str) -> str | None:
        """Warn if a load that comes every `period_s`, which the scenario's `key` sets, cannot fit."""
        most = most_per_s(self.medium, self.stack.schedule, upward=True)
        if text := overload(load_per_s, most, self.traffic_per_s, period_s, key):
            self.warn(text)
        return text

    def warn(self, text: str) -> None:
        """Say something now, and again in the record."""
        log.warning(text)
        self.warnings.append(text)

    def record(self) -> Record:
        """The run up to now."""
        self._settle_accounts()
        stack = self.stack
        facts = NetworkFacts(
            basis="simulation",
            network=self.network,
            now_us=int(self.env.now),
            alive=[self.alive(node) for node in range(len(self.network))],
            parents=stack.parents,
            sync_us=stack.sync_us,
            join_us=stack.join_us,
            radio_us=self.radio_us(),
            steady_from_us=self._steady.began_us,
            radio_before_steady_us=self._steady.radio_before_us,
            transmissions=sum(stack.tsch.frames_by_cause),
            parent_changes=stack.counts["parent_changes"],
            desynchronisations=stack.counts["desynchronisations"],
            traffic=self.traffic,
            datagrams=self.datagrams,
            timeline=self.timeline.columns(),
            warnings=self.warnings,
            outages=sorted(self._outages),
            has_interference=bool(self.medium.outsiders),
            tsch=self.tsch_settings,
            rpl=None if stack.schedule.steered else self.rpl_settings,
            tsch_details=stack.tsch.figures() | stack.schedule.figures(),
            rpl_details={
                "profile": stack.rpl_settings.profile,
                "mode": stack.rpl_settings.mode,
                "orphanings": stack.counts["orphanings"],
                "etx_detachments": sum(router.etx_detachments for router in stack.routers),
                "refused_daos": stack.routes.refused_daos,
                "local_repairs": stack.routes.local_repairs,
            },
        )
        record = build_record(facts)
        return replace(record, details=record.details | self.batteries.details())

    def _settle_accounts(self) -> None:
        for settle in self.in_arrears:
            settle()

    def _run_out(self, node: NodeIndex) -> None:
        name, now_s = self.network.ids[node], self.env.now / SECOND_US
        if not self._ran_out:
            self.warnings.append(
                f"Batteries ran out during the run: first that of node {name}, at {now_s:,.0f} s."
            )
        self._ran_out = True
        self.on_event(Event(at_s=now_s, action="die", node=name))
        self.trace.note(node, "die", detail="battery empty")
        self.kill(node)

    def _boot(self) -> None:
        for node in range(len(self.network)):
            self.stack.boot(node)

    def _add_load(self, flows: Sequence[Flow]) -> float:
        """Add what the flows send up to `uplink_load`, and return the frames a second that the roots take."""
        for flow in flows:
            if flow.settings.direction in ("up", "reply", "peer"):
                for node in flow.nodes:
                    self.uplink_load[node] += flow.frames_per_s
        return sum(root_load_per_s(flow, True, self.rpl_settings.mode == "storing") for flow in flows)

    def _check_traffic(self, flows: Sequence[Flow]) -> None:
        """Warn if the flows that run together at some time cannot fit, and name the heaviest's period."""
        for upward in (True, False):
            loads = {flow: root_load_per_s(flow, upward, self.stack.storing) for flow in flows}
            together = [[flow for flow in flows if flow.runs_at(first.settings.start_s)] for first in flows]
            busiest = max(together, key=lambda group: sum(loads[flow] for flow in group))
            heaviest = max(busiest, key=loads.__getitem__)
            others_per_s = sum(loads[flow] for flow in busiest if flow is not heaviest)
            most = most_per_s(self.medium, self.stack.schedule, upward)
            began_s = max(flow.settings.start_s for flow in busiest)
            ends_s = min(flow.settings.stop_s or math.inf for flow in busiest)
            buffers = self.tsch_settings.queue_frames * (len(self.network) if upward else len(self.roots))
            if (loads[heaviest] + others_per_s - most) * (ends_s - began_s) <= buffers:
                continue  # the queues could hold what a short burst has too much
            key = f"{heaviest.key}.period_s"
            if text := overload(loads[heaviest], most, others_per_s, heaviest.settings.period_s, key):
                self.warn(text)

    def _check_drift(self) -> None:
        """Two clocks part by up to twice the drift, and must stay within half the guard time."""
        tsch = self.tsch_settings
        gap_s = min(tsch.keepalive_s, math.inf if tsch.beacons_resync is False else tsch.beacon_period_s)
        if not self.stack.schedule.steered and 2 * tsch.drift_ppm * gap_s > tsch.guard_us / 2:
            keepalive_s = int(tsch.guard_us / (8 * tsch.drift_ppm))  # half the longest, for a retry
            remedy = keepalive_advice(keepalive_s) if keepalive_s else "Raise tsch.guard_us"
            self.warn(
                f"Nodes can lose synchronisation: at {tsch.drift_ppm:g} ppm, two clocks can drift further "
                f"apart in {gap_s:g} s than the guard time allows. {remedy}, or lower tsch.drift_ppm."
            )

    def _check_hopping(self) -> None:
        channels = len(self.stack.schedule.hopping)
        for length in sorted({slotframe.length for slotframe in self.stack.schedule.slotframes}):
            if (factor := math.gcd(length, channels)) > 1:
                self.warn(
                    f"A cell in a slotframe of {length} slots hops over only {channels // factor} of the "
                    f"{channels} channels. Choose a length that shares no factor with {channels}."
                )

    def _timeline(self) -> Timeline:
        counts, frames = self.stack.counts, self.stack.tsch.frames_by_cause
        timeline = network_timeline(self.env, self.end_us, self.traffic, lambda: counts["parent_changes"])

        def control_frames() -> int:
            self._settle_accounts()
            return frames[Cause.NETWORK] + frames[Cause.CONTROL]

        timeline.watch("control_frames", control_frames)
        return timeline
