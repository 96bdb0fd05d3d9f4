"""Lanes and the calendar, beside a walk through the slots. The compiled helpers run as Python here."""

from itertools import count, islice
from random import Random

import numpy as np
import pytest

from tagloom.sim.schedules.cells import ReceiveCells, Slotframe
from tagloom.sim.tsch.bookings import EARLIEST, NEVER, _enter, take_earliest, wider_calendar
from tagloom.sim.tsch.lanes import LaneTable, find_cell


def slotframe(length):
    return Slotframe(length, 0, 4, ReceiveCells(1), lambda node: None)


def find(table, lane, asn, skip):
    number = table.number(lane)
    return find_cell(table.lanes.patterns, table.lanes.rows.view(np.recarray)[number], asn, skip)


@pytest.mark.parametrize("seed", range(3))
def test_a_lane_finds_what_a_walk_through_the_slots_finds(seed):
    random, growths = Random(seed), []
    table, lanes = LaneTable(lambda: growths.append(1)), []
    for _ in range(400):
        length = random.choice((1, 7, 11, 13))
        cells = {random.randrange(length): random.randrange(4) for _ in range(random.randint(1, 4))}
        avoid = [(period, frozenset(random.sample(range(period), 2))) for period in (3, 5)][
            : random.randrange(3)
        ]
        countdown = [(period, random.randrange(period)) for period in (4, 6, 17)][: random.randrange(4)]
        lanes.append((slotframe(length).lane(cells.items(), avoid=avoid, countdown=countdown), cells))
        table.number(lanes[-1][0])
    assert len(growths) >= 2
    for lane, cells in lanes:
        start, skip = random.randrange(10**9), random.randrange(6)
        from_asn, passed = start, skip
        if lane.countdown and skip:
            counting = (asn for asn in count(start) if any(asn % n == slot for n, slot in lane.countdown))
            from_asn, passed = next(islice(counting, skip - 1, None)) + 1, 0
        usable = (
            (asn, cells[asn % lane.length])
            for asn in count(from_asn)
            if asn % lane.length in cells and not any(asn % n in slots for n, slots in lane.avoid)
        )
        assert find(table, lane, start, skip) == next(islice(usable, passed, None))


def test_overlapping_cells_count_a_backoff_down_once():
    lane, table = slotframe(3).lane([(0, 0)], countdown=[(3, 0), (4, 0)]), LaneTable(lambda: None)
    # From slot 10 the counting cells are 12 (both), 15, 16, 18 and 20.
    assert [find(table, lane, 10, skip)[0] for skip in range(6)] == [12, 15, 18, 18, 21, 21]


def test_lanes_have_one_number_only_if_compiled_code_could_not_tell_them_apart():
    table, frame = LaneTable(lambda: None), slotframe(7)
    options = [
        {},
        {"shared": False},
        {"avoid": [(3, frozenset({0}))]},
        {"countdown": [(5, 0)]},
        {"report": print},
    ]
    options.append({"fallback": frame.lane([(0, 0)])})
    first, second = ([table.number(frame.lane([(1, 2)], **option)) for option in options] for _ in range(2))
    assert first == second
    assert len(set(first)) == len(options)


@pytest.mark.parametrize("seed", range(5))
def test_the_calendar_gives_bookings_in_order_of_time_while_it_grows(seed):
    random, calendar, booked = Random(seed), np.full(4, NEVER), {}
    for step in range(600):
        if step % 100 == 99:
            calendar = wider_calendar(calendar)
        number, due = random.randrange(len(calendar) // 2), random.randrange(50)
        _enter(calendar, number, due)
        booked[number] = due
        assert calendar[EARLIEST] == (earliest := min(booked.values()))
        if random.random() < 0.3:
            assert booked.pop(take_earliest(calendar)) == earliest
