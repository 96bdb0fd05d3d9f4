"""The paper's queueing simulation: single-hop links with Poisson arrivals and random rates.

Arrivals are Poisson at 50 x load a slot. Rates are normal(50, 25), whole, and clipped to 0-100. Queues start
empty, a winner sends the lesser of its queue and its rate, and every policy is fed the same arrivals and
rates.

With d contending neighbours, overhead `flexible` leaves a winner 1 - 0.01 d of the slot, and `deadline`
nothing if d is above 30. Identical states, without queues, always use greedy contention and no overhead.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..common.errors import InputError
from ..common.kernels import compiled
from .contention import Ints
from .graphs import ConflictGraph
from .settings import Contention, Overhead
from .slot import Arena, Cost, Rule, contend, new_arena, note_win
from .utility import BENCHMARK

MEAN_RATE, RATE_DEVIATION, MAX_RATE = 50, 25, 100


@dataclass(frozen=True, eq=False)
class Traffic:
    """Packets that arrive at, and could leave, each link: a row for each slot."""

    arrivals: Ints
    rates: Ints

    @classmethod
    def draw(cls, num_links: int, slots: int, load: float, rng: np.random.Generator) -> "Traffic":
        """Arrivals are Poisson at 50 x `load`. Rates are normal(50, 25), whole, and clipped to 0-100."""
        shape = (slots, num_links)
        rates = rng.normal(MEAN_RATE, RATE_DEVIATION, shape).round().clip(0, MAX_RATE)
        return cls(rng.poisson(MEAN_RATE * load, shape).astype(np.int32), rates.astype(np.int32))


@dataclass(frozen=True, eq=False)
class QueueRun:
    backlog: Ints
    """Each link's queue after each slot."""
    served: NDArray[np.int64]
    """Packets that each link sent."""
    cost: Cost


def run_queues(
    graph: Any,
    rule: Rule,
    traffic: Traffic,
    contention: Contention = "greedy",
    overhead: Overhead = "none",
    seed: int = 0,
) -> QueueRun:
    """Run from empty queues. A link's utility is queue x rate, and a winner sends the lesser of the two.

    Args:
        graph: A networkx graph, an adjacency matrix or a `ConflictGraph`.
        rule: From `make_rule`.
        traffic: Arrivals and rates, for each slot and link.
        contention: How contending links decide who sends.
        overhead: What contention takes from a slot.
        seed: Fixes the draws of contention.

    Returns:
        The `backlog`, the packets `served`, and the `cost` of contention.

    Raises:
        InputError: The traffic does not match the graph, or a name is unknown.

    Example:
        >>> import networkx as nx
        >>> from tagloom.sparsify import make_rule
        >>> graph, idle = nx.path_graph(3), Traffic.draw(3, slots=10, load=0, rng=np.random.default_rng(1))
        >>> int(run_queues(graph, make_rule("dense", graph), idle).backlog.sum())
        0
    """
    graph = ConflictGraph.of(graph)
    if traffic.arrivals.shape != traffic.rates.shape or traffic.rates.shape[1:] != (len(graph),):
        raise InputError(
            f"arrivals have shape {traffic.arrivals.shape} and rates {traffic.rates.shape}; "
            f"give both a row for each slot and a column for each of the {len(graph)} links"
        )
    rng = np.random.default_rng(seed)
    arena = new_arena(graph, rule, contention, overhead, BENCHMARK.mean, rng)
    arrivals, rates = _packets("arrivals", traffic.arrivals), _packets("rates", traffic.rates)
    backlog, served = _run(arena, rule, arrivals, rates, rng)
    return QueueRun(backlog, served, Cost(*arena.counts.tolist()))


def _packets(name: str, table: NDArray[Any]) -> Ints:
    with np.errstate(invalid="ignore"):
        whole = np.ascontiguousarray(table, np.int32)
    if (wrong := (whole != table) | (whole < 0)).any():
        raise InputError(f"the {name} include {table[wrong][0]}; count whole packets, from 0 to 2^31 - 1")
    return whole


@compiled
def _run(
    arena: Arena, rule: Rule, arrivals: Ints, rates: Ints, rng: np.random.Generator
) -> tuple[Ints, NDArray[np.int64]]:
    slots, size = rates.shape
    backlog, served = np.empty_like(rates), np.zeros(size, np.int64)
    queue, utility = np.zeros(size, np.int64), np.zeros(size)
    for slot in range(slots):
        for i in range(size):
            utility[i] = queue[i] * rates[slot, i]
        for winner in contend(arena, rule, utility, slot, rng):
            i = int(winner)
            # Whole packets only. The nudge keeps 100 x (1 - 0.07) from rounding down to 92.
            sent = min(queue[i], int(rates[slot, i] * arena.airtime[i] + 1e-9))
            queue[i] -= sent
            served[i] += sent
            note_win(arena, rule, i, slot, sent, queue[i])
        for i in range(size):
            queue[i] += arrivals[slot, i]
            backlog[slot, i] = queue[i]
    return backlog, served
