"""Commands and their answers: each node is asked one thing at a time, and again if it stays silent.

A node that may need a command is *woken*, and waits in a queue: the urgent one, or that of the rest. When its
turn comes and a relay on its way has no room (`pacing.py`), it moves to a queue at that relay. So the nodes
behind it go ahead, and it is not looked at again until that relay has room.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Protocol

from ...wire.control import Command, Query
from ..config import Config
from .node_state import NodeRecord
from .pacing import EVERYWHERE, Pace

MOST_PATIENCE = 6  # tuned on the scenarios of benchmarks/robustness.py
"""A slow node is waited for this many times `control.timeout_s`."""
# Derived from the root's serial buffer, which holds eight commands.
BURST, GAP_SLOTS = 8, 3

_Queues = defaultdict[int, dict[NodeRecord, None]]
"""By the relay at which they wait, or `EVERYWHERE`."""


def answer_frames(command: Command) -> int:
    return max(command.pages.bit_count(), 1) if isinstance(command, Query) else 1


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

    def way_to(self, node: NodeRecord, asn: int) -> list[int] | None:
        """The nodes that a command would take up, as far as that is known. None if it cannot go now."""
        ...

    def send(self, node: NodeRecord, body: Command, asn: int) -> int:
        """Send `body` under the node's stamp, and return how many slots to wait for its answer."""
        ...

    def route_to(self, node: NodeRecord) -> list[NodeRecord]:
        """The nodes that were to relay its last command, as far as that is known."""
        ...

    def measured(self, node: NodeRecord, round_trip_slots: int) -> None: ...

    def answered(self, node: NodeRecord) -> None: ...

    def unanswered(self, node: NodeRecord, asn: int) -> None: ...


class CommandQueue:
    def __init__(self, config: Config, courier: Courier) -> None:
        self._window, self._courier = config.control.window, courier
        self.sent = self.timeouts = 0
        self.answers_per_slot = 0.02
        """How fast commands have lately been getting through."""
        self._unreachable: dict[NodeRecord, None] = {}  # woken, but no command can go until routes change
        self._asked: dict[NodeRecord, tuple[Command, int]] = {}  # and the slot in which it is given up
        self._urgent: _Queues = defaultdict(dict)
        self._others: _Queues = defaultdict(dict)
        self._next_asn = 0

    @property
    def busy(self) -> bool:
        return bool(self._asked or self._urgent or self._others)

    def wake(self, node: NodeRecord, urgent: bool = True) -> None:
        """Have `serve` look at `node`."""
        (self._urgent if urgent else self._others)[EVERYWHERE][node] = None

    def retry_unreachable(self) -> None:
        """Routes have changed."""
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
        return self._asked[node][0] if node in self._asked else None

    def progressed(self, node: NodeRecord, stamp: int, asn: int) -> None:
        """The command with `stamp` was answered, though it may have been given up and sent again since."""
        node.commands.misses = 0
        self._courier.measured(node, asn - stamp)

    def answered(self, node: NodeRecord, asn: int) -> None:
        state, round_trip = node.commands, max(asn - node.commands.stamp, 1)
        rate = min(len(self._asked) / round_trip, 1 / GAP_SLOTS)
        self.answers_per_slot += (rate - self.answers_per_slot) / 16
        del self._asked[node]
        state.misses, state.wants_status = 0, False
        self._courier.answered(node)
        self.wake(node, urgent=False)

    def expired(self, asn: int) -> list[NodeRecord]:
        silent = [node for node, (_, deadline) in self._asked.items() if deadline <= asn]
        for node in silent:
            del self._asked[node]
            self.timeouts += 1
            self._courier.unanswered(node, asn)
            node.commands.misses += 1
            node.commands.last_try_asn = asn
        return silent

    def poll_at(self, asn: int) -> int | None:
        times = [deadline for _, deadline in self._asked.values()]
        if (self._urgent or self._others) and (opens := self._courier.open_at(asn)) is not None:
            if self._next_queue(asn):
                times.append(max(self._next_asn, opens, asn))
            elif not self._window and (room_asn := self._courier.pace.frees_at()) is not None:
                times.append(max(self._next_asn, opens, room_asn))
        return min(times, default=None)

    def weed(self, has_command: Callable[[NodeRecord], bool]) -> None:
        """Forget the woken nodes that turn out to need nothing, so that `busy` is accurate."""
        for queues in (self._urgent, self._others):
            for place, queue in list(queues.items()):
                queues[place] = dict.fromkeys(filter(has_command, queue))
                if not queues[place]:
                    del queues[place]

    def serve(self, asn: int, next_command: Callable[[NodeRecord, int], Command | None]) -> None:
        """Send each woken node its next command, which is told its stamp, as far as there is room."""
        if self._courier.open_at(asn) != asn:
            return
        while self._next_asn <= asn and (found := self._next_queue(asn)):
            queues, place = found
            node = next(iter(queues[place]))
            del queues[place][node]
            if not queues[place]:
                del queues[place]
            if node in self._asked:
                continue
            if (way := self._courier.way_to(node, asn)) is None:
                self._unreachable[node] = None
            elif full := [relay for relay in way if not self._has_room(relay, asn)]:
                queues[full[0]][node] = None
            else:
                stamp = max(asn, node.commands.stamp + 1, node.status.obeyed + 1 if node.status else 0)
                if (body := next_command(node, stamp)) is not None:
                    self._ask(node, body, stamp, asn)

    def _next_queue(self, asn: int) -> tuple[_Queues, int] | None:
        """One whose place has room. The nodes that have waited at a relay come before those just woken."""
        for queues in (self._urgent, self._others):
            for place in sorted(queues, key=lambda place: place == EVERYWHERE):
                if self._has_room(place, asn):
                    return queues, place
        return None

    def _has_room(self, place: int, asn: int) -> bool:
        if self._window:
            return len(self._asked) < self._window
        return self._courier.pace.has_room(place, asn)

    def _ask(self, node: NodeRecord, body: Command, stamp: int, asn: int) -> None:
        state = node.commands
        state.stamp = stamp
        self.sent += 1
        if not state.misses:
            state.first_try_asn = asn
        self._next_asn = max(self._next_asn, asn - (BURST - 1) * GAP_SLOTS) + GAP_SLOTS
        self._asked[node] = body, asn + self._courier.send(node, body, asn) * answer_waits(body)
