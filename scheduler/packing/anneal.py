"""Annealing that makes a stale schedule valid again, within a budget, and changes few nodes' cells.

It minimises the changed nodes, plus a price for each carrier, plus a weight for each read that a host lacks.
Between sweeps, the price follows the budget and the weights follow the hosts that stay short.

The search starts from the old schedule's carriers, on the `SearchState` of `search`. A sweep lifts each
carrier in turn and draws what replaces it: the same carrier, one on another node or in another slot, or none.
Adding Gumbel noise to each choice's gain and taking the largest draws a choice by its Boltzmann weight,
without storing or normalising the weights. The temperature falls geometrically over the planned sweeps.
Where every carrier affects a thousand hosts, there is time for only the last and coldest of them. Those keep
the old schedule but for its faults, and the price and the weights move that much faster.

The budget and the hosts' demands are penalties, so a state in between may be invalid. Before each sweep, a
valid state within the budget is remembered if it changes the fewest nodes so far. If there is none after the
planned sweeps, as many again are tried at the last temperature. `OldSchedule.differences` is kept up to date
at each toggle, so whether a move changes a node, or restores one, is a single look-up.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...common.kernels import Ints, helper, kernel
from ..kernels import below, signed
from .effects import Emissions, clear
from .search import SLOTS_TRIED, SearchState, draw, lacking, slot_run, toggle

# Tuned, not derived. benchmarks/scheduling.py shows what a change does to repairs and their time.
# Energies are in changed nodes.
SWEEPS, SMALL_COVER, MAX_SWEEPS = 800, 150, 3000  # a cover of fewer carriers gets more sweeps in proportion
FIRST_TEMPERATURE, LAST_TEMPERATURE = 0.7, 0.2
FIRST_PRICE, MAX_PRICE, PRICE_STEP = 5.0, 12.0, 0.003  # the first two times the hosts for each carrier
FIRST_WEIGHT, WEIGHT_RISE, WEIGHT_DECAY = 0.15, 0.025, 0.002  # the first two times the price
OLD_READ, OLD_CARRIER = 0.1, 0.3  # a pull toward each old cell, even of a node that has changed
COLUMNS_TRIED = 6
MOST_WORK, FEWEST_SWEEPS = 2e8, 20
"""Of all sweeps together, in hosts affected by a carrier, times slots: a few seconds."""


class OldSchedule(NamedTuple):
    """The old schedule, and how far the state has moved from it."""

    emitted: NDArray[np.bool_]
    """By column and slot."""
    read: NDArray[np.bool_]
    """By row and slot."""
    host: Ints
    """The node behind each row."""
    differences: Ints
    """For each node, its old cells that are gone and its new carriers. Any at all make it a changed node."""


def anneal(
    state: SearchState, old_schedule: OldSchedule, budget: float, effort: float, rng: np.random.Generator
) -> Emissions | None:
    """From an empty state, the least changed valid packing found that costs at most `budget`, if any."""
    _load(state, old_schedule)
    unit, best, fewest = state.cost.mean(), None, np.inf
    reach = max(len(state.spare) * unit / budget, 1)
    price, ceiling = FIRST_PRICE * reach, MAX_PRICE * reach
    wanted = 1 + int(effort * np.clip(SWEEPS * SMALL_COVER * unit / budget, SWEEPS, MAX_SWEEPS))
    sweep_work = budget / unit * len(state.value) / len(state.counts) * min(len(state.score), SLOTS_TRIED)
    sweeps = min(wanted, max(int(effort * MOST_WORK / max(sweep_work, 1)), FEWEST_SWEEPS))
    haste = wanted / sweeps
    state.weight[:] = FIRST_WEIGHT * price
    for sweep in range(2 * sweeps):
        over, short = (state.counts @ state.cost - budget) / unit, state.spare < 0
        if over <= 0 and not short.any() and (changed := np.count_nonzero(old_schedule.differences)) < fewest:
            best, fewest = state.emissions(), changed
        if sweep >= sweeps and best is not None:
            break
        done = min(1 - (1 - sweep / sweeps) / haste, 1)
        # The price aims a little under the budget. At its ceiling, the weights give way in its place.
        slack = 0.5 + 0.001 * budget / unit
        price = min(
            price * (1 + min(haste * PRICE_STEP, 0.1) * min(max((over + slack) / (2 * slack), -1), 1)),
            ceiling,
        )
        state.weight[:] *= 1 - WEIGHT_DECAY * ((1 - done) ** 3 + (price == ceiling))
        state.weight[short] += min(haste * WEIGHT_RISE, 0.3) * price * (1 + 2 * (sweep / sweeps) ** 4)
        temperature = FIRST_TEMPERATURE * (LAST_TEMPERATURE / FIRST_TEMPERATURE) ** done
        _sweep(state, old_schedule, price / unit, temperature, int(rng.integers(2**32)))
    return best


@kernel
def _load(b: SearchState, old_schedule: OldSchedule) -> None:
    for v in range(len(b.counts)):
        for s in range(len(b.score)):
            if old_schedule.emitted[v, s] and b.room[b.owner[v]] > 0:
                _toggle(b, old_schedule, v, s)


@kernel
def _sweep(b: SearchState, old_schedule: OldSchedule, price: float, temperature: float, seed: int) -> None:
    """Lift each carrier in turn and put it down again, or not; then offer one to each short host."""
    np.random.seed(seed)
    for v in range(len(b.counts)):
        for s in range(len(b.score) if b.counts[v] else 0):
            if b.emitting[v, s]:
                _toggle(b, old_schedule, v, s)
                row = lacking(b.served, b.spare, v)
                row = draw(b.served, v) if row < 0 else row
                _offer(b, old_schedule, row, v, s, price, temperature)
    for row in range(len(b.spare)):
        if b.spare[row] < 0:
            _offer(b, old_schedule, row, draw(b.servers, row), below(len(b.score)), price, temperature)


@helper
def _offer(
    b: SearchState, old_schedule: OldSchedule, row: int, own: int, slot: int, price: float, temperature: float
) -> None:
    """Start one carrier or none, drawn by its Boltzmann weight among `own` and a few of `row`'s servers."""
    first, count = b.servers.start[row], b.servers.start[row + 1] - b.servers.start[row]
    offset, (start, stop) = below(count), slot_run(len(b.score), slot)
    best, best_slot, best_gain = -1, -1, temperature * _gumbel()
    for j in range(-1, min(count, COLUMNS_TRIED)):
        v = own if j < 0 else signed(b.servers.items[first + (j + offset) % count])
        if (j >= 0 and v == own) or b.room[b.owner[v]] <= 0:
            continue
        _score(b, old_schedule, v, start, stop)
        for s in range(start, stop):
            gain = b.score[s] - price * b.cost[v]
            if not b.emitting[v, s] and gain + 8 * temperature > best_gain:
                gain += temperature * _gumbel()
                if gain > best_gain:
                    best, best_slot, best_gain = v, s, gain
    if best >= 0:
        _toggle(b, old_schedule, best, best_slot)


@helper
def _gumbel() -> float:
    return -np.log(-np.log(np.random.random()))


@helper
def _score(b: SearchState, old_schedule: OldSchedule, v: int, start: int, stop: int) -> None:
    """What starting column `v` would gain in each slot, before its price."""
    differences = old_schedule.differences[b.owner[v]]
    for s in range(start, stop):
        b.score[s] = (
            1.0 * (differences == 1) + OLD_CARRIER
            if old_schedule.emitted[v, s]
            else -1.0 * (differences == 0)
        )
    for k in range(b.affected.start[v], b.affected.start[v + 1]):
        u, value = b.affected.items[k], b.value[k]
        gain, loss = b.weight[u] * (b.spare[u] < 0), b.weight[u] * (b.spare[u] <= 0)
        differences = old_schedule.differences[old_schedule.host[u]]
        regain, forfeit = OLD_READ + (differences == 1), OLD_READ + (differences == 0)
        total, read, score = (
            b.total[u, start : b.deadline[u]],
            old_schedule.read[u, start:],
            b.score[start:stop],
        )
        for s in range(min(len(total), len(score))):
            before, after = clear(total[s]), clear(total[s] + value)
            won, lost = gain + regain * read[s], loss + forfeit * read[s]
            score[s] += won * (after > before) - lost * (before > after)


@helper
def _toggle(b: SearchState, old_schedule: OldSchedule, v: int, s: int) -> None:
    step = -1 if b.emitting[v, s] else 1
    old_schedule.differences[b.owner[v]] += -step if old_schedule.emitted[v, s] else step
    for k in range(b.affected.start[v], b.affected.start[v + 1]):
        u = b.affected.items[k]
        if old_schedule.read[u, s]:
            before, after = clear(b.total[u, s]), clear(b.total[u, s] + step * b.value[k])
            old_schedule.differences[old_schedule.host[u]] += int(before) - int(after)
    toggle(b, v, s)
