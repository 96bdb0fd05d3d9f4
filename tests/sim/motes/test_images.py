"""Real Contiki-NG images, named by the environment. Without them these tests are skipped.

TAGLOOM_COOJA_NODE and TAGLOOM_COOJA_ROOT name the ready images. Further variables, each with _NODE and _ROOT:

* `TAGLOOM_COOJA_MINIMAL`, `TAGLOOM_COOJA_ORCHESTRA`: The ready images under those schedules.
* `TAGLOOM_COOJA_STRANGER`: The ready images with another key.
* `TAGLOOM_FIREFLY`, `TAGLOOM_M3`: ELF files, for the checks on RAM.
* `TAGLOOM_COOJA_SIMPLE`, alone: `6tisch/simple-node` with the module.
"""

import os
import re
import subprocess

import numpy as np
import pytest

from tagloom.control import tag_mac as mac
from tagloom.control.record import RX, TX, Cause, Standing
from tagloom.control.settings import ReadingSettings
from tagloom.network.generators import grid_network, random_tags
from tagloom.radio.settings import RadioSettings
from tagloom.radio.tag import CarrierSettings
from tagloom.sim.motes.run import Motes, simulate_motes
from tagloom.sim.run import Setup, simulate
from tagloom.sim.settings import Event, FirmwareSettings, TrafficSettings, TschSettings
from tagloom.wire import control as wire
from tagloom.wire import ipv6, slip
from tagloom.wire.pcap import PcapWriter

_SYMBOL = re.compile(r"^(\w+) (\w+) \w (\w+)$", re.MULTILINE)


def image(name):
    if not (path := os.environ.get(f"TAGLOOM_{name}")):
        pytest.skip(f"set TAGLOOM_{name} to a built image")
    return path


def images(build):
    return FirmwareSettings(node=image(f"{build}_NODE"), root=image(f"{build}_ROOT"))


@pytest.fixture(scope="module")
def firmware():
    return images("COOJA")


@pytest.fixture(params=["COOJA", "COOJA_MINIMAL", "COOJA_ORCHESTRA"])
def any_schedule(request):
    return images(request.param)


def lines_of(record, node):
    return [line for line in record.serial if line.node == node and line.text.startswith("tagloom")]


def line_of_five(duration_s=900, virtual=False, **sections):
    network = grid_network(5, 1, 40, RadioSettings())
    reading = ReadingSettings(start_s=420, virtual=virtual)
    tags = random_tags(network, 10, 1)
    return Setup(network, tags, 1, duration_s, "greedy", reading=reading, **sections)


@pytest.mark.parametrize(
    ("build", "ram_bytes"),
    [("FIREFLY_NODE", 16_384), ("FIREFLY_ROOT", 32_768), ("M3_NODE", 65_536), ("M3_ROOT", 65_536)],
)
def test_boards_have_the_ram(build, ram_bytes):
    """`.nrdata` is the half of a Firefly's RAM that power mode 2 loses."""
    sizes = subprocess.check_output(["arm-none-eabi-size", "-A", image(build)], text=True)
    sections = [line.split() for line in sizes.splitlines() if line.startswith(".")]
    in_ram = {name: int(size) for name, size, address in sections if int(address) >= 0x2000_0000}
    assert in_ram[".bss"] < sum(in_ram.values()) - in_ram.get(".nrdata", 0) <= ram_bytes


def test_the_loop_closes_under_each_schedule(any_schedule, tmp_path, tshark):
    setup = line_of_five(930, traffic=TrafficSettings(start_s=300, stop_s=840))
    with (tmp_path / "motes.pcap").open("wb") as file:
        record = simulate_motes(setup, any_schedule, capture=PcapWriter(file).write)
    assert record.readings.delivered.tolist() == record.readings.due.tolist() == [8] * 10
    assert record.packets.delivered == record.packets.generated == 36
    assert record.details["control"]["longest_carrier_us"] == pytest.approx(mac.HALF_CARRIER_US, abs=1)
    causes = [Cause.FORWARDING, Cause.CONTROL, Cause.NETWORK, Cause.TRAFFIC]
    assert np.all(record.radio_us.sum(0)[causes, TX] > 0)
    assert [str(wire.UDP_PORT)] in tshark(tmp_path / "motes.pcap", "udp.dstport")


def test_a_sleeping_network_costs_what_the_model_says(firmware):
    setup = line_of_five(1800)
    record, model = simulate_motes(setup, firmware), simulate(setup)
    real_us, model_us = record.steady_radio_us[1:].sum(0), model.steady_radio_us[1:].sum(0)
    assert real_us.sum() == pytest.approx(model_us.sum(), rel=0.15)
    assert real_us[Cause.CARRIER] == pytest.approx(model_us[Cause.CARRIER], rel=0.01)
    assert real_us[Cause.IDLE, RX] == pytest.approx(model_us[Cause.IDLE, RX], rel=0.15)
    assert record.sleep_modes.tolist() == [0, 2, 2, 2, 2]
    assert not record.warnings


def test_motes_that_never_get_a_timetable_never_sleep_deeply(firmware):
    network = grid_network(3, 1, 40, RadioSettings())
    record = simulate_motes(Setup(network, random_tags(network, 0, 1), duration_s=300), firmware)
    assert record.standings == (Standing.JOINED,) * 3
    assert record.sleep_modes.tolist() == [0, 0, 0]


def test_the_stack_of_a_firefly_is_extended_downwards():
    symbols = subprocess.check_output(["arm-none-eabi-nm", "-S", image("FIREFLY_NODE")], text=True)
    spans = {name: (int(at, 16), int(size, 16)) for at, size, name in _SYMBOL.findall(symbols)}
    assert sum(spans["more_stack"]) == spans["stack"][0]


def test_tags_are_read_at_another_shift(firmware):
    record = simulate_motes(line_of_five(550, carrier=CarrierSettings(channel=18, shift_mhz=15)), firmware)
    assert record.readings.delivered.tolist() == [2] * 10


def test_all_come_back_after_the_root_was_off(firmware):
    events = Event(at_s=500, action="die", node="1"), Event(at_s=800, action="reboot", node="1")
    record = simulate_motes(line_of_five(1800, events=events, tsch=TschSettings(drift_ppm=10)), firmware)
    times_s, delivered = (np.array(record.timeline[key]) for key in ("time_s", "readings_delivered"))
    assert delivered[times_s > 1500].sum() == 50
    assert [line.text for line in lines_of(record, 0)].count("tagloom joined at slot 1") == 2


def test_orphans_leave_and_stay_out(any_schedule):
    setup = line_of_five(2400, events=(Event(at_s=500, action="die", node="1"),))
    record = simulate_motes(setup, any_schedule)
    for node in range(1, 5):
        last = lines_of(record, node)[-1]
        assert (last.text, last.time_s < 1700) == ("tagloom left", True)


def test_a_network_with_another_key_neither_adopts_nor_commands_our_nodes(firmware):
    """Two rows side by side. The second has the other key, and its root gives orders to every address."""
    stranger = images("COOJA_STRANGER")
    others = {"4": stranger.root, "5": stranger.node, "6": stranger.node}
    network = grid_network(3, 2, 10, RadioSettings())
    with Motes(
        Setup(network, random_tags(network, 0, 1)), firmware.model_copy(update={"others": others})
    ) as motes:
        motes.advance(534_000)
        motes.reboot(3)  # or the two roots would beacon in the very same slots
        motes.advance(120_000_000)
        answers = {}
        for root in (0, 3):
            output = b""
            for address in sorted({2, 3, 5, 6}):
                order = wire.emit(wire.Message(address, 1, 12_000 + root, wire.SetPower(-1 - root)))
                line = wire.to_line(wire.relayed(order, 0, (root + 1, address)))
                motes.serial_write(root, f"{line}\n".encode())
                output += motes.advance(motes.now_us + 20_000_000).get(root, b"")
            heard = map(wire.parse, filter(None, map(wire.from_line, output.decode("latin-1").split("\n"))))
            answers[root] = {(m.node, m.body.power_dbm) for m in heard if isinstance(m.body, wire.Status)}
    assert {answer for answer in answers[0] if answer[1]} == {(2, -1), (3, -1)}
    assert {answer for answer in answers[3] if answer[1]} == {(5, -4), (6, -4)}
    assert {node for node, _ in answers[0]} <= {1, 2, 3}
    assert {node for node, _ in answers[3]} <= {4, 5, 6}


def test_nodes_do_not_join_a_root_with_another_key(firmware):
    foreign = firmware.model_copy(update={"root": image("COOJA_STRANGER_ROOT")})
    record = simulate_motes(line_of_five(600), foreign)
    assert record.radio_us[1:, :, TX].sum() == 0
    assert np.isnan(record.join_s[1:]).all()


def test_contiki_s_simple_node_runs_with_only_the_module_added():
    simple, network = image("COOJA_SIMPLE"), grid_network(3, 1, 40, RadioSettings())
    setup = Setup(network, random_tags(network, 0, 1), duration_s=300)
    record = simulate_motes(setup, FirmwareSettings(node=simple, root=simple))
    assert record.standings == (Standing.JOINED,) * 3
    assert any(line.node == 2 and "association done" in line.text for line in record.serial)


def test_virtual_tags_downward_traffic_and_repeatability(firmware):
    traffic = TrafficSettings(start_s=300, stop_s=480, direction="down")
    first, second = (simulate_motes(line_of_five(540, True, traffic=traffic), firmware) for _ in range(2))
    assert first.readings.virtual
    assert first.readings.delivered.tolist() == [2] * 10
    assert first.packets.delivered == 12
    assert np.array_equal(first.radio_us, second.radio_us)


def test_the_root_s_packets_follow_the_plan_where_commands_came_another_way(firmware):
    network = grid_network(5, 5, 30, RadioSettings())
    traffic = TrafficSettings(start_s=600, stop_s=720, direction="down")
    reading = ReadingSettings(start_s=600)
    setup = Setup(network, random_tags(network, 150, 1), 1, 780, "greedy", reading=reading, traffic=traffic)
    packets = simulate_motes(setup, firmware).packets
    assert packets.delivered == packets.generated == 48


def test_cells_come_back_after_a_reboot_and_after_a_loss_of_synchronisation(firmware):
    last, beside = "5", "4"
    events = (
        Event(at_s=490, action="reboot", node="2"),
        Event(at_s=490, action="fade", node=last, peer=beside, loss_db=60),
        Event(at_s=800, action="fade", node=last, peer=beside, loss_db=0),
    )
    record = simulate_motes(line_of_five(1500, events=events), firmware)
    assert record.details["tsch"]["desynchronisations"] >= 1
    assert record.details["control"]["nodes_in_step"] == 5
    assert sum(record.readings.lost.values()).sum() > 0
    times_s, delivered = (np.array(record.timeline[key]) for key in ("time_s", "readings_delivered"))
    assert delivered[times_s > 1376].sum() == 20


def test_power_is_set_and_read_back_on_each_way_in(firmware):
    def command(power_dbm, stamp):
        return wire.emit(wire.Message(2, 1, stamp, wire.SetPower(power_dbm)))

    def routed(power_dbm, stamp):
        return wire.relayed(command(power_dbm, stamp), 0, (1, 2))

    def powers(messages):
        bodies = [message.body for message in map(wire.parse, filter(None, messages)) if message.node == 2]
        return [body.power_dbm for body in bodies if body.obeyed > 29_000]

    def in_lines(output):
        return powers(map(wire.from_line, output.decode("latin-1").split("\n")))

    pair = grid_network(2, 1, 10, RadioSettings())
    with Motes(Setup(pair, random_tags(pair, 0, 1)), firmware) as motes:
        assert b"tagloom boot 0002000200020002\n" in motes.advance(300_000_000)[1]
        packet = ipv6.Datagram("fd00::1", "fd00::ff:fe00:1", wire.UDP_PORT, wire.UDP_PORT, routed(-3, 30_000))
        motes.serial_write(0, slip.emit(ipv6.emit(packet)))
        datagrams = map(ipv6.parse, slip.Decoder().feed(motes.advance(305_000_000)[0]))
        assert powers(datagram and datagram.payload for datagram in datagrams) == [-3]
        motes.serial_write(0, wire.to_line(routed(-5, 30_500)).encode() + b"\n")
        assert in_lines(motes.advance(310_000_000)[0]) == [-5]
        motes.serial_write(1, wire.to_line(command(100, 31_000)).encode() + b"\n")
        assert in_lines(motes.advance(315_000_000)[1]) == [7]
