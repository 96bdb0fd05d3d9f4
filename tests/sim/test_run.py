from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from tagloom.common.errors import InputError
from tagloom.control.record import RX, TX, Cause
from tagloom.control.settings import ControlSettings, ReadingSettings
from tagloom.network import Tags
from tagloom.network.generators import random_network, random_tags
from tagloom.radio.boards import BOARDS
from tagloom.radio.settings import RadioSettings
from tagloom.radio.tag import CarrierSettings
from tagloom.scheduler import SchedulingSettings
from tagloom.sim.run import Setup, World, preflight, simulate
from tagloom.sim.settings import Event, Interferer, TschSettings
from tagloom.wire import control as wire

ORACLE = ControlSettings(mode="oracle")
STAR = [(0, 1), (0, 2), (0, 3), (0, 4), (1, 2), (1, 3), (1, 4)]


def setup(network, hosts, duration_s=1200, events=(), reading=(), **more):
    tags = Tags(tuple(f"t{i}" for i in range(len(hosts))), np.array(hosts, np.int32))
    events = tuple(Event(**event) for event in events)
    reading = ReadingSettings(**{"start_s": 600} | dict(reading))
    more = {"scheduler": "greedy", "seed": 0, "reading": reading, "events": events} | more
    return Setup(network, tags, duration_s=duration_s, **more)


def lost(record):
    readings = record.readings
    assert np.array_equal(readings.due, readings.delivered + readings.in_flight + sum(readings.lost.values()))
    return {cause: counts.tolist() for cause, counts in readings.lost.items()}


@pytest.fixture(scope="module")
def office():
    network = random_network(23, 1, RadioSettings(pdr=0.9))
    return Setup(network, random_tags(network, 46, 1), duration_s=1200, scheduler="greedy")


def test_two_nodes_and_one_tag_by_hand(wired):
    record = simulate(setup(wired((0, 1)), [1], duration_s=1230, control=ORACLE))
    # In each of ten whole periods the carrier senses for the read and for its unused retry, and emits once.
    assert record.radio_us[0, Cause.CARRIER].tolist() == [10 * 15_750, 10 * 2 * 128]
    # The host sends its request and its interrogation, and hears the reply.
    assert record.radio_us[1, Cause.READING].tolist() == [10 * (1900 + 1000), 10 * 1000]
    # A Firefly at 0 dBm draws 72 mW either way: 72 x (15.750 + 0.256 + 2.900 + 1.000) uJ a read.
    spent_us, board = record.radio_us[:, [Cause.CARRIER, Cause.READING]].sum(axis=(0, 1)), BOARDS["firefly"]
    assert (spent_us[TX] * board.tx_mw(0) + spent_us[RX] * board.rx_mw) / 1000 / 10 == pytest.approx(1433.232)
    assert record.readings.delivered.tolist() == record.readings.due.tolist() == [10]
    assert not record.radio_us[:, Cause.CONTROL].any()


@pytest.mark.parametrize("mode", ["oracle", "in-band"])
def test_carrier_time_is_the_schedules(office, mode):
    record = simulate(replace(office, control=ControlSettings(mode=mode)))
    assert record.radio_us[:, Cause.CARRIER, TX].sum() == 10 * record.schedule.carriers * 15_750
    assert record.readings.delivered.sum() == 460
    assert record.radio_us[:, Cause.CONTROL].any() == (mode == "in-band")
    assert record.warnings == ()


@pytest.mark.parametrize(
    "tsch",
    [*({"schedule": name} for name in ("minimal", "orchestra", "msf", "uplink")), {"slot_ms": 20}],
    ids=str,
)
def test_the_loop_closes_on_other_schedules(office, tsch):
    record = simulate(replace(office, tsch=TschSettings(**tsch), reading=ReadingSettings(start_s=900)))
    assert record.readings.ok.sum() == 230
    assert record.readings.delivered.sum() >= 225


def test_the_same_seed_gives_the_same_record(office):
    first, again, other = (simulate(replace(office, seed=seed, duration_s=720)) for seed in (3, 3, 4))
    assert np.array_equal(first.radio_us, again.radio_us)
    assert (first.details, first.timeline, first.schedule) == (again.details, again.timeline, again.schedule)
    assert not np.array_equal(first.radio_us, other.radio_us)


def test_the_air_and_not_the_schedule_decides(wired):
    # Hosts 1 and 2 each hear the other's carrier 4 dB below their own, and below the threshold.
    network = wired((0, 1, -72), (2, 3, -72), (0, 2, -76), (1, 3, -76))
    case = setup(network, [1, 2], control=ORACLE, scheduler="tagalong")
    assert lost(simulate(case)) == {"other_carriers": [10, 10]}
    assert lost(simulate(replace(case, scheduler="greedy"))) == {}
    assert lost(simulate(replace(case, carrier=CarrierSettings(margin_db=None)))) == {}


def test_reads_resume_within_five_periods_of_a_carriers_death(wired):
    case = setup(wired(*STAR), [2, 3, 4], duration_s=1500)
    case = replace(case, tsch=TschSettings(schedule="uplink"), scheduling=SchedulingSettings(costs={"1": 2}))
    assert simulate(replace(case, duration_s=660)).schedule.slots[0].carriers == ("2",)
    record = simulate(replace(case, events=(Event(at_s=730, action="die", node="2"),)))
    assert lost(record).keys() <= {"no_carrier", "late"}
    assert all(1 <= missed <= 4 for missed in record.readings.due - record.readings.delivered)
    assert record.details["control"]["nodes_out_of_step"] == ["2"]


@pytest.mark.parametrize("mode", ["oracle", "in-band"])
def test_a_rebooted_host_is_brought_back(wired, mode):
    events = [{"at_s": 700, "action": "die", "node": "3"}, {"at_s": 850, "action": "reboot", "node": "3"}]
    record = simulate(setup(wired(*STAR), [2, 3], 1800, events, control=ControlSettings(mode=mode)))
    assert lost(record)["host_down"] == [2, 0]
    assert record.readings.delivered[0] >= 14


@pytest.mark.parametrize(
    ("mode", "schedule", "missed"),
    [("oracle", "planned", 0), ("in-band", "uplink", 0), ("in-band", "planned", 1)],
)
def test_tags_are_added_moved_and_removed(wired, mode, schedule, missed):
    # A sleeping network hears of a change with the next beat, and takes it up with the one after.
    events = [
        {"at_s": 730, "action": "add-tag", "tag": "new", "node": "5"},
        {"at_s": 790, "action": "move-tag", "tag": "t0", "node": "4"},
        {"at_s": 910, "action": "remove-tag", "tag": "t1"},
    ]
    more = {"control": ControlSettings(mode=mode), "tsch": TschSettings(schedule=schedule)}
    record = simulate(setup(wired(*STAR), [2, 3], events=events, **more))
    assert (record.tags.ids, record.tags.hosts.tolist()) == (("t0", "t1", "new"), [3, 3, 4])
    assert record.readings.due.tolist() == [10, 6, 7]
    assert record.readings.delivered.tolist() == [10, 6, 7 - missed]


def test_each_lost_read_has_its_cause(wired):
    network = wired((0, 1), (0, 2), (0, 3, -80))
    jammer = Interferer(channels=(24,), power_dbm=-50, nodes=("3",))
    reading = {"harvest_uw": 1 / 12, "storage_uj": 10}  # an answer every 120 s
    record = simulate(
        setup(network, [1, 2, 3], 1200, reading=reading, control=ORACLE, interference=(jammer,))
    )
    causes = lost(record)
    assert (causes["interference"], causes["unreachable"]) == ([0, 10, 0], [0, 0, 10])
    assert causes["tag_uncharged"][0] in (5, 6)  # a read's slot wanders by a few within its period
    assert sum("10 of 30 readings were lost" in warning for warning in record.warnings) == 2


def test_retries_make_up_for_bursts_of_interference(wired):
    jammer = Interferer(channels=(24,), duty=0.3, power_dbm=-50)
    case = setup(wired((0, 1)), [1] * 20, control=ORACLE, interference=(jammer,))
    good = [
        simulate(replace(case, reading=ReadingSettings(retries=n))).readings.ok.sum() / 200 for n in (0, 3)
    ]
    assert good == pytest.approx([0.7**2, 1 - 0.51**4], abs=0.1)


def test_virtual_tags_report_the_carriers_strength(wired):
    values = Counter()

    def observe(transmission):
        body = getattr(transmission.frame.packet, "body", None)
        if isinstance(body, bytes) and wire.body_type(body) is wire.Batch:
            values.update(reading.value for reading in wire.parse(body).body.readings)

    record = simulate(
        setup(wired((0, 1, -67)), [1], reading={"virtual": True}, tracers=[SimpleNamespace(on_frame=observe)])
    )
    assert record.readings.virtual
    assert values == {-67: 10}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"reading": {"period_s": 0.5}, "tsch": TschSettings(schedule="uplink")},
            r"tags.period_s: 0.5 s has room for 5 slots .* needs 9; use at least 0.85 s",
        ),
        (
            {"events": [{"at_s": 1, "action": "move-tag", "tag": "x", "node": "1"}]},
            "events.0.tag: tag 'x' is not",
        ),
        (
            {"events": [{"at_s": 1, "action": "add-tag", "tag": "x", "node": "9"}]},
            "events.0.node: there is no node '9'",
        ),
        ({"scheduler": "best"}, "there is no scheduler 'best'"),
    ],
)
def test_what_cannot_work_is_refused_before_the_run(wired, change, message):
    with pytest.raises(InputError, match=message):
        preflight(setup(wired((0, 1)), [1] * 9, **change))


def test_a_run_without_a_whole_period_says_so(wired):
    record = simulate(setup(wired((0, 1)), [1], duration_s=630))
    assert record.readings.due.tolist() == [0]
    assert "No whole period" in record.warnings[0]


def test_a_world_without_a_controller_answers_on_both_paths(wired):
    world = World(setup(wired((0, 1)), [1], tsch=TschSettings(schedule="uplink")))
    hellos = {(wire.parse(data).node, port, serial) for port, serial, data in world.advance(60_000)}
    assert hellos == {(1, 1, False), (1, 1, True), (2, 1, False), (2, 2, True)}
    world.send(b"damaged")
    world.send(wire.emit(wire.Message(2, 1, 60_000, wire.SetPower(0))))
    world.send_serial(1, wire.emit(wire.Message(1, 1, 60_000, wire.Query(wire.WANT_RADIO_TIME, 0))))
    _, listening, status = (wire.parse(data) for _, _, data in world.advance(60_500))
    assert listening.body.by_cause_us[Cause.IDLE] > 0
    assert (status.node, status.body.obeyed) == (2, 60_000)


def test_the_loop_does_not_collapse_a_hundred_nodes_on_one_shared_cell(lattice):
    # At their full rate the hellos cause thousands of changes of parent, and no survey ends.
    network = lattice(10, 10)
    case = setup(network, range(100), 1260, reading={"start_s": 1200}, tsch=TschSettings(schedule="minimal"))
    record = simulate(case)
    assert record.details["rpl"]["parent_changes"] < 500
    assert record.readings.delivered.sum() >= 99


def test_a_dead_root_is_named_and_so_is_the_schedule_that_it_empties(wired):
    record = simulate(setup(wired(*STAR), [2, 3], 1500, [{"at_s": 900, "action": "die", "node": "1"}]))
    collapse, shrunken, losses = record.warnings
    assert "every root is dead" in collapse
    assert "leave out 2 of 2 tags that were read earlier" in shrunken
    assert "of 30 readings were lost" in losses


def test_a_tag_added_later_is_no_late_start_and_one_added_too_late_is_named(wired):
    events = [{"at_s": at_s, "action": "add-tag", "tag": str(at_s), "node": "2"} for at_s in (800, 9000)]
    record = simulate(setup(wired((0, 1)), [], events=events, tsch=TschSettings(schedule="uplink")))
    assert record.warnings == ("The add-tag event at 9000 s comes after the run's end.",)
