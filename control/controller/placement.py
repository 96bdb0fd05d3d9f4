"""Giving a schedule's slots their positions in the period, so that no new cell meets a stale one.

Any part of a valid slot is valid, and costs the same carriers. So what has not changed stays where it is, and
what has changed moves to a position in which nothing can still be running. No node need wait for another.

A large change can leave no such position. Its slots then wait for one, and their tags are not read meanwhile.
A planned network takes minutes over each round of tables, so there they are laid over stale cells instead.
That spoils reads only near a node that has missed its new table, and only reads that would have waited.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from itertools import count, takewhile

from ...scheduler import Result
from ...wire.control import CARRIER, Cell

Duty = tuple[int, int]
"""A node's address, and the number of the tag that it reads or `CARRIER`."""
Groups = dict[int, frozenset[Duty]]
"""A slot: the reads that each carrier serves."""


def slots_of(schedule: Result, nodes: Mapping[str, int], tags: Mapping[str, int]) -> list[Groups]:
    """A schedule in addresses and tag numbers."""
    slots = []
    for slot in schedule.slots:
        reads: dict[int, set[Duty]] = {nodes[carrier]: set() for carrier in slot.carriers}
        for read in slot.reads:
            reads[nodes[read.carrier]].add((nodes[read.host], tags[read.tag]))
        slots.append({carrier: frozenset(duties) for carrier, duties in reads.items()})
    return slots


def duties(groups: Groups) -> set[Duty]:
    return {(carrier, CARRIER) for carrier in groups}.union(*groups.values())


class Placement:
    def __init__(self, positions: int) -> None:
        self.positions = positions
        self.placed: dict[int, Groups] = {}
        self.waiting: list[Groups] = []
        """Slots for which no position is free yet."""

    def change(self, slots: list[Groups], live: Mapping[int, set[Duty]]) -> None:
        """Follow a new schedule. `live` has every cell that some node may be running, by position."""
        self.placed = {
            position: groups for position, groups in self.placed.items() if position < self.positions
        }
        placed: dict[int, Groups] = {}
        rest = [dict(slot) for slot in slots]
        heirs = self._heirs(slots)
        for position, number in heirs.items():
            old, new = self.placed[position], rest[number]
            stay = {c: reads for c, reads in new.items() if reads <= old.get(c, frozenset()) and c in old}
            placed[position] = stay
            for carrier in stay:
                del new[carrier]
        for position, number in heirs.items():
            if live.get(position, set()) <= duties(slots[number]):  # nothing stale: the rest may join
                placed[position] |= rest[number]
                rest[number] = {}
        self.placed = {position: groups for position, groups in placed.items() if groups}
        self.waiting = [groups for groups in rest if groups]
        if len(self.placed) + len(self.waiting) > self.positions:
            self.placed, self.waiting = {}, list(slots)
        self.fill(live)

    def _heirs(self, slots: list[Groups]) -> dict[int, int]:
        """For each position, the new slot that has most of its reads."""
        home = {(c, duty): n for n, slot in enumerate(slots) for c, reads in slot.items() for duty in reads}
        heirs = {}
        for position, groups in sorted(self.placed.items()):
            found = Counter(home.get((c, duty)) for c, reads in groups.items() for duty in sorted(reads))
            del found[None]
            if found:
                heirs[position] = found.most_common(1)[0][0]
        return heirs

    def fill(self, live: Mapping[int, set[Duty]]) -> bool:
        """Place waiting slots wherever nothing else can be running, and say whether any was."""
        waiting = len(self.waiting)
        for position in takewhile(lambda p: self.waiting and p < self.positions, count()):
            if position not in self.placed and live.get(position, set()) <= duties(self.waiting[0]):
                self.placed[position] = self.waiting.pop(0)
        return len(self.waiting) < waiting

    def overlay(self, live: Mapping[int, set[Duty]]) -> None:
        """Place the waiting slots where the fewest stale cells are."""
        unused = [position for position in range(self.positions) if position not in self.placed]
        unused.sort(key=lambda position: len(live.get(position, ())))
        self.placed |= zip(unused, self.waiting, strict=False)
        self.waiting = []

    def tables(self) -> dict[int, tuple[Cell, ...]]:
        """Each busy node's cells, in order."""
        cells = defaultdict(list)
        for position, groups in sorted(self.placed.items()):
            for address, tag in sorted(duties(groups)):
                cells[address].append(Cell(position, tag))
        return {address: tuple(own) for address, own in cells.items()}
