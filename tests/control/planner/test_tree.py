from collections import Counter
from itertools import combinations, product
from random import Random

import pytest

from tagloom.control.planner.tree import MAINS_WEAR_RATE, Tree, top_down
from tagloom.control.planner.tree_search import MOST_CHILDREN, WEAR_EXPONENT

OWN_US = 30_000
FAN = {(1, 2): 0.9, (1, 3): 0.9} | {(relay, leaf): 0.9 for relay in (2, 3) for leaf in range(4, 12)}
"""Eight leaves, each of which can hang from either of two relays."""


@pytest.fixture
def grown(planned):
    def grow(table, wear_rate=(), previous=(), readings=10, search=True):
        nodes = table.reachable
        wear_rate = dict.fromkeys(nodes, 1.0) | {1: 0.0} | dict(wear_rate)
        tree = Tree(table, dict.fromkeys(nodes, readings), wear_rate, planned(), dict(previous))
        if search:
            tree.improve(dict.fromkeys(nodes, OWN_US))
        return tree

    return grow


def wear(tree):
    times_us = {node: OWN_US + tree.relaying_us(node) for node in tree.parents}
    return sum((us * (MAINS_WEAR_RATE if node == 1 else 1)) ** WEAR_EXPONENT for node, us in times_us.items())


def test_on_tiny_graphs_the_search_comes_close_to_the_best_of_all_trees(links, grown):
    excess = []
    for seed in range(25):
        random = Random(seed)
        edges = {(n, random.randint(1, n - 1)) for n in range(2, 7)}
        edges |= {(b, a) for a, b in combinations(range(1, 7), 2) if random.random() < 0.3}
        table = links({edge: random.uniform(0.6, 0.9) for edge in sorted(edges)})
        choices = product(*(sorted(table.neighbours[node]) for node in range(2, 7)))
        forests = ({1: 0} | dict(enumerate(choice, 2)) for choice in choices)
        trees = [parents for parents in forests if len(top_down(parents)) == 6]
        best = min(wear(grown(table, previous=parents, search=False)) for parents in trees)
        excess.append((wear(grown(table)) / best) ** (1 / WEAR_EXPONENT) - 1)
    assert min(excess) > -1e-9
    assert max(excess) < 0.05
    assert sum(more < 1e-3 for more in excess) >= 20


@pytest.mark.parametrize("seed", range(4))
def test_the_times_that_the_search_keeps_are_those_of_its_last_tree(links, scattered, grown, seed):
    table = links(scattered(seed, 50))
    tree, shortest = grown(table), grown(table, search=False)
    afresh = grown(table, previous=tree.parents, search=False)
    assert afresh.parents == tree.parents != shortest.parents
    assert [tree.relaying_us(n) for n in tree.parents] == pytest.approx(
        [afresh.relaying_us(n) for n in tree.parents]
    )
    assert wear(tree) < wear(shortest)
    assert all(table.usable(node, parent) for node, parent in tree.parents.items() if parent)


@pytest.mark.parametrize(
    ("wear_rate", "children"),
    [({}, [4, 4]), ({2: 0.0}, [8, 0]), ({3: 0.0}, [0, 8]), ({2: 10.0}, [0, 8])],
    ids=["alike", "mains", "other on mains", "small battery"],
)
def test_relays_share_the_load_by_their_batteries(links, grown, wear_rate, children):
    count = Counter(grown(links(FAN), wear_rate).parents.values())
    assert [count[2], count[3]] == children


def test_two_good_links_are_preferred_to_one_poor_one(links, grown):
    assert grown(links({(1, 2): 0.9, (2, 3): 0.9, (1, 3): 0.3})).parents == {1: 0, 2: 1, 3: 2}


def test_a_relay_on_mains_takes_no_more_children_than_it_has_windows_for(links, grown):
    edges = {(1, 2): 0.9, (1, 3): 0.9} | {(relay, leaf): 0.9 for relay in (2, 3) for leaf in range(4, 28)}
    count = Counter(grown(links(edges), {2: 0.0}).parents.values())
    assert [count[2], count[3]] == [MOST_CHILDREN, 24 - MOST_CHILDREN]


def test_a_repair_moves_only_the_orphan_and_keeps_its_subtree(links, grown):
    edges = {(1, 2): 0.9, (1, 3): 0.9, (2, 4): 0.9, (3, 4): 0.9, (4, 5): 0.9, (4, 6): 0.9, (5, 6): 0.9}
    previous = {1: 0, 2: 1, 3: 1, 4: 2, 5: 4, 6: 5}
    table = links({edge: share for edge, share in edges.items() if 2 not in edge})
    assert grown(table, previous=previous, search=False).parents == {1: 0, 3: 1, 4: 3, 5: 4, 6: 5}
