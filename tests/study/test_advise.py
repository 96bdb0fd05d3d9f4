import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from typer.testing import CliRunner

from tagloom.cli.main import app
from tagloom.common.errors import InputError
from tagloom.control.record import Cause
from tagloom.network import grid_network
from tagloom.study.advise import advise
from tagloom.study.advise.estimate import Observation, days_with_mains, days_with_root
from tagloom.study.advise.goal import Goal
from tagloom.study.advise.results import rank
from tagloom.study.lifetime import Supply
from tagloom.study.run import run
from tagloom.study.scenario import load_scenario

# A line 2 - 3 - 1 - 4 - 5 whose root is at one end, so that node 3 forwards for all.
LINE = {
    "duration_s": 600,
    "network": {"grid": {"columns": 5, "rows": 1}, "roots": ["2"]},
    "traffic": {"period_s": 1, "start_s": 200},
    "tsch": {"schedule": "orchestra"},
}


def observed(cause, draw_mw, parents=(), relief=None):
    radio_mw = np.zeros((len(draw_mw), len(Cause)))
    radio_mw[:, cause] = draw_mw
    relief = csr_array((len(draw_mw),) * 2 if relief is None else np.array(relief, float))
    return Observation(radio_mw, np.array(parents), 1.0, False, relief)


def test_mains_estimates_by_hand():
    supply = Supply(np.full(3, 24.0), *np.zeros((4, 3)))
    seen = observed(Cause.CARRIER, [4, 2, 1], relief=[[0, 0, 0], [3, 0, 0], [0, 0, 0]])
    assert days_with_mains(seen, supply, False).tolist() == [1 / 2, 1 / 4, 1 / 4]
    assert days_with_mains(seen, supply, True).tolist() == [1 / 2, 1, 1 / 4]


def test_root_estimates_by_hand():
    # The root is in the middle of a line of seven. Each node draws 1 mW for each node of its subtree.
    network = grid_network(7, 1)
    seen = observed(Cause.FORWARDING, [7, 1, 2, 3, 3, 2, 1], [-1, 2, 3, 0, 0, 4, 5])
    supply = Supply(np.array([np.inf, 24, 24, 24, 240, 240, 240]), *np.zeros((4, 7)))
    days = days_with_root(network, np.zeros(7), seen, supply, on_mains=True)
    assert days[1:] == pytest.approx([1, 1, 1 / 2, 1 / 3, 1 / 3, 1 / 3])


def test_verdicts():
    changes = {
        "noisy": ([90, 150], 100),
        "drops": ([200, 200], 90),
        "flat": ([100, 101], 100),
        "good": ([110, 110.2], 100),
    }
    fixed = {
        "change": "root",
        "days_before": 100,
        "estimate_days": 0,
        "delivered_percent_before": 100,
        "settings": "{}",
    }
    rows = [
        fixed | {"option": i, "node": node, "days": value, "delivered_percent": delivered}
        for i, (node, (days, delivered)) in enumerate(changes.items())
        for value in days
    ]
    assert rank(pd.DataFrame(rows))[["node", "verdict"]].to_numpy().tolist() == [
        ["good", "helps"],
        ["drops", "loses data"],
        ["noisy", "unclear"],
        ["flat", "no gain"],
    ]


def test_of_the_periods_that_reach_a_goal_the_shortest_comes_first():
    fixed = {"change": "period", "days_before": 100, "estimate_days": 0, "settings": "{}"}
    fixed |= {"delivered_percent_before": 100, "delivered_percent": 100}
    rows = [
        fixed | {"option": days, "node": f"{days}", "days": days, "reaches_goal": days >= 200}
        for days in (150, 200, 400) * 2
    ]
    assert rank(pd.DataFrame(rows))["node"].tolist() == ["200", "400", "150"]


def test_the_forwarder_is_relieved_and_the_advice_holds_when_followed():
    advice = advise(LINE, top=1, seeds=3)
    best = advice.ranking.iloc[0]
    assert (advice.weakest, best["change"], best["verdict"]) == ("3", "root", "helps")
    promised = advice.runs.query("change == 'root'").iloc[0]
    followed = run(load_scenario(LINE, advice.best)).summary["lifetime"]["first_days"]
    assert followed == pytest.approx(promised["days"])
    assert followed > 1.05 * promised["days_before"]


def test_nothing_helps_where_the_board_itself_drains_the_battery(tmp_path):
    settings = ["radio.board=m3", "network.grid={columns: 3, rows: 2}", "duration_s=300", "traffic=null"]
    command = ["advise", "grid", "--top", "1", "--seeds", "2", "--workers", "1", "--out", str(tmp_path)]
    result = CliRunner().invoke(app, command + [f"--set={text}" for text in settings], catch_exceptions=False)
    assert "No single root or mains-powered node helps" in result.stdout
    assert "99% the sleeping board" in result.stdout
    assert set(pd.read_csv(tmp_path / "summary.csv")["verdict"]) == {"no gain"}


def test_the_last_battery_and_no_battery():
    pair = {"duration_s": 200, "network": {"grid": {"columns": 2, "rows": 1}}}
    assert "no battery is left" in advise(pair, seeds=2).verdict()[1]
    with pytest.raises(InputError, match="no node ran on a battery"):
        advise(pair | {"battery": {"mains": ["2"]}})


def test_firmware_is_refused_and_not_ignored(tmp_path):
    (image := tmp_path / "image").write_text("not an image")
    scenario = {"network": {"grid": {"columns": 2, "rows": 2}}, "firmware": {"node": image, "root": image}}
    with pytest.raises(InputError, match=r"firmware.*motes cannot"):
        advise(scenario)


SMALL = {
    "duration_s": 900,
    "network": {"grid": {"columns": 3, "rows": 1}, "roots": ["2"]},
    "tags": {"per_node": 2, "start_s": 300},
    "control": {"mode": "oracle"},
    "scheduler": "search",
}


def test_goals_as_people_say_them():
    goal = Goal.parse(["Last at least 1,5 years and read every 2 min"])
    assert (goal.life_days, goal.period_s) == (pytest.approx(548, abs=1), 120)
    assert (Goal.parse(["read every 10s"]).period_s, Goal.parse(["read every hour"]).period_s) == (10, 3600)
    for wrong in ("last 5", "last 5 m", "read every 0 s", "be cheap", "last 1,000 days"):
        with pytest.raises(InputError, match="no goal"):
            Goal.parse([wrong])


def test_a_setting_that_reaches_the_goal_is_named_and_holds_when_followed():
    awake = SMALL | {"tsch": {"schedule": "uplink"}}
    advice = advise(awake, goals="last 2 years", top=1, seeds=2)
    assert advice.best == {"tsch.schedule": "planned"}
    assert "-75 dBm rule" in advice.page().notes[0]
    assert advice.verdict()[1].startswith("To last 2 years, set tsch.schedule=planned")
    assert run(load_scenario(awake, advice.best)).summary["lifetime"]["first_days"] > 731


def test_a_goal_that_is_met_and_goals_that_nothing_reaches(tmp_path):
    met = advise(SMALL, goals="read every 10 s", top=1, seeds=2)
    assert (met.best, met.ranking["change"].tolist()) == ({"tags.period_s": 10}, ["none"])
    crowded = SMALL | {"tags": {"per_node": 40, "start_s": 300}, "duration_s": 310}
    for scenario, goal in (
        (crowded, "read every 0.5 s"),
        (
            SMALL | {"battery": {"mains_roots": False}, "network": {"grid": {"columns": 6, "rows": 1}}},
            "last 100 years",
        ),
    ):
        advice = advise(scenario, goals=goal, top=1, seeds=2)
        assert advice.best is None
        assert f"No change that was tried lets the network {goal}." in advice.verdict()[1]
        assert advice.save(tmp_path).is_file()
