import math
from random import Random

import pytest

from tagloom.common.errors import InputError
from tagloom.sim.schedules.cells import ReceiveCells, Slotframe, listening_share


def slotframe(length):
    return Slotframe(length, 0, 4, ReceiveCells(4), lambda node: None)


@pytest.mark.parametrize("seed", range(20))
def test_the_share_of_listening_agrees_with_counting_slots(seed):
    random = Random(seed)
    frames = [slotframe(random.randint(1, 12)) for _ in range(3)]
    for frame in frames:
        for _ in range(random.randrange(4)):
            frame.listen(0, random.randrange(12), 0)
    cycle = math.lcm(*(frame.length for frame in frames))
    counted = sum(any(frame.listeners(asn % frame.length) for frame in frames) for asn in range(cycle))
    assert listening_share(frames, 0) == pytest.approx(counted / cycle)


def test_a_cell_given_twice_lasts_until_both_are_removed():
    cells = ReceiveCells(4)
    frame = Slotframe(5, 0, 4, cells, lambda node: None)
    frame.listen(3, 2, 1)
    frame.listen(3, 7, 6)
    Slotframe(3, 1, 4, cells, lambda node: None)  # a later slotframe leaves the earlier one's cells
    frame.unlisten(3, 2, 1)
    assert cells.table[2].tolist() == [0, 0, 0, 2 + 1]
    frame.unlisten(3, 2, 2)
    assert not cells.table.any()


def test_a_lane_that_could_never_send_is_refused():
    with pytest.raises(InputError, match="never be free"):
        slotframe(6).lane([(0, 0)], avoid=[(3, frozenset({0}))])
    with pytest.raises(InputError, match="never be free"):
        slotframe(7).lane([(0, 0)], avoid=[(2, frozenset({0})), (4, frozenset({1, 3}))])
    with pytest.raises(InputError, match="without cells"):
        slotframe(6).lane([])
