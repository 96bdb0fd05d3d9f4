from tagloom.control.controller.placement import Placement, duties

A, B = {1: frozenset({(2, 0)})}, {5: frozenset({(6, 1)})}
NEW = {7: frozenset({(6, 1)})}


def running(*slots, positions=10):
    placement = Placement(positions)
    placement.change(list(slots), {})
    return placement, {position: duties(groups) for position, groups in placement.placed.items()}


def test_what_is_unchanged_stays_and_a_changed_read_avoids_the_stale_carrier():
    placement, live = running(A | B)
    placement.change([A | NEW], live)
    assert placement.placed == {0: A, 1: NEW}


def test_a_new_read_joins_its_slot_where_nothing_is_stale():
    placement, live = running(A)
    placement.change([{}, A | B], live)
    assert placement.placed == {0: A | B}


def test_in_a_full_period_a_changed_read_waits_for_the_old_one_to_go():
    placement, live = running(A, B, positions=2)
    placement.change([A, NEW], live)
    assert (placement.placed, placement.waiting) == ({0: A}, [NEW])
    assert not placement.fill(live)
    assert placement.fill({0: live[0]})
    assert placement.placed == {0: A, 1: NEW}


def test_waiting_slots_are_laid_over_the_fewest_stale_cells():
    crowded = B | {8: frozenset({(9, 2)})}
    placement, live = running(A, crowded, {3: frozenset({(4, 3)})}, positions=3)
    placement.change([A, NEW], live)
    assert placement.waiting == [NEW]
    placement.overlay(live)
    assert (placement.placed, placement.waiting) == ({0: A, 2: NEW}, [])
