"""Labels for networks that are too large for the lexicographic optimum.

The fewest carriers depend only on how often each node emits, which is a multicover that `search` solves in
milliseconds. Any slot that uses carriers of a least cover, and leaves the other tags to the rest of it,
begins a schedule of as few carriers. There are very many such slots, and a model that is taught one at random
learns their average, which is no slot. So several covers are kept, and the label is made at each step:
the slot that comes nearest to what the model would do. A cover is the best found, not a proved optimum.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ...common.kernels import Floats, Ints
from ..cover.build import plain_cover
from ..cover.greedy import greedy_cover
from ..cover.relaxation import least_uses, relax
from ..cover.search import improve
from ..problem import Problem
from .dataset import cut_piece, generated_graph
from .recipe import CARRIER, IDLE, READER

# Chosen, to span the thesis's generator, testbeds, and rooms in which nearly every node hears every other.
SIZES = (24, 48, 72, 96, 144)
DEGREES = (6, 100)
TAGS_PER_NODE = (0.5, 20)
THESIS_SHARE, LATTICE_SHARE, UNEVEN_SHARE = 0.25, 0.1, 0.2
# Chosen, to keep labelling a small part of the training time.
COVERS, STAGES = 12, 5  # searches for each stage, and stages kept of each network
BOUND_ITERATIONS, SEARCH_EFFORT = 300, 0.03
URGENCY = 2.0
"""How far labels favour carriers for the fullest hosts, to shorten schedules. Tuned on generated networks."""

Links = NDArray[np.bool_]


class LabelledStage(NamedTuple):
    """A network before one of its slots."""

    links: Links
    left: Ints
    """The tags left on each node."""
    covers: Ints
    """By cover and node: how often the node emits. All have the fewest carriers that were found."""


def draw_links(nodes: int, rng: np.random.Generator, graphs: Sequence[csr_array] = ()) -> Links:
    """A connected piece of one of `graphs`, or of a generated network. Unlinked nodes fill it up."""
    graph = graphs[int(rng.integers(len(graphs)))] if graphs else _draw_graph(nodes, rng)
    links = np.zeros((nodes, nodes), bool)
    cut_piece(graph, nodes, rng, links)
    return links


def _draw_graph(nodes: int, rng: np.random.Generator) -> csr_array:
    """The thesis's network, or nodes in a room, a corridor or a lattice, with or without shadowing."""
    if rng.random() < THESIS_SHARE:
        return generated_graph(nodes, rng)
    places = rng.random((nodes, 2)) * [rng.choice([1, 1, 4, 20]), 1]
    if rng.random() < LATTICE_SHARE:
        places = np.column_stack(np.divmod(np.arange(nodes), rng.integers(2, int(nodes**0.5) + 1)))
    distance = np.linalg.norm(places[:, None] - places, axis=-1)
    # Log-distance loss with shadowing, over the exponent: 0.6 stands for 8 dB at an exponent of 3.
    shadow = rng.normal(0, max(0, rng.uniform(-0.2, 0.8)), distance.shape)
    rows, columns = np.triu_indices(nodes, 1)
    pairs = int(nodes * min(_log_uniform(DEGREES, rng), nodes - 1) / 2)
    strongest = np.argsort((distance * np.exp(shadow))[rows, columns], kind="stable")[:pairs]
    links = np.zeros((nodes, nodes), bool)
    links[rows[strongest], columns[strongest]] = True
    return csr_array(links | links.T)


def _log_uniform(limits: tuple[float, float], rng: np.random.Generator) -> float:
    return float(np.exp(rng.uniform(*np.log(limits))))


def draw_tags(links: Links, rng: np.random.Generator) -> Ints:
    """How many tags each node hosts."""
    linked = links.any(1)
    popularity = linked * (rng.exponential(size=len(links)) if rng.random() < UNEVEN_SHARE else 1)
    return rng.multinomial(
        int(linked.sum() * _log_uniform(TAGS_PER_NODE, rng)), popularity / popularity.sum()
    )


def problem_of(links: Links, tags: Ints) -> Problem:
    hosts = np.arange(len(links), dtype=np.int32).repeat(tags)
    nodes, names = (tuple(map(str, range(len(items)))) for items in (links, hosts))
    return Problem(nodes, names, hosts, csr_array(links))


def draw_stages(
    nodes: int, rng: np.random.Generator, graphs: Sequence[csr_array] = ()
) -> list[LabelledStage]:
    """A few stages of one network's schedule."""
    links = draw_links(nodes, rng, graphs)
    left = draw_tags(links, rng)
    uses, passed = _least_covers(links, left, 1, rng)[0], []
    while left.any():
        passed.append(left)
        roles = slot_from_cover(links, left, uses, uses + 2 * rng.random(nodes))
        left, uses = left - (roles == READER), uses - (roles == CARRIER)
    chosen = (passed[i] for i in rng.permutation(len(passed))[:STAGES])
    return [LabelledStage(links, left, _least_covers(links, left, COVERS, rng)) for left in chosen]


def _least_covers(links: Links, left: Ints, searches: int, rng: np.random.Generator) -> Ints:
    """The smallest of the covers that these many searches find, each from another start."""
    cover, _ = plain_cover(problem_of(links, left))
    bound = least_uses(cover, relax(cover, BOUND_ITERATIONS).prices)
    covers = np.zeros((searches, len(links)), np.int64)
    for uses in covers:
        start = greedy_cover(replace(cover, cost=rng.uniform(1, 2, len(cover))))
        uses[cover.owner] = improve(cover, start, rng, bound, SEARCH_EFFORT)
    return np.unique(covers[covers.sum(1) == covers.sum(1).min()], axis=0)


def nearest_slot(stage: LabelledStage, emit_chances: Floats) -> Ints:
    """The roles in a slot that wastes no carrier, and has those that the model favours where it can."""
    links, left, covers = stage
    uses = covers[((covers > 0) @ emit_chances).argmax()]
    fullest_host = (links * left).max(1) / left.max()
    return slot_from_cover(links, left, uses, emit_chances + URGENCY * fullest_host)


def slot_from_cover(links: Links, left: Ints, uses: Ints, priority: Floats) -> Ints:
    """The roles in a full slot of carriers from `uses`, after which the other `uses` cover what is left."""
    # A host may miss as many of the cover's carriers as it has to spare.
    spare = links @ uses - left
    heard, emits = np.zeros(len(left), np.int64), np.zeros(len(left), bool)
    for node in sorted(np.flatnonzero(uses), key=lambda node: -priority[node]):
        emits[node] = True
        hears = heard + links[node]
        reads = (hears == 1) & (left > 0) & ~emits
        emits[node] = (hears - reads <= spare).all() and (reads & links[node]).any()
        heard = hears if emits[node] else heard
    return np.where(emits, CARRIER, np.where((heard == 1) & (left > 0), READER, IDLE))
