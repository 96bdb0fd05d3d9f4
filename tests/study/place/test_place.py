import itertools
import json
import math
from dataclasses import replace

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from typer.testing import CliRunner

from tagloom.cli.main import app
from tagloom.common.errors import InputError
from tagloom.study.place import bound, layout, place, sites
from tagloom.study.place.branching import branched_bound
from tagloom.study.place.covering import Covering
from tagloom.study.run import run

RADIO = {"rssi_at_1m_dbm": -40.337, "exponent": 2, "shadowing_db": 0}


@pytest.fixture
def scenario(tmp_path):
    def keys(tags_m, size_m, radio=RADIO, walls=(), **place):
        table = tmp_path / "spots.csv"
        table.write_text("tag,x,y\n" + "".join(f"t{i},{x},{y}\n" for i, (x, y) in enumerate(tags_m)))
        floor = {"size_m": size_m, "walls": walls}
        return {"floor": floor, "radio": radio, "tags": {"file": str(table)}, "place": place}

    return keys


def works(nodes, tags_m, exponent=2.0, margin_db=3):
    """The rules written out, for nodes (place, role, power) on an open floor, with frames at 7 dBm."""

    def loss(a, b):
        distance_m = max(math.dist(a, b), 0.1)
        return 40.337 + max(20 * math.log10(distance_m), 10 * exponent * math.log10(distance_m))

    def is_read(tag_m):
        host = min((n for n in nodes if n[1] in ("root", "host")), key=lambda n: loss(n[0], tag_m))
        carriers = [n[2] - loss(n[0], tag_m) for n in nodes if n is not host and n[1] != "relay"]
        level, leg = max(carriers, default=-999) - margin_db, loss(host[0], tag_m)
        return level - 14.8 - leg >= -86.4 and 7 - leg >= -1.025 * level - 64.91

    if not all(is_read((*tag_m, 0)) for tag_m in tags_m):
        return False
    mesh = nx.DiGraph()
    mesh.add_nodes_from(range(len(nodes)))
    for (i, a), (j, b) in itertools.permutations(enumerate(nodes), 2):
        if a[1] != "emitter" and 7 - loss(a[0], b[0]) >= -92 + math.log(99) + margin_db:
            mesh.add_edge(i, j)
    return len(nx.descendants(mesh, [n[1] for n in nodes].index("root"))) == len(nodes) - 1


def survives(nodes, *arguments):
    fragile = [node for node in nodes if node[1] in ("relay", "emitter")]
    return all(works([n for n in nodes if n is not failed], *arguments) for failed in [None, *fragile])


def listed(plan):
    return [((x, y, z), role, dbm) for _, x, y, z, role, dbm in plan.nodes.itertuples(index=False)]


@pytest.mark.parametrize("survive", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_small_cases_agree_with_brute_force(seed, survive, scenario, monkeypatch):
    # Two pairs of tags, too far apart for one link, and a few sites of each kind.
    rng = np.random.default_rng(seed)
    tags_m = (np.array([[1, 1], [2, 2], [27, 1], [28, 2]]) + rng.uniform(-0.4, 0.4, (4, 2))).round(2)
    over = np.column_stack([tags_m, np.full(4, 0.2)])

    def offered(brief, hard):
        kinds = {
            "root": over[:1],
            "host": np.vstack([over[1:], over[2] + [0.3, 0, 0]]),
            "emitter": np.array([[1.5, 1.5, 1], [1.5, 1, 1], [27.5, 1.5, 1], [27.5, 2, 1]]),
            "relay": np.array([[9.0, 1, 1], [15, 1, 1], [20, 1, 1], [16, 2, 1]]),
        }
        return sites.Sites.join(*(sites._new_sites(brief, places, role) for role, places in kinds.items()))

    monkeypatch.setattr(layout, "offered_sites", offered)
    prices = {
        "emitter_cost": rng.integers(1, 5),
        "relay_cost": 0.5,
        "emitter_dbm": 30,
        "survive_failure": survive,
    }
    plan = place(scenario(tags_m, [30, 3], RADIO | {"exponent": 4}, **prices), simulate=False)
    offer, judge = plan.layout.sites, survives if survive else works
    nodes = list(zip(map(tuple, offer.places_m), offer.role, offer.carrier_dbm, strict=True))
    choices = sorted(itertools.product([0, 1], repeat=len(nodes) - 1), key=offer.cost[1:].__matmul__)
    best = next(c for c in choices if judge([nodes[0], *itertools.compress(nodes[1:], c)], tags_m, 4))
    assert plan.cost == plan.lower_bound == 1 + offer.cost[1:] @ best
    assert judge(listed(plan), tags_m, 4)


def test_a_floor_is_served_close_to_its_bound_and_survives_a_failure_if_asked(scenario):
    tags_m = np.random.default_rng(7).uniform(0, [16, 10], (60, 2)).round(2)
    plain, sturdy = (
        place(scenario(tags_m, [16, 10], emitter_dbm=30, survive_failure=s)) for s in (False, True)
    )
    assert works(listed(plain), tags_m)
    assert not survives(listed(plain), tags_m)
    assert survives(listed(sturdy), tags_m)
    for plan in (plain, sturdy):
        assert plan.lower_bound <= plan.cost <= min(1.05 * plan.lower_bound, plan.layout.greedy_cost)
        assert plan.trial.readings_delivered == plan.trial.reads_due > 0


def test_tiles_prove_no_more_than_the_optimum_and_no_less_than_the_relaxation(monkeypatch):
    rng = np.random.default_rng(0)
    rows_m, sites_m = rng.uniform(0, 10, (300, 2)), rng.uniform(0, 10, (150, 2))
    matrix = csr_array((np.linalg.norm(rows_m[:, None] - sites_m, axis=2) < 1.6).astype(np.int64))
    covering = Covering(matrix, np.ones(300, np.int64), rng.uniform(1, 2, 150), rows_m)
    start = covering.greedy(np.zeros(150, bool))
    least, best = bound.proved(covering, start, np.inf, 1)
    assert best @ covering.cost == pytest.approx(least)
    monkeypatch.setattr(bound, "ENTRIES_IN_A_TILE", 800)
    relaxed = bound.proved(covering, start, 0, 1)[0]
    assert relaxed <= bound.proved(replace(covering), start, np.inf, 1)[0] <= least + 1e-6


@pytest.mark.parametrize("seed", range(20))
def test_branching_and_dropping_rows_agree_with_brute_force(seed):
    rng = np.random.default_rng(seed)
    entries = (rng.random((30, 12)) < 0.35) * rng.integers(1, 3, 12)
    entries[:, -1], cost = entries[:, 0], np.r_[3, rng.integers(1, 5, 10), 3].astype(float)  # twins
    demand = np.minimum(rng.integers(1, 3, 30), entries.sum(axis=1))
    covering = Covering(csr_array(entries), demand, cost, np.zeros((30, 2)))
    choices, fewer = np.array(list(itertools.product([0, 1], repeat=12))), covering.essential()
    covers = (choices @ entries.T >= demand).all(axis=1)
    assert ((choices @ fewer.matrix.T >= fewer.demand).all(axis=1) == covers).all()
    least = (choices @ cost)[covers].min()
    assert branched_bound(fewer, np.inf, np.inf) == pytest.approx(least)
    assert least - 0.5 <= branched_bound(fewer, least - 0.5, np.inf) <= least + 1e-6
    assert branched_bound(fewer, np.inf, 1000) <= least + 1e-6


def test_a_host_stands_amid_four_tags_of_a_regular_grid(scenario):
    tags_m = 2 * np.indices((10, 10)).reshape(2, -1).T + 1
    plan = place(scenario(tags_m, [20, 20], emitter_dbm=30), simulate=False)
    assert works(listed(plan), tags_m)
    # By hand: a host amid each four, and an emitter amid each 8 m square of them, cost 25 + 9 x 4.
    assert plan.cost <= min(61, 1.05 * plan.lower_bound)


def test_no_site_is_inside_a_wall(scenario):
    rack = [{"from_m": [0, 2], "to_m": [6, 2], "loss_db": 3}]
    tags_m = [(x, y) for x in range(1, 6) for y in (1.7, 2.3)]
    offer = place(scenario(tags_m, [6, 4], walls=rack), simulate=False).layout.sites
    assert np.abs(offer.places_m[:, 1] - 2).min() == pytest.approx(0.1)


def test_the_coverage_has_the_margin_that_a_tag_there_would_have(scenario):
    plan = place(scenario([(1, 1), (3, 2), (5, 1)], [6, 3], emitter_dbm=30), simulate=False)
    for tag in plan.tags.itertuples():
        nearest = np.hypot(plan.coverage["x_m"] - tag.x_m, plan.coverage["y_m"] - tag.y_m).idxmin()
        assert plan.coverage.loc[nearest, "margin_db"] == pytest.approx(tag.margin_db, abs=0.5)


def test_tags_that_cannot_be_served_are_listed_with_the_reason(scenario):
    vault = [{"from_m": [8, -1], "to_m": [8, 9], "loss_db": 90}]
    plan = place(scenario([(1, 1), (2, 1), (12, 1), (500, 500)], [14, 4], walls=vault, root_m=[1, 2]))
    assert list(plan.unserved) == ["t2", "t3"]
    assert "no relays can join it" in plan.unserved["t2"]
    assert "outside the floor" in plan.unserved["t3"]
    assert plan.nodes["x_m"].max() < 8
    weak = place(scenario([(1, 1)], [4, 4], fade_margin_db=50))
    assert "dB short" in weak.unserved["t0"]
    assert weak.page().headlines[1].value == "0 of 1"


def test_no_host_gets_more_tags_than_it_may(scenario):
    plan = place(scenario([(1, 1)] * 25, [4, 4], tags_per_host=10), simulate=False)
    assert (plan.unserved, plan.tags["best_host"].value_counts().max()) == ({}, 10)
    assert plan.cost == plan.lower_bound == 3


def test_nodes_that_are_there_cost_nothing_and_keep_their_names(scenario, tmp_path):
    (there := tmp_path / "there.csv").write_text("id,x,y,role\nhost-1,1,1.2,root\n007,1,1.8,\n")
    plan = place(scenario([(1, 1), (20, 1)], [22, 4]) | {"network": {"positions": there}})
    assert plan.nodes["id"].tolist() == ["host-1", "007", "host-2", "host-3"]
    assert plan.cost == 2


def test_the_command_writes_a_scenario_that_runs(scenario, tmp_path):
    tags_m = np.random.default_rng(3).uniform(0, [8, 5], (20, 2)).round(2)
    wall = [{"from_m": [4, 0], "to_m": [4, 4], "loss_db": 6}]
    (path := tmp_path / "floor.yaml").write_text(
        json.dumps(scenario(tags_m, [8, 5], {}, wall, emitter_dbm=30) | {"duration_s": 900})
    )
    command = ["place", str(path), "--out", str(out := tmp_path / "layout")]
    assert "Tags served: 20 of 20" in CliRunner().invoke(app, command, catch_exceptions=False).stdout
    nodes, stored = pd.read_csv(out / "nodes.csv"), json.loads((out / "placement.json").read_text())
    assert list(nodes) == ["id", "x_m", "y_m", "z_m", "role", "tx_power_dbm"]
    assert (stored["cost"], stored["unserved"]) == (nodes["role"].map({"emitter": 4}).fillna(1).sum(), [])
    summary = run(out / "scenario.yaml").summary
    assert summary["tags"]["readings_delivered"] == summary["tags"]["reads_due"] > 0
    assert (summary["energy"]["tag_model"], summary["tags"]["link_budget_caveat"]) == ("link-budget", None)
    with pytest.raises(InputError, match="would be overwritten"):
        place(out / "scenario.yaml", simulate=False).save(out)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"floor": {"size_m": [0.5, 0.5]}}, "no tag is on this floor"),
        ({"place": {"root_m": [9, 9]}}, "not on the floor"),
        ({"tags": {"count": 3}, "network": {"random": {"nodes": 3}}}, "needs the tags' positions"),
    ],
)
def test_bad_input(change, message, scenario):
    with pytest.raises(InputError, match=message):
        place(scenario([(1, 1)], [4, 4]) | change)


def test_a_result_that_rests_on_the_threshold_says_so():
    # Links of -60 dBm are 22.4 dB short of the -37.6 dBm that the budget asks for, which free space has at
    # 0.73 m.
    grid = {"network": {"grid": {"columns": 2, "rows": 1}}, "tags": {"count": 3}, "duration_s": 400}
    caveat = run(grid | {"control": {"mode": "oracle"}}).summary["tags"]["link_budget_caveat"]
    assert "reaches none of these 3 tags" in caveat
    assert "23 dB stronger, or a carrier's node within 0.73 m" in caveat
