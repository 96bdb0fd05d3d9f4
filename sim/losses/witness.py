"""Tracing each reading that goes missing to what went wrong in its period.

The account knows a reading's *fate*, such as `no_carrier` or `late`. One fate has many causes, and one cause
many fates: a dead relay first makes readings late, and then leaves their hosts without a table. So as each
period ends, the witness holds its missing readings against what the simulator saw in it: which nodes were off
or out of time, which links were faded, and whom each read depended on. A tag that is still missed while the
loop recovers keeps the cause with which its losses began. Where nothing fits, the cause is `UNKNOWN`.
"""

from bisect import insort
from collections import Counter, deque
from collections.abc import Callable, Iterator, Mapping
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from ...control.controller import Controller
from ...control.controller.oracle import Oracle
from ...control.planner import Blueprint
from ...control.shedding import shed_tags
from ...scheduler import Result
from ...scheduler.links import adjacency
from ..core.addresses import NodeIndex, address_of, index_of
from ..settings import Event
from ..setup import Setup
from .limits import crowded_out

RECOVERY_S = 900
"""Losses are put down to a fault for this long after it was last seen: the time that a newcomer may take."""


class Trouble(Enum):
    DEAD_ROOTS = auto()
    DEAD_HOST = auto()
    DEAD_RELAY = auto()
    DEAD_CARRIER = auto()
    FADED_LINK = auto()
    NO_ROUTE = auto()
    LOST_TIME = auto()
    NOT_FORMED = auto()
    NEVER_REACHED = auto()
    NEW_TAG = auto()
    CELL_LIMIT = auto()
    NO_ROOM = auto()
    OUT_OF_REACH = auto()
    WEAK_CARRIER = auto()
    OTHER_CARRIERS = auto()
    INTERFERENCE = auto()
    TAG_ABSENT = auto()
    TAG_UNCHARGED = auto()
    FULL_BUFFER = auto()
    LATE = auto()
    UNKNOWN = auto()


class Finding(NamedTuple):
    trouble: Trouble
    culprit: str = ""
    """The node or the link at fault, where there is one."""


_PLAIN_FATES = {
    "other_carriers": Trouble.OTHER_CARRIERS,
    "interference": Trouble.INTERFERENCE,
    "tag_absent": Trouble.TAG_ABSENT,
    "tag_uncharged": Trouble.TAG_UNCHARGED,
    "clock_error": Trouble.LOST_TIME,
}
_LEFTOVER_FATES = {
    "no_carrier": Trouble.WEAK_CARRIER,
    "buffer_full": Trouble.FULL_BUFFER,
    "host_down": Trouble.DEAD_HOST,
    "late": Trouble.LATE,
}
_UNATTEMPTED = ("host_down", "host_not_synced", "not_installed", "unreachable")


class Witness:
    """Tags go by their numbers.

    Args:
        setup: The run's setup, whose events say which nodes were off and which links faded.
        hosts: Each tag's host, which the caller keeps up to date.
        controller: Gives the controller of the moment.
        synced: Says whether a node has the network's time now.
    """

    def __init__(
        self,
        setup: Setup,
        hosts: Mapping[int, NodeIndex],
        controller: Callable[[], Controller | Oracle],
        synced: Callable[[NodeIndex], bool],
    ) -> None:
        self._setup, self._hosts, self._controller, self._synced = setup, hosts, controller, synced
        self.first_plan_s: float | None = None
        """When every node that the controller could reach was first running its table."""
        self.last_start_s = 0.0
        """The start of the period from which the last tag that had to wait for the network was read."""
        self._ids, self._index = setup.network.ids, setup.network.index
        self._events = deque(sorted(setup.events, key=lambda event: event.at_s))
        self._nodes_move = bool(setup.mobility) or any(event.to_m for event in setup.events)
        self._dead: set[NodeIndex] = set()
        self._off: set[NodeIndex] = set()  # at some time in the period
        self._faded: set[frozenset[NodeIndex]] = set()
        self._unsynced: set[NodeIndex] = set()  # as the period began or as it ended
        self._had_time: set[NodeIndex] = set()  # since they were last switched on
        self._attempted: set[int] = set()
        self._waiting: set[int] = set()  # tags that were missed while the network formed
        self._faults: dict[int, tuple[Finding, float]] = {}  # by tag, and when it was last seen
        self._fates: Mapping[int, str] = {}  # of the last period
        self._open: dict[int, Finding] = {}  # for those of them that were missing as it ended
        self._settled = Counter[Finding]()
        self._updating = 0  # the address of a node that was still waiting for its table
        self._schedule: Result | None = None
        self._blueprint: Blueprint | None = None
        self._shed: set[int] = set()  # tags for which that schedule had no room
        self._cut_off = self._without_route()

    def add_event(self, event: Event) -> None:
        """Something happens that the setup did not list."""
        insort(self._events, event, key=lambda event: event.at_s)
        self._nodes_move |= event.to_m is not None

    def watch(self, asn: int, origin_asn: int) -> None:
        """Call after the controller has been polled. It counts its slots from the run's `origin_asn`."""
        controller = self._controller()
        if self.first_plan_s is not None or controller.schedule is None or isinstance(controller, Oracle):
            return
        if controller.state(self._updating) != "updating":
            # From the last node back, since tables go out from the roots.
            addresses = reversed(controller.nodes)
            self._updating = next((a for a in addresses if controller.state(a) == "updating"), 0)
        if not self._updating:
            running_asn = max(node.table.running_asn for node in controller.nodes.values())
            self.first_plan_s = controller.config.layout.seconds(max(origin_asn + running_asn, asn))

    def end_period(self, fates: Mapping[int, str], end_asn: int) -> None:
        """Call as each period ends, and with no fates as the first begins.

        The caller goes on updating `fates` during the next period, in which readings may still arrive.
        """
        end_s = self._controller().config.layout.seconds(end_asn)
        self._settled += self._outcome(in_time=("delivered",))
        self._follow_events(end_s)
        unsynced = {node for node in range(len(self._ids)) if not self._synced(node)}
        self._unsynced |= unsynced
        self._attempted.update(tag for tag, fate in fates.items() if fate not in _UNATTEMPTED)
        if started := self._waiting & self._attempted:
            self._waiting, self.last_start_s = self._waiting - started, end_s - self._setup.reading.period_s
        missing = {tag: fate for tag, fate in fates.items() if fate != "delivered"}
        self._faults = {tag: fault for tag, fault in self._faults.items() if tag in missing}
        reads = self._reads() if missing else {}
        self._fates = fates
        self._open = {tag: self._find(tag, fate, reads.get(tag), end_s) for tag, fate in missing.items()}

        controller = self._controller()
        self._schedule, self._blueprint = controller.schedule, controller.blueprint
        self._shed = {controller.tag_registry.numbers[tag] for tag in shed_tags(self._schedule)}
        self._off, self._unsynced = set(self._dead), unsynced
        self._had_time |= set(range(len(self._ids))) - unsynced

    def findings(self) -> Counter[Finding]:
        """The readings that were lost so far, by cause. The last period's may still be under way."""
        findings = self._settled + self._outcome(in_time=("delivered", "late"))
        # A host that still waits while others are read may never have had its turn, however late the start.
        for host in {self._ids[self._hosts[tag]] for tag in self._waiting if self._attempted}:
            findings[Finding(Trouble.NEVER_REACHED, host)] = findings.pop(
                Finding(Trouble.NOT_FORMED, host), 0
            )
        return +findings

    def _outcome(self, in_time: tuple[str, ...]) -> Counter[Finding]:
        """What has come of the last period's missing readings. A host may have dropped one since."""
        outcome = Counter[Finding]()
        for tag, finding in self._open.items():
            if (fate := self._fates[tag]) not in in_time:
                is_late = finding.trouble is Trouble.LATE
                outcome[finding._replace(trouble=_LEFTOVER_FATES[fate]) if is_late else finding] += 1
        return outcome

    def _follow_events(self, until_s: float) -> None:
        while self._events and self._events[0].at_s < until_s:
            event = self._events.popleft()
            node = self._index.get(event.node or "", -1)
            if event.action in ("die", "reboot"):
                self._off.add(node)
                self._had_time.discard(node)
                (self._dead.add if event.action == "die" else self._dead.discard)(node)
                self._cut_off = self._without_route()
            elif event.peer is not None:
                link = frozenset((node, self._index[event.peer]))
                (self._faded.add if event.loss_db else self._faded.discard)(link)

    def _reads(self) -> dict[int, tuple[NodeIndex, NodeIndex]]:
        """Each tag's host and carrier as the period began."""
        numbers, slots = (
            self._controller().tag_registry.numbers,
            self._schedule.slots if self._schedule else (),
        )
        return {
            numbers[read.tag]: (self._index[read.host], self._index[read.carrier])
            for slot in slots
            for read in slot.reads
        }

    def _find(self, tag: int, fate: str, read: tuple[NodeIndex, NodeIndex] | None, end_s: float) -> Finding:
        if fate in _PLAIN_FATES:
            return Finding(_PLAIN_FATES[fate])
        if fate == "unreachable" and tag in self._shed:
            return Finding(Trouble.NO_ROOM)
        host, carrier = read or (self._hosts[tag], None)
        foreseen = self._left_out.get(tag) if fate == "unreachable" and host not in self._off else None
        if foreseen and foreseen.culprit == self._ids[host]:
            return foreseen
        fault = next(self._faults_at(fate, host, carrier), None)
        earlier, seen_s = self._faults.get(tag, (None, 0.0))
        if earlier and end_s - seen_s <= RECOVERY_S and (fault is None or fault.trouble is Trouble.LOST_TIME):
            return earlier
        if fault:
            self._faults[tag] = fault, end_s
            return fault
        if fate in _UNATTEMPTED and tag not in self._attempted:
            if tag >= len(self._setup.tags):
                return Finding(Trouble.NEW_TAG)
            self._waiting.add(tag)
            return Finding(Trouble.NOT_FORMED, self._ids[host])
        trouble = _LEFTOVER_FATES.get(fate, Trouble.UNKNOWN)
        if trouble is Trouble.WEAK_CARRIER and not self._runs_its_table(carrier):
            trouble = Trouble.UNKNOWN
        return Finding(trouble, self._ids[host])

    def _faults_at(self, fate: str, host: NodeIndex, carrier: NodeIndex | None) -> Iterator[Finding]:
        """What was wrong with the nodes and links that a read needed, the gravest first."""
        ids, roots = self._ids, self._setup.network.roots
        if self._off.issuperset(roots):
            yield Finding(Trouble.DEAD_ROOTS)
        if host in self._off:
            yield Finding(Trouble.DEAD_HOST, ids[host])
        if host in self._cut_off:
            yield Finding(Trouble.NO_ROUTE, ids[host])
        # Only a read that failed for want of a carrier says anything of the carrier, and nothing of the path.
        if fate == "no_carrier":
            links, dead = [] if carrier is None else [(host, carrier)], Trouble.DEAD_CARRIER
        else:
            links, dead = self._path(host), Trouble.DEAD_RELAY
        yield from (Finding(dead, ids[far]) for _, far in links if far in self._off)
        for near, far in links:
            if frozenset((near, far)) in self._faded:
                yield Finding(Trouble.FADED_LINK, f"{ids[near]}-{ids[far]}")
        for node in (host, *(far for _, far in links)):
            if node in self._unsynced and node in self._had_time:
                yield Finding(Trouble.LOST_TIME, ids[node])

    def _path(self, node: NodeIndex) -> list[tuple[NodeIndex, NodeIndex]]:
        """The planned links from a node up to its root. RPL's are not known here."""
        parents, links = self._blueprint.parents if self._blueprint else {}, []
        while parent := parents.get(address_of(node)):
            links.append((node, index_of(parent)))
            node = index_of(parent)
        return links

    def _without_route(self) -> set[NodeIndex]:
        """The nodes that no living nodes connect to a living root. None is known where links come and go."""
        network, links, dead = self._setup.network, self._setup.network.links, list(self._dead)
        if network.trace is not None or self._nodes_move:
            return set()
        usable = (links.pdr > 0) & ~np.isin(links.src, dead) & ~np.isin(links.dst, dead)
        one_way = adjacency(links.src[usable], links.dst[usable], len(network))
        parts = connected_components(one_way.multiply(one_way.T) > 0)[1]
        rooted = np.isin(parts, [parts[root] for root in network.roots if root not in self._dead])
        return set(np.flatnonzero(~rooted).tolist())

    def _runs_its_table(self, node: NodeIndex | None) -> bool:
        """Whether a carrier that was not heard was at least told to emit."""
        controller = self._controller()
        if node is None or isinstance(controller, Oracle):
            return node is not None
        return controller.state(address_of(node)) == "in step" or controller.schedule is not self._schedule

    @cached_property
    def _left_out(self) -> dict[int, Finding]:
        """The tags that no schedule for the true links would read."""
        problem = self._setup.problem
        crowded = crowded_out(problem)
        crowded_hosts = {left.host for left in problem.unreachable if left.tag in crowded}
        # Which of a crowded host's tags go without is the controller's choice.
        findings = {
            tag: Finding(Trouble.CELL_LIMIT, self._ids[host])
            for tag, host in enumerate(problem.hosts.tolist())
            if self._ids[host] in crowded_hosts
        }
        return findings | {
            problem.tag_index[left.tag]: Finding(Trouble.OUT_OF_REACH, left.host)
            for left in problem.unreachable
            if left.tag not in crowded
        }
