"""The parts of a TSCH schedule: slotframes, who listens in them, and the cells that a queue may use.

Receive cells are kept by slot and node, because a slot asks who listens. Transmit cells are kept by queue, as
a `Lane`, because a queue asks when it may next send.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from ...common.errors import InputError
from ...common.limits import check_limit

Cell = tuple[int, int]
"""A slot offset and a channel offset."""
Slots = tuple[int, frozenset[int]]
"""A period, and offsets within it."""

# Chosen: any period would do, and this is MSF's.
_PERIOD_WITHOUT_KEPT_SLOTS = 101
_LATEST_FIRST_SLOT = 250
"""The control protocol has one byte for where a run of cells begins."""


@dataclass(slots=True)
class Lane:
    """The cells of one slotframe in which a node may send to one neighbour. Made by `Slotframe.lane`."""

    length: int
    priority: int
    slots: tuple[int, ...]
    offsets: tuple[int, ...]
    shared: bool
    avoid: tuple[Slots, ...]
    countdown: tuple[tuple[int, int], ...] = field(compare=False)
    fallback: "Lane | None" = field(compare=False)
    report: Callable[[int, bool], None] | None = field(compare=False)
    reports: bool = field(compare=False, init=False)
    """Whether it has a `report`, or its fallback has."""
    number: int | None = field(compare=False, init=False)
    """What compiled code knows it by, once a queue has used it."""

    def __post_init__(self) -> None:
        self.reports, self.number = bool(self.report or (self.fallback and self.fallback.report)), None


class ReceiveCells:
    """Those of all slotframes, as one table for compiled code."""

    def __init__(self, nodes: int) -> None:
        self.table = np.zeros((0, nodes), np.uint8)
        """A row for each slot of each slotframe. By node, 1 + its channel offset, or 0 for no cell."""
        self.slotframes = np.zeros((0, 2), np.int64)
        """The length of each, and its first row."""
        self.grown: Callable[[], object] = lambda: None
        """Called when the two have been replaced."""

    def add_slotframe(self, length: int) -> int:
        """Returns its first row."""
        first_row, old = len(self.table), self.table
        self.slotframes = np.vstack([self.slotframes, (length, first_row)])
        self.table = np.zeros((first_row + length, old.shape[1]), np.uint8)
        cells = old.nonzero()  # copying the zeros too would make the system provide memory for them
        self.table[cells] = old[cells]
        self.grown()
        return first_row


class Slotframe:
    """One slotframe of the whole network. Made by `Schedule.slotframe`."""

    def __init__(
        self,
        length: int,
        priority: int,
        channels: int,
        receive_cells: ReceiveCells,
        changed: Callable[[int], None],
    ) -> None:
        self.length = length
        self.priority = priority
        self.cells: dict[int, dict[int, list[int]]] = {}
        """For each node and slot, the channel offsets of its receive cells. The first one counts."""
        self.channels = channels
        self._receive_cells, self._first_row = receive_cells, receive_cells.add_slotframe(length)
        self._changed = changed

    def listeners(self, slot: int) -> list[int]:
        return np.flatnonzero(self._receive_cells.table[self._first_row + slot]).tolist()

    def listen(self, node: int, slot: int, channel_offset: int) -> None:
        """Give `node` a receive cell. Both offsets wrap around."""
        slot %= self.length
        offsets = self.cells.setdefault(node, {}).setdefault(slot, [])
        offsets.append(channel_offset % self.channels)
        if len(offsets) == 1:
            self._tune(node, slot, offsets)

    def unlisten(self, node: int, slot: int, channel_offset: int) -> None:
        """Undo one `listen`."""
        slot %= self.length
        offsets = self.cells[node][slot]
        offsets.remove(channel_offset % self.channels)
        if not offsets:
            del self.cells[node][slot]
        self._tune(node, slot, offsets)

    def clear(self, node: int) -> None:
        for slot in self.cells.pop(node, ()):
            self._tune(node, slot, ())

    def lane(
        self,
        cells: Iterable[Cell],
        *,
        shared: bool = True,
        avoid: Sequence[Slots] = (),
        countdown: Sequence[tuple[int, int]] = (),
        fallback: Lane | None = None,
        report: Callable[[int, bool], None] | None = None,
    ) -> Lane:
        """Transmit cells. Only `shared` ones have backoff.

        A cell is skipped when it falls in slots to `avoid`. Backoff runs down in the lane's own cells or, if
        given, in the cells of `countdown`, each a period and a slot offset. A frame makes every third attempt
        in `fallback`. `report` is told the slot offset and the outcome of each unicast.
        """
        by_slot = {slot % self.length: offset % self.channels for slot, offset in cells}
        if not by_slot:
            raise InputError("a schedule made a lane without cells; return None where there is no cell")
        avoid = tuple((period, frozenset(slot % period for slot in slots)) for period, slots in avoid)
        if any(math.gcd(period, self.length) > 1 for period, _ in avoid) or _cover_all(avoid):
            raise InputError(
                f"a lane of {self.length} slots might never be free; avoid only a part of each period, "
                "and only periods that share no factor with its length"
            )
        slots, offsets = zip(*sorted(by_slot.items()), strict=True)
        return Lane(
            self.length,
            self.priority,
            slots,
            offsets,
            shared,
            avoid,
            tuple((period, slot) for period, slot in countdown),
            fallback,
            report,
        )

    def _tune(self, node: int, slot: int, offsets: Sequence[int]) -> None:
        self._receive_cells.table[self._first_row + slot, node] = offsets[0] + 1 if offsets else 0
        self._changed(node)


def _cover_all(avoid: Sequence[Slots]) -> bool:
    if sum(len(slots) / period for period, slots in avoid) < 0.999:  # whatever the rounding
        return False
    common, covered = countdown_slots([(period, slot) for period, slots in avoid for slot in slots])
    return len(covered) == common


def countdown_slots(cells: Sequence[tuple[int, int]]) -> tuple[int, set[int]]:
    """The common period of some (period, slot offset), and the slots in it at which one of them falls."""
    common = math.lcm(*(period for period, _ in cells))
    check_limit("backoff cells in a common period", sum(common // period for period, _ in cells), 10**7)
    return common, {asn for period, slot in cells for asn in range(slot % period, common, period)}


def longest_clear_run(kept: Sequence[Slots]) -> tuple[int, int, int]:
    """The common period of `kept`, and the start and length of its longest run of slots outside them all."""
    common = math.lcm(*(period for period, _ in kept)) if kept else _PERIOD_WITHOUT_KEPT_SLOTS
    check_limit("slots in the common period of a schedule's kept slots", common, 65_535)
    taken = {slot for period, offsets in kept for offset in offsets for slot in range(offset, common, period)}
    runs = [(before + 1, after - before - 1) for before, after in pairwise([-1, *sorted(taken), common])]
    first, length = max((run for run in runs if run[0] <= _LATEST_FIRST_SLOT), key=lambda run: run[1])
    return common, first, length


def listening_share(slotframes: Iterable[Slotframe], node: int) -> float:
    """The share of all slots in which `node` has a receive cell in at least one slotframe."""
    groups: list[tuple[int, set[int]]] = []
    for slotframe in slotframes:
        period, slots = slotframe.length, set(slotframe.cells.get(node, ()))
        if not slots:
            continue
        # Periods without a common factor overlap independently. The others are merged slot by slot.
        for group in [group for group in groups if math.gcd(group[0], period) > 1]:
            groups.remove(group)
            common = math.lcm(period, group[0])
            parts = ((period, slots), group)
            slots = {
                start + slot for step, part in parts for start in range(0, common, step) for slot in part
            }
            period = common
        groups.append((period, slots))
    return 1 - math.prod(1 - len(slots) / period for period, slots in groups)
