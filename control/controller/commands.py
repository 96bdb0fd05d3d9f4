"""Commands and their answers: each node is asked one thing at a time, and again if it stays silent.

A node that may need a command is *woken*, and waits in a queue: the urgent one, or that of the rest. When its
turn comes and a relay on its way has no room (`pacing.py`), it moves to a queue at that relay. So the nodes
behind it go ahead, and it is not looked at again until that relay has room. If a relay nearer the root is
full by then, the whole queue waits for that one, since its nodes share that part of their routes. So each
answer costs a few looks, however many nodes wait.
"""

from collections import defaultdict
from collections.abc import Callable
from heapq import heappop, heappush
from itertools import chain
from typing import Protocol

from ...wire.control import WANT_STATUS, Command, Query
from ..config import Config
from .node_state import NodeRecord
from .pacing import EVERYWHERE, Pace, Throughput

MOST_PATIENCE = 6  # tuned on the scenarios of benchmarks/robustness.py
"""A slow node is waited for this many times `control.timeout_s`."""
# For each serial line. Derived from a root's buffer, which holds eight commands.
BURST, GAP_SLOTS = 8, 3
RETRIES_PER_SLOT = 4  # chosen: a thousand nodes without a route are looked at every 2.5 s

_Queues = defaultdict[int, dict[NodeRecord, None]]
"""By the relay at which they wait, or `EVERYWHERE`."""


def answer_frames(command: Command) -> int:
    return (
        max(command.pages.bit_count() + (command.want & WANT_STATUS), 1) if isinstance(command, Query) else 1
    )


def answer_waits(command: Command) -> int:
    """How many times as long as usual its answer may take."""
    return 1 + answer_frames(command) // 2


class Courier(Protocol):
    """How a command gets to its node. `routed.py` and `planned.py` each have one."""

    room: int
    """The bytes that a command's body may have."""

    @property
    def pace(self) -> Pace: ...

    def open_at(self, asn: int) -> int | None:
        """The first slot, from `asn` on, in which commands can travel; None if that is not known yet."""
        ...

    def next_route(self, node: NodeRecord, asn: int) -> list[int] | None:
        """The nodes that a command would take up, as far as that is known. None if it cannot go now."""
        ...

    def line_of(self, route: list[int]) -> int:
        """The root whose serial line a command on this route takes, or `EVERYWHERE` if all share one."""
        ...

    def send(self, node: NodeRecord, body: Command, asn: int) -> int:
        """Send `body` under the node's stamp, and return how many slots to wait for its answer."""
        ...

    def last_relays(self, node: NodeRecord) -> list[NodeRecord]:
        """The nodes that were to relay its last command, as far as that is known."""
        ...

    def measured(self, node: NodeRecord, round_trip_slots: int) -> None: ...

    def answered(self, node: NodeRecord) -> None: ...

    def unanswered(self, node: NodeRecord, asn: int) -> None: ...


class CommandQueue:
    def __init__(self, config: Config, courier: Courier) -> None:
        self._window, self._courier = config.control.window, courier
        self.sent = self.timeouts = 0
        self.throughput = Throughput()
        self._unreachable: dict[NodeRecord, None] = {}  # woken, but no command can go until routes change
        self._must_retry, self._retry_asn = False, 0
        self._asked: dict[NodeRecord, Command] = {}
        self._deadlines: dict[NodeRecord, int] = {}  # the slot in which each of those is given up
        self._urgent: _Queues = defaultdict(dict)
        self._others: _Queues = defaultdict(dict)
        self._held: dict[int, dict[int, None]] = {}  # by relay, the places whose queues wait for its room
        self._holders: dict[int, int] = {}  # the same, by place
        self._freed: dict[int, None] = {}  # the relays that may have room again
        self._line_free_asn: dict[int, int] = {}
        self._busy_lines: list[tuple[int, int]] = []  # a heap of those slots that lie ahead, with their lines

    @property
    def busy(self) -> bool:
        return bool(self._asked or self._urgent or self._others or self._must_retry)

    def wake(self, node: NodeRecord, urgent: bool = True) -> None:
        """Have `serve` look at `node`."""
        (self._urgent if urgent else self._others)[EVERYWHERE][node] = None

    def retry_unreachable(self, asn: int) -> None:
        """Routes have changed. While thousands of nodes are out of reach, one retry serves many changes."""
        self._must_retry = bool(self._unreachable)
        self._retry_if_due(asn)

    def _retry_if_due(self, asn: int) -> None:
        if self._must_retry and asn >= self._retry_asn:
            self._must_retry, self._retry_asn = False, asn + len(self._unreachable) // RETRIES_PER_SLOT
            for node in self._unreachable:
                self.wake(node, urgent=False)
            self._unreachable.clear()

    def ask_status(self, node: NodeRecord, urgent: bool = True) -> None:
        node.commands.wants_status = True
        self.wake(node, urgent)

    def ask_power(self, node: NodeRecord, power_dbm: int | None) -> None:
        node.commands.wants_power_dbm = power_dbm
        self.wake(node, urgent=False)

    def got_power(self, node: NodeRecord) -> None:
        node.commands.wants_power_dbm = None

    def ask_times(self, node: NodeRecord, directions: set[int]) -> None:
        node.commands.wants_times |= directions
        self.wake(node, urgent=False)

    def got_time(self, node: NodeRecord, direction: int) -> None:
        node.commands.wants_times.discard(direction)

    def drop_status_request(self, node: NodeRecord) -> None:
        node.commands.wants_status = False

    def forgive(self, node: NodeRecord) -> None:
        """Count its silences anew."""
        node.commands.misses = 0

    def question(self, node: NodeRecord) -> Command | None:
        return self._asked.get(node)

    def progressed(self, node: NodeRecord, stamp: int, asn: int) -> None:
        """The command with `stamp` was answered, though it may have been given up and sent again since."""
        node.commands.misses = 0
        self._courier.measured(node, asn - stamp)

    def answered(self, node: NodeRecord, asn: int) -> None:
        state, round_trip = node.commands, max(asn - node.commands.stamp, 1)
        rate = min(len(self._asked) / round_trip, len(self._line_free_asn) / GAP_SLOTS)
        self.throughput.note_answer(rate, 1 + answer_frames(self._asked[node]), asn)
        del self._asked[node], self._deadlines[node]
        state.misses, state.wants_status = 0, False
        self._courier.answered(node)
        self.wake(node, urgent=False)

    def expired(self, asn: int) -> list[NodeRecord]:
        silent = [node for node, deadline in self._deadlines.items() if deadline <= asn]
        for node in silent:
            del self._asked[node], self._deadlines[node]
            self.timeouts += 1
            self._courier.unanswered(node, asn)
            node.commands.misses += 1
            node.commands.last_try_asn = asn
        return silent

    def poll_at(self, asn: int) -> int | None:
        times = [min(self._deadlines.values())] if self._deadlines else []
        if self._must_retry:
            times.append(self._retry_asn)
        if (self._urgent or self._others) and (opens := self._courier.open_at(asn)) is not None:
            if self._next_queue(asn):
                times.append(max(opens, asn))
            else:
                later = [free_asn for free_asn, _ in self._busy_lines[:1]]
                if not self._window and (room_asn := self._courier.pace.frees_at()) is not None:
                    later.append(room_asn)
                times += [max(opens, min(later))] if later else []
        return min(times, default=None)

    def weed(self, has_command: Callable[[NodeRecord], bool]) -> None:
        """Forget the woken nodes that turn out to need nothing, so that `busy` is accurate."""
        for queues in (self._urgent, self._others):
            for place, queue in list(queues.items()):
                queues[place] = dict.fromkeys(filter(has_command, queue))
                self._close_if_empty(queues, place)

    def serve(self, asn: int, next_command: Callable[[NodeRecord, int], Command | None]) -> None:
        """Send each woken node its next command, which is told its stamp, as far as there is room."""
        self._retry_if_due(asn)
        if self._courier.open_at(asn) != asn:
            return
        while found := self._next_queue(asn):
            queues, place = found
            node = next(iter(queues[place]))
            route = None if node in self._asked else self._courier.next_route(node, asn)
            full = next((relay for relay in route or () if not self._has_room(relay, asn)), None)
            if route and full is not None and place in route[route.index(full) :]:
                self._hold(place, full)
                continue
            if place in self._holders:
                self._hold(place, self._holders[place])  # the queues that wait for one relay take turns
            del queues[place][node]
            self._close_if_empty(queues, place)
            if node in self._asked:
                continue
            if route is None:
                self._unreachable[node] = None
            elif full is not None:
                queues[full][node] = None
                self._hold(full, full)
            else:
                stamp = max(asn, node.commands.stamp + 1, node.status.obeyed + 1 if node.status else 0)
                if (body := next_command(node, stamp)) is not None:
                    self._ask(node, body, stamp, self._courier.line_of(route), asn)

    def _next_queue(self, asn: int) -> tuple[_Queues, int] | None:
        """One that is worth a look. The nodes that have waited at a relay come before those just woken."""
        self._freed.update(dict.fromkeys(self._courier.pace.take_freed(asn)))
        while self._busy_lines and self._busy_lines[0][0] <= asn:
            self._freed[heappop(self._busy_lines)[1]] = None
        if not self._has_room(EVERYWHERE, asn):
            return None
        self._freed = {
            relay: None for relay in self._freed if self._held.get(relay) and self._has_room(relay, asn)
        }
        for queues in filter(None, (self._urgent, self._others)):
            waiting = (place for relay in self._freed for place in self._held[relay])
            for place in chain(waiting, [EVERYWHERE]):
                if place in queues:
                    return queues, place
        return None

    def _hold(self, place: int, full_relay: int) -> None:
        self._release(place)
        self._held.setdefault(full_relay, {})[place] = None
        self._holders[place] = full_relay

    def _release(self, place: int) -> None:
        if place in self._holders:
            del self._held[self._holders.pop(place)][place]

    def _close_if_empty(self, queues: _Queues, place: int) -> None:
        if not queues[place]:
            del queues[place]
            if place not in self._urgent and place not in self._others:
                self._release(place)

    def _has_room(self, place: int, asn: int) -> bool:
        if self._line_free_asn.get(place, 0) > asn:
            return False
        if self._window:
            return len(self._asked) < self._window
        return self._courier.pace.has_room(place, asn)

    def _ask(self, node: NodeRecord, body: Command, stamp: int, line: int, asn: int) -> None:
        state = node.commands
        state.stamp = stamp
        self.sent += 1
        if not state.misses:
            state.first_try_asn = asn
        free_asn = max(self._line_free_asn.get(line, 0), asn - (BURST - 1) * GAP_SLOTS)
        self._line_free_asn[line] = free_asn + GAP_SLOTS
        if free_asn + GAP_SLOTS > asn:
            heappush(self._busy_lines, (free_asn + GAP_SLOTS, line))
        self._asked[node] = body
        self._deadlines[node] = asn + self._courier.send(node, body, asn) * answer_waits(body)
