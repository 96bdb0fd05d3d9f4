"""Stepping a simulation from Python, and the batteries that run down in it."""

import pytest

from tagloom.common.errors import InputError
from tagloom.study import Simulation, load_scenario
from tagloom.study.run import run

LINE = {"network": {"grid": {"columns": 3, "rows": 1}}, "duration_s": 600, "traffic": {"period_s": 20}}
TAGS = LINE | {"tags": {"per_node": 2, "period_s": 30, "start_s": 200}, "scheduler": "greedy"}


def test_stepping_and_observing_change_nothing():
    scenario = load_scenario(TAGS, {"battery.nodes": {"2": {"capacity_mah": 0.2, "sleep_mw": 3}}})
    simulation = Simulation(scenario)
    while not simulation.done:
        simulation.advance(simulation.time_s + 37.123)
        simulation.nodes()
    assert simulation.finish().summary == run(scenario).summary


def test_injected_events_do_what_a_scenarios_do():
    simulation = Simulation(TAGS)
    for at_s, action, fields in [
        (250.001, "add-tag", {"tag": "new", "node": "3"}),
        (300.001, "fade", {"node": "3", "peer": "1", "loss_db": 3}),
        (320.001, "move", {"node": "3", "to_m": (50, 5)}),
        (400.001, "die", {"node": 2}),
        (450.001, "remove-tag", {"tag": "t1"}),
    ]:
        simulation.advance(at_s)
        simulation.inject(action, **fields)
    stepped, replayed = simulation.finish(), run(simulation.scenario)
    assert stepped.summary == replayed.summary
    assert (stepped.summary["network"]["dead"], stepped.summary["tags"]["count"]) == (1, 7)


def test_a_changed_schedule_takes_effect():
    simulation = Simulation(LINE | {"tsch": {"schedule": "minimal"}})
    simulation.advance(300)
    before_s = simulation.nodes()["radio_s"]
    with simulation.changing_schedule() as schedule:
        schedule.slotframes[0].listen(1, 3, 0)
    simulation.advance(600)
    spent_s = simulation.nodes()["radio_s"] - before_s
    assert spent_s["2"] / spent_s["3"] == pytest.approx(2, abs=0.1)  # two receive cells against one


def test_misuse_is_refused_and_changes_nothing():
    simulation = Simulation(LINE)
    simulation.advance(10)
    for act, message in [
        (lambda: simulation.advance(5), "is past"),
        (lambda: simulation.inject("die", node="9"), "not in the network"),
        (lambda: simulation.inject("fade", node="2"), "add peer"),
        (lambda: simulation.inject("add-tag", tag="t", node="2"), "reads no tags"),
    ]:
        with pytest.raises(InputError, match=message):
            act()
    assert simulation.finish().summary == run(LINE).summary
    with pytest.raises(InputError, match="ended"):
        simulation.inject("die", node="2")


def test_a_node_that_only_scans_lasts_as_by_hand():
    # Out of range it listens all the time: 72 mW and 11.9 mW for the processor. It never rests.
    far = {"network": {"grid": {"columns": 2, "rows": 1, "pitch_m": 500}}, "duration_s": 300}
    battery = {"capacity_mah": 1, "self_discharge_per_year": 0}
    life_s = 3 * 3600 / (72 + 11.9)
    reboot = {"at_s": 150, "action": "reboot", "node": "2"}
    result = run(far | {"battery": battery, "events": [reboot]})
    deaths = result.events.query("event == 'die'")
    assert deaths["time_s"].tolist() == pytest.approx([life_s, 150 + life_s], abs=0.03)
    assert set(deaths["detail"]) == {"battery empty"}
    assert result.summary["lifetime"]["first_days"] * 86_400 == pytest.approx(life_s, abs=0.03)
    assert "battery" not in run(far | {"battery": battery | {"runs_down": False}}).summary


def test_a_battery_falls_at_the_draw_of_the_lifetime_figure():
    simulation = Simulation(LINE | {"battery": {"capacity_mah": 10, "self_discharge_per_year": 0}})
    simulation.advance(300)
    before = simulation.nodes()["battery"]
    simulation.advance(600)
    drawn_mw = (before - simulation.nodes()["battery"]) * 30 * 3600 / 300
    assert drawn_mw.tolist() == pytest.approx([0, *simulation.finish().nodes["total_mw"][1:]], rel=1e-3)


def test_the_first_lost_reading_follows_the_hosts_empty_battery():
    result = run(load_scenario(TAGS, {"battery.nodes": {"2": {"capacity_mah": 5, "sleep_mw": 130}}}))
    battery, lost = result.summary["battery"], result.readings.query("outcome == 'host_down'")
    assert battery["first_empty_s"] <= battery["first_lost_reading_s"] <= battery["first_empty_s"] + 30
    assert 300 < battery["first_empty_s"] < 5 * 3 * 3600 / 130
    assert set(lost["host"]) == {"2"}
