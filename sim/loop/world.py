"""The modelled network with its tags and the nodes' side of the loop, but no controller."""

from collections.abc import Callable
from functools import partial

import numpy as np
import simpy

from ...common.errors import InputError
from ...common.limits import check_limit
from ...control.cells import SlotLayout
from ...control.config import spread_s
from ...control.node import Hop, Node, Route, Steering, Table
from ...control.record import RX, TX, Cause
from ...wire import control as wire
from ..core.addresses import Address, NodeIndex, address_of, index_of
from ..core.packet import NOBODY, Packet
from ..core.streams import first_key, stream
from ..core.timer import SECOND_US
from ..environment.tag_events import TagChange, tag_changes
from ..environment.tag_physics import TagPhysics
from ..mesh import Mesh
from ..mesh.batteries import Charge
from ..schedules.planned import Planned
from ..settings import Event
from ..setup import Setup
from .calendar import Calendar, Turn
from .clocks import Clocks
from .survey_cells import SurveyCells
from .tag_cells import TagCells
from .window_cells import WindowCells
from .window_outcomes import cause_of

MAX_NODES = wire.EVERYONE - 1
# Chosen, for sizing the cells of `uplink`.
READINGS_PER_FRAME = 6
"""Frames are seldom quite full."""
REPORTS_PER_S = 0.01
DEEP_SLEEP_MODE = 2
"""The power mode of a planned network's ready node image. Other images, and roots, stay in mode 0."""


def build_mesh(setup: Setup, uplink_load: list[float] | None = None) -> Mesh:
    stored_mwh, resting_mw = setup.battery_mwh, setup.resting_mw
    return Mesh(
        simpy.Environment(),
        setup.network,
        setup.duration_s,
        setup.tsch,
        setup.rpl,
        setup.traffic,
        events=setup.events,
        interference=setup.interference,
        seed=setup.seed,
        uplink_load=uplink_load,
        steady_from_s=setup.steady_from_s,
        tracers=setup.tracers,
        charge=Charge(stored_mwh, resting_mw) if stored_mwh and resting_mw else None,
        mobility=setup.mobility,
        floor_m=setup.floor_m,
    )


def _uplink_load(setup: Setup) -> list[float]:
    tags = np.bincount(setup.tags.hosts, minlength=len(setup.network))
    return (tags / READINGS_PER_FRAME / spread_s(setup.reading, len(setup.tags)) + REPORTS_PER_S).tolist()


class World:
    """The modelled network with its tags, for a controller of your own to talk to.

    Give it messages with `send` and `send_serial`. Step it with `advance`, which returns the nodes' messages,
    or replace `on_output` and run `mesh.env`. The node with index `i` has the address `i + 1`.

    Args:
        setup: The network, its tags and the settings. Its `scheduler` and `firmware` are not used.

    Raises:
        InputError: A setting does not suit the network, or the network has too many nodes.

    Example:
        world = World(setup)
        for address, on_own_port, data in world.advance(20_000):
            print(address, tagloom.wire.control.parse(data))
    """

    def __init__(self, setup: Setup) -> None:
        check_limit("nodes in a network with tags", len(setup.network), MAX_NODES)
        self._events = list(setup.events)
        self.changes = tag_changes(setup.events, setup.network, setup.tags)
        self.mesh = mesh = build_mesh(setup, _uplink_load(setup))
        self.setup, schedule = setup, mesh.stack.schedule
        self._planned = schedule if isinstance(schedule, Planned) else None
        timing = mesh.slot_us, schedule.steered, setup.tsch.guard_us, len(schedule.hopping)
        self.layout = SlotLayout(*mesh.clear_slots, *timing)
        self.clocks = Clocks(mesh)
        self.nodes = [self._new_node(index) for index in range(len(setup.network))]
        self.physics = TagPhysics(setup.network, setup.tags, setup.carrier, setup.reading, setup.events)
        mesh.medium.on_move = self.physics.move_nodes
        self.cells = TagCells(mesh, self.nodes, self.clocks, self.physics, self.dispatch)
        key = first_key(stream(setup.seed, "links", 1))
        self.windows = WindowCells(mesh, self.nodes, self.clocks, self.dispatch, key)
        self._output: list[tuple[int, bool, bytes]] = []
        self.on_output: Callable[[int, bool, bytes], None] = lambda *output: self._output.append(output)
        """Called with the address of the node whose port a message leaves by, whether it is a line of that
        node's own (and not the mesh's traffic at a root), and the message."""
        self.on_restart: Callable[[int], None] = lambda index: None
        """Called when a node dies or reboots, while its state is still there."""
        self.on_sync: Callable[[int], None] = lambda index: None
        self.on_change: Callable[[TagChange], None] = lambda change: None
        self._timers = Calendar(mesh, self._poll, Turn.NODE_TIMERS)
        # By number, and by the origin of the slot count.
        self._surveys: dict[tuple[int, int], SurveyCells] = {}
        self._trail_roots: dict[Address, NodeIndex] = {}  # by target, where its last route began
        self._steering: list[Steering | None] = [None] * len(self.nodes)
        self._seen: list[tuple[object, object, object]] = [(None, None, None)] * len(self.nodes)
        self._booted_us = np.zeros((len(self.nodes), len(Cause), 2))
        mesh.on_receive, mesh.on_state, mesh.on_beacon = self._on_receive, self._on_state, self._on_beacon
        for change in self.changes:
            mesh.at(round(change.at_s * 1e6), lambda change=change: self._change_tag(change))

    def advance(self, until_asn: int) -> list[tuple[int, bool, bytes]]:
        """Run up to a slot, and return what `on_output` was given meanwhile."""
        if (until_us := until_asn * self.mesh.slot_us) > self.mesh.env.now:
            self.mesh.env.run(until=until_us)
        output, self._output = self._output, []
        return output

    def inject_tag_event(self, event: Event) -> None:
        """Add, move or remove a tag now. Raises `InputError` if that does not fit the other events."""
        events = [*self._events, event]
        changes = tag_changes(events, self.setup.network, self.setup.tags)
        numbers = {change.tag: change.number for change in changes}
        if any(numbers[change.tag] != change.number for change in self.changes):
            raise InputError("the scenario adds tags later, which are numbered already; inject those too")
        self._events, self.changes = events, changes
        self.physics.displace(str(event.tag))
        self._change_tag([change for change in changes if change.at_s <= event.at_s][-1])

    def send(self, data: bytes) -> None:
        """Hand the roots a message from their host. A damaged one, or one for no node, goes nowhere."""
        try:
            message = wire.parse(data)
        except wire.MalformedError:
            return
        body, index = message.body, index_of(message.node)
        if isinstance(body, wire.Relay):
            if body.route and not body.hops:
                self._trail_roots[message.node] = index_of(body.route[0])
            if (root := self._trail_roots.get(message.node, NOBODY)) in self.mesh.roots:
                self._receive(root, data)
        elif message.flood or message.node == wire.EVERYONE:
            for root in self.mesh.roots:
                self._receive(root, data)
        elif index in self.mesh.roots:
            self._receive(index, data)
        elif 0 <= index < len(self.nodes) and not self._planned:
            self.mesh.send_down(index, data, cause_of(data))

    def send_serial(self, address: Address, data: bytes) -> None:
        """Put a message on a node's own port."""
        if not 1 <= address <= len(self.nodes):
            raise InputError(f"there is no node with address {address}; they run from 1 to {len(self.nodes)}")
        self._receive(index_of(address), data, wired=True)

    def dispatch(self, index: NodeIndex) -> None:
        """After any call to a node: follow its steering, send its messages, and book its next events."""
        node = self.nodes[index]
        if self._planned:
            if node.synced and (steering := node.steering()) != self._steering[index]:
                self._steer(self._planned, index, steering)
            self.windows.book(index)
        if node.outbox:
            outbox = node.outbox.copy()
            node.outbox.clear()
            for route, data in outbox:
                self._route(index, route, data)
        if (poll_asn := node.poll_at()) is not None:
            self._timers.move(index, poll_asn + self.clocks.origin_asn[index])
        active, pending, survey = self._seen[index]
        if node.active is not active or node.pending is not pending or node.survey is not survey:
            self._follow_tables(index, node)

    def _follow_tables(self, index: NodeIndex, node: Node) -> None:
        """It has taken up, or dropped, a table or a survey."""
        active, pending, survey = self._seen[index]
        if node.active is not active and node.active:
            table = f"version {node.active.version}, {len(node.active.cells)} tag cells"
            if not isinstance(active, Table) or active.digest != node.active.digest:
                self.mesh.trace.note(index, "table", detail=table)
        if node.active is not active or node.pending is not pending:
            self.cells.book(index)
        if node.survey and node.survey is not survey:
            key = node.survey.survey.number, self.clocks.origin_asn[index]
            self._surveys = {other: cells for other, cells in self._surveys.items() if cells.running}
            if key not in self._surveys:
                self._surveys[key] = SurveyCells(
                    self.mesh, self.nodes, self.clocks, node.survey.survey, key[1]
                )
            self._surveys[key].join(index, node.survey)
        self._seen[index] = node.active, node.pending, node.survey

    def suspend(self) -> None:
        """Visit no node until `resume`."""
        for calendar in (self._timers, self.cells.calendar, self.windows.calendar):
            calendar.clear()

    def resume(self) -> None:
        for index in range(len(self.nodes)):
            self.cells.book(index)
            self.dispatch(index)

    def _new_node(self, index: NodeIndex) -> Node:
        power_dbm, is_root = round(self.setup.network.radio.tx_power_dbm), index in self.mesh.roots
        only_dbm = power_dbm, power_dbm  # the links hold for this power alone
        node = Node(
            address_of(index), power_dbm, only_dbm, planned=self._planned is not None, is_root=is_root
        )
        node.meter.radio_us = partial(self._radio_us, index)
        node.sleep_mode = DEEP_SLEEP_MODE if self._planned and not is_root else 0
        return node

    def _radio_us(self, index: NodeIndex) -> list[list[int]]:
        spent_us = np.maximum(self.mesh.radio_us()[index] - self._booted_us[index], 0).astype(np.int64)
        return [spent_us[:, TX].tolist(), spent_us[:, RX].tolist()]

    def _steer(self, schedule: Planned, index: NodeIndex, steering: Steering) -> None:
        self._steering[index] = steering
        schedule.steer(index, steering)
        parent = index_of(steering.parent) if steering.parent else None
        source = index_of(steering.time_source) if steering.time_source else None
        self.mesh.stack.steer(index, parent, source, steering.beacon_s * SECOND_US, steering.keeps_alive)

    def _route(self, index: NodeIndex, route: Route | Hop, data: bytes) -> None:
        mesh = self.mesh
        if isinstance(route, Hop):
            if 1 <= route.address <= len(self.nodes):
                mesh.send_to(index, index_of(route.address), data, Cause.CONTROL)
        elif route is Route.NEIGHBOURS:
            mesh.broadcast(index, data, cause_of(data))
        elif route is Route.SERIAL or index in mesh.roots:
            self.on_output(address_of(index), route is Route.SERIAL, data)
        elif route is Route.CONTROLLER:
            mesh.send_up(index, data, Cause.CONTROL)
        elif (parent := mesh.parent(index)) is not None:
            mesh.send_to(index, parent, data, Cause.FORWARDING)

    def _poll(self, indices: list[int], asn: int) -> None:
        for index in indices:
            node = self.nodes[index]
            node.poll(self.clocks.asn(index))
            if node.must_leave:
                self.mesh.stack.desynchronise(index)
            self.dispatch(index)

    def _on_receive(self, index: NodeIndex, packet: Packet) -> None:
        data = packet.body
        if index in self.mesh.roots and not self._planned and wire.body_type(data) not in wire.COMMANDS:
            self.on_output(address_of(index), False, data)
        else:
            self._receive(index, data, sender=address_of(packet.origin))

    def _receive(self, index: NodeIndex, data: bytes, wired: bool = False, sender: Address = 0) -> None:
        if self.nodes[index].receive(data, self.clocks.asn(index), wired, sender):
            self.dispatch(index)

    def _on_beacon(self, index: NodeIndex, sender: NodeIndex) -> None:
        is_wanted = self._planned and index not in self.mesh.roots
        if is_wanted and self.nodes[index].hear_beacon(address_of(sender), self.clocks.asn(index)):
            self.dispatch(index)

    def _on_state(self, index: NodeIndex, state: str) -> None:
        node, asn = self.nodes[index], self.clocks.asn(index)
        if state == "synced":
            source, self._steering[index] = self.mesh.stack.tsch.clocks.time_sources[index], None
            node.join(asn, 0 if source == NOBODY else address_of(source))
            self.on_sync(index)
        elif state == "left":
            node.leave()
        elif state in ("died", "rebooted"):
            self.on_restart(index)
            node.leave()
            self.nodes[index] = self._new_node(index)
            self._booted_us[index] = self.mesh.radio_us()[index]
        else:
            parent = self.mesh.parent(index)
            node.set_parent(0 if parent is None else address_of(parent), asn)
        self.cells.book(index)
        self.dispatch(index)

    def _change_tag(self, change: TagChange) -> None:
        self.physics.places[change.number] = change.host
        self.on_change(change)
