"""The medium, the tags and the checks, with toy motes in this process."""

import ctypes
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from tagloom.common.errors import InputError, SettingError
from tagloom.control.settings import ControlSettings, ReadingSettings
from tagloom.network import Links, Network, Tags
from tagloom.sim.core.timer import call_at
from tagloom.sim.environment.tag_physics import ReadFailure, sensor_value
from tagloom.sim.loop.model import ModelRun
from tagloom.sim.motes.capture import without_authentication
from tagloom.sim.motes.emulation import Emulation
from tagloom.sim.motes.isolation import ProcessContext
from tagloom.sim.motes.serial_log import SerialLog
from tagloom.sim.motes.turns import MoteEnvironment
from tagloom.sim.motes.world import MoteWorld
from tagloom.sim.run import Setup, simulate
from tagloom.sim.settings import Event, Interferer, TrafficSettings, TschSettings
from tagloom.study.results import open_run
from tagloom.study.run import run

HEADER = b"\x41\x88" + bytes(7)


def star(*rssi_dbm, **sections):
    """Node 0, which hosts tag 0, hears each other node at the given power."""
    count = len(rssi_dbm)
    src, zeros = np.arange(1, count + 1, dtype=np.int32), np.zeros(count, np.int32)
    links = Links(src, zeros, zeros.astype(np.int8), np.array(rssi_dbm, float), np.ones(count))
    network = Network(tuple("abcd"[: count + 1]), links)
    return Setup(network, Tags(("t",), np.zeros(1, np.int32)), **sections)


@pytest.fixture
def context(tmp_path):
    return ProcessContext(tmp_path, memoryview(bytearray(16)).cast("q"))


@pytest.fixture
def play(context, toys):
    """Give each (time_us, node, command), and return the lines that node 0 prints."""

    def play(setup, *commands):
        world = play.world = MoteWorld(context, setup, toys)
        play.reads, output = [], b""
        world.tags.on_read = lambda host, tag, failure: play.reads.append(failure)
        world.advance(1)
        for time_us, node, command in commands:
            output += world.advance(time_us).get(0, b"")
            world.serial_write(node, command)
        return (output + world.advance(100_000).get(0, b"")).decode().splitlines()

    return play


LISTEN = (1, 0, b"l\x0f")


def test_a_frame_reaches_only_a_listener_on_its_channel(play):
    assert play(star(-60), LISTEN, (1000, 1, b"s\x0f\xaa"), (2000, 1, b"s\x10\xbb")) == ["-60 dBm aa"]


@pytest.mark.parametrize(
    ("rival_dbm", "rival_us", "heard"),
    [
        (-64, 1000, ["-60 dBm aa"]),
        (-62, 1000, ["-60 dBm "]),
        (-56, 1000, ["-56 dBm bb"]),
        (-40, 1127, ["-60 dBm "]),  # one byte, the length and the checksum take 128 us
        (-40, 1129, ["-60 dBm aa", "-40 dBm bb"]),
    ],
)
def test_overlapping_frames_need_three_decibels(play, rival_dbm, rival_us, heard):
    assert play(star(-60, rival_dbm), LISTEN, (1000, 1, b"s\x0f\xaa"), (rival_us, 2, b"s\x0f\xbb")) == heard


def test_power_outsiders_and_events_act_on_the_air(play):
    send = (2000, 1, b"s\x0f\xaa")
    assert play(star(-60), LISTEN, (1, 1, b"p\xf6"), send) == ["-70 dBm aa"]
    assert play(star(-60, interference=(Interferer(channels=(15,), power_dbm=-55),)), LISTEN, send) == [
        "-60 dBm "
    ]
    fade = Event(at_s=0.001, action="fade", node="a", peer="b", loss_db=5)
    assert play(star(-60, events=(fade,)), LISTEN, send) == ["-65 dBm aa"]
    assert play(star(-60, events=(Event(at_s=0.001, action="die", node="b"),)), LISTEN, send) == []


def test_carriers_add_up_and_end_with_their_node(play):
    reboot = Event(at_s=0.003, action="reboot", node="b")
    carriers = (1000, 1, b"c\x18"), (1000, 2, b"c\x18")
    lines = play(star(-60, -60, events=(reboot,)), *carriers, (2000, 0, b"e\x18"), (4000, 0, b"e\x18"))
    assert lines == ["energy -57", "energy -60"]
    assert play.world.signals.longest_carrier_us == 2000


@pytest.mark.parametrize(
    ("rssi_dbm", "tag", "ends_us", "failure"),
    [
        ((-75,), 0, 20_000, None),
        ((-76,), 0, 20_000, ReadFailure.NO_CARRIER),
        ((-60,), 0, 13_100, ReadFailure.NO_CARRIER),
        ((-60, -65), 0, 20_000, ReadFailure.OTHER_CARRIERS),
        ((-60, -67), 0, 20_000, None),
        ((-60,), 1, 20_000, ReadFailure.TAG_ABSENT),
    ],
)
def test_a_tag_answers_by_the_power_on_the_air(play, rssi_dbm, tag, ends_us, failure):
    carriers = [(1000, node + 1, b"c\x18") for node in range(len(rssi_dbm))]
    interrogation = (3000, 0, b"s\x1a" + HEADER + b"\x42\x01\x00" + bytes([tag]))
    lines = play(star(*rssi_dbm), *carriers, interrogation, (9000, 0, b"l\x1a"), (ends_us, 1, b"c\x18"))
    assert play.reads == [failure]
    reply = HEADER + b"\x42\x03\x00\x00" + sensor_value(0, 0).to_bytes(2)
    assert any(line.endswith(reply.hex()) for line in lines) == (failure is None)


def test_the_record_balances_and_keeps_radio_time_across_a_reboot(context, toys):
    traffic, reboot = TrafficSettings(period_s=20), Event(at_s=90, action="reboot", node="b")
    emulation = Emulation(context, star(-60, duration_s=100, traffic=traffic, events=(reboot,)), toys, False)
    emulation.advance(100_000_000)
    record = emulation.record()
    packets = record.packets
    assert (record.basis, packets.generated, packets.delivered) == ("emulation", 5, 1)
    assert packets.in_flight + packets.lost["dropped_in_mesh"] == 4
    assert not record.collapsed  # five packets are too few to tell
    assert record.radio_us[:, 6, 1].tolist() == [61, 122]
    assert any("1 of 2 nodes never joined (b)" in warning for warning in record.warnings)


def test_clocks_drift_against_the_root_s(context, toys):
    def drifts_ppb(drift_ppm):
        world = MoteWorld(context, star(-60, -60, tsch=TschSettings(drift_ppm=drift_ppm)), toys)
        world.advance(1)
        for node in range(3):
            world.serial_write(node, b"d.")
        return [int(output) for output in world.advance(1000).values()]

    assert drifts_ppb(0) == [0, 0, 0]
    root, *others = drifts_ppb(10)
    assert root == 0
    assert all(0 < abs(drift) <= 20_000 for drift in others)


def test_a_root_that_reboots_counts_slots_anew_while_the_run_counts_on(context, toys):
    world = MoteWorld(context, star(-60, events=(Event(at_s=1.003, action="reboot", node="a"),)), toys)
    origins = []
    world.on_root_start = origins.append
    world.advance(2_003_000)
    assert (origins, world.origin_us, world.asn) == ([100], 3000, 200)


def test_serial_output_is_saved_with_node_and_time(toys, tmp_path):
    scenario = {
        "duration_s": 10,
        "network": {"grid": {"columns": 2, "rows": 1}},
        "events": [{"at_s": 4, "action": "reboot", "node": 2}],
        "firmware": {"node": str(toys.node), "root": str(toys.root)},
    }
    run(scenario).save(tmp_path)
    rows = [[0, "1", "boot 1"], [0, "2", "boot 2"], [4, "2", "boot 2"]]
    assert open_run(tmp_path).serial.to_numpy().tolist() == rows


def test_serial_lines_may_come_in_pieces_and_hold_any_bytes():
    log = SerialLog()
    for now_us, node, output in [(1, 0, b"on"), (2, 1, b"\xc0\r\n"), (3, 0, b"e\ntw")]:
        log.add(now_us * 1_000_000, node, output)
    assert log.lines() == ((1, 0, "one"), (2, 1, r"\xc0"), (3, 0, "tw"))


def test_a_capture_leaves_out_a_frame_s_authentication_but_cannot_decrypt():
    def acknowledgement(control, security=""):
        return bytes.fromhex(f"{control}2e 6f cdab 020000feff000002 {security} 020f0000")

    assert without_authentication(acknowledgement("0a", "6902") + b"MIC!") == acknowledgement("02")
    for frame in acknowledgement("02"), acknowledgement("0a", "6d02") + b"MIC!", b"\x0a":
        assert without_authentication(frame) == frame


def test_only_tags_need_clear_slots(context, toys, toy_image):
    crowded = toys.model_copy(update={"root": toy_image("-DFRAME_SLOTS=3", root=1)})
    setup = star(-60)
    Emulation(context, replace(setup, tags=Tags((), np.zeros(0, np.int32))), crowded, False).advance(1000)
    with pytest.raises(InputError, match="leaves 2 slots in a row clear"):
        Emulation(context, setup, crowded, False)


@pytest.mark.parametrize(
    ("sections", "key"),
    [
        ({"control": ControlSettings(mode="oracle")}, "control.mode"),
        ({"events": (Event(at_s=1, action="global-repair"),)}, "events.0.action"),
        ({"traffic": TrafficSettings(payload_bytes=201)}, "traffic.payload_bytes"),
        ({"network": replace(star(-60).network, roots=(0, 1))}, "network.roots"),
    ],
)
def test_what_motes_cannot_do_is_refused(context, toys, sections, key):
    with pytest.raises(SettingError, match=f"^{key}: "):
        MoteWorld(context, replace(star(-60), **sections), toys)


@pytest.mark.parametrize(("parent_of_b", "collapsed"), [(b"\x01", False), (b"\x03", True)])
def test_a_network_whose_routes_loop_has_collapsed(context, toys, parent_of_b, collapsed):
    emulation = Emulation(context, star(-60, -60, duration_s=1), toys, False)
    emulation._world.serial_write(1, b"j" + parent_of_b)
    emulation._world.serial_write(2, b"j\x02")
    emulation.advance(1_000_000)
    assert emulation.record().collapsed == collapsed


def test_wrong_images_are_named(context, toys, toy_image, tmp_path):
    (text := tmp_path / "notes.txt").write_text("no image")
    for change, message in [
        ({"node": text}, "firmware.node: .*notes.txt cannot be loaded"),
        ({"node": toy_image("-Dtagloom_mote=other")}, "firmware.node: .* lacks tagloom's module"),
        ({"root": toy_image(version=99)}, "firmware.root: .* has version 99"),
        ({"root": toys.node}, "firmware.root: this image starts no network"),
        ({"node": toys.root}, "firmware.node: this image starts a network of its own"),
    ]:
        with pytest.raises(SettingError, match=message):
            MoteWorld(context, star(-60), toys.model_copy(update=change)).advance(1)


def test_motes_collapse_once_enough_packets_are_lost(toys):
    record = simulate(star(-60, duration_s=100, traffic=TrafficSettings(period_s=2), firmware=toys))
    assert (record.basis, record.collapsed) == ("emulation", True)
    assert "chief loss: dropped_in_mesh" in record.warnings[0]


def test_tracers_get_the_motes_rows_and_no_other_points(toys):
    packets, events = [], []
    tracer = SimpleNamespace(on_packet=packets.append, on_event=events.append)
    traffic, death = TrafficSettings(period_s=10), Event(at_s=50, action="die", node="b")
    setup = star(-60, duration_s=100, traffic=traffic, firmware=toys, events=(death,), tracers=[tracer])
    fates = simulate(setup).packets
    expected = Counter(fates.lost, delivered=fates.delivered, in_flight=fates.in_flight)
    assert Counter(packet.outcome for packet in packets) == expected
    assert len(packets) == fates.generated > 0
    assert (50, "b", "die", None, None) in events
    with pytest.raises(InputError, match="motes have no trace point `frame`"):
        simulate(replace(setup, tracers=[SimpleNamespace(on_frame=print)]))


def lost(record):
    return {cause: int(counts.sum()) for cause, counts in record.readings.lost.items()}


def test_model_and_motes_give_the_same_cause_to_a_reading_that_dies_with_its_host(context, toys, wired):
    """Node 1 reads its tag in the first period, and dies with the reading."""
    setup = Setup(
        wired((0, 1)),
        Tags(("t",), np.ones(1, np.int32)),
        duration_s=780,
        scheduler="greedy",
        reading=ReadingSettings(start_s=600),
    )
    model = ModelRun(setup, None)
    until_us = 600_000_000
    while not model._world.cells.attempts:
        model.advance(until_us := until_us + 10_000)
    model._world.mesh.kill(1)
    model.advance(780_000_000)

    motes = Emulation(context, setup, toys, False)
    motes.advance(until_us)
    motes._world.serial_write(0, b"c\x18")
    motes.advance(until_us + 2000)
    motes._world.serial_write(1, b"s\x1a" + HEADER + b"\x42\x01\x00\x00")
    motes.advance(until_us + 8000)
    motes._world.serial_write(1, b"l\x1a")
    motes.advance(until_us + 20_000)
    motes._world.kill(1)
    motes.advance(780_000_000)

    for record in (model.finish(), motes.record()):
        assert record.readings.ok.tolist() == [1]
        assert lost(record) == {"host_down": 3}


def test_motes_take_their_turns_in_the_order_of_time_and_before_events(context):
    """Mote `i` asks for a tick every `gaps_us[i]`, and the last raises a flag at each."""
    gaps_us, seen = (7, 3, 5, 11, 4), []

    def mote(index):
        def tick(now_us):
            seen.append((now_us, index))
            return (now_us + gaps_us[index]) << 8 | (index == 4)

        return ctypes.CFUNCTYPE(ctypes.c_uint64, ctypes.c_uint64)(tick)

    env, ticks, flagged = MoteEnvironment(5, context.whereabouts), list(map(mote, range(5))), []
    env.on_flags = lambda index, flags: flagged.append((env.now, index, flags))
    for index, tick in enumerate(ticks):
        env.switch_on(index, ctypes.cast(tick, ctypes.c_void_p).value)
    call_at(env, 15, lambda: (seen.append((15, 9)), env.switch_off(1)))
    call_at(env, 23, lambda: env.wake(3))
    env.run(until=40)
    times_us = [range(0, 41, 7), range(0, 16, 3), range(0, 41, 5), (0, 11, 22, 23, 34), range(0, 41, 4)]
    assert seen == sorted([(15, 9), *((at, index) for index, times in enumerate(times_us) for at in times)])
    assert flagged == [(at, 4, 1) for at in range(0, 41, 4)]
