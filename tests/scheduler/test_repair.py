import numpy as np
from scipy.sparse import triu

from tagloom.scheduler import Problem, Read, Result, Slot, solve
from tagloom.scheduler.links import adjacency
from tagloom.scheduler.packing import anneal


def without_links(problem, share, seed):
    a, b = triu(problem.links).nonzero()
    kept = np.random.default_rng(seed).random(len(a)) > share
    links = adjacency(a[kept], b[kept], len(problem.nodes))
    return Problem(problem.nodes, problem.tags, problem.hosts, links + links.T)


def test_an_unchanged_problem_keeps_its_schedule(generated):
    problem = generated(60, 120, 0)
    old = solve(problem, seed=1)
    assert solve(problem, seed=2, previous=old).slots == old.slots


def test_a_dead_carrier_is_replaced_in_its_slot(graph_problem):
    old = Result("", (Slot(("q",), (Read("t1", "p", "q"),)), Slot(("x",), (Read("t0", "a", "x"),))))
    # Two slots are more than is needed, but cost nothing.
    new = solve(graph_problem("ay pq", "ap"), previous=old)
    assert new.changed_nodes(old) == {"x", "y"}


def test_repair_changes_few_nodes_for_few_carriers(generated):
    problem = generated(200, 400, 1)
    old, changed = solve(problem), without_links(problem, 0.05, 1)
    fresh, repaired = solve(changed), solve(changed, previous=old)
    assert repaired.carriers <= 1.02 * fresh.carriers
    assert len(repaired.changed_nodes(old)) <= 0.35 * len(fresh.changed_nodes(old))


def test_a_schedule_for_another_network_gives_way(generated):
    problem = generated(40, 80, 1)
    result = solve(problem, previous=solve(generated(50, 300, 2), "sequential"))
    assert result.carriers == solve(problem).carriers


def test_a_newly_urgent_tag_moves_forward(generated):
    old = solve(generated(30, 150, 4))
    late = old.slots[-1].reads[0].tag
    new = solve(generated(30, 150, 4, urgent=[late]), previous=old)
    assert late in [read.tag for read in new.slots[0].reads]


def test_a_repair_with_time_for_few_sweeps_still_changes_few_nodes(generated, monkeypatch):
    monkeypatch.setattr(anneal, "MOST_WORK", 0)
    problem = generated(200, 400, 1)
    old, changed = solve(problem), without_links(problem, 0.01, 1)
    fresh, repaired = solve(changed), solve(changed, previous=old)
    assert repaired.carriers <= 1.02 * fresh.carriers
    assert 0 < len(repaired.changed_nodes(old)) <= 0.35 * len(fresh.changed_nodes(old))
