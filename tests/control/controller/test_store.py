import pytest

from tagloom.control.config import Config
from tagloom.control.controller.acks import AckPlanner
from tagloom.control.controller.expected import ExpectedReads
from tagloom.control.controller.store import ReadingOutcome, Store
from tagloom.control.settings import ReadingSettings
from tagloom.wire.control import EVERYONE, FAILED, Ack, Reading, bitmap

PERIOD = 6000


@pytest.fixture
def store():
    store = Store(Config(start_asn=0).plan(1000))
    store.grow(1000, 0)
    return store


def test_each_reading_counts_once_and_the_account_balances(store):
    arrivals = [
        store.add(Reading(*reading), period * PERIOD + 5)[1]
        for *reading, period in [(0, 0, 9, 0), (0, 0, 9, 1), (1, 0, FAILED, 0), (2, 0, 9, 2), (0, 2, 9, 2)]
    ]
    assert arrivals == [
        ReadingOutcome.DELIVERED,
        ReadingOutcome.NONE,
        ReadingOutcome.FAILED,
        ReadingOutcome.LATE,
        ReadingOutcome.DELIVERED,
    ]
    readings = store.readings(3 * PERIOD, unreachable=[3])
    assert (readings.delivered[:4].tolist(), readings.in_flight[:4].tolist()) == ([2, 0, 0, 0], [0, 1, 1, 0])
    assert {cause: lost[:4].tolist() for cause, lost in readings.lost.items()} == {
        "unreachable": [0, 0, 0, 3],
        "read_failed": [0, 1, 0, 0],
        "late": [0, 0, 1, 0],
        "never_heard": [1, 1, 1, 0],
    }


def test_period_numbers_wrap_and_old_periods_are_only_counted(store):
    for period in range(65_400, 65_800):
        assert store.add(Reading(0, period & 0xFFFF, 1), period * PERIOD) == (
            period,
            ReadingOutcome.DELIVERED,
        )
    assert store.add(Reading(0, 65_400, 1), 65_800 * PERIOD) is None
    assert store.readings(65_800 * PERIOD).delivered[0] == 400


def test_acknowledgements_cover_only_what_is_stored(store):
    for tag in (3, 5, 12, 999):
        store.add(Reading(tag, 0, 1), 0)
    assert store.acks(0, [3, 12, 999]) == [Ack(0, 3, b"\x05\x02"), Ack(0, 999, b"\x01")]


def test_without_a_schedule_only_what_is_stored_is_acknowledged(store):
    # A controller that restarts in its epoch hears readings before it knows which tags are being read.
    acks = AckPlanner(store, ExpectedReads())
    acks.add(3, *store.add(Reading(3, 1, 9), PERIOD), PERIOD)
    assert acks.poll(acks.poll_at(), 1) == [(EVERYONE, Ack(1, 3, bitmap({0}, 1)))]


@pytest.mark.parametrize(("tags", "spread_s"), [(200, 20), (800, 24), (5000, 30)])
def test_hosts_spread_their_readings_over_a_third_to_a_half_of_the_period(tags, spread_s):
    assert Config(ReadingSettings(period_s=60)).plan(tags).spread == 100 * spread_s


def test_a_tag_is_not_due_while_it_is_removed():
    plan = Config().plan()
    store = Store(plan)
    store.grow(2, 0)
    store.set_removed({1}, plan.start + 2 * plan.period)
    store.add(Reading(1, 2, FAILED), plan.start + 2 * plan.period + 50)
    store.set_removed(set(), plan.start + 5 * plan.period)
    readings = store.readings(plan.start + 8 * plan.period)
    assert readings.due.tolist() == [8, 5]
    assert {cause: lost.tolist() for cause, lost in readings.lost.items()} == {"never_heard": [7, 4]}
