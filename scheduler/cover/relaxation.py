"""The linear relaxation, solved roughly in linear time, and the bound that its prices prove.

A first-order method alternates a step on the columns' uses with a step on the rows' prices, each one sweep
over the matrix. It stops after a fixed number of iterations and need not converge: `least_uses` scales any
prices down until they are feasible for the dual, so rough prices only make the bound weaker, never wrong.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import block_array
from scipy.sparse.csgraph import connected_components

from ...common.kernels import Floats, Ints, compiled
from ..kernels import Lists
from .model import Cover

# Tuned, not derived. benchmarks/scheduling.py shows what a change does to the schedules and their time.
RESTART_EVERY = 40
BALANCE = 3.0  # of the primal step against the dual one


class Relaxation(NamedTuple):
    uses: Floats
    """Of each column, fractional."""
    prices: Floats
    """Of each row: what one more unit of its demand would cost."""


def relax(cover: Cover, iterations: int, start: Relaxation | None = None) -> Relaxation:
    """Approach the relaxation's optimum by the primal-dual hybrid gradient method."""
    uses, prices = start or (np.zeros(len(cover)), np.zeros(len(cover.demand)))
    uses, prices = uses.copy(), prices.copy()
    balance = BALANCE * np.sqrt(cover.demand.mean()) / cover.cost.mean()
    limit = cover.limit.astype(float)
    _iterate(
        cover.rows_of, cover.columns_of, cover.demand, cover.cost, limit, uses, prices, balance, iterations
    )
    return Relaxation(uses, prices)


def row_components(cover: Cover) -> Ints:
    """A label for each row, shared by the rows that columns tie together."""
    graph = block_array([[None, cover.transposed], [cover.matrix, None]], format="csr")
    return connected_components(graph, directed=False)[1][: len(cover.demand)]


def least_uses(cover: Cover, prices: Floats) -> int:
    """A bound on the number of uses in any cover, whatever the costs. It holds for any `prices` >= 0."""
    for _ in range(3):
        # Afterwards no column's rows are worth more than 1 together, so weak duality applies.
        prices = prices / np.maximum(cover.columns_of.largest(cover.matrix @ prices), 1e-12)
    worth = np.bincount(row_components(cover), prices * cover.demand)
    return int(np.ceil(worth * (1 - 1e-9)).sum())


@compiled
def _iterate(
    rows_of: Lists,
    columns_of: Lists,
    demand: Ints,
    cost: Floats,
    limit: Floats,
    uses: Floats,
    prices: Floats,
    balance: float,
    iterations: int,
) -> None:
    """Diagonal steps (Pock and Chambolle), reflected and drawn toward the last restart (Halpern)."""
    x, y, x_anchor, y_anchor, ahead = uses.copy(), prices.copy(), uses.copy(), prices.copy(), uses.copy()
    for iteration in range(iterations):
        age = iteration % RESTART_EVERY
        pull, restart = 1 / (age + 2), age == RESTART_EVERY - 1
        for v in range(len(x)):
            slope = cost[v]
            for k in range(rows_of.start[v], rows_of.start[v + 1]):
                slope -= y[rows_of.items[k]]
            step = balance / max(rows_of.start[v + 1] - rows_of.start[v], 1)
            uses[v] = min(max(x[v] - step * slope, 0.0), limit[v])
            ahead[v] = 2 * uses[v] - x[v]
            x[v] = (1 - pull) * ahead[v] + pull * x_anchor[v]
            if restart:
                x[v] = x_anchor[v] = uses[v]
        for u in range(len(y)):
            lack = float(demand[u])
            for k in range(columns_of.start[u], columns_of.start[u + 1]):
                lack -= ahead[columns_of.items[k]]
            prices[u] = max(
                y[u] + lack / (balance * max(columns_of.start[u + 1] - columns_of.start[u], 1)), 0.0
            )
            y[u] = (1 - pull) * (2 * prices[u] - y[u]) + pull * y_anchor[u]
            if restart:
                y[u] = y_anchor[u] = prices[u]
