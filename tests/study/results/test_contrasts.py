"""What a sweep concludes from its runs' summaries."""

import pytest
from scipy import stats

from tagloom.common.workers import WorkerFailure
from tagloom.study.sweep.results import tabulate


def swept(summaries):
    """From each value's summaries, by seed."""
    points = [{"mode": value, "seed": seed} for value, runs in summaries.items() for seed in range(len(runs))]
    runs = [
        run if isinstance(run, WorkerFailure) else run | {"warnings": []}
        for runs in summaries.values()
        for run in runs
    ]
    return tabulate("lab", {}, points, runs, 0)


def lives(*days):
    return [{"lifetime": {"first_days": life}} if life else WorkerFailure("no") for life in days]


def packets(delivered, in_flight):
    return {"network": {"generated": 100, "delivered": delivered, "in_flight": in_flight}}


def test_a_paired_gain_shows_where_the_means_overlap():
    found = swept({"old": lives(100, 200, 300), "new": lives(110, 211, 309)})
    (row,) = found.differences.to_dict("records")
    assert (row["best"], row["other"], row["difference"], row["verdict"]) == ("new", "old", 10, "wins")
    expected = stats.ttest_rel([110, 211, 309], [100, 200, 300]).confidence_interval()
    assert (row["ci95_low"], row["ci95_high"]) == pytest.approx(expected)
    assert found.verdicts() == ["First battery's life: mode=new wins, with +10.0 ± 2.5 days against old."]


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [((1, 2, 3), (3, 1, 3), "unclear"), ((1, 2), (1, 2), "tie"), ((1,), (9,), "unclear")],
)
def test_noise_ties_and_single_seeds_win_nothing(old, new, verdict):
    assert list(swept({"old": lives(*old), "new": lives(*new)}).differences["verdict"]) == [verdict]


def test_a_value_does_not_lead_by_failing_on_the_hard_seed():
    found = swept({"old": lives(10, 200, 300), "new": lives(None, 190, 290)})
    assert found.differences[["best", "n"]].to_numpy().tolist() == [["old", 2]]


def test_packets_in_flight_are_not_lost():
    found = swept({"slow": [packets(80, 20)] * 2, "lossy": [packets(95, 0)] * 2})
    assert list(found.runs["network.delivered_percent"]) == [100, 100, 95, 95]
    assert list(found.differences["best"]) == ["slow"]


def test_the_interval_of_a_share_stays_within_0_and_100():
    found = swept({"only": [packets(100, 0), packets(100, 0), packets(97, 0)]})
    row = found.summary.set_index("metric").loc["network.delivered_percent"]
    assert (row["ci95_low"], row["ci95_high"]) == (pytest.approx(99 - 4.303, abs=1e-3), 100)
    assert list(found.table()["packets %"]) == ["99 (95 to 100)"]


def test_two_equal_leaders_still_beat_a_third():
    days = {"a": (20, 31), "b": (20, 31), "c": (10, 21)}
    points = [
        {"mode": mode, "load": load, "seed": seed} for mode in days for load in (1, 2) for seed in (0, 1)
    ]
    summaries = [{"lifetime": {"first_days": days[p["mode"]][p["seed"]]}, "warnings": []} for p in points]
    assert tabulate("lab", {}, points, summaries, 0).verdicts() == [
        "First battery's life: mode=a beats c in 2 of 2 cases.",
        "First battery's life: load makes no difference.",
    ]


def test_a_sweep_repeats_what_its_delivery_rests_on():
    found = swept(
        {"only": [{"tags": {"link_budget_caveat": text}} for text in (None, "It rests on a rule.")]}
    )
    assert found.page().notes == ("1 of 2 runs qualify their delivery. The first says: It rests on a rule.",)
