"""Small scenarios, with default settings, on each of which an earlier loop lost readings."""

from pathlib import Path

import numpy as np
import pytest

from tagloom.sim.run import simulate
from tagloom.study.run import prepare
from tagloom.study.scenario import load_scenario

CASES = Path(__file__).parent / "cases"


def run_case(name, *overrides):
    return simulate(prepare(load_scenario(CASES / f"{name}.yaml", overrides)))


def missed(record):
    return record.readings.due - record.readings.delivered


@pytest.mark.parametrize("name", ["room-140", "room-150"])
def test_a_room_with_more_neighbours_than_a_node_can_list_delivers_every_reading(name):
    record = run_case(name, "duration_s=1020", "tags.start_s=900", "scheduler=greedy")
    assert set(record.readings.delivered.tolist()) == {2}
    assert record.warnings == ()


def test_a_corridor_keeps_its_leases():
    record = run_case("corridor")
    assert set(record.readings.delivered.tolist()) == {30}
    assert record.warnings == ()


@pytest.mark.parametrize("name", ["late-survey", "poor-links"])
def test_lossy_links_deliver_99_percent(name):
    readings = run_case(name).readings
    assert readings.delivered.sum() >= 0.99 * readings.due.sum() > 0


def test_a_line_is_read_again_after_its_first_relay_reboots():
    record = run_case("relay-reboot")
    assert missed(record).max() <= 5
    assert not record.schedule.unreachable


def test_a_line_of_22_hops_is_served_by_the_root_that_is_left():
    record = run_case("second-root-dies")
    on_dead_root = record.tags.hosts == record.network.index["23"]
    assert np.array_equal(missed(record), 30 * on_dead_root)


def test_a_tag_just_under_the_threshold_is_given_up():
    record = run_case("just-under-threshold")
    assert [tag.tag for tag in record.schedule.unreachable] == ["t2"]
    assert missed(record).tolist() == [0, 30]
    assert record.readings.lost["unreachable"][1] >= 25
    assert record.details["control"]["surveys"] == 1  # another would measure the same, and wake every node


def test_a_tag_far_from_every_node_is_unreachable():
    record = run_case("far-tag")
    assert [tag.tag for tag in record.schedule.unreachable] == ["far"]
    assert {cause: lost.tolist() for cause, lost in record.readings.lost.items()} == {"unreachable": [30]}
