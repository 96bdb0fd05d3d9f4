import pytest

from tagloom.study.preflight import check
from tagloom.study.run import run
from tagloom.study.scenario import bundled, load_scenario

# Cut to a size that a test can afford. The benchmarks run the warehouse's size in full.
SMALLER = {
    "warehouse": {"network.grid.columns": 8, "network.grid.rows": 5},
    "building": {"duration_s": 1680},
}


@pytest.mark.parametrize("name", bundled())
def test_it_passes_its_check_without_a_warning(name):
    lines = check(load_scenario(name))
    assert "is valid" in lines[0]
    assert not [line for line in lines if line.startswith("Warning")]


@pytest.mark.parametrize("name", sorted(bundled().keys() - {"sparsification", "carrier-failure", "grid"}))
def test_its_readings_arrive(name):
    summary = run(load_scenario(name, SMALLER.get(name, {}))).summary
    assert [warning for warning in summary["warnings"] if "nothing to save" not in warning] == []
    assert summary["tags"]["readings_delivered"] >= 0.99 * summary["tags"]["reads_due"] > 0


def test_the_grid_sends_49_packets_a_node():
    network = run("grid").summary["network"]
    assert network["generated"] == 49 * 24
    assert network["delivered"] >= 0.997 * network["generated"]


def test_the_failing_node_is_a_carrier_and_is_scheduled_around():
    scenario = load_scenario("carrier-failure")
    dead = scenario.events[0].node
    before = run(load_scenario(scenario, {"duration_s": scenario.events[0].at_s - 1})).nodes.set_index("node")
    assert before["carriers"][dead] > 0
    tags = run(scenario).tags.query("host != @dead")
    assert dead not in set(tags["carrier"])
    assert 1 <= (tags["reads_due"] - tags["readings_delivered"]).max() <= 5


@pytest.mark.parametrize(
    ("costs", "warnings"), [({}, []), ({"2": 3}, ["tagalong takes no account of costs."])]
)
def test_a_baseline_is_said_to_ignore_only_the_costs_that_the_scenario_sets(costs, warnings):
    small = {"network": {"grid": {"columns": 3, "rows": 2}}, "duration_s": 600, "tags.start_s": 400}
    scenario = load_scenario("density", small | {"scheduler": "tagalong", "scheduling.costs": costs})
    assert run(scenario).summary["warnings"] == warnings


def test_check_gives_a_warning_once(caplog):
    lines = check(load_scenario("office", {"tags.harvest_uw": 0.01}))
    assert sum(line.startswith("Warning: A tag gathers") for line in lines) == 1
    assert not caplog.records
