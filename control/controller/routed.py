"""The controller's side of an unplanned network: commands follow RPL's routes, and the rest is flooded.

One flood acknowledges a period's readings (`acks.py`), and one renews all leases. A flood is not
acknowledged. A host sends its readings again if it misses the one, and asks if it misses the other.
"""

from collections.abc import Mapping
from statistics import median_low

from ...wire import control as wire
from ...wire.control import EVERYONE, Command, Commit, Renew, Stage
from ..config import Config
from .acks import AckPlanner
from .commands import MOST_PATIENCE
from .expected import ExpectedReads
from .installer import Installer
from .node_state import NodeRecord
from .outbox import Outbox
from .pacing import EVERYWHERE, Allowance
from .store import ACK_TAGS, ReadingOutcome, Store
from .topology import Topology

RENEWALS_PER_LEASE = 4
# Tuned under `minimal` and `uplink`, on grids and on Grenoble.
MOST_ADDRESSED_ACKS = 6
"""In place of each flooded bitmap."""
ACK_GAP_SLOTS = 25
FLOOD_BURST = 3
FLOOD_HOPS = 2
"""Intervals that a flooded command is allowed on top of the timeout."""
GUESSED_NEIGHBOURS = 85
"""The most that is assumed before the first survey."""


def trickle_order(neighbours: int, frame_slots: int) -> int:
    """A message's `flood` field: the n for which 16 x 2^n slots is Trickle's first interval."""
    shared_cells = max(neighbours // 4, 8)
    interval_slots = shared_cells * frame_slots
    exponent = (interval_slots - 1).bit_length() - 4
    return min(max(exponent, 1), 7)


class Floods:
    """After a short burst, floods go one in each of Trickle's intervals, which is what shared cells carry."""

    def __init__(self, config: Config, outbox: Outbox) -> None:
        self._config, self._outbox = config, outbox
        self.count = self.free_asn = 0
        self.suit(0)

    def suit(self, neighbours: int) -> None:
        self._order = trickle_order(neighbours, self._config.layout.frame)
        self.interval_slots = 16 << self._order

    def send(self, address: int, body: Command, asn: int, stamp: int = 0) -> int:
        """Returns the slot in which it leaves. Without a stamp it outranks no other command."""
        if self._config.wired:
            self._outbox.put(asn, address, self._outbox.emit(address, stamp, body))
            return asn
        self.count, leaves = self.count + 1, max(self.free_asn, asn)
        self.free_asn = (
            max(self.free_asn, asn - (FLOOD_BURST - 1) * self.interval_slots) + self.interval_slots
        )
        self._outbox.put(leaves, address, self._outbox.emit(address, stamp or leaves, body, self._order))
        return leaves


class Acknowledger:
    """Sends what is owed for readings. A flood costs about as much as a message to one node in eight."""

    def __init__(
        self, config: Config, outbox: Outbox, floods: Floods, store: Store, expected: ExpectedReads
    ) -> None:
        self._config, self._outbox, self._floods, self._expected = config, outbox, floods, expected
        self.owed = AckPlanner(store, expected)

    def poll(self, nodes: int, asn: int) -> None:
        bitmaps = len(self._expected.reads) // ACK_TAGS + 1
        addressed = nodes if self._config.wired else min(max(nodes // 8, 1), MOST_ADDRESSED_ACKS * bitmaps)
        leaves = asn
        for address, ack in self.owed.poll(asn, addressed):
            if address == EVERYONE:
                self.owed.pause(self._floods.send(address, ack, asn))
            else:
                self._outbox.put(leaves, address, self._outbox.emit(address, 0, ack))
                leaves += 0 if self._config.wired else ACK_GAP_SLOTS
                self.owed.pause(leaves)


class RoutedNetwork:
    """A `Courier`, and the upkeep that all nodes share."""

    room = wire.MAX_ROUTED_BYTES - wire.OVERHEAD_BYTES

    def __init__(
        self,
        config: Config,
        nodes: Mapping[int, NodeRecord],
        outbox: Outbox,
        store: Store,
        expected: ExpectedReads,
    ) -> None:
        self._config, self._nodes, self._outbox = config, nodes, outbox
        self.pace = Allowance(nodes)
        self.floods = Floods(config, outbox)
        self._acknowledger = Acknowledger(config, outbox, self.floods, store, expected)
        self._flooded: set[NodeRecord] = set()  # those whose last command was flooded
        self._off_route: set[NodeRecord] = set()  # those that it took a flood to reach last time
        self._round_trip_slots: dict[NodeRecord, int] = {}
        self._renew_asn: int | None = None

    def open_at(self, asn: int) -> int:
        return asn

    def next_route(self, node: NodeRecord, asn: int) -> list[int]:
        return []

    def line_of(self, route: list[int]) -> int:
        return EVERYWHERE

    def send(self, node: NodeRecord, body: Command, asn: int) -> int:
        self.pace.sent()
        control, state = self._config.control, node.commands
        chosen = control.dissemination == "trickle" and isinstance(body, Stage | Commit)
        timeout = self._config.layout.slots(control.timeout_s)
        patience = min(max(timeout, 2 * self._round_trip_slots.get(node, 0)), MOST_PATIENCE * timeout)
        misses_borne = 0 if node in self._off_route else control.tries // 2
        rescue = state.misses > misses_borne and self.floods.free_asn <= asn
        if (chosen or rescue) and not self._config.wired:
            self._flooded.add(node)
            leaves = self.floods.send(node.address, body, asn, state.stamp)
            return leaves - asn + patience + FLOOD_HOPS * self.floods.interval_slots
        self._flooded.discard(node)
        self._outbox.put(asn, node.address, self._outbox.emit(node.address, state.stamp, body))
        return patience

    def measured(self, node: NodeRecord, round_trip_slots: int) -> None:
        self._round_trip_slots[node] = round_trip_slots

    def answered(self, node: NodeRecord) -> None:
        self.pace.answered()
        (self._off_route.add if node in self._flooded else self._off_route.discard)(node)

    def unanswered(self, node: NodeRecord, asn: int) -> None:
        self.pace.unanswered(node, asn)

    def last_relays(self, node: NodeRecord) -> list[NodeRecord]:
        """The nodes that relayed its last command, which only RPL knows."""
        return []

    def call_all(self, body: Command, asn: int) -> None:
        self.floods.send(EVERYONE, body, asn)

    def take_reading(self, tag: int, period: int, outcome: ReadingOutcome, asn: int) -> None:
        self._acknowledger.owed.add(tag, period, outcome, asn)

    def suit(self, topology: Topology) -> None:
        heard = [len(links) for links in topology.heard.values()]
        self.floods.suit(median_low(heard or [min(len(self._nodes), GUESSED_NEIGHBOURS)]))

    def poll_at(self) -> int | None:
        return min(
            (at for at in (self._renew_asn, self._acknowledger.owed.poll_at()) if at is not None),
            default=None,
        )

    def poll(self, installer: Installer, asn: int) -> None:
        gap_slots = self._config.lease_slots // RENEWALS_PER_LEASE
        if self._renew_asn is None and installer.started:
            self._renew_asn = asn + gap_slots
        elif self._renew_asn is not None and self._renew_asn <= asn:
            self._renew_asn = asn + gap_slots
            if any(node.table.data for node in self._nodes.values()):
                self.floods.send(EVERYONE, Renew(*installer.renew_all(asn, wire.BITMAP_BYTES)), asn)
        self._acknowledger.poll(len(self._nodes), asn)
