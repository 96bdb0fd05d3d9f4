"""Training examples: generated networks of many shapes, part-covered, labelled by their optimal covers."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...common.kernels import Floats
from ...network.generators import grid_network, network_from_positions
from ...network.model import Network, Tags
from ...radio.settings import RadioSettings
from ..cover.build import plain_cover
from ..cover.exact import solve_exactly
from ..cover.greedy import greedy_cover
from ..cover.model import Cover
from ..cover.relaxation import Relaxation, least_uses, relax
from ..cover.search import improve
from ..problem import Problem
from .decoder import decode
from .features import Graph, describe

# Tuned, not derived. A change takes effect only when the model is trained again.
LABEL_WORK = 25
OPTIMA_PER_LABEL = 12
SHARE_OF_HARD_STATES, SHARE_OF_EASY_STATES = 0.6, 0.1  # a state is easy if its relaxation is already whole


class Example(NamedTuple):
    graph: Graph
    label: Floats
    """For each column, the share of the optimal covers found that use it."""


def draw_cover(rng: np.random.Generator, max_nodes: int, networks: Sequence[Network] = ()) -> Cover | None:
    """A random problem's cover, on one of `networks` half of the time; None if no tag is in reach."""
    own = len(networks) > 0 and rng.random() < 0.5
    network = networks[int(rng.integers(len(networks)))] if own else _draw_network(rng, max_nodes)
    count = 1 + int(len(network) * np.exp(rng.uniform(np.log(0.4), np.log(20))))
    popularity = rng.dirichlet(np.full(len(network), rng.choice([0.3, 2, 1000, 1000])))
    hosts = rng.choice(len(network), count, p=popularity).astype(np.int32)
    if rng.random() < 0.1:
        hosts = np.arange(len(network), dtype=np.int32).repeat(rng.integers(1, 4))
    problem = Problem.from_network(network, Tags(tuple(map(str, range(len(hosts)))), hosts))
    if not problem.demand.any():
        return None
    cover, _ = plain_cover(problem)
    if rng.random() < 0.1:
        return replace(cover, cost=rng.choice([0.25, 1.0], len(cover)))
    return cover


def _draw_network(rng: np.random.Generator, max_nodes: int) -> Network:
    """A grid, or nodes strewn over a room, a corridor or several floors, with 4 to 30 neighbours each."""
    nodes, seed = int(rng.integers(max_nodes // 4, max_nodes + 1)), int(rng.integers(2**31))
    if rng.random() < 0.1:
        columns = int(rng.integers(2, nodes**0.5 + 2))
        return grid_network(columns, max(nodes // columns, 1), float(rng.choice([24, 30, 45])))
    floors, aspect = int(rng.choice([1, 1, 1, 2, 3])), rng.choice([1, 1, 4, 20])
    shadowed = rng.random() < 0.5
    radio = RadioSettings(model="log-distance" if shadowed else "unit-disk", range_m=12.5)
    degree = np.exp(rng.uniform(np.log(4), np.log(30)))
    side_m = radio.range_m * np.sqrt(np.pi * nodes / degree / aspect / (1 if not shadowed else floors))
    places = rng.uniform(0, 1, (nodes, 3)) * [side_m * aspect, side_m, 0]
    places[:, 2] = (rng.integers(floors, size=nodes) + 0.5) * radio.floor_height_m
    return network_from_positions(list(map(str, range(nodes))), places, radio, seed)


def examples_of(cover: Cover, rng: np.random.Generator) -> list[Example]:
    """States that the decoder meets as it rounds the relaxation, less those without a proved optimum."""
    examples = []

    def record(left: Cover, relaxed: Relaxation) -> Floats:
        easy = (np.abs(relaxed.uses - np.rint(relaxed.uses)) < 0.05).all()
        wanted = rng.random() < (SHARE_OF_EASY_STATES if easy else SHARE_OF_HARD_STATES)
        if wanted and (label := _label(left, relaxed, rng)) is not None:
            examples.append(Example(describe(left, relaxed), label))
        return rng.uniform(0.85, 1, len(left))

    decode(cover, record, rng)
    return examples


def _label(cover: Cover, relaxed: Relaxation, rng: np.random.Generator) -> Floats | None:
    bound = least_uses(cover, relax(cover, 600, relaxed).prices) * cover.cost.min()
    best = improve(cover, greedy_cover(cover), rng, bound, effort=0.15)
    if best @ cover.cost > bound:
        best, bound = solve_exactly(cover, best, LABEL_WORK)
    if best @ cover.cost > bound + 1e-6:
        return None
    label = np.zeros(len(cover))
    for _ in range(OPTIMA_PER_LABEL):
        # From an optimum, the search wanders among the covers of equal cost.
        best = improve(cover, best, rng, 0.0, effort=0.03)
        label += best > 0
    return label / OPTIMA_PER_LABEL
