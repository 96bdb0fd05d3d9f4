import json
import signal
from functools import cache
from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from scipy.optimize import LinearConstraint, milp

from tagloom.common.errors import InputError, TagloomError
from tagloom.network import Tags, grid_network, random_tags, read_network
from tagloom.radio.tag import CarrierSettings
from tagloom.scheduler import Problem, Result, SchedulingSettings, check, read_schedule, solve

OWN = ("gnn", "search", "optimal", "greedy")
ALL = (*OWN, "tagalong", "sequential")


def brute_force(problem):
    """The fewest carriers and, apart from that, the fewest slots, by trying every set of emitters."""
    links, nodes = problem.links.toarray(), range(len(problem.nodes))
    options = [
        (size, tuple(u not in emitters and links[list(emitters), u].sum() == 1 for u in nodes))
        for size in nodes[1:]
        for emitters in combinations(nodes, size)
    ]

    @cache
    def best(left):
        if not any(left):
            return 0, 0
        steps = {
            (size, tuple(max(n - read, 0) for n, read in zip(left, reads, strict=True)))
            for size, reads in options
        }
        ends = [(size, best(after)) for size, after in steps if after != left]
        return min(size + end[0] for size, end in ends), 1 + min(end[1] for _, end in ends)

    return best(tuple(problem.demand.tolist()))


def optimum(problem):
    rows = LinearConstraint(problem.serves.T, problem.demand)
    return milp(problem.costs, integrality=np.ones(len(problem.nodes)), constraints=rows).fun


def test_the_documented_form(graph_problem):
    stored = solve(graph_problem("ac bc", "ab")).to_dict()
    reads = [{"tag": "t0", "host": "a", "carrier": "c"}, {"tag": "t1", "host": "b", "carrier": "c"}]
    expected = {
        "format": 1,
        "scheduler": "gnn",
        "carriers": 1,
        "length": 1,
        "lower_bound": 1,
        "unreachable": [],
    }
    assert stored.items() >= {**expected, "energy_per_tag_uj": 852.402}.items()
    assert stored["slots"] == [{"carriers": ["c"], "reads": reads}]


def test_optimal_equals_brute_force_and_no_bound_exceeds_it():
    for seed in range(40):
        rng = np.random.default_rng(seed)
        graph = nx.gnp_random_graph(int(rng.integers(2, 7)), rng.uniform(0.3, 1), seed)
        problem = Problem.from_networkx(graph, dict(enumerate(rng.integers(len(graph), size=7).tolist())))
        carriers, length = brute_force(problem)
        results = {name: solve(problem, name, seed) for name in ALL}
        assert results["optimal"].carriers == results["optimal"].lower_bound == carriers
        for result in results.values():
            assert result.lower_bound <= carriers <= result.carriers
            assert result.length_bound <= length <= result.length


def random_settings(rng, network, tags):
    choices = {
        "costs": {node: rng.choice([0.1, 1, 3]) for node in network.ids},
        "barred": rng.choice(network.ids, 2).tolist(),
        "urgent": rng.choice(tags.ids, 3).tolist(),
        "objective": "lifetime",
        "fade_margin_db": 4,
        **({"max_cells": 5} if rng.random() < 0.5 else {"reader_limit_dbm": -68}),
    }
    return SchedulingSettings(**{key: value for key, value in choices.items() if rng.random() < 0.4})


@pytest.mark.parametrize("seed", range(30))
def test_every_scheduler_is_valid_under_any_settings_and_after_any_change(measured, seed):
    rng, ids = np.random.default_rng(seed), "abcdefghijklmn"
    rssi_dbm = {a + b: round(rng.uniform(-105, -62)) for a, b in combinations(ids, 2)}
    network, tags = measured(rssi_dbm, rng.choice(list(ids), 30))
    carrier, settings = (
        CarrierSettings(margin_db=[None, 6, 12][seed % 3]),
        random_settings(rng, network, tags),
    )
    problem = Problem.from_network(network, tags, carrier, settings)
    faded = {pair: rssi + rng.normal(0, 2) for pair, rssi in rssi_dbm.items()}
    hosts = [ids[host] if rng.random() < 0.9 else "a" for host in tags.hosts]
    changed = Problem.from_network(*measured(faded, hosts), carrier, settings)
    for name in OWN:
        result = solve(problem, name, seed)
        assert check(problem, result) == []
        assert result.num_reads + len(result.unreachable) == 30
        assert result.lower_bound <= result.carriers
        assert result.length_bound <= result.length
    assert check(changed, solve(changed, previous=result, effort=0.1)) == []
    for name in ("tagalong", "sequential"):
        assert {v.rule for v in check(problem, solve(problem, name))} <= {"margin", "cells", "readers"}


@pytest.mark.parametrize("name", ALL)
def test_odd_networks(graph_problem, name):
    assert solve(graph_problem("", "", alone=""), name).slots == ()
    assert solve(graph_problem("ab", ""), name).energy_per_tag_uj is None
    assert len(solve(graph_problem("aa", "a"), name).unreachable) == 1
    apart = solve(graph_problem("ab cd", "acz", alone="z"), name)
    assert (apart.carriers, apart.lower_bound, [entry.host for entry in apart.unreachable]) == (2, 2, ["z"])
    crowded = solve(graph_problem("ab bc", "a" * 3000), name)
    assert (crowded.carriers, crowded.length) == (3000, 3000)
    assert crowded.carriers_optimal
    assert crowded.length_optimal


def test_search_and_gnn_reach_the_optimum_in_fewer_slots_than_tagalong(generated):
    problems = [generated(100, 250, seed) for seed in range(6)]
    fewest = sum(map(optimum, problems))
    published = sum(solve(problem, "tagalong").length for problem in problems)
    for name in ("gnn", "search"):
        results = [solve(problem, name) for problem in problems]
        assert sum(result.carriers for result in results) == pytest.approx(fewest)
        assert sum(result.length for result in results) <= 0.88 * published
    assert sum(solve(problem, polish=False).carriers for problem in problems) <= 1.015 * fewest


@pytest.mark.parametrize(
    ("nodes", "tags", "draws", "carriers", "length"), [(10, 14, 100, 5.1, 4.2), (23, 46, 60, 14.7, 6.4)]
)
def test_tagalong_matches_another_reconstruction(generated, nodes, tags, draws, carriers, length):
    results = [solve(generated(nodes, tags, seed), "tagalong") for seed in range(draws)]
    figures = np.array([(result.carriers, result.length) for result in results])
    error_of_difference = figures.std(axis=0) * np.sqrt(2 / draws)
    assert (abs(figures.mean(axis=0) - (carriers, length)) < 3 * error_of_difference).all()


def test_grenoble_keeps_the_margin_that_tagalong_misses(data):
    network = read_network(data / "grenoble" / "links.csv.gz")
    problem = Problem.from_network(network, random_tags(network, 696, 1))
    ours, published = solve(problem), solve(problem, "tagalong")
    assert ours.carriers == pytest.approx(optimum(problem))
    assert ours.carriers <= 0.8 * published.carriers
    assert ours.under_margin == 0 < published.under_margin


def test_optimal_stops_on_a_grid_and_says_so():
    network = grid_network(14, 14, 30)
    problem = Problem.from_network(network, Tags(network.ids, np.arange(196, dtype=np.int32)))
    result = solve(problem, "optimal", work_limit=3)
    assert not result.carriers_optimal
    assert "work limit" in result.notes[0]
    assert result.carriers <= solve(problem, "search").carriers


@pytest.mark.parametrize("name", OWN)
def test_the_same_seed_gives_the_same_schedule(generated, name):
    assert solve(generated(60, 200, 3), name, 7) == solve(generated(60, 200, 3), name, 7)


def test_costs_prefer_the_cheap_node(graph_problem, generated):
    assert solve(graph_problem("ab bc ax cy", "ac", costs={"x": 0.1, "y": 0.1})).carriers == 2
    costs = np.random.default_rng(0).uniform(0.5, 2, 60)
    problem = generated(60, 160, 0, costs={str(i + 1): cost for i, cost in enumerate(costs)})
    paid = sum(
        problem.settings.costs[node] for slot in solve(problem, "optimal").slots for node in slot.carriers
    )
    assert paid == pytest.approx(optimum(problem))


def test_urgent_tags_come_first_at_no_cost_in_carriers(generated):
    urgent = {"t3", "t50", "t90", "t120", "t199"}
    plain, hasty = solve(generated(40, 200, 1)), solve(generated(40, 200, 1, urgent=sorted(urgent)))
    last = [
        max(n for n, slot in enumerate(r.slots) for read in slot.reads if read.tag in urgent)
        for r in (plain, hasty)
    ]
    assert last[1] <= 1 < last[0]
    assert hasty.carriers == plain.carriers


def test_a_cap_on_length_buys_slots_with_carriers(graph_problem):
    # m and n cover all five hosts but collide at c. In one slot, one of them gives way to two others.
    edges, hosts = "ma mb mc nc nd ne xd ye", "abcde"
    free, capped = solve(graph_problem(edges, hosts)), solve(graph_problem(edges, hosts, max_length=1))
    assert [(r.carriers, r.length) for r in (free, capped)] == [(2, 2), (3, 1)]


def test_a_cap_that_cannot_be_met(graph_problem):
    with pytest.raises(InputError, match="no schedule has fewer than 2 slots"):
        solve(graph_problem("ab", "ab", max_length=1))
    with pytest.raises(TagloomError, match="found no schedule of at most 1 slots"):
        solve(graph_problem("ab bc ca cd", "abc", max_length=1, barred=["d"]))
    assert "max_length" in solve(graph_problem("ab", "ab", max_length=1), "tagalong").notes[0]


def test_lifetime_takes_turns(graph_problem):
    # x lasts twice as long as y and z, so of 12 carriers it emits 6.
    problem, result = graph_problem("ax ay az", "a", objective="lifetime", costs={"x": 0.5}), None
    for _ in range(12):
        result = solve(problem, previous=result and Result.from_dict(result.to_dict()))
    assert (result.cycles, result.duty) == (12, {"x": 6, "y": 3, "z": 3})


def test_on_a_desk_there_is_nothing_to_save(measured):
    network, tags = measured(dict.fromkeys(map("".join, combinations("abcd", 2)), -40), "aabcd")
    result = solve(Problem.from_network(network, tags, None, SchedulingSettings(reader_limit_dbm=-50)))
    assert (result.carriers, result.lower_bound, result.length, result.length_bound) == (5, 5, 5, 5)
    assert "nothing to save" in result.notes[0]
    assert "nothing to save" in solve(Problem.from_network(network, tags)).notes[0]


def test_a_users_scheduler_goes_through_the_checker(graph_problem, tmp_path):
    (tmp_path / "mine.py").write_text(
        "def good(problem, seed): return [(['b'], [('t0', 'a', 'b')])]\n"
        "def idle(problem, seed): return []\n"
        "def lost(problem, seed): return None\n"
    )
    problem, mine = graph_problem("ab", "a"), tmp_path / "mine.py"
    assert solve(problem, f"{mine}:good").carriers_optimal
    with pytest.raises(TagloomError, match="t0 is never read"):
        solve(problem, f"{mine}:idle")
    with pytest.raises(InputError, match="did not return slots"):
        solve(problem, f"{mine}:lost")


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("best", {}, "no scheduler 'best'"),
        ("search", {"polish": False}, "its options are: effort"),
        ("gnn", {"effort": "much"}, "option effort is 'much'"),
        ("gnn", {"effort": 0}, "effort is 0"),
        ("gnn", {"weights": "absent.safetensors"}, "no file"),
    ],
)
def test_bad_options_are_named(graph_problem, name, options, words):
    with pytest.raises(InputError, match=words):
        solve(graph_problem("ab", "a"), name, **options)


def test_a_stored_schedule_reads_back_and_a_damaged_one_is_refused(graph_problem, tmp_path):
    result, path = solve(graph_problem("ab bc", "aacz", alone="z")), tmp_path / "schedule.json"
    text = json.dumps(result.to_dict())
    path.write_text(text, "utf-16")
    assert read_schedule(path) == read_schedule(str(path)) == result
    for damaged in (
        text[:-9],
        "[]",
        text.replace('"format": 1', '"format": 2'),
        text.replace('"length": 2', '"length": 1'),
    ):
        path.write_text(damaged)
        with pytest.raises(InputError, match=r"schedule\.json"):
            read_schedule(path)


def test_a_published_scheduler_names_the_preferences_that_it_ignores(graph_problem):
    problem = graph_problem("ab", "a", costs={"b": 2}, urgent=["t0"])
    assert solve(problem, "tagalong").notes == (
        "tagalong takes no account of costs.",
        "tagalong takes no account of urgent.",
    )
    assert solve(problem).notes == ()


@pytest.mark.parametrize(
    ("fail", "error"),
    [
        (lambda: signal.raise_signal(signal.SIGINT), KeyboardInterrupt),
        (lambda: 1 / 0, (TagloomError, ZeroDivisionError)),
    ],
)
def test_an_interrupted_proof_does_not_pass_for_one_that_ran_out_of_work(monkeypatch, fail, error):
    """highspy passes a callback's exception on before release 1.16, and swallows it from then on."""
    monkeypatch.setattr("tagloom.scheduler.highs.count", lambda: iter(lambda: fail() or 0, None))
    network = grid_network(14, 14, 30)
    problem = Problem.from_network(network, Tags(network.ids, np.arange(196, dtype=np.int32)))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(error):
            solve(problem, "optimal")
    finally:
        signal.signal(signal.SIGINT, before)
