import math
from random import Random

import pytest

from tagloom.common.errors import InputError
from tagloom.sim.schedules.cells import Slotframe, listening_share


def slotframe(length):
    return Slotframe(length, 0, 4, lambda node: None)


@pytest.mark.parametrize("seed", range(20))
def test_the_share_of_listening_agrees_with_counting_slots(seed):
    random = Random(seed)
    frames = [slotframe(random.randint(1, 12)) for _ in range(3)]
    for frame in frames:
        for _ in range(random.randrange(4)):
            frame.listen(0, random.randrange(12), 0)
    cycle = math.lcm(*(frame.length for frame in frames))
    counted = sum(any(frame.listening[asn % frame.length] for frame in frames) for asn in range(cycle))
    assert listening_share(frames, 0) == pytest.approx(counted / cycle)


def test_a_lane_finds_what_a_walk_through_the_slots_finds():
    lane = slotframe(11).lane([(2, 1), (7, 6)], avoid=[(3, frozenset({1}))])
    for start in range(40):
        usable = [
            (asn, 1 + (asn % 11 == 7)) for asn in range(start, 200) if asn % 11 in (2, 7) and asn % 3 != 1
        ]
        assert [lane.find(start, skip) for skip in range(6)] == usable[:6]


def test_overlapping_cells_count_a_backoff_down_once():
    lane = slotframe(3).lane([(0, 0)], countdown=[(3, 0), (4, 0)])
    # From slot 10 the counting cells are 12 (both), 15, 16, 18 and 20.
    assert [lane.find(10, skip)[0] for skip in range(6)] == [12, 15, 18, 18, 21, 21]


def test_a_cell_given_twice_lasts_until_both_are_removed():
    frame = slotframe(5)
    frame.listen(3, 2, 1)
    frame.listen(3, 7, 6)
    frame.unlisten(3, 2, 1)
    assert list(frame.listening_on[2]) == [0, 0, 8, 0]
    frame.unlisten(3, 2, 2)
    assert frame.listening == [0] * 5


def test_a_lane_that_could_never_send_is_refused():
    with pytest.raises(InputError, match="never be free"):
        slotframe(6).lane([(0, 0)], avoid=[(3, frozenset({0}))])
    with pytest.raises(InputError, match="without cells"):
        slotframe(6).lane([])
