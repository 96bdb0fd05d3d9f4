"""The moves of the search for a tree, in compiled code. `tree.py` says what is sought.

Nodes go by their places in a `Forest`. Each has a few *options*, the neighbours that it may hang from. Radio
time is linear in the readings carried, so a move changes only the nodes on the old and the new path, up to
where they meet.
"""

from typing import NamedTuple

import numpy as np

from ...common.kernels import Floats, Ints, compiled, kernel

# Tuned on the networks of benchmarks/energy.py, but for the last two, which follow from limits.
WEAR_EXPONENT = 4
MOST_CHILDREN = 16
DEEPENING_HOPS = 30
"""No move makes a path longer than this."""
NONE = -1
SEND_FIXED, SEND_EACH, RECEIVE_FIXED, RECEIVE_EACH = range(4)
"""A link's prices in a period, to the child and to the parent: a fixed part, and one for each reading."""


class Forest(NamedTuple):
    # By node and option.
    options: Ints
    """The parent, or `NONE` after the last option."""
    prices_us: Floats
    beat_copies: Ints
    """How often the parent must send the beat for this child's sake."""
    window_slots: Ints
    # By node.
    wear_rate: Floats
    own_us: Floats
    """Radio time in a period that does not depend on the tree."""
    relaying_us: Floats
    load: Floats
    """The readings that it sends up in a period: its own and its subtree's."""
    chosen: Ints
    """The option that it hangs from, or `NONE`."""
    children_by_copies: Ints
    """How many of its children need each number of copies of the beat."""
    children: Ints
    children_slots: Ints
    # For all.
    copy_us: float
    """What one more copy of each beat costs in a period."""
    root_slots: float
    """The most that a root's children may take."""


@kernel
def hang_all(forest: Forest, options: Ints) -> None:
    """Hang each node of a bare forest from an option. Parents have earlier places than their children."""
    for node in range(len(options)):
        if options[node] != NONE:
            _hang(forest, node, options[node], 1)


@compiled
def move_each(forest: Forest, least_gain: float) -> int:
    """Give each node in turn the parent that lowers the sum of wear most. Returns how many have moved."""
    size, moved = len(forest.chosen), 0
    places, path = np.full(size, NONE), np.empty(size, np.int64)
    receiving_us, below = np.empty(size), np.zeros(size + 1)
    for node in range(size):
        old = forest.chosen[node]
        if old == NONE:
            continue
        hops = _trace_leaving(forest, node, path, receiving_us, below)
        for place in range(hops):
            places[path[place]] = place
        # A parent with too many children must lose this one, whatever that costs.
        best, best_change = old, np.inf if _is_over_full(forest, path[0], 0) else -least_gain
        for option in range(forest.options.shape[1]):
            parent = forest.options[node, option]
            if option != old and parent != NONE and not _is_over_full(forest, parent, 1):
                change = _change(forest, node, option, hops, places, receiving_us, below)
                if change < best_change:
                    best, best_change = option, change
        for place in range(hops):
            places[path[place]] = NONE
        if best != old:
            _hang(forest, node, old, -1)
            _hang(forest, node, best, 1)
            moved += 1
    return moved


@kernel
def _trace_leaving(forest: Forest, node: int, path: Ints, receiving_us: Floats, below: Floats) -> int:
    """Note the node's path up, and return its length. For each place on it, also note what the node's leaving
    would add to the receiving there, and to the wear of all places `below` it."""
    option, load, hops = forest.chosen[node], -forest.load[node], 0
    above, more_us = forest.options[node, option], _parents_part_us(forest, node, option, -1)
    while above != NONE:
        path[hops], receiving_us[hops] = above, more_us
        following, sending_us, following_us = _pass_up(forest, above, load)
        below[hops + 1] = below[hops] + _more_wear(forest, above, more_us + sending_us)
        above, more_us, hops = following, following_us, hops + 1
    return hops


@kernel
def _change(
    forest: Forest, node: int, option: int, old_hops: int, places: Ints, leaving_us: Floats, below: Floats
) -> float:
    """What a move adds to the sum of wear. The last four arguments describe the path that the node leaves."""
    own_us = _sending_us(forest, node, option) - _sending_us(forest, node, forest.chosen[node])
    change, hops = _more_wear(forest, node, own_us), 0
    above, more_us = forest.options[node, option], _parents_part_us(forest, node, option, 1)
    while above != NONE and places[above] == NONE:
        if above == node:
            return np.inf  # the parent is its own descendant
        following, sending_us, following_us = _pass_up(forest, above, forest.load[node])
        change += _more_wear(forest, above, more_us + sending_us)
        above, more_us, hops = following, following_us, hops + 1
    if above == NONE:
        change += below[old_hops]
    else:  # from here on, the paths are the same
        place = int(places[above])
        change += below[place] + _more_wear(forest, above, more_us + leaving_us[place])
        hops += old_hops - place
    return change if hops <= max(old_hops, DEEPENING_HOPS) else np.inf


@kernel
def _hang(forest: Forest, node: int, option: int, sign: int) -> None:
    """With a `sign` of -1, take the node off."""
    parent, load = forest.options[node, option], sign * forest.load[node]
    forest.relaying_us[node] += sign * _sending_us(forest, node, option)
    above, more_us = parent, _parents_part_us(forest, node, option, sign)
    while above != NONE:
        following, sending_us, following_us = _pass_up(forest, above, load)
        forest.relaying_us[above] += more_us + sending_us
        forest.load[above] += load
        above, more_us = following, following_us
    forest.chosen[node] = option
    forest.children[parent] += sign
    forest.children_slots[parent] += sign * forest.window_slots[node, option]
    forest.children_by_copies[parent, forest.beat_copies[node, option]] += sign


@kernel
def _pass_up(forest: Forest, node: int, load: float) -> tuple[int, float, float]:
    """The node's parent, and what so many more readings cost the two."""
    option = forest.chosen[node]
    if option == NONE:
        return NONE, 0.0, 0.0
    each_us = forest.prices_us[node, option, SEND_EACH], forest.prices_us[node, option, RECEIVE_EACH]
    return forest.options[node, option], load * each_us[0], load * each_us[1]


@kernel
def _sending_us(forest: Forest, node: int, option: int) -> float:
    prices_us = forest.prices_us
    return prices_us[node, option, SEND_FIXED] + prices_us[node, option, SEND_EACH] * forest.load[node]


@kernel
def _parents_part_us(forest: Forest, node: int, option: int, sign: int) -> float:
    """What it adds to a parent's receiving and to its beat that the node comes or, with -1, goes."""
    parent, copies, prices_us = (
        forest.options[node, option],
        forest.beat_copies[node, option],
        forest.prices_us,
    )
    more_us = (
        prices_us[node, option, RECEIVE_FIXED] + prices_us[node, option, RECEIVE_EACH] * forest.load[node]
    )
    if forest.chosen[parent] == NONE:
        return sign * more_us  # a root's beat is sent in any case
    others = forest.children_by_copies.shape[1] - 1  # the most copies that any other child needs
    while others and forest.children_by_copies[parent, others] == (sign < 0 and others == copies):
        others -= 1
    return sign * (more_us + forest.copy_us * max(copies - others, 0))


@kernel
def _is_over_full(forest: Forest, parent: int, more: int) -> bool:
    children = forest.children[parent]
    if forest.chosen[parent] != NONE or children + more <= MOST_CHILDREN:
        return children + more > MOST_CHILDREN
    return (children + more) * forest.children_slots[parent] > children * forest.root_slots


@kernel
def _more_wear(forest: Forest, node: int, more_us: float) -> float:
    """What so much more radio time adds to the node's part of the sum."""
    rate, spent_us = forest.wear_rate[node], forest.own_us[node] + forest.relaying_us[node]
    return (rate * (spent_us + more_us)) ** WEAR_EXPONENT - (rate * spent_us) ** WEAR_EXPONENT
