"""One stretch of a live run on one count of slots, without I/O. A root that restarts begins another.

A segment wraps one controller, and passes these marks, each a slot number:

    installed_at   the nodes have confirmed their first commands
    steady_from    the steady state begins
    stopped_at     shortly before the end; the nodes get tables without reads, which start when the last
                   counted period ends, so that no uncounted read spends energy
    final_from     the missing readings have come, or are waited for no longer; radio times are fetched

It is `done` when those have come too. Each of the last two waits ends after MAX_WAIT_S at the latest.

Where nodes are always awake, the steady state lies between two fetches of their radio times. Asking a
sleeping network would wake it, so there the nodes meter it themselves, over whole periods: from a beat that
finds them asleep, to the one that wakes them for the stop.
"""

import math
from collections import deque
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from ...control import cells
from ...control.config import Config
from ...control.controller import Controller, Solver
from ...control.controller.store import ReadingOutcome
from ...control.controller.topology import Topology
from ...control.node.cargo import ACKNOWLEDGED_PERIODS
from ...control.node.hellos import LAST_HELLO_SLOTS
from ...scheduler import Problem, Result
from ...wire.control import RadioTime
from ..journal import history
from ..journal.history import ChangeNotes, NodeState, Note, Span
from ..journal.nodes import NodeDirectory
from . import beats
from .framing import ReceivedMessage

# Tuned, not derived, and tried on emulated networks only.
DRAIN_RETRIES, NOISY_DRAIN_RETRIES = 4, 32
"""How many retries of hosts that are awake the end of a run waits for, on a clean and on a noisy line."""
MAX_WAIT_S = 600.0
"""The longest that it waits for them, and then again for the nodes' radio times."""
REVIEW_EVERY_S = 2.0
STEADY_LEAD_S, STEADY_LEAD_S_PER_NODE = 30.0, 0.6
"""Radio times are fetched this long before the first reads, so as not to hold those up."""
STOP_LEAD_S, STOP_LEAD_S_PER_NODE, NOISY_STOP_LEADS = 10.0, 0.6, 2
"""About how long the tables without reads take to reach every node, and how much longer on a noisy line."""
MESSAGES_REMEMBERED = 64
"""On a noisy line the root sends several copies of each message, one after another."""
NOTE_EVERY_S = 10.0
"""How often the testbed's time is noted and, between milestones, the state of every node."""


class Segment(Span):
    """Runs a controller from slot `first` for `duration_s`, then stops the reads and gathers what is left.

    Whatever the results need goes to `note`, since they are made without a controller.
    """

    def __init__(
        self,
        config: Config,
        directory: NodeDirectory,
        hosts: Mapping[str, str],
        solve: Solver,
        note: Note,
        epoch: int,
        first: int,
        duration_s: float,
        tsch: dict[str, Any],
        links: Topology | None,
    ) -> None:
        """`tsch` is what the root says of its network, and `links` what an earlier segment learned."""
        layout = config.layout
        super().__init__(layout, first, first + layout.slots(duration_s))
        self.controller = Controller(config, hosts, directory.names, self._propose, epoch, links=links)
        self.controller.set_power(round(config.radio.tx_power_dbm))
        self.controller.on_survey = self._on_survey
        self.controller.store.on_reading = self._on_reading
        self.hosts = hosts
        self.stopped_at: int | None = None
        self.done = self._hurried = False
        self.surveys: list[int] = []
        """The slot in which each one's reports were in."""
        self._note, self._changes = note, ChangeNotes(note)
        self._review_at = self._note_clock_at = self._note_nodes_at = first
        self._first_heard: dict[int, int] = {}
        self._readings: list[tuple[int, int, int | None, int, str]] = []  # not noted yet
        self._problem: Problem | None = None  # that of the last schedule noted
        self._recent: deque[bytes] = deque(maxlen=MESSAGES_REMEMBERED)
        self._solve = solve
        self._proposed: list[Result | None] = []  # since then
        self._settled_since: int | None = None
        self._stop_lead_slots = self._stop_lead(noisy=False)
        begun = {"first": first, "end": self.end, "wired": config.wired, "tsch": tsch}
        begun["inherits_links"] = links is not None
        note(history.SEGMENT, begun | {"layout": asdict(layout), "plan": self.controller.plan._asdict()})
        self._note_nodes()

    def tick(self, asn: int, time_s: float | None) -> None:
        self.asn = asn
        if time_s is not None and asn >= self._note_clock_at:
            self._note_clock_at = asn + self.layout.slots(NOTE_EVERY_S)
            self._note(history.CLOCK, (asn, time_s))

    def receive(self, arrival: ReceivedMessage) -> None:
        message, members = arrival.message, self.controller.nodes
        if arrival.data in self._recent:  # the controller would take a second status for a call for help
            return
        self._recent.append(arrival.data)
        self.controller.receive(arrival.data, self.asn)
        if isinstance(message.body, RadioTime) and message.node in members:
            self._note(history.RADIO_TIME, (message.node, message.stamp, *message.body))
        if len(members) > len(self._first_heard):
            for address in members.keys() - self._first_heard.keys():
                self._first_heard[address] = self.asn
                self.controller.ask_radio_time(address)  # the baseline of its radio time

    def note_news(self, in_full: bool = False) -> None:
        """Note what has changed. Going through every node is kept for now and then, and for milestones."""
        if self._readings:
            self._note(history.READINGS, self._readings)
            self._readings = []
        moved = self._changes.note(history.SLOTS, {mark: getattr(self, mark) for mark in self.MARKS})
        if in_full or self.done or moved.keys() - {"asn"} or self.asn >= self._note_nodes_at:
            self._note_nodes()

    def _note_nodes(self) -> None:
        controller, nodes = self.controller, {}
        self._note_nodes_at = self.asn + self.layout.slots(NOTE_EVERY_S)
        planned_parents = controller.blueprint.parents if controller.blueprint else {}
        for address, member in controller.nodes.items():
            said = None, None, None
            if status := member.status:
                # Asleep, a node's status names only the way by which its last command came.
                said = planned_parents.get(address, status.parent), status.power_dbm, status.sleep_mode
            first_heard = self._first_heard.get(address, self.asn)
            nodes[address] = NodeState(controller.state(address), first_heard, member.reboots, *said)
        self._changes.note(history.NODES, nodes)
        # The list is long, and the nodes' states give it.
        self._changes.note(history.CONTROL, controller.details() | {"nodes_out_of_step": None})

    def finish(self) -> None:
        """End the run early. A period whose reads cannot be called off counts, since their energy does."""
        plan, self._hurried = self.controller.plan, True
        if self.stopped_at is not None:
            return
        told_asn = beats.earliest_hearing_asn(self.controller, self.asn) + self._stop_lead_slots
        periods = self.controller.store.period_at(told_asn) + 1
        reading = periods > 0 and self.controller.schedule is not None
        self.end = min(self.end, plan.start + periods * plan.period if reading else self.asn)

    def poll(self, noisy: bool) -> list[tuple[int, bytes]]:
        if self.asn >= self._review_at or (self.stopped_at is None and self.asn >= self.end):
            self._review_at = self.asn + self.layout.slots(REVIEW_EVERY_S)
            if self.stopped_at is None:
                self._stop_lead_slots = self._stop_lead(noisy)
                self._review()
            elif self.asn >= self._wait_from:
                self._drain(NOISY_DRAIN_RETRIES if noisy else DRAIN_RETRIES)
        self.note_news()  # before the poll, in which a scheduler may think for long or fail
        out = self.controller.poll(self.asn)
        if (problem := self.controller.problem) and problem is not self._problem:
            self._problem = problem
            choice = self._proposed.index(self.controller.schedule)
            self._note(history.ADOPTED, history.plain_problem(problem) | {"choice": choice})
            self._proposed.clear()
            self._note_nodes()
        return out

    def _propose(self, problem: Problem, previous: Result | None) -> Result:
        """A planner tries several schedules, and adopts one."""
        self._proposed.append(schedule := self._solve(problem, previous))
        return schedule

    def _review(self) -> None:
        controller = self.controller
        if not controller.settled:
            self._settled_since = None
        elif self._settled_since is None:
            self._settled_since = self.asn
            self.installed_at = self.installed_at or self.asn
        if self._is_time_to_stop():
            self.stopped_at = self.asn
            self._note(history.STOPPED, {address: controller.state(address) for address in controller.names})
            controller.set_metering(False)
            controller.stop(self._reads_end)
        elif self.steady_from is None and controller.blueprint:
            self._begin_metering()
        elif self.steady_from is None and self._settled_since is not None and not self.layout.planned:
            self._fetch_steady_baseline()

    def _fetch_steady_baseline(self) -> None:
        lead_s = STEADY_LEAD_S + STEADY_LEAD_S_PER_NODE * len(self.controller.nodes)
        if self.asn >= self.controller.plan.start - self.layout.slots(lead_s):
            self.steady_from = self.asn
            self.controller.ask_radio_time()

    def _begin_metering(self) -> None:
        """With the last beat before a period, once the nodes run their tables and have fallen asleep.

        For a network that is under repair for half the time of reading, that is the steady state.
        """
        controller, plan = self.controller, self.controller.plan
        asleep_asn = (plan.start + self.end) // 2
        if self._settled_since is not None:
            quiet_asn = self._settled_since + self.layout.slots(beats.FALLING_ASLEEP_S)
            if len(controller.nodes) < len(controller.names):  # the others may be about to join
                quiet_asn += LAST_HELLO_SLOTS
            asleep_asn = min(asleep_asn, max(quiet_asn, self._tables_start))
        asleep_asn = max(asleep_asn, self.asn - 2 * self.layout.slots(REVIEW_EVERY_S))  # not a beat gone by
        period = max(controller.store.period_at(asleep_asn), 0)
        while beats.deadline_asn(controller, period) < asleep_asn:
            period += 1
        if self.asn >= beats.deadline_asn(controller, period):
            self.steady_from = plan.start + period * plan.period
            controller.set_metering(True)

    def _stop_lead(self, noisy: bool) -> int:
        lead_s = STOP_LEAD_S + STOP_LEAD_S_PER_NODE * len(self.controller.names)
        return self.layout.slots(lead_s * (NOISY_STOP_LEADS if noisy else 1))

    @property
    def _tables_start(self) -> int:
        """The slot from which every node that is up runs the table that it has confirmed."""
        return max((node.table.running_asn for node in self.controller.nodes.values() if node.up), default=0)

    @property
    def _reads_end(self) -> int:
        """The end of the last whole period."""
        plan = self.controller.plan
        return min(plan.start + max(self.controller.store.period_at(self.end), 0) * plan.period, self.end)

    @property
    def _wait_from(self) -> int:
        """When the wait for missing readings begins. After Ctrl-C that is when the last period does."""
        return self.end - self.controller.plan.period * self._hurried

    def _is_time_to_stop(self) -> bool:
        """A repair that is under way goes first, since the stop would leave it half done."""
        controller = self.controller
        if self.asn >= self.end:
            return True
        periods = controller.store.period_at(self.end)
        if periods <= 0 or controller.schedule is None:
            return False
        lead_periods = math.ceil(self._stop_lead_slots / controller.plan.period)
        if self.asn < beats.deadline_asn(controller, periods - lead_periods):
            return False
        updating = any(controller.state(address) == "updating" for address in controller.nodes)
        return self.asn >= self._reads_end or not (updating or self._tables_start > self.asn)

    def _drain(self, retries: int) -> None:
        controller, longest = self.controller, self.layout.slots(MAX_WAIT_S)
        if self.final_from is not None:
            self.done = controller.settled or self.asn >= self.final_from + longest
        elif self.asn >= self.end + longest or (controller.settled and not self._awaits_readings(retries)):
            self.final_from = self.asn
            # A node that has metered nothing for us would report an earlier run's figures.
            metered = self.steady_from is not None and self.steady_from <= (self.stopped_at or 0)
            controller.ask_radio_time(metered=metered and self.layout.planned)

    def _awaits_readings(self, retries: int) -> bool:
        """Whether a host that is up may still be sending a reading."""
        controller, schedule, plan = self.controller, self.controller.schedule, self.controller.plan
        up = {member.name for member in controller.nodes.values() if member.up}
        read = {r.tag for slot in schedule.slots for r in slot.reads if r.host in up} if schedule else set()
        numbers = [number for number, tag in enumerate(self.hosts) if tag in read]
        patience = (ACKNOWLEDGED_PERIODS + 1) * plan.period if self.layout.planned else retries * plan.retry
        first, end = map(controller.store.period_at, (self.asn - patience, self.end))
        rows = [controller.store.row(p) for p in range(max(first, 0), end) if not cells.is_paused(plan, p)]
        return any(not row[number] for row in rows for number in numbers)

    def _on_survey(self, asn: int, reports: Mapping[int, Mapping[int, float]]) -> None:
        powers_dbm = {a: m.status.power_dbm for a, m in self.controller.nodes.items() if m.status}
        topology = self.controller.topology
        merged = {a: taken for a in reports if (taken := topology.heard.get(a, {})) != reports[a]}
        survey = {"asn": asn, "rssi_dbm": reports, "power_dbm": powers_dbm, "taken_as_dbm": merged}
        self._note(history.SURVEY, survey | {"probes": {a: topology.probes_at(a) for a in reports}})
        self._note_nodes()
        self.surveys.append(asn)

    def _on_reading(
        self, tag: int, period: int, value: int | None, asn: int, outcome: ReadingOutcome
    ) -> None:
        self._readings.append((tag, period, value, asn, history.OUTCOMES[outcome]))
