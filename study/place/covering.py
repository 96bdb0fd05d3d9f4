"""The covering problem that a placement comes down to, and a local search for cheap covers.

The search is weighted, after Gao, Weise and Li's RWLS. It keeps its cost just below that of the best cover
met. Each step closes the open sites whose loss is least for their cost, and opens, for a random row that is
short, the site whose gain is most. Rows that stay short gain weight, which pushes the search out of local
optima. All parts of a large floor would seldom be covered at the same moment, so it works on one window at a
time.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import coo_array, csr_array, hstack, vstack

from ...common.kernels import Ints, compiled
from ...radio.propagation import Floats
from .sites import Mask

# Tuned on seeds 1 to 3 of benchmarks/floors.py.
PASSES, NODES_IN_A_WINDOW = 8, 60
WORK_PER_ENTRY, WORK_PER_WINDOW = 1000, 8e6
ENTRIES_COMPARED = 200_000  # `essential` sets each row against the others in a tile of this size

_Array = Any  # an array whose items the kernel uses as plain numbers


@dataclass(frozen=True, eq=False)
class Covering:
    """Open sites of least cost, such that each row's entries at the open sites add up to its demand."""

    matrix: csr_array
    """Whole numbers, by row and site."""
    demand: Ints
    cost: Floats
    rows_m: Floats
    """Where on the floor each row's need is."""

    @cached_property
    def by_site(self) -> csr_array:
        return csr_array(self.matrix.T)

    def short(self, used: Mask) -> Mask:
        return self.matrix @ used.astype(np.int64) < self.demand

    def plus(self, other: "Covering") -> "Covering":
        matrix, rows_m = (
            csr_array(vstack([self.matrix, other.matrix])),
            np.vstack([self.rows_m, other.rows_m]),
        )
        return Covering(matrix, np.r_[self.demand, other.demand], self.cost, rows_m)

    def rows(self, rows: Mask | Ints) -> "Covering":
        return Covering(csr_array(self.matrix[rows]), self.demand[rows], self.cost, self.rows_m[rows])

    def essential(self) -> "Covering":
        """The same problem without the rows that a row nearby implies, which is about half of the entries."""
        implied = np.zeros(len(self.demand), bool)
        for rows in tiles(self.rows_m, -(-self.matrix.nnz // ENTRIES_COMPARED)):
            # No entry is above 2, so one row's entries are at most another's if these marks are a subset.
            marks = csr_array(hstack([self.matrix[rows] > 0, self.matrix[rows] > 1]), dtype=np.int32)
            shared, size, demand = coo_array(marks @ marks.T), np.diff(marks.indptr), self.demand[rows]
            within = (shared.data == size[shared.col]) & (demand[shared.col] >= demand[shared.row])
            weak, strong = shared.row[within], shared.col[within]
            # Of rows that are the same, the first stays.
            differ = (size[strong] < size[weak]) | (demand[strong] > demand[weak])
            implied[rows[weak[differ | (strong < weak)]]] = True
        return self.rows(~implied)

    def window(self, sites: Ints, used: Mask) -> "Covering":
        """What is left to these sites when all others stay as in `used`."""
        outside = used.astype(np.int64)
        outside[sites] = 0
        part = self.rows(np.unique(self.by_site[sites].indices))
        left = part.demand - part.matrix @ outside
        matrix = csr_array(part.matrix[left > 0][:, sites])
        return Covering(matrix, left[left > 0], self.cost[sites], part.rows_m[left > 0])

    def improved(self, used: Mask, sites_m: Floats, effort: float, rng: np.random.Generator) -> Mask:
        """A cover that is no dearer than the cover `used`. Only sites with a cost may change."""
        used, free = used.copy(), np.flatnonzero((self.cost > 0) & (np.diff(self.by_site.indptr) > 0))
        used[(self.cost > 0) & (np.diff(self.by_site.indptr) == 0)] = False
        for _ in range(PASSES):
            # Windows of another number and direction in each pass, so that no edge stays an edge.
            turn = np.exp(2j * np.pi * rng.random()) * (sites_m[free, 0] + 1j * sites_m[free, 1])
            count = round(used[free].sum() / NODES_IN_A_WINDOW * rng.uniform(0.7, 1.3))
            for window in tiles(np.column_stack([turn.real, turn.imag]), count):
                sites = free[window]
                part = self.window(sites, used)
                work = effort * min(WORK_PER_ENTRY * part.matrix.nnz, WORK_PER_WINDOW)
                used[sites] = part.searched(used[sites], work, int(rng.integers(2**32)))
        return used

    def greedy(self, used: Mask) -> Mask:
        """Keep adding the site that fills the most for its cost, then drop each that is spare."""
        free = np.flatnonzero(self.cost > 0)
        used = used.copy()
        used[free] = self.window(free, used).searched(used[free], 0, 0)
        return used

    def searched(self, used: Mask, work: float, seed: int) -> Mask:
        """The best cover met within visits to about `work` entries. Every site must have a cost."""
        parts = [
            (m.indptr.astype(np.int64), m.indices.astype(np.int64), m.data.astype(np.int64))
            for m in (self.matrix, self.by_site)
        ]
        return _search(
            *parts[0], *parts[1], self.demand.astype(np.int64), self.cost, used.copy(), float(work), seed
        )


def tiles(places_m: Floats, count: int) -> list[Ints]:
    """The indices of `places_m` in `count` compact groups of equal size, by cuts across the longer side."""
    if count <= 1 or len(places_m) < 2:
        return [np.arange(len(places_m))]
    order = np.argsort(places_m[:, np.ptp(places_m, axis=0).argmax()], kind="stable")
    halves = np.split(order, [max(len(order) * (count // 2) // count, 1)])
    counts = (count // 2, count - count // 2)
    return [half[tile] for half, n in zip(halves, counts, strict=True) for tile in tiles(places_m[half], n)]


@compiled
def _search(
    row_start: _Array,
    row_sites: _Array,
    row_entries: _Array,
    site_start: _Array,
    site_rows: _Array,
    site_entries: _Array,
    demand: _Array,
    cost: _Array,
    best: _Array,
    work: float,
    seed: int,
) -> Mask:
    """One loop with one flip in it, which keeps the first compilation short."""
    np.random.seed(seed)
    sites, rows = len(cost), len(demand)
    used, flipped_at = np.zeros(sites, np.bool_), np.zeros(sites, np.int64)
    lack, weight = demand.copy(), np.ones(rows, np.int64)
    # A site's score is the weighted lack that flipping it would fill, if closed, or cause, if open.
    score = np.zeros(sites, np.int64)
    short, place, shorts = np.arange(rows), np.arange(rows), rows
    for row in range(rows):
        for k in range(row_start[row], row_start[row + 1]):
            score[row_sites[k]] += min(row_entries[k], lack[row])
    total, best_total, step, copied = 0.0, np.inf, 0, 0
    opened_at = (0, 0)  # the steps of the last two openings: what was flipped since then is not flipped back
    while True:
        step += 1
        while copied < sites and not best[copied]:
            copied += 1
        site, closing = -1, shorts == 0
        if copied < sites:  # still opening the sites of the start
            site, copied = copied, copied + 1
        elif not closing:
            # Until the first cover, any site may be opened. After it, one of a random short row.
            first, end, most = 0, sites, 0.0
            if best_total < np.inf:
                row = short[int(np.random.random() * shorts)]
                first, end = row_start[row], row_start[row + 1]
            for k in range(first, end):
                other = row_sites[k] if best_total < np.inf else k
                worth = score[other] / cost[other] * (1e-6 if flipped_at[other] > opened_at[0] else 1.0)
                older = worth == most and site >= 0 and flipped_at[other] < flipped_at[site]
                if not used[other] and (worth > most or older):
                    site, most = other, worth
            if site < 0:
                break  # no site can fill this row
            closing = total >= best_total - 1e-9
        if closing and (site < 0 or best_total < np.inf):
            site, least = -1, np.inf
            for other in range(sites):
                if used[other]:
                    loss = score[other] / cost[other] + (
                        1e12 if flipped_at[other] >= opened_at[1] and score[other] else 0.0
                    )
                    if loss < least or (loss == least and flipped_at[other] < flipped_at[site]):
                        site, least = other, loss
            work -= sites / 4
            if shorts == 0 and least > 0 and total <= best_total + 1e-9:
                best_total = total
                for other in range(sites):
                    best[other] = used[other]
        if site < 0 or (work <= 0 and best_total < np.inf):
            break

        sign = -1 if used[site] else 1
        if sign > 0 and best_total < np.inf:
            for i in range(shorts):
                row = short[i]
                weight[row] += 1
                work -= row_start[row + 1] - row_start[row]
                for k in range(row_start[row], row_start[row + 1]):
                    other, entry = row_sites[k], row_entries[k]
                    score[other] += entry if used[other] else min(entry, lack[row])
        used[site], flipped_at[site], total = sign > 0, step, total + sign * cost[site]
        if sign > 0:
            opened_at = (opened_at[1], step)
        for j in range(site_start[site], site_start[site + 1]):
            row = site_rows[j]
            before, after = lack[row], lack[row] - sign * site_entries[j]
            lack[row] = after
            if max(before, after) > -2:  # no entry is above 2, so a larger surplus leaves all scores alone
                work -= row_start[row + 1] - row_start[row]
                for k in range(row_start[row], row_start[row + 1]):
                    other, entry = row_sites[k], row_entries[k]
                    if other != site:
                        if used[other]:
                            change = min(entry, max(after + entry, 0)) - min(entry, max(before + entry, 0))
                        else:
                            change = min(entry, max(after, 0)) - min(entry, max(before, 0))
                        score[other] += weight[row] * change
            if before > 0 >= after:
                shorts -= 1
                short[place[row]], place[short[shorts]] = short[shorts], place[row]
            elif after > 0 >= before:
                short[shorts], place[row], shorts = row, shorts, shorts + 1
    return best
