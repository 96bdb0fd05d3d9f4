"""Telling from readings and from silence which nodes and links have failed.

A sign of trouble makes a node a *suspect*, and it is asked for its status:

    Sign                                          Suspect        If it turns out to be up, blame
    a read fails all its attempts                 the carrier    the link from the carrier to the host
    no reading comes from a subtree               its top        the link from there to its parent
    a window passes without a child's frame       the child      the link between them
    a node says that its parent's beat is gone    the parent     the link between them

A node is *down* after too many unanswered commands, unless it has been heard of meanwhile, and only if the
node before it on the route is known to have worked. Otherwise the search goes on nearer the root.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from functools import partial

from ...wire.control import StatusFlag
from ..cells import is_paused
from ..config import LONGEST_BEAT_GAP_S, Config
from .commands import CommandQueue
from .expected import ExpectedReads
from .installer import Installer
from .node_state import NodeRecord
from .store import ReadingOutcome, Store
from .surveyor import Surveyor
from .topology import Topology

# Tuned on the scenarios of benchmarks/robustness.py and the k7 traces.
SUSPECT_TRIES = 3
"""In a planned network, where its silence has already shown in a window with many attempts."""
WITNESSED_SILENCE_S = 30.0
"""A suspect that two of its neighbours miss is down after so long, if fewer tries take that long."""
FAILED_ATTEMPTS_TO_BAN = 5
MOST_BANS, FORGIVING_PERIODS = 3, 30
"""A tag that fails by every carrier is at fault itself, and bans no more links until it has worked again."""
BLAMES_TO_SURVEY = 2
RECALL_S = 300.0
"""How often a node that is down is tried again, where that wakes nobody."""
BEAT_GAP_S = LONGEST_BEAT_GAP_S + 2
"""A status tells of a window that passed at most this long before it."""


class FailureDetector:
    """Sets `changed` when the schedule needs repair, and `routes_changed` when suspects or nodes have."""

    def __init__(
        self,
        config: Config,
        nodes: Mapping[int, NodeRecord],
        commands: CommandQueue,
        store: Store,
        expected: ExpectedReads,
        installer: Installer,
        surveyor: Surveyor,
        topology: Topology,
    ) -> None:
        self._config, self._nodes, self._commands, self._store = config, nodes, commands, store
        self._expected, self._installer, self._surveyor, self._topology = (
            expected,
            installer,
            surveyor,
            topology,
        )
        self.parents: Mapping[int, int] = {}
        """The planned tree, which the controller keeps up to date."""
        self.suspects: dict[NodeRecord, list[Callable[[int], None]]] = {}
        """Each with what to do, given the slot, if it turns out to be up."""
        self._witnesses: dict[NodeRecord, set[int]] = {}  # the neighbours that miss each suspect
        self.changed = self.routes_changed = False
        self.links_banned = self.links_struck = 0
        self._failed_periods: Counter[int] = Counter()  # in a row, by tag
        self._bans: dict[int, tuple[int, int]] = {}  # by tag: how many, and the period of the last failure
        self._worked: set[tuple[int, int]] = set()  # (carrier, host)
        self._blames: Counter[int] = Counter()
        self._struck_asn: defaultdict[int, int] = defaultdict(lambda: -(2**32))  # by the link's child
        self._widened_period = -1
        self._batch_asn: dict[int, int] = {}  # when each child of a root last got a frame through

    def hear(self, node: NodeRecord, asn: int) -> None:
        """There is evidence that `node` worked in slot `asn`."""
        node.liveness.heard_asn = max(node.liveness.heard_asn, asn)

    def take_status(self, node: NodeRecord, asn: int) -> bool:
        """Says whether the node is back."""
        assert node.status
        was_down, node.liveness.up, node.liveness.cut_off = not node.up, True, False
        self.acquit(node, asn)
        if was_down:
            self._commands.forgive(node)
            self.changed = self.routes_changed = True
            for other in self._nodes.values():
                if other.liveness.cut_off:
                    self._commands.forgive(other)  # it may need a while yet to join
                    self._commands.ask_status(other, urgent=False)
        parent = self._nodes.get(self.parents.get(node.address, 0))
        window_asn = node.status_asn - self._config.layout.slots(BEAT_GAP_S)
        if self._installer.runs_since(node, window_asn, asn):
            if parent and parent.up and node.status.flags & StatusFlag.PARENT_SILENT:
                self._suspect(parent, partial(self._blame_uplink, node, window_asn))
                self._witnesses[parent].add(node.address)
            if node.status.flags & StatusFlag.CHILD_SILENT:
                self._suspect_children(node, window_asn, asn)
        return was_down

    def take_batch(self, node: NodeRecord, asn: int) -> None:
        """A root has passed on a frame from the window of its child `node`."""
        self._batch_asn[node.address] = asn
        self.hear(node, asn)

    def audit_cycle(self, start_asn: int, asn: int) -> None:
        """The windows of the cycle that began in `start_asn` are over. Every child of a root has had one."""
        for root in (self._nodes[address] for address, parent in self.parents.items() if not parent):
            children = self._children(root)
            silent = [child for child in children if self._batch_asn.get(child.address, -1) < start_asn]
            for child in silent:
                if self._installer.runs_since(child, start_asn, asn):
                    self._suspect_subtree(child, start_asn)
                    if len(silent) == len(children) and root.up:
                        self._suspect(root, None)

    def acquit(self, node: NodeRecord, asn: int) -> None:
        if (blames := self.suspects.pop(node, None)) is not None:
            self.routes_changed = True
            for blame in blames:
                blame(asn)

    def take_reading(self, tag: int, period: int, outcome: ReadingOutcome, asn: int) -> None:
        if outcome is ReadingOutcome.NONE or tag not in self._expected.reads or not self._is_current(period):
            return
        host, carrier = (self._nodes[address] for address in self._expected.reads[tag])
        self.hear(host, start_asn := self._start_of(period))
        # A carrier that has not confirmed its table may be dead: the read can have run on an older one.
        if not (carrier.up and self._installer.runs_since(carrier, start_asn, asn)):
            return
        if outcome is ReadingOutcome.FAILED:
            self._failed_periods[tag] += 1
            if self._bans_of(tag, period) < MOST_BANS:
                self._suspect(carrier, partial(self._blame_carrier, tag, period, carrier, host))
        else:
            self._failed_periods.pop(tag, None)
            self._worked.add((carrier.address, host.address))
            self.hear(carrier, start_asn)

    def take_silence(self, node: NodeRecord, route: list[NodeRecord], asn: int) -> None:
        """A command to `node`, which was to pass the nodes `route`, has gone unanswered."""
        state, tries = node.commands, self._config.control.tries
        if self._config.planned and (self.suspects.get(node) or not node.up):
            tries = min(tries, SUSPECT_TRIES)
            is_missed = node in self.suspects and len(self._witnesses[node]) >= 2
            if is_missed and asn - state.first_try_asn >= self._config.layout.slots(WITNESSED_SILENCE_S):
                self._give_up(node, asn)
                return
        unproved = [relay for relay in route if relay.up and relay.liveness.heard_asn < state.first_try_asn]
        if node.up and unproved and 2 <= state.misses < 2 * self._config.control.tries:
            self._suspect(unproved[len(unproved) // 2], None)
        elif state.misses >= tries:
            self._give_up(node, asn)
            return
        # Nodes that are hard to reach must not keep the rest waiting, unless they are under suspicion.
        self._commands.wake(node, urgent=node in self.suspects or state.misses == 1)

    def cut_off(self, node: NodeRecord) -> None:
        """No route leads to `node` but through nodes that are down."""
        node.liveness.up, node.liveness.cut_off = False, True
        self.suspects.pop(node, None)
        self._surveyor.give_up(node.address)
        self.changed = self.routes_changed = True

    def audit(self, period: int, asn: int) -> None:
        """All readings of `period` have had their time.

        Ask after the nodes that the missing ones point to.
        """
        if period >= 0 and self._is_current(period) and not is_paused(self._store.plan, period):
            self._audit_readings(period, asn)
        for node in () if self._config.planned else self._nodes.values():
            if not node.up and asn - node.commands.last_try_asn >= self._config.layout.slots(RECALL_S):
                self._commands.ask_status(node)

    def _audit_readings(self, period: int, asn: int) -> None:
        row, start_asn, reads = self._store.row(period), self._start_of(period), self._expected.reads
        silent = {host for tag, (host, _) in reads.items() if not row[tag]}
        if self._config.planned:
            silent -= {host for tag, (host, _) in reads.items() if row[tag]}
            # Their own readings have cleared these suspects, so the network need not be woken to ask.
            for node in [node for node in self.suspects if node.liveness.heard_asn >= start_asn]:
                if not self._commands.question(node):
                    self._commands.drop_status_request(node)
                    self.acquit(node, asn)
        for host in sorted(silent):
            above = self.parents.get(host, 0)
            while above and above not in silent:
                above = self.parents[above]
            if not above:
                self._suspect_subtree(self._nodes[host], start_asn)

    def _children(self, node: NodeRecord) -> list[NodeRecord]:
        return [self._nodes[child] for child, parent in self.parents.items() if parent == node.address]

    def _path_up(self, node: NodeRecord) -> list[NodeRecord]:
        path = [node]
        while parent := self.parents.get(path[-1].address):
            path.append(self._nodes[parent])
        return path

    def _suspect_children(self, node: NodeRecord, since_asn: int, asn: int) -> None:
        """One of them has missed a window.

        Where it is the only one that has not been heard of, blame its link.
        """
        children = self._children(node)
        if not all(self._installer.runs_since(child, since_asn, asn) for child in children):
            return  # the one whose table is late explains it
        unheard = [child for child in children if child.up and child.liveness.heard_asn < since_asn]
        for child in unheard:
            if len(unheard) == 1:
                self._suspect_subtree(child, since_asn)
            else:
                self._suspect(child, None)

    def _suspect_subtree(self, top: NodeRecord, since_asn: int) -> None:
        """Its children are asked too, by another way if there is one.

        That keeps their clocks from straying.
        """
        if top.up:
            self._suspect(top, partial(self._blame_uplink, top, since_asn))
            self._witnesses[top].add(self.parents.get(top.address, 0))
            for child in self._children(top):
                if child.up:
                    self._commands.ask_status(child)

    def _suspect(self, node: NodeRecord, blame: Callable[[int], None] | None) -> None:
        if node not in self.suspects:
            self.routes_changed = True
            self._commands.ask_status(node)
            self._witnesses[node] = set()
        self.suspects.setdefault(node, []).extend([blame] if blame else [])

    def _give_up(self, node: NodeRecord, asn: int) -> None:
        self._surveyor.give_up(node.address)
        self._commands.drop_status_request(node)
        self.routes_changed |= self.suspects.pop(node, None) is not None
        if node.up and node.liveness.heard_asn > node.commands.first_try_asn:
            self._commands.forgive(node)  # it is alive, although commands do not get through
            self._commands.wake(node, urgent=False)
        elif node.up:
            node.liveness.up = False
            self.changed = self.routes_changed = True

    def _blame_uplink(self, child: NodeRecord, since_asn: int, asn: int) -> None:
        """A link can be at fault only if all nodes from the root down to it have been running their tables.

        Otherwise its ends may have gone without beats, and so without the time.
        """
        parent = self._nodes.get(self.parents.get(child.address, 0))
        if parent is None or since_asn < self._struck_asn[child.address]:
            return
        if parent in self.suspects or parent.liveness.heard_asn <= since_asn:
            if parent.up:
                self._suspect(parent, partial(self._blame_uplink, child, since_asn))
        elif all(self._installer.runs_since(node, since_asn, asn) for node in self._path_up(child)):
            self._topology.strike(child.address, parent.address)
            self._struck_asn[child.address] = asn
            self.links_struck += 1
            self._count_blame(child, asn)

    def _blame_carrier(self, tag: int, period: int, carrier: NodeRecord, host: NodeRecord, asn: int) -> None:
        link, row = (host.address, carrier.address), self._store.row(period)
        others = [other for other, read in self._expected.reads.items() if read == link]
        enough = self._failed_periods[tag] * self._installer.attempts >= FAILED_ATTEMPTS_TO_BAN
        start_asn = self._start_of(period)
        if not enough or tag not in others or not self._installer.runs_since(carrier, start_asn, asn):
            return
        if self._installer.may_have_met_stale_cells(start_asn, asn):
            return
        self._bans[tag] = self._bans_of(tag, period) + 1, period
        has_worked = (carrier.address, host.address) in self._worked
        if has_worked and period > self._widened_period:
            self._topology.widen_margin()
            self._widened_period, self.changed = period, True
        if any(row[other] > ReadingOutcome.FAILED for other in others):
            return  # the link serves the host's other tags
        self._topology.ban(carrier.address, host.address, has_worked)
        for other in others:
            self._failed_periods.pop(other, None)
        self.links_banned += 1
        self._count_blame(host, asn)

    def _count_blame(self, node: NodeRecord, asn: int) -> None:
        self.changed = self.routes_changed = True
        self._blames[node.address] += 1
        if self._blames[node.address] % BLAMES_TO_SURVEY == 0:
            self._surveyor.want(node.address, asn)

    def _bans_of(self, tag: int, period: int) -> int:
        bans, last_period = self._bans.get(tag, (0, 0))
        if bans >= MOST_BANS and period - last_period < FORGIVING_PERIODS:
            self._bans[tag] = bans, period
        return bans if period - last_period < FORGIVING_PERIODS else 0

    def _start_of(self, period: int) -> int:
        return self._store.plan.start + period * self._store.plan.period

    def _is_current(self, period: int) -> bool:
        """Whether a period's reads ran on the latest schedule, if every node was in step."""
        return self._start_of(period) >= self._installer.switch_asn
