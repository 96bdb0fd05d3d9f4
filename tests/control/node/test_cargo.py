from tagloom.control.node.cargo import MAX_CARGO, Cargo
from tagloom.wire.control import Reading


def test_a_backlog_pushes_no_fresh_reading_out_even_where_periods_wrap_round():
    cargo, fresh = Cargo(), [Reading(tag, 0, 1) for tag in range(MAX_CARGO)]
    for reading in fresh[:100]:
        cargo.add(reading, own=True)
    for tag in range(150):
        cargo.add(Reading(tag, 0xFFFF, 1), own=True)
    for reading in (*fresh[100:], Reading(500, 0xFFFF, 1)):
        cargo.add(reading, own=True)
    assert cargo.own == fresh
    assert cargo.dropped == 151
