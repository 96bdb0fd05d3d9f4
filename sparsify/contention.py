"""How contending links decide who sends, and what that takes in messages.

The compiled schedulers share one convention: on entry `state` marks those in `links` as CONTENDING and
all others as OUT, and on return the winners are WON.

- `greedy`: in each round, a link wins if it beats all undecided neighbours, the lower index on a tie. Winners
  and their neighbours leave. Its messages are twice the conflicts among undecided links, and its broadcasts
  are the undecided links, both over all rounds, plus one broadcast for each winner.
- `csma`: a link announces itself in minislot floor(32 (1 - X^(m/w))), unless it has heard a neighbour. X is
  uniform, w is the link's weight and m the mean utility. Neighbours in one minislot collide.
- `q-csma`: the same race with uniform minislots picks who may change state. Such a link sends, with
  probability w / (w + m), if no neighbour is sending. The others keep their state while they contend.

Under both kinds of CSMA, each announcer counts as a broadcast, and each of its contending neighbours as a
message. Both definitions are tagloom's, since the authors' were not available.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..common.errors import InputError
from ..common.kernels import compiled
from .graphs import ConflictGraph

OUT, CONTENDING, WON, ANNOUNCING, COLLIDED = 0, 1, 2, 3, 4
MINISLOTS = 32

Ints = NDArray[np.int32]
Floats = NDArray[np.float64]
States = NDArray[np.int8]
Flags = NDArray[np.bool_]


@compiled
def greedy_rounds(
    starts: Ints, neighbours: Ints, weight: Floats, links: Ints, state: States
) -> tuple[int, int, int]:
    """In each round a link wins if it beats all undecided neighbours; winners and their neighbours leave.

    Returns the point-to-point messages, the broadcasts, and their receptions by undecided links.
    """
    messages = broadcasts = heard = 0
    undecided, winners = links.copy(), np.empty_like(links)
    num_undecided = len(links)
    while num_undecided:
        num_winners = 0
        for i in undecided[:num_undecided]:
            beaten, rivals = False, 0
            for j in neighbours[starts[i] : starts[i + 1]]:
                if state[j] == CONTENDING:
                    rivals += 1
                    beaten |= (weight[j] > weight[i]) | ((weight[j] == weight[i]) & (j < i))
            messages += rivals
            heard += rivals if beaten else 2 * rivals
            if not beaten:
                winners[num_winners] = i
                num_winners += 1
        broadcasts += num_undecided + num_winners
        for i in winners[:num_winners]:
            state[i] = WON
            for j in neighbours[starts[i] : starts[i + 1]]:
                state[j] = OUT
        remaining = 0
        for i in undecided[:num_undecided]:
            undecided[remaining] = i
            remaining += state[i] == CONTENDING
        num_undecided = remaining
    return messages, broadcasts, heard


@compiled
def backoff_race(starts: Ints, neighbours: Ints, minislot: Ints, links: Ints, state: States) -> None:
    """A link announces itself in its minislot unless it has heard a neighbour.

    Neighbours that announce together are left as COLLIDED.
    """
    for now in range(MINISLOTS):
        for i in links:
            if minislot[i] == now and state[i] == CONTENDING:
                state[i] = ANNOUNCING
        for i in links:
            if state[i] == ANNOUNCING:
                outcome = WON
                for j in neighbours[starts[i] : starts[i + 1]]:
                    if state[j] == CONTENDING:
                        state[j] = OUT
                    elif state[j] != OUT:  # an earlier announcer would have silenced this link
                        outcome = COLLIDED
                state[i] = outcome


@dataclass(frozen=True, eq=False)
class Outcome:
    """One slot's contention."""

    winners: NDArray[np.intp]
    """The links that send, by their place in the graph's node order."""
    utility: float
    messages: int
    """Point-to-point: twice the conflicts among undecided links, summed over rounds."""
    broadcasts: int
    """Undecided links summed over rounds, plus one for each winner."""


def local_greedy(conflict_graph: Any, utility: ArrayLike) -> Outcome:
    """Run the local greedy scheduler among the links of positive utility. The lower index wins a tie.

    Args:
        conflict_graph: A networkx graph, an adjacency matrix or a `ConflictGraph`.
        utility: A number for each link.

    Returns:
        The winners, their total utility, and the messages and broadcasts that it took.

    Raises:
        InputError: The utilities do not match the links, or are not finite.

    Example:
        >>> import networkx as nx
        >>> local_greedy(nx.path_graph(3), [1, 5, 1]).utility
        5.0
    """
    graph = ConflictGraph.of(conflict_graph)
    weight = np.array(utility, float)
    if weight.shape != (len(graph),) or not np.isfinite(weight).all():
        raise InputError(
            f"the utilities have shape {weight.shape} or are not finite; "
            f"give one number for each of the {len(graph)} links"
        )
    state = (weight > 0).astype(np.int8)
    links = np.flatnonzero(state).astype(np.int32)
    messages, broadcasts, _ = greedy_rounds(graph.starts, graph.neighbours, weight, links, state)
    winners = np.flatnonzero(state == WON)
    return Outcome(winners, float(weight[winners].sum()), messages, broadcasts)
