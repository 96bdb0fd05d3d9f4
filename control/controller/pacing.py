"""How many commands may be under way at once. Answers make room for the next, so the network sets the pace.

Along RPL's routes the controller does not know who relays a command, and has one `Allowance` for the whole
network. On a planned network it names each route, and `RelayLoads` keeps a budget for each relay. A lossy
branch then holds up no other, and a command that a poor link loses is not mistaken for a jam.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence, Sized
from typing import Protocol

from .node_state import NodeRecord

EVERYWHERE = 0
"""In place of a relay's address: the network as a whole."""

# Tuned on the scenarios of benchmarks/robustness.py.
FIRST_ALLOWANCE, ALLOWANCE_RANGE = 6, (2, 32)
NODES_PER_COMMAND = 56
"""A large network has many ways down, and may always have one command for so many nodes under way."""
RELAY_FRAMES, RELAY_FRAMES_PER_HOP = 8, 1
ROOT_FRAMES, ROOT_FRAMES_PER_HOP = 10, 7
"""The frames that may be under way through a node. A long route holds more of them in its other queues, and
a root has three cells where a relay has one. Its own frames count twice: while it sends, all its children's
attempts fail."""
STRETCH_SLOTS, SUSTAINED_SHARE, TABLE_FRAMES = 6000, 0.8, 3
"""Tables get through at this share of the rate of the busiest such stretch, and take so many frames each."""
COMMANDS_PER_TABLE = 1.5
"""At the pace of the latest commands, which were shorter."""


class Pace(Protocol):
    def has_room(self, place: int, asn: int) -> bool:
        """Whether one more command may pass a relay, or `EVERYWHERE`."""
        ...

    def frees_at(self) -> int | None:
        """When there will be more room even if no answer comes."""
        ...

    def take_freed(self, asn: int) -> Iterable[int]:
        """The relays whose load has fallen since the last call."""
        ...


class Allowance:
    """So many nodes may owe an answer at once. As with TCP's window, that number grows by one with each round
    of answers, and halves when a node that was answering stops."""

    def __init__(self, nodes: Sized) -> None:
        self._nodes = nodes
        self._allowance = float(FIRST_ALLOWANCE)
        self._owing = self._halved_asn = 0

    def has_room(self, place: int, asn: int) -> bool:
        least = min(len(self._nodes) // NODES_PER_COMMAND, ALLOWANCE_RANGE[1])
        return self._owing < max(int(self._allowance), least)

    def frees_at(self) -> None:
        return None

    def take_freed(self, asn: int) -> Iterable[int]:
        return ()

    def sent(self) -> None:
        self._owing += 1

    def answered(self) -> None:
        if self._owing >= self._allowance - 1:
            self._allowance = min(self._allowance + 1 / self._allowance, ALLOWANCE_RANGE[1])
        self._owing -= 1

    def unanswered(self, node: NodeRecord, asn: int) -> None:
        self._owing -= 1
        # All that was sent into one jam times out together, and a dead node's silence shows no jam.
        if node.up and node.commands.misses < 2 and node.commands.stamp > self._halved_asn:
            self._allowance = max(self._allowance / 2, ALLOWANCE_RANGE[0])
            self._halved_asn = asn


class RelayLoads:
    """The share of each node's budget that is taken by the commands which pass it, and by their answers."""

    def __init__(self) -> None:
        self._loads: defaultdict[int, float] = defaultdict(float)
        self._shares: dict[int, tuple[int, dict[int, float]]] = {}  # by target: until when, and by relay
        self._ends: list[tuple[int, int]] = []  # a heap of those slots, each with its target
        self._freed: list[int] = []

    def has_room(self, place: int, asn: int) -> bool:
        self._expire(asn)
        return self._loads[place] < 1

    def frees_at(self) -> int | None:
        return self._ends[0][0] if self._ends else None

    def take_freed(self, asn: int) -> Iterable[int]:
        self._expire(asn)
        freed, self._freed = self._freed, []
        return freed

    def hold(self, route: Sequence[int], down: int, up: int, asn: int, until_asn: int) -> None:
        """So many frames go `down` and `up` the `route`. After `until_asn` they count as lost."""
        self._expire(asn)
        root, hops = route[0], len(route) - 1
        shares = dict.fromkeys(route, (down + up) / (RELAY_FRAMES + RELAY_FRAMES_PER_HOP * hops))
        shares[root] = (2 * down + up) / (ROOT_FRAMES + ROOT_FRAMES_PER_HOP * hops)
        for address, share in shares.items():
            self._loads[address] += share
        self._shares[route[-1]] = until_asn, shares
        heapq.heappush(self._ends, (until_asn, route[-1]))

    def release(self, target: int) -> None:
        for address, share in self._shares.pop(target, (0, {}))[1].items():
            self._loads[address] -= share
            self._freed.append(address)

    def _expire(self, asn: int) -> None:
        while self._ends and self._ends[0][0] <= asn:
            end_asn, target = heapq.heappop(self._ends)
            if target in self._shares and self._shares[target][0] == end_asn:
                self.release(target)


class Throughput:
    """How long it will take to push a number of tables.

    The latest answers say how the network is doing. But they are few and slow at the end of a survey, just
    when all tables are to be sent, and a large network would wait for hours. So the busiest stretch so far
    sets a limit.
    """

    def __init__(self) -> None:
        self._recent_per_slot = 0.02
        self._stretch = self._frames = self._most_frames = 0

    def note_answer(self, per_slot: float, frames: int, asn: int) -> None:
        """`per_slot` is the rate that this round trip of so many `frames` implies."""
        self._recent_per_slot += (per_slot - self._recent_per_slot) / 16
        if asn // STRETCH_SLOTS != self._stretch:
            self._stretch, self._frames = asn // STRETCH_SLOTS, 0
        self._frames += frames
        self._most_frames = max(self._most_frames, self._frames)

    def slots_for(self, tables: int) -> int:
        stretches = 1 + TABLE_FRAMES * tables / (SUSTAINED_SHARE * max(self._most_frames, 1))
        return round(min(COMMANDS_PER_TABLE * tables / self._recent_per_slot, stretches * STRETCH_SLOTS))
