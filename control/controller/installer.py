"""Keeping the nodes' tables in step with the schedule: placing reads, pushing tables and renewing leases.

A new schedule is placed around the cells that any node may still be running (`placement.py`), and each node
whose table has changed is woken for `Stage` and `Commit`. Three rules hold things back:

* While any node may run a *foreign* table, which this controller cannot name, no table with cells is pushed.
  The foreign one is emptied first.
* A node that is forming is committed only after its parent.
* A lease is withheld from every node that is not in step, so that a stale table ends by itself.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping

from ...common.errors import TagloomError
from ...wire import control as wire
from ...wire.control import Commit, Plan, Renew, Stage, Status, TableContent, Timetable
from ..config import Config
from .node_state import NodeRecord
from .outbox import Outbox
from .placement import Duty, Groups, Placement

RECHECK_S = 2.0
LOW_LEASE_SHARE = 0.45
"""A node asks when 3/8 of its lease are left. One that reports less than this share gets its own renewal."""


class Installer:
    """`room` is the bytes that a command's body may have.

    `wake` is called for a node that needs a command. `switch_time` is given a number of changed tables
    and the current slot, and returns the slot in which they should all start."""

    def __init__(
        self,
        config: Config,
        nodes: Mapping[int, NodeRecord],
        outbox: Outbox,
        room: int,
        wake: Callable[[NodeRecord], None],
        switch_time: Callable[[int, int], int],
    ) -> None:
        self._config, self._nodes, self._outbox = config, nodes, outbox
        self._room, self._wake, self._switch_time = room, wake, switch_time
        self.placement = Placement(0)
        self.started = False
        self.switch_asn = 0
        """The slot in which the latest change takes effect."""
        self.tables_changed = self._version = 0
        self._plan: Plan | None = None
        self._timetables: Mapping[int, Timetable] = {}
        self._children: dict[int, list[NodeRecord]] = {}
        self._recheck_asn: int | None = None
        self._foreign: set[NodeRecord] = set()
        self._has_overlaid = False

    def follow(
        self, plan: Plan, positions: int, slots: list[Groups], timetables: Mapping[int, Timetable], asn: int
    ) -> None:
        """Install a new schedule, whose slots may take the first `positions` of each period."""
        self._plan, self._timetables = plan, timetables
        self._children = defaultdict(list)
        for address, timetable in timetables.items():
            self._children[timetable.parent].append(self._nodes[address])
        self.placement.positions = positions
        self.placement.change(slots, live := self._live(asn))
        if self._config.planned and self.placement.waiting:
            self.placement.overlay(live)
            self._has_overlaid = True
        self._assign(asn)

    def stop_reads(self, from_asn: int, asn: int) -> None:
        """Take every read and carrier away. Timetables stay, so that held readings still arrive."""
        self.placement.change([], {})
        self._assign(asn)
        self.switch_asn = from_asn

    @property
    def attempts(self) -> int:
        """At each read."""
        return self._plan.attempts if self._plan else 1

    def in_step(self, node: NodeRecord, asn: int) -> bool:
        return node.table.in_step(self._outbox.epoch, asn)

    def runs_since(self, node: NodeRecord, since_asn: int, asn: int) -> bool:
        """Whether a node has been running its present table since that slot."""
        return self.in_step(node, asn) and node.table.running_asn <= since_asn

    def may_have_met_stale_cells(self, since_asn: int, asn: int) -> bool:
        """Whether a read of the period that began in `since_asn` may have. Then no link is to blame."""
        return self._has_overlaid and not all(
            self.runs_since(node, since_asn, asn) for node in self._nodes.values() if node.up
        )

    def take_status(self, node: NodeRecord, status: Status, asn: int) -> None:
        node.table.take_status(status, node.status_asn)
        for other in (node, *self._children.get(node.address, ())):
            self.review(other, asn)

    def review(self, node: NodeRecord, asn: int) -> None:
        """Look at a node again, because its table or its status has changed."""
        if node.table.is_foreign(asn):
            self._foreign.add(node)
            self._recheck_soon(asn)
        if node.up and self.has_command(node, asn):
            self._wake(node)

    def has_command(self, node: NodeRecord, asn: int) -> bool:
        if not self.started or node.status is None:
            return False
        return self._runs_low(node) if self.in_step(node, asn) else not self._waits_for_parent(node, asn)

    def command(self, node: NodeRecord, stamp: int, asn: int) -> Stage | Commit | Renew | None:
        if not self.has_command(node, asn):
            return None
        table, lease = node.table, max(asn, self.switch_asn) + self._config.lease_slots
        if self.in_step(node, asn):
            table.grant_lease(lease)
            return Renew(lease, b"")
        if table.is_foreign(asn):
            return table.push(asn, lease, stamp, self._room, asn, empty=True)
        if self._foreign and table.cells:
            return None  # an unknown table may hold any position
        return table.push(self.switch_asn, lease, stamp, self._room, asn)

    def renew_all(self, asn: int, most_bytes: int) -> tuple[int, bytes]:
        """A lease for all, and a bitmap of the nodes that are denied it: they may run a stale table."""
        lease, epoch, nodes = asn + self._config.lease_slots, self._outbox.epoch, self._nodes.values()
        others = {node: None for node in nodes if not (node.table.data and node.table.in_step(epoch, asn))}
        risky = {node.address for node in others if node.table.possible(asn)}
        withheld = wire.folded_bitmap(risky, max(self._nodes), most_bytes) if risky else b""
        for node in nodes:
            if node not in others and not (withheld and wire.has_folded_bit(withheld, node.address)):
                node.table.grant_lease(lease)
        for node in others:
            self.review(node, asn)
        return lease, withheld

    def poll_at(self) -> int | None:
        return self._recheck_asn

    def poll(self, asn: int) -> None:
        if self._recheck_asn is not None and self._recheck_asn <= asn:
            self._recheck_asn = None
            blocked, self._foreign = (
                self._foreign,
                {node for node in self._foreign if node.table.is_foreign(asn)},
            )
            if self.placement.fill(self._live(asn)) or (blocked and not self._foreign and self.started):
                self._assign(asn)
            self._recheck_soon(asn)

    def _waits_for_parent(self, node: NodeRecord, asn: int) -> bool:
        """A node that is forming gets the end of its table only once its parent has its own.

        Until then it keeps its time by keep-alives. With a timetable it would need its parent's beat.
        """
        timetable = self._timetables.get(node.address)
        if not (timetable and timetable.parent) or node.table.possible(asn):
            return False
        return node.table.only_commit_is_left(self._room) and not self.in_step(
            self._nodes[timetable.parent], asn
        )

    def _runs_low(self, node: NodeRecord) -> bool:
        """Whether the node's own word is that it has missed the renewals."""
        assert node.status
        left_slots = node.status.lease - node.status_asn
        return bool(node.table.data) and left_slots < LOW_LEASE_SHARE * self._config.lease_slots

    def _live(self, asn: int) -> dict[int, set[Duty]]:
        live = defaultdict(set)
        for node in self._nodes.values():
            for cell in node.table.live_cells(self.attempts, asn):
                live[cell.position].add((node.address, cell.tag))
        return live

    def _assign(self, asn: int) -> None:
        by_node, changed = self.placement.tables(), 0
        self._version = self._version % 0xFFFF + 1
        for node in self._nodes.values():
            cells = by_node.get(node.address, ())
            if node.status and len(cells) > node.status.max_cells:
                raise TagloomError(
                    f"the schedule gives node {node.name} {len(cells)} cells, and it holds "
                    f"{node.status.max_cells}; use a scheduler that respects max_cells, such as gnn"
                )
            content = self._plan and TableContent(self._plan, self._timetables.get(node.address), cells)
            if (data := wire.pack_table(content) if content else b"") != node.table.data:
                node.table.assign(data, cells, self.attempts, self._version, asn)
                changed += 1
        self.tables_changed += changed
        if changed:
            self.switch_asn = self._switch_time(changed, asn)
        self.started = True
        # From the roots outwards, since a table is of no use before its parent's.
        for address in dict.fromkeys([*self._timetables, *self._nodes]):
            self.review(self._nodes[address], asn)
        self._recheck_soon(asn)

    def _recheck_soon(self, asn: int) -> None:
        if self._recheck_asn is None and (self._foreign or self.placement.waiting):
            self._recheck_asn = asn + self._config.layout.slots(RECHECK_S)
