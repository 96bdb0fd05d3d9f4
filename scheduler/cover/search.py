"""Local search with row weights (after Gao, Weise and Li's RWLS), run on one window of the graph at a time.

Within a window the search holds one carrier too few, and swaps carriers until no host is short. A host that
stays short gains weight, which pushes the search out of local optima. Over a large graph, all regions would
seldom be whole at once; windows keep the work linear, and never leave the cover worse than they found it.

A row (`u`) is a host that needs some number of carriers, and a column (`v`) is a carrier that serves some
rows. A round opens a window of columns, breadth first, around each column that no window has held yet. In a
window:

1. While a row is short and one more column would still beat the best cover met, draw a short row and add its
   server with the most `gain` for its cost. Then every row that is still short gains weight.
2. Otherwise remove the column with the least `loss` for its cost.
3. Whenever no row is short and the cost is no worse, remember the window's columns. They are restored last.

The column just removed is the last choice to add, and the other way round. Ties go to the column that was
flipped longest ago. `gain` and `loss` change only when a row's surplus crosses -1, 0 or 1, so `_flip` keeps
them up to date and nothing is scored from scratch.
"""

from typing import NamedTuple

import numpy as np

from ...common.kernels import Floats, Ints, helper, kernel
from ..kernels import Bag, Lists, below, discard, include, signed
from .model import Cover

# Tuned, not derived. benchmarks/scheduling.py shows what a change does to the schedules and their time.
WINDOWS = (500,)  # in columns
WEIGHTED_WINDOWS = (20, 60, 180)  # unequal costs leave many small gains, which small windows keep one by one
FLIPS_PER_COLUMN = 50
FLIP_WORK = 1000  # a flip that touches more entries than this, as in a dense graph, counts as several
SMALL_GRAPH_VISITS = 4000  # a small graph gets as many rounds as make this many visits to columns
MIN_ROUNDS, MAX_ROUNDS = 0.5, 20  # less than one round is one with fewer flips
TIE = 1e-9  # costs this close differ only by rounding


class _State(NamedTuple):
    rows_of: Lists
    columns_of: Lists
    cost: Floats
    owner: Ints
    room: Ints
    counts: Ints
    surplus: Ints
    weight: Ints
    gain: Ints
    """The weight of each column's rows that are short."""
    loss: Ints
    """The weight of each column's rows that have nothing to spare."""
    flipped_at: Ints
    best: Ints
    visited: Ints
    window: Bag
    used: Bag
    short: Bag


def improve(cover: Cover, counts: Ints, rng: np.random.Generator, bound: float, effort: float = 1.0) -> Ints:
    """A cover that costs no more than `counts`. The work is proportional to `effort`, and ends at `bound`."""
    size, rows = len(cover), len(cover.demand)
    counts = counts.copy()
    gain, loss, flipped_at, best, visited = np.zeros((5, size), np.int64)
    state = _State(
        rows_of=cover.rows_of,
        columns_of=cover.columns_of,
        cost=cover.cost,
        owner=cover.owner,
        room=cover.after(counts).room,
        counts=counts,
        surplus=cover.transposed @ counts - cover.demand,
        weight=np.zeros(rows, np.int64),
        gain=gain,
        loss=loss,
        flipped_at=flipped_at,
        best=best,
        visited=visited,
        window=Bag.empty(size),
        used=Bag.empty(size),
        short=Bag.empty(rows),
    )
    work = (cover.matrix @ np.diff(cover.columns_of.start)).mean()
    rounds = effort * np.clip(SMALL_GRAPH_VISITS / size, MIN_ROUNDS, MAX_ROUNDS)
    flips = FLIPS_PER_COLUMN * min(1, rounds) * min(1, FLIP_WORK / work)
    windows = WINDOWS if np.ptp(cover.cost) == 0 else WEIGHTED_WINDOWS
    for window in windows * max(1, round(rounds)):
        if (excess := float(counts @ cover.cost) - bound) > TIE:
            _round(state, window, flips / len(windows), excess, int(rng.integers(2**32)))
    return counts


@kernel
def _round(s: _State, window: int, flips_per_column: float, excess: float, seed: int) -> None:
    np.random.seed(seed)
    size = len(s.counts)
    for v in range(size):
        s.visited[v] = 0
    first = below(size)
    for i in range(size):
        centre = (first + i) % size
        if not s.visited[centre] and excess > TIE:
            _open_window(s, centre, window)
            excess -= _search_window(s, int(flips_per_column * s.window.size[0]) + 2, excess)


@helper
def _open_window(s: _State, centre: int, window: int) -> None:
    """Gather the columns nearest `centre`, and start their rows' weights afresh."""
    while s.window.size[0]:
        v = s.window.items[0]
        discard(s.window, v)
        discard(s.used, v)
        for k in range(s.rows_of.start[v], s.rows_of.start[v + 1]):
            s.weight[s.rows_of.items[k]] = 0
    include(s.window, centre)
    done = 0
    while done < s.window.size[0]:
        v = s.window.items[done]
        done += 1
        s.visited[v], s.best[v], s.gain[v], s.loss[v], s.flipped_at[v] = 1, s.counts[v], 0, 0, -below(1000)
        if s.counts[v]:
            include(s.used, v)
        for k in range(s.rows_of.start[v], s.rows_of.start[v + 1]):
            u = s.rows_of.items[k]
            s.loss[v] += s.surplus[u] <= 0
            if not s.weight[u]:
                s.weight[u] = 1
                for j in range(s.columns_of.start[u], s.columns_of.start[u + 1]):
                    if s.window.size[0] < window:
                        include(s.window, signed(s.columns_of.items[j]))


@helper
def _search_window(s: _State, flips: int, excess: float) -> float:
    """Leave the window with the best cover that was met, and return what it saves."""
    members = s.window.items[: s.window.size[0]]
    cheapest, saved, best_saved, added, removed = np.inf, 0.0, 0.0, -1, -1
    for v in members:
        cheapest = min(cheapest, s.cost[v])
    for now in range(flips):
        adding = s.short.size[0] > 0 and saved - cheapest > best_saved + TIE
        v = _best_to_add(s, removed) if adding else -1
        step = 1 if v >= 0 else -1
        if v < 0:
            v = _best_to_remove(s, added)
        if v < 0 or best_saved > excess - TIE:
            break
        _flip(s, v, step)
        s.flipped_at[v] = now
        saved -= step * s.cost[v]
        added, removed = (v, removed) if step > 0 else (added, v)
        if step > 0:
            _weigh_short_rows(s)
        if s.short.size[0] == 0 and saved > best_saved - TIE:
            best_saved = saved
            for v in members:
                s.best[v] = s.counts[v]
    for v in members:
        while s.counts[v] != s.best[v]:
            _flip(s, v, 1 if s.counts[v] < s.best[v] else -1)
    return best_saved


@helper
def _best_to_add(s: _State, tabu: int) -> int:
    u = s.short.items[below(s.short.size[0])]
    best, best_score = -1, -1.0
    for j in range(s.columns_of.start[u], s.columns_of.start[u + 1]):
        v = signed(s.columns_of.items[j])
        score = 0.0 if v == tabu else s.gain[v] / s.cost[v]
        better = score > best_score or (score == best_score and s.flipped_at[v] < s.flipped_at[best])
        if better and s.window.place[v] >= 0 and s.room[s.owner[v]] > 0:
            best, best_score = v, score
    return best


@helper
def _best_to_remove(s: _State, tabu: int) -> int:
    best, best_score = -1, 1e300
    for i in range(s.used.size[0]):
        v = s.used.items[i]
        if s.loss[v] <= best_score * s.cost[v] * (1 + TIE):
            score = 1e200 if v == tabu else s.loss[v] / s.cost[v]
            if score < best_score or (score == best_score and s.flipped_at[v] < s.flipped_at[best]):
                best, best_score = v, score
    return best


@helper
def _flip(s: _State, v: int, step: int) -> None:
    s.counts[v] += step
    s.room[s.owner[v]] -= step
    if s.counts[v]:
        include(s.used, v)
    else:
        discard(s.used, v)
    for k in range(s.rows_of.start[v], s.rows_of.start[v + 1]):
        u = signed(s.rows_of.items[k])
        lower = min(s.surplus[u], s.surplus[u] + step)
        s.surplus[u] += step
        change = step * s.weight[u]
        if lower == 0:
            for j in range(s.columns_of.start[u], s.columns_of.start[u + 1]):
                s.loss[s.columns_of.items[j]] -= change
        elif lower == -1:
            for j in range(s.columns_of.start[u], s.columns_of.start[u + 1]):
                s.gain[s.columns_of.items[j]] -= change
            if step > 0:
                discard(s.short, u)
            else:
                include(s.short, u)


@helper
def _weigh_short_rows(s: _State) -> None:
    for i in range(s.short.size[0]):
        u = s.short.items[i]
        s.weight[u] += 1
        for j in range(s.columns_of.start[u], s.columns_of.start[u + 1]):
            s.gain[s.columns_of.items[j]] += 1
            s.loss[s.columns_of.items[j]] += 1
