import struct
import zlib
from random import Random

import pytest

from tagloom.wire import control as wire
from tagloom.wire import sizes
from tagloom.wire.control import Cell, Message, Plan, SlotRange, TableContent, Timetable, Window, WindowKind

PLAN = Plan(60_000, 6000, SlotRange(7, 1, 2), 2, 24, 1, -75, 3, 1000, 200, 4000)
TIMETABLE = Timetable(1, 3, 1080, 0x0102, 27, 9, 0, 16, (Window(100, 6, WindowKind.HEAR_BEAT, 2),))
ROUTED = [
    wire.Query(3, 0xFFFF),
    wire.SetPower(-17),
    wire.Survey(9, 2**32 - 1, SlotRange(17, 12, 5), 24, 320, 8),
    wire.Stage(1, 12, bytes(range(49))),
    wire.Commit(1, 24, 5, 6, bytes(range(41))),
    wire.Renew(7, bytes(range(wire.BITMAP_BYTES))),
    wire.Ack(1, 2, bytes(range(wire.BITMAP_BYTES))),
    wire.Status(wire.PROTOCOL, *range(16), -24, 2, 16),
    wire.Readings(1, 200, (wire.Reading(1, 2, wire.FAILED),) * wire.FRAME_READINGS),
    wire.RadioTime(1, 0, (2**48 - 1, *range(7))),
    wire.Probe(9),
    wire.Clock(10_000, 17, 2, 15),
]
"""The longest body of each kind that follows RPL's routes, a report aside."""
PLANNED = [
    wire.Lead(1, 12, bytes(range(70))),
    wire.Beat(1, 2, 1, 3, bytes(range(wire.BEAT_BITMAP_BYTES)), bytes(wire.BEAT_BITMAP_BYTES)),
    wire.Batch(1, 2, (wire.TagValue(3, wire.FAILED),) * wire.BATCH_READINGS),
    wire.Relay(2, tuple(range(38)), b""),
]
RELEASED_LINES = [
    "TL1:EKSQAAEAAOpgAQAAAAAAAAABAAIAAwAEAAAABQAAAAYAAAAHAAgJCgsMAA35AADePx32",
    "TL1:FaSQAAEAAOpgAAAnEAAHAQAGBXcTEg==",
]
"""A status and a clock as release 0.1.0 writes them."""


def report(links):
    return wire.Report(9, 0, 8, 1, 4, 2**32 - 1, 16, (wire.Heard(5, 150, 8),) * links)


def checked(data):
    return data + struct.pack("!I", zlib.crc32(data))


def test_a_frame_of_readings_byte_by_byte():
    data = checked(bytes.fromhex("12 0007 0001 0000ea60  01 00c8  0003 0002 ffb5"))
    message = Message(7, 1, 60_000, wire.Readings(1, 200, (wire.Reading(3, 2, -75),)))
    assert wire.emit(message) == data
    assert wire.parse(data) == message


@pytest.mark.parametrize(
    "body", [*ROUTED, *PLANNED, report(wire.PLANNED_PAGE_LINKS)], ids=lambda body: type(body).__name__
)
def test_each_message_fits_a_frame_and_a_short_line_and_comes_back(body):
    data = wire.emit(Message(0xA490, 3, 12_345, body, flood=5))
    line = wire.to_line(data)
    assert len(data) <= 127 - 23 - 6 - 6
    assert len(line) <= 128
    assert ";" not in line
    parsed = wire.parse(wire.from_line(f"\0junk \ufffd{line}\r"))
    assert parsed == Message(0xA490, 3, 12_345, body, flood=5)
    assert type(parsed.body) is type(body)


@pytest.mark.parametrize(
    "body", [*ROUTED, report(wire.ROUTED_PAGE_LINKS)], ids=lambda body: type(body).__name__
)
def test_what_follows_rpls_routes_is_not_fragmented(body):
    assert len(sizes.udp_frames(len(wire.emit(Message(1, 1, 1, body))))) == 1


def test_any_damaged_byte_is_noticed():
    data = wire.emit(Message(1, 1, 1, ROUTED[4]))
    for at in range(len(data)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 0x10]) + data[at + 1 :]):
            with pytest.raises(wire.MalformedError):
                wire.parse(damaged)


def test_whatever_has_a_good_checksum_is_refused_or_comes_back_the_same():
    random, accepted = Random(0), 0
    for _ in range(5000):
        data = checked(bytes([random.randrange(32)]) + random.randbytes(random.randrange(88)))
        try:
            message = wire.parse(data)
        except wire.MalformedError:
            continue
        accepted += 1
        assert wire.emit(message) == data
    assert accepted > 100


@pytest.mark.parametrize("line", ["", "[INFO: TSCH] joined", "TL1:", "TL1:abc", "TL1:=aaa", "TL1:aaaa more"])
def test_other_lines_are_no_message(line):
    assert wire.from_line(line) is None


def test_digests_tell_tables_apart():
    tables = [
        (PLAN, [Cell(0, 1)]),
        (PLAN, [Cell(1, 0)]),
        (PLAN._replace(channel=11), [Cell(0, 1)]),
        (PLAN, []),
    ]
    digests = [wire.digest(wire.pack_table(TableContent(plan, None, cells))) for plan, cells in tables]
    assert len(set(digests)) == 4
    assert [digest % 2 for digest in digests] == [1, 1, 1, 0]


@pytest.mark.parametrize(
    ("kind", "fields", "body"),
    [
        ("01", "05 0102", wire.Query(5, 0x0102)),
        ("02", "ef", wire.SetPower(-17)),
        (
            "03",
            "0009 00010000 000b 0a 01 18 0140 0008 00002000",
            wire.Survey(9, 65_536, SlotRange(11, 10, 1), 24, 320, 8, 8192),
        ),
        ("04", "0002 0040 abcd", wire.Stage(2, 64, b"\xab\xcd")),
        ("05", "0002 0040 00000100 00000200 ab", wire.Commit(2, 64, 256, 512, b"\xab")),
        ("09", "0002 0040 abcd", wire.Lead(2, 64, b"\xab\xcd")),
        ("06", "00000200 80", wire.Renew(512, b"\x80")),
        ("07", "0003 0010 05", wire.Ack(3, 16, b"\x05")),
        ("08", "00000200 00000100 01 0003 02 aabb cc", wire.Beat(512, 256, 1, 3, b"\xaa\xbb", b"\xcc")),
        ("08", "00000200 00000000 00 0003 00", wire.Beat(512, 0, 0, 3, b"", b"")),
        (
            "10",
            "02 01 00000003 00000004 0005 0006 0007 00000008 00000009 0000000a 000b 000c"
            "80 7f c0 28 000d f9 02 000e",
            wire.Status(2, 1, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 128, 127, 192, 40, 13, -7, 2, 14),
        ),
        (
            "11",
            "0009 01 02 00 0c 00000100 0010 0005 96 08",
            wire.Report(9, 1, 2, 0, 12, 256, 16, ((5, 150, 8),)),
        ),
        ("16", "01 0003 0004 ffb5 0005 8000", wire.Batch(1, 3, ((4, -75), (5, wire.FAILED)))),
        ("1f", "02 02 0004 0007 01 010000", wire.Relay(2, (4, 7), bytes.fromhex("01 010000"))),
    ],
)
def test_bodies_byte_by_byte(kind, fields, body):
    data = checked(bytes.fromhex(f"{kind} 0007 0001 0000ea60 {fields}"))
    assert wire.emit(Message(7, 1, 60_000, body)) == data
    assert wire.parse(data) == Message(7, 1, 60_000, body)


def test_a_table_byte_by_byte():
    content = TableContent(PLAN, TIMETABLE, (Cell(0, 5), Cell(3, wire.CARRIER)))
    data = bytes.fromhex(
        "0000ea60 00001770 0007 01 02 02 18 01 b5 03 03e8 00c8 0fa0 02"  # the plan
        "0001 03 0438 0102 1b 09 00 10 01"  # the timetable, which ends with its number of windows
        "0064 0006 32"  # a window: its start, its length, and its kind beside its channel offset
        "0000 0005  0003 ffff"  # a read and a carrier
    )
    assert wire.pack_table(content) == data
    assert wire.parse_table(data) == content
    assert wire.table_bytes(cells=2, windows=1) == len(data)
    for damaged in (data[:20], data[:38], data[:-1], data.replace(b"\x06\x32", b"\x06\x52")):
        with pytest.raises(wire.MalformedError):
            wire.parse_table(damaged)


@pytest.mark.parametrize("body", [ROUTED[7], ROUTED[9], report(wire.PLANNED_PAGE_LINKS)])
def test_a_relay_gives_back_the_message_that_it_was_given(body):
    data = wire.emit(Message(7, 1, 60_000, body))
    outer = wire.parse(wrapped := wire.relayed(data, hops=5))
    assert len(wrapped) == len(data) + wire.RELAY_BYTES
    assert wire.unwrapped(outer, outer.body) == data


@pytest.mark.parametrize("line", RELEASED_LINES)
def test_a_node_with_the_released_protocol_is_told_to_be_flashed_again(line):
    with pytest.raises(wire.OtherProtocolError, match=r"node a490 speaks version 1 .* flash every node"):
        wire.parse(wire.from_line(line))


def test_a_folded_bitmap_never_misses_a_number_and_is_exact_where_it_fits():
    random = Random(0)
    for highest in (0, 7, 8, 255, 256, 5000):
        numbers = {random.randint(0, highest) for _ in range(20)}
        data = wire.folded_bitmap(numbers, highest, 32)
        found = {number for number in range(highest + 1) if wire.has_folded_bit(data, number)}
        assert len(data) <= 32
        assert found == numbers if highest < 256 else found >= numbers
    assert not wire.has_folded_bit(wire.folded_bitmap(set(), 100, 32), 0)
