"""Each warning must name the cause, and its remedy must make the loss go."""

import re
from pathlib import Path

import pytest

from tagloom.control.record import Standing
from tagloom.sim.run import simulate
from tagloom.study.run import prepare
from tagloom.study.scenario import load_scenario

CASES = Path(__file__).parents[1] / "cases"
LINE = ((0, 1), (1, 2), (2, 3))
STEADY = {"period_s": 10, "start_s": 600}


def delivery(record):
    return record.packets.delivered / (record.packets.generated - record.packets.in_flight)


def case(name, **tsch):
    scenario = load_scenario(CASES / f"{name}.yaml")
    return simulate(prepare(scenario.model_copy(update={"tsch": scenario.tsch.model_copy(update=tsch)})))


def test_nodes_come_back_to_a_root_that_returns():
    assert case("root-returns").packets.delivered >= 99


def test_nodes_scan_when_the_root_stays_dead():
    record = case("root-stays-dead")
    assert record.standings == (Standing.DEAD, Standing.SCANNING, Standing.SCANNING)
    assert (record.steady_radio_us[1:].sum(axis=(1, 2)) == record.steady_s * 1e6).all()


def test_fast_clocks_are_named_with_a_keepalive_that_holds_them():
    warning, *_, foretold = case("fast-drift").warnings
    assert "can lose synchronisation" in foretold
    assert "lost synchronisation" in warning
    advice = {key: int(value) for key, value in re.findall(r"tsch.(\w+) to (\d+)", warning)}
    assert delivery(case("fast-drift", **advice)) > 0.97


@pytest.mark.parametrize(
    ("words", "edges", "broken", "mended"),
    [
        ("Queues were full", LINE, {"traffic": {"period_s": 0.2, "start_s": 1400}}, {"traffic": STEADY}),
        ("A dead node (2)", LINE, {"events": [{"at_s": 700, "action": "die", "node": "2"}]}, {"events": []}),
        (
            "Raise tsch.retries",
            [(0, leaf, -60, 0.6) for leaf in (1, 2)],
            {"tsch": {"retries": 1}, "rpl": {"max_etx": 20}},
            {"tsch": {"retries": 7}},
        ),
        (
            "Set rpl.max_etx to 20",
            [(*edge, -60, 0.4) for edge in LINE[:2]],
            {"rpl": {"profile": "lite"}},
            {"rpl": {"profile": "lite", "max_etx": 20}},
        ),
        (
            "Raise rpl.max_routes",
            LINE,
            {"rpl": {"max_routes": 1}, "traffic": STEADY | {"direction": "down"}},
            {"rpl": {"max_routes": 3}},
        ),
        (
            "outside interference",
            LINE,
            {
                "tsch": {"retries": 1},
                "interference": [{"channels": [15, 25], "power_dbm": -50, "start_s": 600}],
            },
            {"tsch": {"retries": 1, "channels": [11, 12, 26, 20]}},
        ),
    ],
)
def test_the_advice_fits_the_cause_and_ends_the_loss(wired, meshed, words, edges, broken, mended):
    before = meshed(wired(*edges), 1500, **{"traffic": STEADY} | broken).record()
    assert words in before.warnings[0]
    after = meshed(wired(*edges), 1500, **{"traffic": STEADY} | broken | mended).record()
    assert delivery(before) < 0.95 < delivery(after)


def test_a_death_that_leaves_nodes_beyond_source_routes_is_named(wired, meshed):
    line = wired(*((node, node + 1) for node in range(22)), roots=(0, 22))
    death = {"at_s": 10, "action": "die", "node": "23"}
    record = meshed(line, 20, rpl={"profile": "lite"}, events=[death]).record()
    assert "4 nodes (19, 20, 21, 22) are over 17 hops from a living root" in record.warnings[0]
