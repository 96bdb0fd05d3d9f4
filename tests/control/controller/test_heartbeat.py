"""Which readings a beat asks for again."""

from tagloom.control.controller.expected import ExpectedReads
from tagloom.control.controller.heartbeat import missing_bitmap
from tagloom.wire.control import BEAT_BITMAP_BYTES, has_folded_bit

BEATS = range(0, 60_000, 6000)


def test_a_tag_that_is_left_out_is_expected_until_its_host_has_the_new_table():
    expected = ExpectedReads()
    expected.follow([{1: frozenset({(2, 0), (3, 1), (4, 2)})}], until_asn=0)
    expected.follow([{1: frozenset({(4, 2)})}], until_asn=9000)
    expected.confirm(host=2, from_asn=500)
    assert [sorted(expected.tags_from(asn)) for asn in (499, 500, 9000)] == [[0, 1, 2], [1, 2], [2]]


def test_among_few_tags_only_the_missing_reading_is_asked_for():
    for asn in BEATS:
        bitmap = missing_bitmap({7}, 200, asn)
        assert [tag for tag in range(200) if has_folded_bit(bitmap, tag)] == [7]


def test_among_many_tags_none_shares_the_bit_of_a_missing_one_for_long():
    bitmaps = [missing_bitmap({7}, 6000, asn) for asn in BEATS]
    assert max(map(len, bitmaps)) <= BEAT_BITMAP_BYTES
    assert [tag for tag in range(6000) if all(has_folded_bit(bitmap, tag) for bitmap in bitmaps)] == [7]
