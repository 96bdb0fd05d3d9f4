"""A controller that is handed the true links and whose tables need no pushing.

Readings and beats still travel.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...network.model import Network
from ...scheduler import Problem, Result
from ...wire import control as wire
from ..config import Config, Solver
from ..node import Table
from ..planner import Blueprint, Planner
from ..planner.links import LinkTable
from ..shedding import fitted
from .expected import ExpectedReads
from .heartbeat import Heartbeat, last_beat_asn
from .outbox import Outbox
from .placement import Placement, slots_of
from .routed import Acknowledger, Floods
from .store import Store
from .tag_registry import TagRegistry


class Oracle:
    """Node `i` of the network has address `i + 1`."""

    protocol_error = None

    def __init__(self, config: Config, hosts: Mapping[str, str], solve: Solver, epoch: int = 1) -> None:
        self.config, self._solve, self.epoch = config, solve, epoch
        self.plan = self._table_plan = config.plan(len(hosts))
        self.tag_registry, self.store = TagRegistry(config.deployment.premises), Store(self.plan)
        self.problem: Problem | None = None
        self.schedule: Result | None = None
        self.blueprint: Blueprint | None = None
        self._planner, self._outbox, self._expected = Planner(config, solve), Outbox(epoch), ExpectedReads()
        self._floods = Floods(config, self._outbox)
        self._acknowledger = Acknowledger(config, self._outbox, self._floods, self.store, self._expected)
        self._heartbeat = Heartbeat(config, self._outbox, self.store, self._expected)
        self._cells: dict[int, tuple[wire.Cell, ...]] = {}
        self._asn = self._schedules = self._nodes = self._switch_asn = 0
        self.set_tags(hosts)

    def set_tags(self, hosts: Mapping[str, str | None]) -> None:
        self.tag_registry.update(hosts)
        self.store.grow(len(self.tag_registry), self._asn)

    def reschedule(self, network: Network, links: LinkTable, asn: int) -> None:
        """`network` has the links on the carrier's channel, and `links` those that carry frames."""
        config, tags = self.config, self.tag_registry.tags(network.index)
        scheduling = config.scheduling_for(network.ids, tags.ids) if self.schedule else config.scheduling
        problem = Problem.from_network(network, tags, config.carrier, scheduling)
        if config.planned:
            self._plan_all(problem, links, asn)
        else:
            schedule = self._solve(problem, self.schedule)
            self.problem, self.schedule = (
                problem,
                fitted(schedule, config, self.plan, self.schedule is not None),
            )
        assert self.schedule
        addresses = {name: i + 1 for name, i in network.index.items()}
        groups = slots_of(self.schedule, addresses, self.tag_registry.numbers)
        placement = Placement(len(groups))
        placement.change(groups, {})
        self._cells, self._nodes = placement.tables(), len(network)
        self._expected.follow(groups, self._asn + self.plan.period)
        self._schedules += 1
        assert problem.power_mw is not None
        self._floods.suit(int(np.median(np.diff(problem.power_mw.indptr))))

    def table(self, address: int) -> Table:
        timetable = self.blueprint and self.blueprint.timetables.by_node.get(address)
        content = wire.TableContent(self._table_plan, timetable, self._cells.get(address, ()))
        digest = wire.digest(wire.pack_table(content))
        return Table(self.epoch, self._schedules & 0xFFFF, self._switch_asn, wire.LAST_ASN, *content, digest)

    def receive(self, data: bytes, asn: int) -> None:
        self._asn = asn
        frame = wire.parse(data).body
        for reading in frame.readings if isinstance(frame, wire.Readings | wire.Batch) else ():
            if (stored := self.store.add(reading, asn)) and not self.config.planned:
                self._acknowledger.owed.add(reading.tag, *stored, asn)

    def poll_at(self) -> int | None:
        if self.config.planned:
            return self._heartbeat.due_asn
        times = (self._acknowledger.owed.poll_at(), self._outbox.poll_at())
        return min((at for at in times if at is not None), default=None)

    def poll(self, asn: int) -> list[tuple[int, bytes]]:
        self._asn = asn
        if not self.config.planned:
            self._acknowledger.poll(self._nodes, asn)
        elif self._heartbeat.due_asn <= asn:
            self._heartbeat.send(wire.LAST_ASN, b"", False, asn)
        return self._outbox.drain(asn)

    def details(self) -> dict[str, Any]:
        return {"schedules": self._schedules, "repeated_readings": self.store.duplicates}

    def _plan_all(self, problem: Problem, links: LinkTable, asn: int) -> None:
        """The first tables start with the beat before the first reads, so that RPL can form the network."""
        names, is_first = dict(enumerate(problem.nodes, 1)), self.blueprint is None
        self.blueprint = self._planner.plan(problem, links, names, self.blueprint, may_shed=not is_first)
        self.problem, self.schedule, timetables = (
            self.blueprint.problem,
            self.blueprint.schedule,
            self.blueprint.timetables,
        )
        self._table_plan, cycle_slots = timetables.layout.plan, self.plan.period // timetables.layout.cycles
        self._switch_asn = (
            last_beat_asn(timetables, max(self.plan.start - cycle_slots, asn)) if is_first else asn
        )
        self._switch_asn = min(self._switch_asn, max(self.plan.start, asn))
        self._heartbeat.follow(timetables, self._switch_asn, asn)
