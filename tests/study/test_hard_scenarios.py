import networkx as nx
import pandas as pd
import pytest

from tagloom.study.hard_scenarios import FEASIBLE_PDR, SHAPES, HardScenario, hard_scenario
from tagloom.study.run import run


@pytest.mark.parametrize("seed", range(60))
def test_every_living_node_keeps_a_path_of_good_links_to_a_living_root(seed):
    scenario = hard_scenario(seed, most_nodes=40)
    good = scenario.links[scenario.links["pdr"] >= FEASIBLE_PDR]
    graph = nx.from_pandas_edgelist(good, "src", "dst", create_using=nx.DiGraph).to_undirected(
        reciprocal=True
    )
    assert len(graph) == scenario.nodes
    graph.remove_nodes_from(e["node"] for e in scenario.settings["events"] if e["action"] == "die")
    roots = scenario.settings["network"]["roots"]
    assert all(not part.isdisjoint(roots) for part in nx.connected_components(graph))


def test_a_death_excuses_its_own_period_five_more_and_the_dead_host():
    events = [{"at_s": 130, "action": "die", "node": 2}]
    scenario = HardScenario("line", 1, pd.DataFrame(), pd.DataFrame(), {"events": events})
    rows = [(host, 60 * period, "late") for host in "12" for period in range(10)]
    owed = scenario.owed(pd.DataFrame(rows, columns=["host", "period_start_s", "outcome"]))
    assert owed.groupby("host")["period_start_s"].agg(list).to_dict() == {
        "1": [0, 60, 480, 540],
        "2": [0, 60],
    }


@pytest.mark.parametrize("seed", range(len(SHAPES)), ids=SHAPES)
def test_a_small_scenario_of_each_shape_delivers(seed, tmp_path):
    scenario = hard_scenario(seed, most_nodes=16)
    outcomes = scenario.owed(run(scenario.write(tmp_path)).readings)["outcome"]
    assert len(outcomes) > 100
    assert (outcomes == "delivered").mean() >= 0.99


def test_a_drifting_line_delivers_after_a_relays_reboot(tmp_path):
    """Beyond the relay, each node once waited out its own time limit, and was then fetched back alone."""
    scenario = hard_scenario(8064)
    assert set(scenario.owed(run(scenario.write(tmp_path)).readings)["outcome"]) == {"delivered"}
