"""The controller's side of a planned network: commands go by source route while it is awake."""

import math
from collections.abc import Mapping

from ...wire import control as wire
from ...wire.control import EVERYONE, Command
from ..config import Config
from ..planner.timetable import Timetables
from .commands import MOST_PATIENCE, answer_frames, answer_waits
from .expected import ExpectedReads
from .heartbeat import Heartbeat, last_beat_asn, next_beat
from .node_state import NodeRecord
from .outbox import Outbox
from .pacing import EVERYWHERE, RelayLoads
from .paths import Paths
from .source_routes import source_routed
from .store import Store
from .topology import Topology

DEVIATIONS = 4
LEAST_PATIENCE_SLOTS = 300
"""Derived: TSCH's retries on one poor hop can take this long, and a serial line adds half a second."""
_FIRST_HOP_SLOTS = 80
"""A command's round trip for each hop, until one is measured."""


class PlannedNetwork:
    """A `Courier`, and the upkeep that all nodes share."""

    room = 160
    """Chosen: a table with 8 windows and 18 cells is one command, of three frames on most routes."""

    def __init__(
        self,
        config: Config,
        nodes: Mapping[int, NodeRecord],
        outbox: Outbox,
        store: Store,
        expected: ExpectedReads,
        topology: Topology,
    ) -> None:
        self._nodes, self._outbox, self._wired = nodes, outbox, config.wired
        self.heartbeat = Heartbeat(config, outbox, store, expected)
        self.paths, self.pace = Paths(nodes, topology), RelayLoads()
        self._routes: dict[NodeRecord, list[int]] = {}  # of each node's last command
        self._hop_slots = self._hop_deviation_slots = float(_FIRST_HOP_SLOTS)
        self._most_patience_slots = MOST_PATIENCE * config.layout.slots(config.control.timeout_s)

    def open_at(self, asn: int) -> int | None:
        return asn if self._wired else self.heartbeat.awake_at(asn)

    def next_route(self, node: NodeRecord, asn: int) -> list[int] | None:
        """A command waits while a node on its way is under suspicion.

        Only a search for the lost passes the dead.
        """
        route = self._route(node, asn)
        if not route or not self.paths.suspects.isdisjoint(route[:-1]):
            return None
        nodes = self._nodes
        return route if node.liveness.cut_off or all(nodes[hop].liveness.up for hop in route[:-1]) else None

    def line_of(self, route: list[int]) -> int:
        return EVERYWHERE if self._wired else route[0]

    def send(self, node: NodeRecord, body: Command, asn: int) -> int:
        route = self._routes[node] = self._route(node, asn)
        frames = source_routed(
            body, tuple(route), self._outbox.epoch, min(node.commands.stamp, wire.LAST_ASN)
        )
        for data in frames:
            self._outbox.put(asn, route[0], data)
        hops = max(len(route) - 1, 1)
        likely_slots = hops * self._hop_slots + DEVIATIONS * math.sqrt(hops) * self._hop_deviation_slots
        patience_slots = min(round(max(likely_slots, LEAST_PATIENCE_SLOTS)), self._most_patience_slots)
        self.pace.hold(
            route, len(frames), answer_frames(body), asn, asn + patience_slots * answer_waits(body)
        )
        return min(patience_slots << node.commands.misses, self._most_patience_slots)

    def measured(self, node: NodeRecord, round_trip_slots: int) -> None:
        """Keep a mean and a deviation of the round trip for each hop, as TCP does for its own (RFC 6298)."""
        hops = len(self._routes.get(node, [0])) - 1
        is_hello = round_trip_slots > 2 * self._most_patience_slots  # too late for an answer
        if hops and not is_hello:
            error_slots = round_trip_slots - hops * self._hop_slots
            self._hop_deviation_slots += (abs(error_slots) / math.sqrt(hops) - self._hop_deviation_slots) / 8
            self._hop_slots += error_slots / hops / 8

    def answered(self, node: NodeRecord) -> None:
        self.pace.release(node.address)
        self.paths.trust(self._routes[node])

    def unanswered(self, node: NodeRecord, asn: int) -> None:
        self.pace.release(node.address)
        self.paths.doubt(self._routes[node])

    def last_relays(self, node: NodeRecord) -> list[NodeRecord]:
        """The nodes that were to relay its last command, from the root on."""
        return [self._nodes[address] for address in self._routes.get(node, [])[:-1]]

    def call_all(self, body: Command, asn: int) -> None:
        """Only the roots get this. The other nodes say hello unasked, or when a beat has a new epoch."""
        self._outbox.put(asn, EVERYONE, self._outbox.emit(EVERYONE, asn, body))

    def follow(self, timetables: Timetables, lead_slots: int, asn: int) -> int:
        """Return the slot in which `timetables` start, if pushing them takes `lead_slots` of waking time."""
        awake_asn = self.open_at(asn) or next_beat(timetables, asn)[1]
        switch_asn = last_beat_asn(timetables, awake_asn + lead_slots)
        self.heartbeat.follow(timetables, switch_asn, asn)
        return switch_asn

    def poll_at(self) -> int:
        return self.heartbeat.due_asn

    def is_cut_off(self, node: NodeRecord, asn: int) -> bool:
        return not all(self._nodes[relay].up for relay in self._route(node, asn)[:-1])

    def _route(self, node: NodeRecord, asn: int) -> list[int]:
        return [node.address] if self._wired else self.paths.route(node.address, asn)
