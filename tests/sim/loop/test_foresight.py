"""`check` foresees what the run then does."""

import re
from pathlib import Path

import pytest

from tagloom.common.errors import InputError
from tagloom.sim.run import preflight, simulate
from tagloom.study.preflight import check
from tagloom.study.run import prepare
from tagloom.study.scenario import load_scenario

CROWDED = Path(__file__).parent / "cases" / "crowded-host.yaml"


def line(nodes):
    return {"grid": {"columns": nodes, "rows": 1, "pitch_m": 40}, "roots": [1]}


def test_a_host_with_more_tags_than_cells():
    lines = check(CROWDED)
    assert "300 tags, 172 of them unreachable." in lines
    record = simulate(prepare(load_scenario(CROWDED, ["duration_s=900", "tags.start_s=600"])))
    assert sorted(record.readings.delivered.tolist()) == [0] * 172 + [5] * 128
    assert record.warnings[0].startswith("172 of 300 tags find no cell")
    assert f"Warning: {record.warnings[0]}" in lines


def test_a_line_deeper_than_routes_reach(small, linked):
    def warnings(hops):
        return preflight(small(**linked([(n, n + 1) for n in range(1, hops + 1)], [2]))).warnings

    assert warnings(64) == []
    (warning,) = warnings(66)
    assert "66 hops from a root, and routes reach only 64, which leaves out nodes 66, 67" in warning


def test_hosts_without_a_path_to_a_root(small, linked):
    setup = small(**linked([(1, 2), (3, 4)], [2, 3, 4]))
    (warning,) = preflight(setup).warnings
    assert "to a root from hosts 3, 4" in warning
    record = simulate(setup)
    assert warning in record.warnings
    assert record.readings.delivered.tolist() == [20, 0, 0]


def test_tags_that_cannot_harvest_enough(small):
    setup = small(tags={"harvest_uw": 0.1, "storage_uj": 20})
    (warning,) = preflight(setup).warnings
    assert "gathers 6 uJ in a period and spends 10 uJ on an answer" in warning
    assert "60% of its reads" in warning
    # Each has 20 uJ at its first read, and gathers 19 x 6 uJ by its last.
    assert set(simulate(setup).readings.delivered.tolist()) == {13}
    assert preflight(small(tags={"harvest_uw": 0.17})).warnings == []


@pytest.mark.parametrize(
    "sections",
    [{}, {"network": line(8), "radio": {"pdr": 0.8}}, {"tags": {"per_node": 12}, "radio": {"pdr": 0.9}}],
    ids=["grid", "lossy line", "many tags"],
)
def test_the_shortest_period_works_and_a_far_shorter_one_is_refused_with_it(small, sections):
    def every(period_s):
        return small(
            **sections | {"duration_s": 900, "tags": sections.get("tags", {}) | {"period_s": period_s}}
        )

    shortest_s = preflight(every(60)).shortest_period_s
    record = simulate(every(shortest_s))
    assert record.readings.delivered.sum() + record.readings.in_flight.sum() == record.readings.due.sum() > 0
    assert record.warnings == ()
    for start in (preflight, simulate):
        with pytest.raises(InputError, match=r"tags.period_s: .* has no room") as refusal:
            start(every(shortest_s / 8))
        advised_s = float(re.search(r"use at least ([\d.]+) s", str(refusal.value))[1])
        assert advised_s == pytest.approx(shortest_s, rel=0.25)


def test_a_period_that_fits_only_with_few_retries_is_warned_of_and_loses_readings(small, linked):
    def every(period_s):
        sections = linked([(n, n + 1) for n in range(1, 6)], [6], pdr=0.6, period_s=period_s)
        return small(**sections, duration_s=900, control={"mode": "oracle"})

    shortest_s = preflight(every(60)).shortest_period_s
    foreseen, *_, diagnosed = simulate(every(shortest_s / 4)).warnings
    assert re.search("so few slots for retries .* use at least", foreseen)
    assert diagnosed.endswith("The period leaves few slots for retries, so raise tags.period_s.")
    assert simulate(every(shortest_s)).warnings == ()
