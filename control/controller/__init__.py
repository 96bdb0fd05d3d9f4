"""The loop without I/O: learn the links, plan, install, collect and repair. It is deterministic.

`Controller` only joins its parts, each of which has one job:

    surveyor, topology    measure the links, and keep what is known of them
    ..planner             choose the tree, the carriers and the timetables of a planned network
    installer, placement  get each node its table, so that no new read meets a stale carrier
    dialogue              choose each node's next command, and match the answers
    commands, pacing      queue the commands, and repeat them
    planned or routed     carry them: by source route between beats, or along RPL's routes
    store, expected       keep each reading once, and know which are owed
    audits, failures      tell dead nodes and bad links from bad luck
"""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Literal

from ...network.model import Network, Tags
from ...scheduler import Problem, Result
from ...wire import control as wire
from ...wire.control import EVERYONE, METERED, Message, Report, Status
from .. import cells
from ..config import Config, Solver
from ..node import MAX_CELLS
from ..planner import Blueprint, Planner
from ..record import RX, TX, ReadingCounts
from ..shedding import NO_ROOM, fitted
from .arrivals import Arrivals
from .audits import Audits
from .commands import CommandQueue
from .dialogue import GREETING, Dialogue
from .expected import ExpectedReads
from .failures import FailureDetector
from .installer import Installer
from .node_state import NodeRecord
from .outbox import Outbox
from .placement import slots_of
from .planned import PlannedNetwork
from .routed import RoutedNetwork
from .scout import Scout
from .store import Store
from .surveyor import BROADCAST_NODES, Surveyor
from .tag_registry import TagRegistry
from .topology import Topology

State = Literal["silent", "down", "updating", "in step"]

ROLL_CALLS, ROLL_CALL_S = 3, 5.0
SWITCH_LEAD_S = 2.0
NEARLY_ALL = 0.99
"""The first survey's reports are gathered once this share of the nodes has appeared."""
LONGEST_HOLD_S = 90.0
"""A repair waits this long at most for suspects to be cleared and for nodes to stop appearing."""


class Controller:
    """The control loop. Give it every message with `receive`, and send what `poll` returns.

    Poll by `poll_at()`, or at will.

    Args:
        config: The settings, and the TSCH schedule's slots.
        hosts: Each tag's host, by name.
        names: The nodes' names by address. With None any node may join, and is called by its address.
        solve: The carrier scheduler.
        epoch: It must be higher than that of any controller whose tables the nodes may still hold.
        start_asn: The slot in which the first period begins; by default that of `tags.start_s`.
        links: An earlier controller's `topology`, after the root has restarted. It spares the first survey.

    Example:
        >>> from tagloom.control.config import Config
        >>> from tagloom.scheduler import solve
        >>> controller = Controller(Config(), {"tag": "b"}, {1: "a", 2: "b"}, lambda p, _: solve(p))
        >>> [hex(address) for address, message in controller.poll(0)]
        ['0xffff']
    """

    def __init__(
        self,
        config: Config,
        hosts: Mapping[str, str],
        names: Mapping[int, str] | None,
        solve: Solver,
        epoch: int = 1,
        start_asn: int | None = None,
        links: Topology | None = None,
    ) -> None:
        self.config = config = config if start_asn is None else replace(config, start_asn=start_asn)
        self.names, self._open = dict(names or {}), names is None
        self.plan = config.plan(len(hosts))
        self.nodes: dict[int, NodeRecord] = {}
        self.topology, self.store, self.tag_registry = (
            links or Topology(config),
            Store(self.plan),
            TagRegistry(config.deployment.premises),
        )
        self.problem: Problem | None = None
        self.schedule: Result | None = None
        self.blueprint: Blueprint | None = None
        """The whole plan of a planned network."""
        self.on_survey: Callable[[int, Mapping[int, Mapping[int, float]]], None] | None = None
        """Called with the slot number, and a survey's RSSI in dBm by listener and sender."""
        self.counts: Counter[str] = Counter()
        self.protocol_error: str | None = None
        """Set once a node has spoken another version of the protocol."""

        self._solve, self._planner = solve, Planner(config, solve)
        self._outbox, self._expected, self._arrivals = Outbox(epoch), ExpectedReads(), Arrivals(config)
        shared = config, self.nodes, self._outbox, self.store, self._expected
        self._network = PlannedNetwork(*shared, self.topology) if config.planned else RoutedNetwork(*shared)
        self._commands = commands = CommandQueue(config, self._network)
        self._installer = Installer(
            config, self.nodes, self._outbox, self._network.room, commands.wake, self._switch_time
        )
        self._surveyor = Surveyor(config, self.nodes, commands, self.topology)
        self._failures = FailureDetector(
            config,
            self.nodes,
            commands,
            self.store,
            self._expected,
            self._installer,
            self._surveyor,
            self.topology,
        )
        self._dialogue = Dialogue(commands, self._network, self._installer, self._surveyor, self._failures)
        self._audits = Audits(config, self.plan, self._failures)
        self._asn = self._roll_calls = self._roll_call_asn = 0
        self._stale_asn: int | None = None  # since when the schedule has needed repair
        self._last_carriers: dict[int, int] = {}  # by tag
        self._stopped = False
        self._is_successor = links is not None
        self._power_dbm: int | None = None
        self.set_tags(hosts)
        if self._knows_links:
            self._take_over_links()

    def set_tags(self, hosts: Mapping[str, str | None]) -> None:
        """Add tags, move them to other hosts or, with a host of None, remove them."""
        self.tag_registry.update(hosts)
        self.store.grow(len(self.tag_registry), self._asn)
        self.store.set_removed(
            {self.tag_registry.numbers[tag] for tag in self.tag_registry.removed}, self._asn
        )
        self._mark_stale()

    def set_power(self, power_dbm: int) -> None:
        """Set every node's transmit power, now or when it appears. Each node's status reads it back."""
        self._power_dbm = power_dbm
        for node in self.nodes.values():
            self._commands.ask_power(node, power_dbm)
        if self._surveyor.completed:
            self._surveyor.want_all(self._asn)

    def ask_radio_time(self, address: int | None = None, metered: bool = False) -> None:
        """Have one node, or all, report their radio time since boot and, if asked, the metered time."""
        directions = {TX, RX, METERED + TX, METERED + RX} if metered else {TX, RX}
        for node in self.nodes.values() if address is None else [self.nodes[address]]:
            self._commands.ask_times(node, directions)

    def set_metering(self, running: bool) -> None:
        """Have the nodes begin or end their count of steady radio time, with the next beat."""
        if isinstance(self._network, PlannedNetwork):
            self._network.heartbeat.metering = running

    def stop(self, from_asn: int | None = None) -> None:
        """End all reads and carriers, now or in a later slot. `problem` and `schedule` stay as they were."""
        self._stopped = True
        self._expected.follow([], self._asn + self.config.lease_slots)
        self._installer.stop_reads(from_asn or self._asn, self._asn)

    @property
    def epoch(self) -> int:
        return self._outbox.epoch

    @property
    def settled(self) -> bool:
        """Whether the links are known, no command is outstanding, and every node that is up is in step."""
        idle = not (
            self._dialogue.is_busy(self._asn)
            or self._solve_asn is not None
            or self._installer.placement.waiting
        )
        begun = self._stopped or (self._knows_links and not self._surveyor.running)
        return idle and begun and all(self.state(address) != "updating" for address in self.nodes)

    def state(self, address: int) -> State:
        if (node := self.nodes.get(address)) is None:
            return "silent"
        return (
            "down" if not node.up else "in step" if self._installer.in_step(node, self._asn) else "updating"
        )

    def network(self) -> Network:
        """Every named node and every host, with the links learned."""
        index = self._index()
        return self.topology.network(
            list(index), {address: index[name] for address, name in self.names.items()}
        )

    def tags(self) -> Tags:
        """The tags, with hosts as indices into `network().ids`."""
        return self.tag_registry.tags(self._index(), removed_too=True)

    def readings(self, asn: int) -> ReadingCounts:
        """The account of readings from what has reached the controller."""
        unreachable = self.schedule.unreachable if self.schedule else ()
        return self.store.readings(asn, [self.tag_registry.numbers[tag.tag] for tag in unreachable])

    def details(self) -> dict[str, Any]:
        """Plain figures on the loop's own work."""
        network, out_of_step = self._network, [a for a in self.names if self.state(a) != "in step"]
        return {
            "surveys": self._surveyor.completed,
            "schedules": self.counts["schedules"],
            "tables_changed": self._installer.tables_changed,
            "commands": self._commands.sent,
            "floods": network.floods.count if isinstance(network, RoutedNetwork) else 0,
            "wakings": network.heartbeat.wakings if isinstance(network, PlannedNetwork) else None,
            "timeouts": self._commands.timeouts,
            "links_banned": self._failures.links_banned,
            "links_struck": self._failures.links_struck,
            "repeated_readings": self.store.duplicates,
            "messages_dropped": self.counts["dropped"],
            "nodes_in_step": len(self.names) - len(out_of_step),
            "nodes_out_of_step": [self.names[address] for address in out_of_step],
            "rssi_tables_full": len(self.topology.full),
            "lease_s": self.config.layout.seconds(self.config.lease_slots),
        }

    def receive(self, data: bytes, asn: int) -> None:
        """Take a message. One that is malformed, a stranger's or of another protocol is only counted."""
        self._asn = asn = max(asn, self._asn)
        try:
            message = wire.parse(data)
        except wire.MalformedError as error:
            self.counts["dropped"] += 1
            if isinstance(error, wire.OtherProtocolError):
                self.protocol_error = str(error)
            return
        body = message.body
        if isinstance(body, wire.Readings | wire.Batch):
            self._take_readings(message.epoch, body)
            if isinstance(body, wire.Batch) and message.node in self.nodes:
                self._failures.take_batch(self.nodes[message.node], asn)
        elif isinstance(body, Status | Report | wire.RadioTime):
            if (node := self._admit(message.node)) is None:
                self.counts["dropped"] += 1
                return
            self._failures.hear(node, asn)
            if isinstance(body, Status):
                self._take_status(node, message, body)
            elif isinstance(body, Report):
                self._dialogue.take_report(node, body, asn)
            else:
                self._dialogue.take_radio_time(node, body, asn)
        self._take_up_failures()

    def poll_at(self) -> int:
        times = (
            self._audits.poll_at(),
            self._solve_asn,
            self._roll_call_asn if self._calls_roll else None,
            None if self._stopped else self._surveyor.poll_at(),
            self._commands.poll_at(self._asn),
            self._outbox.poll_at(),
            self._installer.poll_at(),
            self._network.poll_at(),
        )
        return max(min(time for time in times if time is not None), self._asn)

    def poll(self, asn: int) -> list[tuple[int, bytes]]:
        """The messages to send now, each with the address of the node that must get it, or `EVERYONE`."""
        self._asn = asn = max(asn, self._asn)
        network = self._network
        if self._calls_roll and self._roll_call_asn <= asn:
            self._call_roll()
        for node in self._commands.expired(asn):
            self._failures.take_silence(node, network.last_relays(node), asn)
        self._audits.poll(asn)
        self._take_up_failures()
        if not self._stopped and (findings := self._surveyor.poll(asn, len(self.names))) is not None:
            self._take_survey({address: found.rssi_dbm for address, found in findings.items()})
        if (solve_asn := self._solve_asn) is not None and solve_asn <= asn:
            self._reschedule()
        self._installer.poll(asn)
        if isinstance(network, RoutedNetwork):
            network.poll(self._installer, asn)
        elif network.poll_at() <= asn:
            renewal = self._installer.renew_all(asn, wire.BEAT_BITMAP_BYTES)
            surveying = self._surveyor.running and not self._stopped
            wake = self._dialogue.is_busy(asn) or surveying or self._solve_asn is not None
            network.heartbeat.send(*renewal, wake and not self.config.wired, asn)
        self._dialogue.serve(asn)
        return self._outbox.drain(asn)

    def _index(self) -> dict[str, int]:
        names = dict.fromkeys([*self.names.values(), *self.tag_registry.hosts.values()])
        return {name: i for i, name in enumerate(names)}

    @property
    def _calls_roll(self) -> bool:
        return self._roll_calls < ROLL_CALLS or not self.nodes

    @property
    def _knows_links(self) -> bool:
        return self._surveyor.completed > 0 or bool(self.topology.heard)

    @property
    def _solve_asn(self) -> int | None:
        """When the schedule should be repaired. While the picture is changing, one repair does for all."""
        if self._stale_asn is None or self._stopped or self.config.survey_only:
            return None
        if not (self._knows_links and self.nodes):
            return None
        if self.schedule is None:
            return None if self._surveyor.running else self._arrivals.quiet_asn
        latest = self._stale_asn + self.config.layout.slots(LONGEST_HOLD_S)
        return (
            latest if self._failures.suspects else min(max(self._stale_asn, self._arrivals.quiet_asn), latest)
        )

    def _take_over_links(self) -> None:
        """Inherited links stand in for the first survey."""
        if (period_slots := self.config.survey_period_slots) is not None:
            self._surveyor.want_all(period_slots)
        if isinstance(self._network, RoutedNetwork):
            self._network.suit(self.topology)

    def _mark_stale(self) -> None:
        if self._stale_asn is None:
            self._stale_asn = self._asn

    def _call_roll(self) -> None:
        self._roll_calls += 1
        self._roll_call_asn = self._asn + self.config.layout.slots(ROLL_CALL_S)
        self._network.call_all(GREETING, self._asn)

    def _admit(self, address: int) -> NodeRecord | None:
        if address not in self.nodes:
            if address not in self.names and (not self._open or address in (0, EVERYONE)):
                return None
            node = self.nodes[address] = NodeRecord(address, self.names.setdefault(address, str(address)))
            self._commands.ask_power(node, self._power_dbm)
        return self.nodes[address]

    def _take_status(self, node: NodeRecord, message: Message, status: Status) -> None:
        if wire.is_newer(message.epoch, self.epoch):
            self._outbox.epoch = message.epoch % 0xFFFF + 1
            for other in self.nodes.values():
                self._installer.review(other, self._asn)
        first, reboots = node.status is None, node.reboots
        if not node.take_status(status, message.stamp):
            return
        self._surveyor.take_status(node, self._asn)
        is_hello = self._dialogue.take_status(node, status, self._asn)
        if is_hello and (self._knows_links or self._surveyor.running):
            self._commands.ask_status(node)  # hellos go on until they are answered, as the first survey's do
        if node.reboots > reboots:
            self._commands.ask_power(node, self._power_dbm)
        self._installer.take_status(node, status, self._asn)
        if self._installer.in_step(node, self._asn):
            self._expected.confirm(node.address, node.table.running_asn)
        if isinstance(self._network, PlannedNetwork) and self._network.paths.report(
            node.address, status.parent
        ):
            self._commands.retry_unreachable(self._asn)
        if self._failures.take_status(node, self._asn) or first:
            self._welcome(node)

    def _welcome(self, node: NodeRecord) -> None:
        """A node has appeared, or is back."""
        present = len(self.nodes)
        if present >= NEARLY_ALL * len(self.names):  # before that, the exact number does not matter
            present = sum(other.up for other in self.nodes.values())
        self._arrivals.note(self._asn, self.schedule is None, not self._open and present == len(self.names))
        if self.schedule is None:
            nearly_all = not self._open and present >= NEARLY_ALL * len(self.names)
            self._surveyor.hold_asn = self._asn if nearly_all else self._arrivals.quiet_asn
        self._installer.review(node, self._asn)
        if node.address in self.topology.heard:
            self._mark_stale()
        elif self._knows_links or self._surveyor.running:
            if not self._surveyor.includes(node.address):
                self._surveyor.want(node.address, self._asn)
        elif isinstance(network := self._network, PlannedNetwork) and not self._open:
            # The survey's command ends a node's hellos, which would crowd out those of the rest. But a lap
            # needs a turn for each node, so with their number unknown it must wait.
            scout = Scout(network.paths, self._admit) if self._may_broadcast(node) else None
            self._surveyor.want_all(self._asn, scout)
        else:
            self._surveyor.want_all(self._arrivals.quiet_asn)

    def _may_broadcast(self, first: NodeRecord) -> bool:
        """Whether the network is large and, to judge by the first node to appear, needs no command to begin.

        Nodes must have their power before they probe, and take no broadcast after a survey or a table.
        """
        assert first.status
        is_fresh = not (first.status.survey or first.status.digest)
        is_ready = is_fresh and self._power_dbm in (None, first.status.power_dbm)
        return is_ready and len(self.names) >= BROADCAST_NODES and not self.config.wired

    def _take_readings(self, epoch: int, frame: wire.Readings | wire.Batch) -> None:
        if epoch != self.epoch:
            self.counts["dropped"] += 1
            return
        for reading in frame.readings:
            if stored := self.store.add(reading, self._asn):
                if isinstance(self._network, RoutedNetwork):
                    self._network.take_reading(reading.tag, *stored, self._asn)
                self._failures.take_reading(reading.tag, *stored, self._asn)

    def _take_survey(self, rssi_dbm: Mapping[int, Mapping[int, float]]) -> None:
        self._mark_stale()
        self._failures.routes_changed = True
        if isinstance(self._network, RoutedNetwork):
            self._network.suit(self.topology)
        else:
            self._network.paths.forget_overheard()
        for address, node in self.nodes.items():
            if node.up and node.status and address not in self.topology.heard:
                self._surveyor.want(address, self._asn)
        for address in {address for _, address in self.topology.overheard_links} & self.nodes.keys():
            if not self.nodes[address].up:  # its probes show that it lives, and where
                self._commands.ask_status(self.nodes[address])
        if self.on_survey:
            self.on_survey(self._asn, rssi_dbm)
        self._take_up_failures()

    def _take_up_failures(self) -> None:
        failures, network = self._failures, self._network
        if failures.routes_changed and isinstance(network, PlannedNetwork):
            network.paths.suspects = {node.address for node in failures.suspects}
            network.paths.changed()
            for node in self.nodes.values() if failures.changed else ():
                if node.up and network.is_cut_off(node, self._asn):
                    failures.cut_off(node)
            self._commands.retry_unreachable(self._asn)
        if failures.changed:
            self._mark_stale()
        failures.changed = failures.routes_changed = False

    def _switch_time(self, changed: int, asn: int) -> int:
        """Nodes take up their new tables together, once most of them can have been told."""
        push_slots = self._commands.throughput.slots_for(changed)
        lead_slots, plan = self.config.layout.slots(SWITCH_LEAD_S) + push_slots, self.plan
        if self.blueprint is None or not isinstance(self._network, PlannedNetwork):
            periods = max(-((plan.start - asn - lead_slots) // plan.period), 0)
            return plan.start + periods * plan.period if self._installer.started else asn
        return self._network.follow(self.blueprint.timetables, lead_slots, asn)

    def _seek_carriers(self, schedule: Result, up: Mapping[str, int]) -> None:
        """Survey again, with growing rests, each host whose tags may be out of reach only for now.

        That is so where a living carrier used to reach them, or where the carrier's channel seems jammed. A
        carrier that only seemed to reach them would be measured as before.
        """
        self._last_carriers |= {tag: carrier for tag, (_, carrier) in self._expected.reads.items()}
        for left_out in schedule.unreachable:
            if left_out.reason == NO_ROOM:
                continue
            host = up.get(self.tag_registry.hosts[left_out.tag])
            carrier = self._last_carriers.get(self.tag_registry.numbers[left_out.tag])
            if host is None:
                continue
            may_return = carrier and self.nodes[carrier].up and not self.topology.is_refuted(carrier, host)
            if may_return or self.topology.seems_jammed(host):
                self._surveyor.want(host, self._asn)

    def _reschedule(self) -> None:
        self._stale_asn, index = None, self._index()
        up = {a: node for a, node in self.nodes.items() if node.up and node.status}
        links = None
        if self.config.planned:
            roots = [address for address, node in up.items() if node.is_root]
            links = self.topology.link_table(
                up, roots, {a: node.status.parent for a, node in up.items() if node.status}
            )
            for address in up.keys() - links.reachable.keys():
                self._surveyor.want(address, self._asn)
            up = {address: up[address] for address in links.reachable}
        most_cells = min((node.status.max_cells for node in up.values() if node.status), default=MAX_CELLS)
        places = {address: index[node.name] for address, node in up.items()}
        problem = self.topology.problem(
            list(index), places, self.tag_registry.tags(index), max(most_cells, 1)
        )
        is_repair = self.schedule is not None or self._is_successor
        if links is None:
            plan, positions, timetables = self.plan, cells.positions(self.plan), {}
            schedule = self._solve(problem, self.schedule)
            self.problem, self.schedule = problem, fitted(schedule, self.config, plan, is_repair)
        else:
            blueprint = self._planner.plan(problem, links, self.names, self.blueprint, may_shed=is_repair)
            if blueprint is self.blueprint:
                return
            self.blueprint = blueprint
            self.problem, self.schedule, self._failures.parents = (
                blueprint.problem,
                blueprint.schedule,
                blueprint.parents,
            )
            layout, timetables = blueprint.timetables.layout, blueprint.timetables.by_node
            plan, positions = layout.plan, layout.positions
        self.counts["schedules"] += 1
        addresses = {node.name: address for address, node in up.items()}
        groups = slots_of(self.schedule, addresses, self.tag_registry.numbers)
        self._installer.follow(plan, positions, groups, timetables, self._asn)
        self._seek_carriers(self.schedule, addresses)
        # A planned network's tables start between two periods' reads, and others at any time.
        from_asn = self._installer.switch_asn if self.config.planned else 0
        self._expected.follow(groups, self._asn + self.config.lease_slots, from_asn)
        if self.blueprint:
            self._audits.follow(self.blueprint.timetables, max(self._asn, self._installer.switch_asn))
