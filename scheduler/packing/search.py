"""Local search that fits a cover's carriers into a given number of slots.

Each step lifts a carrier near a host that is short of clear slots, and puts it down where it does most good:
in another slot, or on another node that keeps the cover whole. A host that stays short gains weight.

A row (`u`) is a host, a column (`v`) is a carrier that a node can emit, and `s` is a slot. `total[u, s]` sums
the effects of the carriers in `s` on `u`, and `u` can read there if the sum is `clear` (see `effects`). A row
has two balances: `surplus` asks whether enough carriers serve it at all, and `spare` whether enough of its
slots are clear. The search ends when no `spare` is negative. One step is:

1. Draw a short row, and raise its weight.
2. If the cover serves the row, lift a carrier that spoils one of its slots or, now and then, any nearby.
3. If the cover then leaves a row short, score a few of that row's servers in a run of slots, by the weight of
   the rows that gain a clear slot less the weight of those that lose one. Start the best, with some noise.

`toggle` alone starts and stops carriers, and updates only the rows that the carrier affects, so a step's cost
does not grow with the number of hosts. The budget counts entries visited and not time, so a seed gives the
same schedule on any machine. The kernels allocate nothing: all their arrays are in `SearchState`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...common.kernels import Floats, Ints, helper, kernel
from ..kernels import Bag, Lists, below, discard, include, signed
from .effects import Effects, Emissions, clear

# Tuned, not derived. benchmarks/scheduling.py shows what a change does to the schedules and their time.
SLOTS_TRIED = 32
COLUMNS_TRIED = 4
WEIGHT_RISE = 0.1
NOISE = 1.5  # added to each slot's score, at most; a host's weight starts at 1
SPARE_WORTH = 0.2  # of a host's weight, for one clear slot more than it needs
WANDER_SHARE = 0.3
STEP_WORK = 50


class Moves(NamedTuple):
    """What the search may do, besides moving a carrier to another slot."""

    swap: bool = True
    """Hand a carrier to another node that costs no more."""
    grow: float = 0.0
    """The share of steps that add a carrier, and of those that drop one for any others to replace."""


class SearchState(NamedTuple):
    """The search's state. Its arrays over slots have the slot as their last index."""

    served: Lists
    servers: Lists
    affected: Lists
    affecting: Lists
    value: Ints
    """The effects, in step with `affected`."""
    value_by_row: Ints
    """The same, in step with `affecting`."""
    cost: Floats
    owner: Ints
    room: Ints
    deadline: Ints
    """Each row reads in the slots before this one."""
    emitting: NDArray[np.bool_]
    counts: Ints
    total: Ints
    surplus: Ints
    """In the cover, whatever the slots."""
    spare: Ints
    """Each row's clear slots, less its demand."""
    short: Bag
    weight: Floats
    score: Floats
    """Scratch space, one for each slot."""

    @classmethod
    def empty(cls, effects: Effects, length: int, deadline: Ints) -> "SearchState":
        cover, rows = effects.cover, len(deadline)
        return cls(
            served=cover.rows_of,
            servers=cover.columns_of,
            affected=effects.rows_of,
            affecting=effects.columns_of,
            value=effects.values,
            value_by_row=np.asarray(effects.transposed.data, np.int64),
            cost=cover.cost,
            owner=cover.owner,
            room=cover.room.copy(),
            deadline=np.minimum(deadline, length),
            emitting=np.zeros((len(cover), length), bool),
            counts=np.zeros(len(cover), np.int64),
            total=np.zeros((rows, length), np.int64),
            surplus=-cover.demand,
            spare=-cover.demand,
            short=Bag(np.arange(rows), np.arange(rows), np.array([rows])),
            weight=np.ones(rows),
            score=np.zeros(length),
        )

    def emissions(self) -> Emissions:
        return Emissions(*np.nonzero(self.emitting))


def search(state: SearchState, start: Emissions, moves: Moves, work: float, rng: np.random.Generator) -> bool:
    """Add `start` to `state`, and search until every host has enough clear slots or `work` is spent."""
    order = np.argsort(start.slot < 0, kind="stable")
    _search(
        state, start.column[order], start.slot[order], moves.swap, moves.grow, work, int(rng.integers(2**32))
    )
    return not state.short.size[0]


@kernel
def _search(
    b: SearchState, column: Ints, slot: Ints, swap: bool, grow: float, work: float, seed: int
) -> None:
    np.random.seed(seed)
    for i in range(len(column)):
        v = column[i]
        s = slot[i] if slot[i] >= 0 else _best_slot(b, v)[0]
        for other in range(len(b.score) if s < 0 else 0):
            s = s if b.emitting[v, other] else other
        if s >= 0:
            toggle(b, v, s)
    while b.short.size[0] and work > 0:
        u = b.short.items[below(b.short.size[0])]
        b.weight[u] += WEIGHT_RISE
        lifted, s = -1, -1
        if b.surplus[u] >= 0 and np.random.random() >= grow:
            lifted, s = _choose(b, u)
            u = -1
        if lifted >= 0:
            toggle(b, lifted, s)
            u = lacking(b.served, b.surplus, lifted) if np.random.random() >= grow else -1
        # A lifted carrier that the cover does not need is not put down again.
        work -= STEP_WORK + len(b.score) + (_put_down(b, u, lifted, s, swap) if u >= 0 else 0)


@helper
def _put_down(b: SearchState, row: int, lifted: int, slot: int, swap: bool) -> float:
    """Start the best carrier for `row` that can replace `lifted`, or any if that is -1. Return the work."""
    first, count = b.servers.start[row], b.servers.start[row + 1] - b.servers.start[row]
    needed = _covered(b, lifted) if lifted >= 0 else 0
    best, best_score, tried, entries, offset = lifted, -np.inf, 0, 0, below(count)
    for j in range(count):
        v = signed(b.servers.items[first + (j + offset) % count])
        if v != lifted:
            if tried >= COLUMNS_TRIED or b.room[b.owner[v]] <= 0:
                continue
            if lifted >= 0 and not (swap and b.cost[v] <= b.cost[lifted] and _covered(b, v) >= needed):
                continue
            tried += 1
        s, score = _best_slot(b, v)
        entries += b.affected.start[v + 1] - b.affected.start[v]
        if score > best_score:
            best, slot, best_score = v, s, score
    if best >= 0:
        toggle(b, best, slot)
    return entries * (1 + min(len(b.score), SLOTS_TRIED) / 8) + count * (1 + needed / 8)


@helper
def lacking(served: Lists, balance: Ints, column: int) -> int:
    """One of the rows of `column` whose `balance` is negative, at random, or -1."""
    row, seen = -1, 0
    for k in range(served.start[column], served.start[column + 1]):
        if balance[served.items[k]] < 0:
            seen += 1
            row = signed(served.items[k]) if below(seen) == 0 else row
    return row


@helper
def _covered(b: SearchState, column: int) -> int:
    """How many rows that the cover leaves short `column` serves."""
    count = 0
    for k in range(b.served.start[column], b.served.start[column + 1]):
        count += int(b.surplus[b.served.items[k]] < 0)
    return count


@helper
def _choose(b: SearchState, u: int) -> tuple[int, int]:
    """A carrier that spoils one of `u`'s slots or, now and then, any carrier of a row nearby."""
    length = len(b.score)
    wander = np.random.random() < WANDER_SHARE
    if wander:
        u = draw(b.served, draw(b.servers, u))
    column, slot, seen = -1, -1, 0
    for j in range(b.servers.start[u], b.servers.start[u + 1]):
        v = signed(b.servers.items[j])
        for s in range(length if b.counts[v] else 0):
            if b.emitting[v, s] and (wander or s >= b.deadline[u] or not clear(b.total[u, s])):
                seen += 1
                if below(seen) == 0:
                    column, slot = v, s
    if wander or column < 0 or slot >= b.deadline[u]:
        return column, slot
    return _culprit(b, u, slot), slot


@helper
def _culprit(b: SearchState, u: int, slot: int) -> int:
    """One of the carriers that meet at `u` in `slot`; seldom a weak one whose going would not clear it."""
    column, seen = -1, 0
    for j in range(b.affecting.start[u], b.affecting.start[u + 1]):
        v, value = signed(b.affecting.items[j]), b.value_by_row[j]
        if b.emitting[v, slot] and (value > 0 or clear(b.total[u, slot] - value) or below(10) == 0):
            seen += 1
            column = v if below(seen) == 0 else column
    return column


@helper
def draw(lists: Lists, item: int) -> int:
    return signed(lists.items[lists.start[item] + below(lists.start[item + 1] - lists.start[item])])


@helper
def slot_run(length: int, slot: int) -> tuple[int, int]:
    """The start and end of a random run of slots that includes `slot`: all of them, in a short schedule."""
    first = max(min(slot - below(SLOTS_TRIED), length - SLOTS_TRIED), 0)
    return first, min(first + SLOTS_TRIED, length)


@helper
def _best_slot(b: SearchState, v: int) -> tuple[int, float]:
    """Where column `v` gains most weight, among a run of slots in which it does not emit yet."""
    first, stop = slot_run(len(b.score), below(len(b.score)))
    score = b.score[first:stop]
    for s in range(len(score)):
        score[s] = 0.0
    for k in range(b.affected.start[v], b.affected.start[v + 1]):
        u, value = b.affected.items[k], b.value[k]
        if b.spare[u] <= 1:
            loss = b.weight[u] * (1 if b.spare[u] <= 0 else SPARE_WORTH)
            gain = b.weight[u] * (1 if b.spare[u] < 0 else SPARE_WORTH * (b.spare[u] == 0))
            total = b.total[u, first : b.deadline[u]]
            for s in range(min(len(total), len(score))):
                before, after = clear(total[s]), clear(total[s] + value)
                score[s] += gain * (after > before) - loss * (before > after)
    best, best_score = -1, -np.inf
    for s in range(len(score)):
        if score[s] + NOISE > best_score and not b.emitting[v, first + s]:
            noisy = score[s] + NOISE * np.random.random()
            if noisy > best_score:
                best, best_score = first + s, noisy
    return best, best_score


@helper
def toggle(b: SearchState, v: int, s: int) -> None:
    """Start or stop column `v`'s carrier in slot `s`."""
    step = -1 if b.emitting[v, s] else 1
    b.emitting[v, s] = step > 0
    b.counts[v] += step
    b.room[b.owner[v]] -= step
    for k in range(b.served.start[v], b.served.start[v + 1]):
        b.surplus[b.served.items[k]] += step
    for k in range(b.affected.start[v], b.affected.start[v + 1]):
        u = signed(b.affected.items[k])
        before = clear(b.total[u, s])
        b.total[u, s] += step * b.value[k]
        if before != clear(b.total[u, s]) and s < b.deadline[u]:
            b.spare[u] += -1 if before else 1
            if b.spare[u] < 0:
                include(b.short, u)
            else:
                discard(b.short, u)
