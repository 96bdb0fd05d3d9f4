"""The parts of a TSCH schedule: slotframes, who listens in them, and the cells that a queue may use.

Receive cells are kept by slot, as a `NodeSet`, because a slot asks who listens. Transmit cells are kept by
queue, as a `Lane`, because a queue asks when it may next send. `Lane.find` answers by arithmetic and
bisection, with any backoff included, and never steps through the slots between.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise

from ...common.errors import InputError
from ...common.limits import check_limit
from ..core.nodesets import NodeSet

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
    countdown: tuple[int, list[int]] | None = field(compare=False)
    fallback: "Lane | None" = field(compare=False)
    report: Callable[[int, bool], None] | None = field(compare=False)
    is_plain: bool = field(compare=False, init=False)
    """Whether it is one cell that can always be used, so that a remainder finds its next turn."""

    def __post_init__(self) -> None:
        self.is_plain = len(self.slots) == 1 and not self.avoid and not self.fallback

    def find(self, asn: int, skip: int) -> tuple[int, int]:
        """The slot number and channel offset of the first usable cell from `asn` on, after a backoff."""
        if skip and self.countdown:
            period, passing = self.countdown
            cycle, slot = divmod(asn, period)
            cycles, index = divmod(bisect_left(passing, slot) + skip - 1, len(passing))
            asn, skip = (cycle + cycles) * period + passing[index] + 1, 0
        slots, length = self.slots, self.length
        cycle, slot = divmod(asn, length)
        position = cycle * len(slots) + bisect_left(slots, slot)
        while True:
            cycle, index = divmod(position, len(slots))
            asn = cycle * length + slots[index]
            for period, offsets in self.avoid:
                if asn % period in offsets:
                    break
            else:
                if not skip:
                    return asn, self.offsets[index]
                skip -= 1
            position += 1


class Slotframe:
    """One slotframe of the whole network. Made by `Schedule.slotframe`."""

    def __init__(self, length: int, priority: int, channels: int, changed: Callable[[int], None]) -> None:
        self.length = length
        self.priority = priority
        self.listening: list[NodeSet] = [0] * length
        """For each slot, the set of nodes that listen."""
        self.listening_on: list[tuple[NodeSet, ...]] = [(0,) * channels] * length
        """For each slot, the same by channel offset. Offsets that land on one channel are one here."""
        self.cells: dict[int, dict[int, list[int]]] = {}
        """For each node and slot, its channel offsets. The first one counts."""
        self.channels = channels
        self._changed = changed

    def listen(self, node: int, slot: int, channel_offset: int) -> None:
        """Give `node` a receive cell. Both offsets wrap around."""
        slot %= self.length
        offsets = self.cells.setdefault(node, {}).setdefault(slot, [])
        offsets.append(channel_offset % self.channels)
        if len(offsets) == 1:
            self._toggle(node, slot, offsets[0])

    def unlisten(self, node: int, slot: int, channel_offset: int) -> None:
        """Undo one `listen`."""
        slot %= self.length
        offsets = self.cells[node][slot]
        first = offsets[0]
        offsets.remove(channel_offset % self.channels)
        if not offsets:
            del self.cells[node][slot]
        self._toggle(node, slot, first)
        if offsets:
            self._toggle(node, slot, offsets[0])

    def clear(self, node: int) -> None:
        for slot, offsets in self.cells.pop(node, {}).items():
            self._toggle(node, slot, offsets[0])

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
        if any(math.gcd(period, self.length) > 1 or len(offsets) >= period for period, offsets in avoid):
            raise InputError(
                f"a lane of {self.length} slots might never be free; avoid only a part of each period, "
                "and only periods that share no factor with its length"
            )
        slots, offsets = zip(*sorted(by_slot.items()), strict=True)
        passing = _merged(tuple(countdown)) if countdown else None
        return Lane(
            self.length,
            self.priority,
            slots,
            offsets,
            shared,
            tuple(avoid),
            passing,
            fallback,
            report,
        )

    def _toggle(self, node: int, slot: int, offset: int) -> None:
        self.listening[slot] ^= 1 << node
        by_offset = list(self.listening_on[slot])  # a slot that is being run keeps the old tuple
        by_offset[offset] ^= 1 << node
        self.listening_on[slot] = tuple(by_offset)
        self._changed(node)


@lru_cache(maxsize=4096)
def _merged(cells: tuple[tuple[int, int], ...]) -> tuple[int, list[int]]:
    """The common period of some (period, slot offset), and the slots in it at which one of them falls."""
    common = math.lcm(*(period for period, _ in cells))
    check_limit("backoff cells in a common period", sum(common // period for period, _ in cells), 10**7)
    return common, sorted({asn for period, slot in cells for asn in range(slot % period, common, period)})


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
