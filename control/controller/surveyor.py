"""Surveys of the links: when one is due, who takes part, and the gathering of its reports.

    idle --> telling: each node gets its own turn, and confirms it
         --> listening: for `survey_rounds` laps on the carrier's channel, and as many on the others
         --> gathering: each node is asked for its report, which ends its part --> idle

A node that appears before the gathering joins in. The first survey has every node. A later one that is
called for a few nodes has only their surroundings. A node's part also ends if it leaves the network. If that
was before its neighbours had all been told, it has missed them, and gets a survey of its own. So does a node
that was surveyed before the one that it sends by had appeared, since its surroundings were not known then.

Hellos, commands and confirmations for every node would jam a large network's roots for minutes. Its first
survey is therefore *broadcast*: only the roots need be told, and `scout.py` finds the rest while gathering.
"""

import math
from collections import deque
from collections.abc import Collection, Mapping

from ...wire.control import NOT_ON_CARRIER_CHANNEL, WANT_STATUS, Query, Report, SlotRange, Survey
from .. import cells, slots
from ..config import Config
from ..node.survey import MAX_LAPS
from .commands import CommandQueue
from .node_state import NodeRecord
from .scout import Scout
from .topology import Findings, Topology

# Tuned on the scenarios of benchmarks/robustness.py.
LAP_SLOTS, LAP_SLOTS_PER_TURN = 200, 3
"""A lap takes about this long where the cells allow it, or this long for each turn. Telling the nodes and
gathering their reports takes longer still, so a shorter lap would only cost more listening."""
MOST_TURNS = 320
BROADCAST_NODES, BROADCAST_TURNS = 3 * MOST_TURNS // 2, 641
"""Derived. Among so many nodes, a probe shares its cell with about as many others if turns are drawn from
twice `MOST_TURNS` as if they are dealt. The number is prime, so that nodes with one turn part at once."""
SURROUNDINGS = 48
REST_S = 30.0
"""The rest between two surveys that were called for. It doubles with each for the same node."""
MISSES_TO_GO_ON = 4
"""A survey does not wait for a node that has missed so many commands. It gets one of its own later."""
LONGEST_STALL_S = 400.0
"""Nor does it wait longer than this after the last answer, as it might for a node to which no route is known.
A node says hello again within that time."""
LONGEST_STRAGGLE_S = 120.0
"""A broadcast survey waits for no node that appears so long after its quiet time."""
ROUTED_PAGES, PLANNED_PAGES = 4, 6
"""The most that are asked for at once. With a status, they must fit a node's queue of 8."""
MOST_PAGES, RECENT_PAGES = 16, 32


class Surveyor:
    def __init__(
        self, config: Config, nodes: Mapping[int, NodeRecord], commands: CommandQueue, topology: Topology
    ) -> None:
        self._config, self._nodes, self._commands, self._topology = config, nodes, commands, topology
        self.completed = 0
        self.hold_asn = 0
        """Until this slot more nodes may still join in, so the laps before it do not count."""
        self._survey: Survey | None = None  # the one under way, without a turn
        self._turns: dict[int, int] = {}
        self._untold: set[int] = set()
        self._awaited: set[int] | None = None  # while gathering, the nodes whose reports are still to come
        self._pages: dict[int, dict[int, Report]] = {}
        self._lengths: deque[int] = deque(maxlen=RECENT_PAGES)  # of the reports that the latest pages were of
        self._findings: dict[int, Findings] = {}  # of the reports that are whole
        self._answer_asn = 0  # of the last confirmation or, while gathering, the last report
        self._needed_lap = 0  # a part that lasts until this lap has half of those that all nodes share
        self._regular_asn: int | None = None
        self._scout: Scout | None = None  # while a broadcast survey is under way
        self._next_scout: Scout | None = None
        self._wanted: dict[int, int] = {}  # by node, the slot from which a survey around it may begin
        self._calls: dict[int, tuple[int, int]] = {}  # by node, how many surveys it has called for, and when
        self._premature: dict[int, int] = {}  # by node, the unsurveyed one that it sent by

    @property
    def running(self) -> bool:
        return self._survey is not None

    def want_all(self, asn: int, scout: Scout | None = None) -> None:
        """Have every node surveyed, from slot `asn` on. A later call replaces this one.

        With a `scout`, the survey is broadcast.
        """
        self._regular_asn, self._next_scout = asn, scout

    def includes(self, address: int) -> bool:
        """Whether a node is known to have a part in the survey under way."""
        return address in self._turns

    def want(self, address: int, asn: int) -> None:
        """Have the links of one node measured."""
        if (
            self._survey
            and self._awaited is None
            and self._surroundings([address]) <= {address, *self._turns}
        ):
            self._invite(address)
        elif address not in self._wanted and address not in (self._awaited or ()):
            calls, last_asn = self._calls.get(address, (0, 0))
            rest_slots = self._config.layout.slots(REST_S * (2 ** min(calls, 12) - 1))
            self._wanted[address] = max(asn, last_asn + rest_slots)

    def command(self, node: NodeRecord) -> Survey | Query | None:
        if self._survey and node.address in self._untold:
            return self._survey._replace(turn=self._turns[node.address])
        pages = self.missing(node.address)[: self._pages_at_once(node.address)]
        return Query(0 if node.status else WANT_STATUS, sum(1 << page for page in pages)) if pages else None

    def _pages_at_once(self, address: int) -> int:
        """On a planned network each page that is asked for takes up room, whether or not it exists."""
        if not self._config.planned:
            return ROUTED_PAGES
        likely = PLANNED_PAGES if address in self._pages else max(self._lengths, default=PLANNED_PAGES)
        return min(likely, PLANNED_PAGES)

    def missing(self, address: int) -> list[int]:
        """The pages of a node's report that are still awaited."""
        if address not in (self._awaited or ()):
            return []
        pages = self._pages.get(address, {})
        total = min([MOST_PAGES, *(report.pages for report in pages.values())])
        return [page for page in range(total) if page not in pages]

    def take_status(self, node: NodeRecord, asn: int) -> None:
        if self._survey is None or node.status is None:
            return
        takes_part = node.status.survey == self._survey.number
        if node.address not in self._turns:
            if takes_part and self._scout:
                self._turns[node.address], self._answer_asn = len(self._turns), asn
        elif takes_part:
            if node.address in self._untold:
                self._untold.remove(node.address)
                self._answer_asn = asn
            self._close_if_whole(node.address)
        elif self._awaited is None:  # it has not been told yet, or has rebooted
            self._untold.add(node.address)
            self._commands.wake(node, urgent=False)
        else:
            self.give_up(node.address)

    def take_report(self, address: int, report: Report, asn: int) -> None:
        if self._survey is None or self._awaited is None or address not in self._awaited:
            return
        if report.survey != self._survey.number:
            self.give_up(address)
            return
        self._pages.setdefault(address, {})[report.page] = report
        self._lengths.append(max(report.pages, 1))
        self._answer_asn = asn
        if self._scout:
            self._await(self._scout.take_report(address, report))
        self._close_if_whole(address)

    def _close_if_whole(self, address: int) -> None:
        if (
            self._awaited
            and address in self._awaited
            and self._nodes[address].status
            and not self.missing(address)
        ):
            self._awaited.remove(address)
            self._findings[address] = _put_together(list(self._pages.pop(address).values()))

    def _await(self, found: list[int]) -> None:
        """The scout has come to these nodes."""
        assert self._awaited is not None
        for address in found:
            self._turns.setdefault(address, len(self._turns))
            self._awaited.add(address)
            self._commands.wake(self._nodes[address], urgent=False)

    def give_up(self, address: int) -> None:
        self._untold.discard(address)
        if self._awaited and address in self._awaited:
            self._awaited.remove(address)
            self._pages.pop(address, None)

    def poll_at(self) -> int | None:
        if self._survey is None:
            times = [*self._wanted.values(), *([] if self._regular_asn is None else [self._regular_asn])]
            return min(times, default=None)
        stalled_asn = self._answer_asn + self._config.layout.slots(LONGEST_STALL_S)
        if self._awaited is not None:
            return stalled_asn if self._waits_for(self._awaited) else 0
        if self._scout:  # without routes, stragglers are heard of slowly, and cannot be told
            untold, last_asn = (
                (),
                min(
                    self._answer_asn, self._survey.quiet_until + self._config.layout.slots(LONGEST_STRAGGLE_S)
                ),
            )
        else:
            untold, last_asn = self._untold, max(self._answer_asn, self.hold_asn)
        lap = cells.survey_lap(self._survey, last_asn)
        last_cell = (lap + 1 + 2 * self._config.control.survey_rounds) * self._survey.turns
        heard_enough_asn = cells.cell_asn(self._survey.lane, 1, 0, last_cell)
        return min(max(heard_enough_asn, stalled_asn if self._waits_for(untold) else 0), self._survey.end)

    def _waits_for(self, silent: Collection[int]) -> bool:
        """Whether any of these nodes is still likely to answer."""
        return any(self._nodes[address].commands.misses < MISSES_TO_GO_ON for address in silent)

    def poll(self, asn: int, expected: int) -> dict[int, Findings] | None:
        """Take the steps that are due, with turns for `expected` nodes.

        Returns a survey that has just ended.
        """
        while (due := self.poll_at()) is not None and due <= asn:
            if self._survey is None:
                self._begin(asn, expected)
            elif self._awaited is None:
                self._gather(asn)
            elif self._scout and (rest := self._scout.take_faint() or self._scout.take_unheard(self._turns)):
                self._answer_asn = asn
                self._await(rest)
            else:
                return self._finish(asn)
        return None

    def _surroundings(self, addresses: Collection[int]) -> set[int]:
        """The nodes that are up around some.

        One that has no links yet lies beside the node that it sends by. If it names none, it may be anywhere.
        """
        ways_up = {address: status.parent for address in addresses if (status := self._nodes[address].status)}
        if any(not way_up and address not in self._topology.heard for address, way_up in ways_up.items()):
            near = list(self._nodes)
        else:
            near = self._topology.near({*addresses, *ways_up.values()}, SURROUNDINGS)
        return {address for address in near if address in self._nodes and self._nodes[address].up}

    def _begin(self, asn: int, expected: int) -> None:
        if self._regular_asn is not None and self._regular_asn <= asn:
            period_slots = self._config.survey_period_slots
            self._regular_asn = None if period_slots is None else asn + period_slots
            invited = {address for address, node in self._nodes.items() if node.up}
            turns, self._wanted = max(expected, len(invited) + 8), {}
            self._scout, self._next_scout = self._next_scout, None
        else:
            callers = [address for address, from_asn in self._wanted.items() if from_asn <= asn]
            for address in callers:
                del self._wanted[address]
                self._calls[address] = self._calls.get(address, (0, 0))[0] + 1, asn
            invited = self._surroundings([address for address in callers if self._nodes[address].up])
            turns = len(invited) + 4
        if not invited:
            return
        turns = BROADCAST_TURNS if self._scout else min(turns, MOST_TURNS)
        lane = self._lane(turns)
        turns = max(turns, LAP_SLOTS * lane.count // lane.frame)
        end, lap_slots = asn + MAX_LAPS * turns * lane.frame // lane.count, turns * lane.frame // lane.count
        # A node that begins within half of the laps shares the other half with a neighbour, which names it.
        quiet_until = asn + self._config.control.survey_rounds * lap_slots if self._scout else 0
        number = asn // 16 % 0xFFFF + 1  # from the time, so that a restarted controller repeats none
        self._survey, self._answer_asn = (
            Survey(number, end, lane, self._config.carrier.channel, turns, 0, quiet_until),
            asn,
        )
        for address in sorted(invited):
            self._invite(address)

    def _lane(self, turns: int) -> SlotRange:
        """As many cells in a frame as a lap of `LAP_SLOTS` needs, of those that are free."""
        layout = self._config.layout
        # Every other frame: a node's own cell may lie among these slots for good, and must still be reached.
        free = layout.surveys._replace(frame=min(2 * layout.frame, 0xFFFF // layout.frame * layout.frame))
        if layout.planned:
            has_tables = any(
                node.table.data or (node.status and node.status.digest) for node in self._nodes.values()
            )
            first = slots.SPARE_SLOT if has_tables else slots.PLANNED.first
            free = SlotRange(layout.frame, first, layout.frame - first)
        lap_slots = max(LAP_SLOTS, LAP_SLOTS_PER_TURN * min(turns, MOST_TURNS))
        return free._replace(count=min(math.ceil(turns * free.frame / lap_slots), free.count))

    def _invite(self, address: int) -> None:
        if address not in self._turns:
            self._turns[address] = len(self._turns)
            self._untold.add(address)
            self._commands.wake(self._nodes[address], urgent=False)

    def _gather(self, asn: int) -> None:
        assert self._survey
        self._answer_asn = asn
        last_lap = cells.survey_lap(self._survey, min(asn, self._survey.end))
        self._needed_lap = last_lap - self._config.control.survey_rounds
        self._awaited = {address for address in self._turns if self._nodes[address].up} - self._untold
        if self._scout:  # there may be no route to any other node yet
            self._awaited = {address for address in self._awaited if self._nodes[address].is_root}
        self._untold = set()
        for address in self._turns:
            self._commands.wake(self._nodes[address], urgent=False)

    def _finish(self, asn: int) -> dict[int, Findings]:
        findings, self._findings = dict(sorted(self._findings.items())), {}
        self.completed += 1
        self._survey, self._turns, self._awaited, self._pages, self._scout = None, {}, None, {}, None
        self._topology.update(findings)
        for address, found in findings.items():
            if found.laps.stop < self._needed_lap or self._came_late(address, findings):
                self.want(address, asn)
        self._repeat_premature(findings, asn)
        return findings

    def _came_late(self, address: int, findings: Mapping[int, Findings]) -> bool:
        """Whether a node began as the gathering drew near, so that neighbours may have stopped unheard."""
        found, status = findings[address], self._nodes[address].status
        if found.laps.start <= self._needed_lap:
            return False
        near = findings.keys() & {*found.probes, status.parent if status else 0}
        first_stop = min(findings[other].laps.stop for other in (address, *near))
        return first_stop < found.laps.start + 2 * self._config.control.survey_rounds

    def _repeat_premature(self, surveyed: Collection[int], asn: int) -> None:
        for address in surveyed:
            self._premature.pop(address, None)
            status = self._nodes[address].status
            if status and status.parent and status.parent not in self._topology.heard:
                self._premature[address] = status.parent
        for address in [address for address, way_up in self._premature.items() if way_up in surveyed]:
            del self._premature[address]
            self.want(address, asn)


def _put_together(pages: list[Report]) -> Findings:
    first, links = pages[0], [heard for page in pages for heard in page.links]
    return Findings(
        range(first.first_lap, first.first_lap + first.laps),
        bool(first.full),
        first.spread / 8,
        {heard.address: -heard.loss / 2 for heard in links if heard.loss != NOT_ON_CARRIER_CHANNEL},
        {heard.address: heard.probes for heard in links},
    )
