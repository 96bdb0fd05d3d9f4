"""Packs a cover into few slots: first fit, then the cap on length, then urgent tags, then length."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from ...common.errors import TagloomError
from ...common.kernels import Floats, Ints
from ..cover.search import improve
from .effects import Effects, Emissions
from .first_fit import first_fit
from .search import Moves, SearchState, search

# Tuned, not derived. benchmarks/scheduling.py shows what a change does to the schedules and their time.
# One attempt may visit this many entries of the effects, for each entry of the cover's own carriers.
# In a large network a few crowded spots decide the length, so only its first carriers count in full.
WORK_PER_ENTRY, FULL_CARRIERS, LARGE_WORK_PER_ENTRY = 800, 400, 40
OTHER_COVERS, RELIEF_EFFORT, TILT = 3, 0.1, 0.05
MAX_STATE_CELLS = 40_000_000  # slots times hosts; a longer schedule stays as first fit leaves it
GROWTH = (0.0003, 0.001, 0.003, 0.01, 0.03, 0.1)


@dataclass(frozen=True, eq=False)
class Packer:
    effects: Effects
    urgent: Ints
    """How many of each row's tags are urgent."""
    length_bound: int
    max_length: int | None
    rng: np.random.Generator
    swap: bool = True
    """Whether a carrier may be handed to another node that costs no more."""
    effort: float = 1.0

    def pack(self, counts: Ints) -> Emissions:
        emissions = first_fit(self.effects, counts)
        if not fits_in_state(self.effects, emissions.length):
            if self.max_length is not None and emissions.length > self.max_length:
                raise self._too_long(emissions)
            return emissions
        early = 0
        if self.max_length is not None and emissions.length > self.max_length:
            emissions = self._fit_cap(emissions, self.max_length)
        if self.urgent.any():
            emissions, early = self._hasten(emissions)
        return self._shorten(emissions, self.length_bound, early)

    def _shorten(self, emissions: Emissions, goal: int, early: int) -> Emissions:
        def attempt(best: Emissions, length: int, share: float) -> Emissions | None:
            return self._attempt(_squeezed(best, length, early), length, early, share)

        best = _descend(emissions, emissions.length, goal, attempt)[0].compacted()
        tries = OTHER_COVERS if self.swap and len(best.column) <= 2 * FULL_CARRIERS else 0
        pressure = np.zeros(len(self.urgent))
        while tries and best.length > goal:
            pressure += self._pressure(best, early)
            if (found := attempt(self._relieved(best, pressure), best.length - 1, 0.5)) is None:
                tries -= 1
            else:
                best = _descend(found, best.length - 1, goal, attempt)[0].compacted()
        return best

    def _pressure(self, emissions: Emissions, early: int) -> Floats:
        """How long each row stays short in a brief search with one slot fewer."""
        length = emissions.length - 1
        state = empty_state(self.effects, self.urgent, length, early)
        search(state, _squeezed(emissions, length, early), Moves(), 0.1 * self._work(emissions), self.rng)
        return state.weight[: len(self.urgent)] - 1

    def _relieved(self, emissions: Emissions, pressure: Floats) -> Emissions:
        """Move to a cover that costs no more and has fewer carriers at the pressed rows.

        Covers of equal cost differ in how tightly they pack, and one swap at a time seldom joins them.
        """
        cover, crowding = self.effects.cover, (self.effects.matrix > 0) @ pressure
        tilted = replace(cover, cost=cover.cost * (1 + TILT * crowding / (crowding.max() + 1e-9)))
        before = np.bincount(emissions.column, minlength=len(cover))
        counts = improve(tilted, before, self.rng, 0.0, RELIEF_EFFORT)
        if counts @ cover.cost > before @ cover.cost:
            return emissions
        order = np.lexsort((emissions.slot, emissions.column))
        column, slot = emissions.column[order], emissions.slot[order]
        stays = np.arange(len(column)) - np.searchsorted(column, column) < counts[column]
        new = np.repeat(np.arange(len(cover)), counts - np.bincount(column[stays], minlength=len(cover)))
        return Emissions(
            np.concatenate([column[stays], new]), np.concatenate([slot[stays], np.full(len(new), -1)])
        )

    def _hasten(self, emissions: Emissions) -> tuple[Emissions, int]:
        """Read the urgent tags within as few first slots as can be found, and say how many."""
        goal = int(self.urgent.max())
        length = min(emissions.length + goal, self.max_length or emissions.length + goal)
        return _descend(
            emissions,
            emissions.length,
            goal,
            lambda best, early, share: self._attempt(best, length, early, share),
        )

    def _fit_cap(self, emissions: Emissions, cap: int) -> Emissions:
        emissions = self._shorten(emissions, cap, 0)
        if emissions.length <= cap:
            return emissions.compacted()
        for grow in GROWTH:
            state = empty_state(self.effects, self.urgent, cap, 0)
            if search(
                state, _squeezed(emissions, cap, 0), Moves(True, grow), 4 * self._work(emissions), self.rng
            ):
                return state.emissions().compacted()
        raise self._too_long(emissions)

    def _too_long(self, emissions: Emissions) -> TagloomError:
        return TagloomError(
            f"found no schedule of at most {self.max_length} slots; at the fewest carriers the shortest has "
            f"{emissions.length}, and none has fewer than {self.length_bound}; raise max_length"
        )

    def _attempt(self, start: Emissions, length: int, early: int, share: float) -> Emissions | None:
        """`start` in `length` slots, with the urgent tags in the first `early`, at no more cost."""
        state = empty_state(self.effects, self.urgent, length, early)
        if not search(state, start, Moves(self.swap), share * self._work(start), self.rng):
            return None
        found, cost = state.emissions(), state.cost
        return found if cost[found.column].sum() <= cost[start.column].sum() * (1 + 1e-12) else None

    def _work(self, emissions: Emissions) -> float:
        entries = np.diff(self.effects.rows_of.start)[emissions.column].sum()
        share = min(1, FULL_CARRIERS / len(emissions.column))
        return self.effort * entries * (WORK_PER_ENTRY * share + LARGE_WORK_PER_ENTRY)


def fits_in_state(effects: Effects, length: int) -> bool:
    return length * max(len(effects.cover), len(effects.cover.demand)) <= MAX_STATE_CELLS


def empty_state(effects: Effects, urgent: Ints, length: int, early: int) -> SearchState:
    """An empty state. Unless `early` is 0, a host with urgent tags gets a second row for the first slots."""
    deadline = np.full(len(urgent), length)
    if early:
        extra = np.flatnonzero(urgent)
        rows = np.concatenate([np.arange(len(urgent)), extra])
        cover = effects.cover.part(np.arange(len(effects.cover)), rows)
        cover = replace(cover, demand=np.concatenate([effects.cover.demand, urgent[extra]]))
        effects = Effects(cover, csr_array(effects.matrix[:, rows]))
        deadline = np.concatenate([deadline, np.full(len(extra), early)])
    return SearchState.empty(effects, length, deadline)


def _descend(
    best: Emissions, level: int, goal: int, attempt: Callable[[Emissions, int, float], Emissions | None]
) -> tuple[Emissions, int]:
    """Lower `level` toward `goal` in long, cheap strides while they succeed, and then one at a time."""
    stride = level
    while level > goal:
        stride = max(1, min(stride, (level - goal) // 4))
        if (found := attempt(best, level - stride, 1.0 if stride == 1 else 0.2)) is not None:
            best, level = found, level - stride
        elif stride == 1:
            break
        else:
            stride //= 2
    return best, level


def _squeezed(emissions: Emissions, length: int, kept: int) -> Emissions:
    """Close the emptiest slots after the first `kept` until `length` remain, and unplace their carriers."""
    sizes = np.bincount(emissions.slot + 1)[1:].astype(float)
    sizes[:kept] = np.inf
    remaining = np.sort(np.argsort(-sizes, kind="stable")[:length])
    renumbered = np.full(len(sizes) + 1, -1)
    renumbered[remaining] = np.arange(len(remaining))
    return Emissions(emissions.column, renumbered[emissions.slot])
