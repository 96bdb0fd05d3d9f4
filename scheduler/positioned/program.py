"""The choice of hosts and carriers as a program for HiGHS, and the bounds that hold for any choice.

There is a variable for the uses of each node, and one for each option. Every tag takes one option, and no bin
holds more tags than its carrier has uses. With whole uses that is a matching, so the options come out whole.
"""

import math

import numpy as np
from scipy.sparse import block_array, csr_array

from ...common.kernels import Floats, Ints
from ..highs import Program, solve_program
from .choice import Bins, Matching

# Tuned: above these sizes one solution takes HiGHS seconds.
MOST_RELAXED_OPTIONS, MOST_EXACT_OPTIONS = 12_000, 100_000
PRICE_ROUNDS = 300


def least_uses(bins: Bins, wanted: np.ndarray) -> int:
    """No choice for the `wanted` tags has fewer uses, whatever the costs and the cap on cells."""
    if len(bins.tag) <= MOST_RELAXED_OPTIONS:
        program = _program(bins, wanted, np.ones(len(bins.first_bin) - 1), None, whole=False)
        return math.ceil(solve_program(program).bound - 1e-6)
    return math.ceil(_priced(bins, wanted) - 1e-6)


def _priced(bins: Bins, wanted: np.ndarray) -> float:
    """Give each tag a price such that no emission reads more than 1 in all. Their sum is then a bound.

    An emission reads one tag of each bin, at best the dearest. Each round raises the prices of tags whose
    emissions are all worth less than 1, and lowers the others. It need not converge: the last step is safe.
    """
    members, first = bins.tag[bins.options.items], bins.first_option[:-1][wanted]
    carrier, prices, best = bins.carrier[bins.bin], wanted.astype(float), 0.0
    for _ in range(min(PRICE_ROUNDS, 1 + 10_000_000 // len(members))):
        worth = np.bincount(bins.carrier, np.maximum.reduceat(prices[members], bins.options.start[:-1]))
        prices[wanted] /= np.maximum.reduceat(worth[carrier] * wanted[bins.tag], first)
        if prices.sum() <= best * (1 + 1e-4):
            break
        best = prices.sum()
    return best


def exact_choice(
    bins: Bins, start: Matching, cost: Floats, cells: int, work: float
) -> tuple[Matching, float]:
    """The best matching of the same tags that HiGHS finds, and a bound on the cost of any."""
    if len(bins.tag) > MOST_EXACT_OPTIONS:
        return start, 0.0
    wanted, taken = start.option >= 0, np.zeros(len(bins.tag))
    taken[start.option[wanted]] = 1
    found = solve_program(_program(bins, wanted, cost, cells, whole=True), np.r_[start.uses, taken], work)
    if found.values is None:
        return start, found.bound
    chosen = np.flatnonzero(found.values[len(cost) :] > 0.5)
    option = np.full(len(wanted), -1)
    option[bins.tag[chosen]] = chosen
    matching = Matching.of(bins, option, cells)
    return matching if matching.uses @ cost < start.uses @ cost else start, found.bound


def _program(bins: Bins, wanted: np.ndarray, cost: Floats, cells: int | None, whole: bool) -> Program:
    nodes, options = len(cost), len(bins.tag)

    def ones(rows: Ints, height: int) -> csr_array:
        return csr_array((np.ones(len(rows)), (rows, np.arange(len(rows)))), shape=(height, len(rows)))

    blocks = [
        [None, ones(bins.tag, len(wanted))],
        [ones(bins.carrier, nodes).T, -ones(bins.bin, len(bins.host))],
    ]
    lower, upper = np.r_[wanted, np.zeros(len(bins.host))], np.r_[wanted, np.full(len(bins.host), np.inf)]
    if cells is not None and cells < len(wanted):
        blocks.append([ones(np.arange(nodes), nodes), ones(bins.host[bins.bin], nodes)])
        lower, upper = np.r_[lower, np.zeros(nodes)], np.r_[upper, np.full(nodes, cells)]
    limit = np.r_[np.full(nodes, len(wanted)), np.ones(options)]
    return Program(csr_array(block_array(blocks)), lower, upper, np.r_[cost, np.zeros(options)], limit, whole)
