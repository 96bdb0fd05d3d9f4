from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
from scipy.sparse import csr_array

from tagloom.scheduler import Problem, SchedulingSettings
from tagloom.scheduler.gantt.decoding import masked_slot, valid_slot


def masked(graph, hosts, chances, barred=()):
    """Each reader's carrier."""
    problem = Problem.from_networkx(graph, {host: host for host in hosts}, SchedulingSettings(barred=barred))
    scores = np.array([chances.get(node, 0.0) for node in range(len(graph))])
    return dict(zip(*masked_slot(problem, problem.demand, scores), strict=True))


@pytest.mark.parametrize(
    ("hosts", "chances", "barred", "expected"),
    [
        ([0, 2, 4], {1: 0.9, 3: 0.8}, (), {0: 1, 2: 1}),  # node 2 would hear both
        ([0, 2, 4], {1: 0.8, 3: 0.9}, (), {2: 3, 4: 3}),
        ([0, 2, 4], {1: 0.9, 3: 0.1}, ("1",), {2: 3, 4: 3}),
        ([1, 6], {2: 0.9, 5: 0.8, 0: 0.1}, ("2",), {1: 0, 6: 5}),  # node 0 stands in for node 2
        ([0, 6], {1: 0.9, 5: 0.6}, (), {0: 1, 6: 5}),
        ([0, 6], {1: 0.9, 5: 0.4}, (), {0: 1}),  # the model does not want node 5
        ([0, 6], {3: 0.9, 1: 0.1, 5: 0.2}, (), {6: 5}),  # node 3 serves nobody
        ([2, 3], {1: 0.9, 2: 0.8}, (), {2: 1}),  # node 2 reads already
    ],
)
def test_the_mask_on_a_path(hosts, chances, barred, expected):
    assert masked(nx.path_graph(7), hosts, chances, barred) == expected


@pytest.mark.parametrize(("own", "readers"), [(4, [2, 3]), (5, [2, 4, 5, 6, 7, 8])])
def test_five_reads_outweigh_one_that_is_stopped(own, readers):
    graph = nx.empty_graph(4 + own)
    graph.add_edges_from([(0, 2), (0, 3), *((1, host) for host in range(3, 4 + own))])
    assert list(masked(graph, range(2, 4 + own), {0: 0.9, 1: 0.8})) == readers


@pytest.mark.parametrize("seed", range(30))
def test_any_scores_give_a_slot_that_passes_the_thesis_check(seed):
    rng = np.random.default_rng(seed)
    graph = nx.random_geometric_graph(60, rng.uniform(0.15, 0.6), seed=seed)
    problem = Problem.from_networkx(graph, dict(enumerate(rng.integers(60, size=150).tolist())))
    problem = replace(problem, reliable=csr_array(problem.links.toarray() & (rng.random((60, 60)) < 0.8)))
    left = problem.demand.copy()
    while left.any():
        readers, carriers = masked_slot(problem, left, rng.random(60))
        roles = np.zeros(60, int)
        roles[readers], roles[carriers] = 1, 2
        np.testing.assert_equal(valid_slot(problem, left, roles), (readers, carriers))
        left[readers] -= 1
