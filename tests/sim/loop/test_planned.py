"""The sleeping network, closed, on a few nodes."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from tagloom.common.errors import InputError
from tagloom.control.cells import survey_lap
from tagloom.control.node import Node, Route
from tagloom.control.node.bearings import Bearings
from tagloom.control.node.hellos import PLANNED_HELLO_SLOTS
from tagloom.control.record import RX, TX, Cause, Standing
from tagloom.sim.loop.model import ModelRun
from tagloom.sim.rpl.forming import Forming
from tagloom.sim.rpl.neighbours import Neighbour
from tagloom.sim.run import simulate
from tagloom.sim.settings import Event
from tagloom.study.run import run as run_scenario
from tagloom.wire import control as wire
from tagloom.wire.control import Timetable
from tagloom.wire.pcap import PcapWriter

LINE = {"grid": {"columns": 4, "rows": 1, "pitch_m": 40}, "roots": [1]}


def missed(record):
    return record.readings.due - record.readings.delivered


def with_event(setup, **event):
    return replace(setup, events=(Event(**event),))


def busiest_relay(record):
    parents = Counter(parent for parent in record.parents.tolist() if parent > 0)
    return parents.most_common(1)[0][0]


def delivered_after(record, time_s):
    timeline = {name: np.array(column) for name, column in record.timeline.items()}
    return timeline["readings_delivered"][timeline["time_s"] > time_s].sum()


@pytest.mark.parametrize("mode", ["in-band", "oracle"])
@pytest.mark.parametrize("drift_ppm", [2, 10])
def test_every_reading_arrives_while_the_radios_sleep(run, mode, drift_ppm):
    record = run(radio={"pdr": 0.9}, control={"mode": mode}, tsch={"drift_ppm": drift_ppm})
    assert record.readings.delivered.tolist() == [20] * 9
    duty = record.steady_radio_us[1:].sum(axis=(1, 2)) / record.steady_s / 1e6
    assert duty.max() < 0.005  # under `uplink`, listening in the shared cell alone takes 1.3%
    assert record.warnings == ()


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("trouble", ["carrier dies", "relay dies", "uplink fades", "carrier's link fades"])
def test_no_living_hosts_tag_loses_more_than_five_periods(small, trouble, seed):
    setup = small(seed=seed, radio={"pdr": 0.9}, network={"grid": {"columns": 4, "rows": 3}, "roots": [1]})
    before, ids = simulate(replace(setup, duration_s=720)), setup.network.ids
    reads = [read for slot in before.schedule.slots for read in slot.reads if read.carrier != "1"]
    ((carrier, _),), relay = Counter(read.carrier for read in reads).most_common(1), busiest_relay(before)
    fade = {"action": "fade", "loss_db": 100}
    event = {
        "carrier dies": {"action": "die", "node": carrier},
        "relay dies": {"action": "die", "node": ids[relay]},
        "uplink fades": fade | {"node": ids[relay], "peer": ids[before.parents[relay]]},
        "carrier's link fades": fade | {"node": reads[0].carrier, "peer": reads[0].host},
    }[trouble]
    record = simulate(with_event(setup, at_s=700 + 17 * seed, **event))
    living = [record.standings[host] is not Standing.DEAD for host in record.tags.hosts]
    assert missed(record)[living].max() <= 5
    assert record.details["control"]["schedules"] > before.details["control"]["schedules"]


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("node", [2, 5])
def test_a_node_that_is_switched_on_among_sleepers_is_read_within_15_minutes(run, linked, node, seed):
    events = [{"at_s": 0, "action": "die", "node": node}, {"at_s": 1200, "action": "reboot", "node": node}]
    sections = linked([(1, 2), (1, 3), (2, 4), (3, 4), (4, 5)], [node, 3, 4])
    newcomer, *others = missed(run(**sections, seed=seed, duration_s=2400, events=events))
    assert 10 <= newcomer <= 10 + 15
    assert others == [0, 0]


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("drift_ppm", [0, 10])
def test_every_tag_is_read_within_15_minutes_of_the_roots_return(run, drift_ppm, seed):
    events = [{"at_s": 900, "action": "die", "node": 1}, {"at_s": 1200, "action": "reboot", "node": 1}]
    record = run(seed=seed, duration_s=3000, radio={"pdr": 0.9}, tsch={"drift_ppm": drift_ppm}, events=events)
    assert delivered_after(record, 2100) == 9 * 15
    assert set(record.standings) == {Standing.JOINED}


def test_orphans_leave_and_scan_and_stop_emitting(small):
    setup = with_event(small(network=LINE), at_s=900, action="die", node="1")
    early, late = (simulate(replace(setup, duration_s=end_s)) for end_s in (1500, 1800))
    assert late.standings == (Standing.DEAD, *[Standing.SCANNING] * 3)
    spent_us = (late.radio_us - early.radio_us)[1:]
    assert spent_us[:, Cause.SCANNING, RX] == pytest.approx(300e6, rel=0.01)
    assert not spent_us[:, :, TX].any()


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_subtree_that_may_have_lost_the_time_leaves_as_one_and_comes_back_as_one(linked, seed):
    events = [{"at_s": 900, "action": "die", "node": 3}, {"at_s": 1020, "action": "reboot", "node": 3}]
    scenario = linked([(n, n + 1) for n in range(1, 12)], range(4, 13), pdr=0.9, start_s=600)
    scenario |= {"seed": seed, "duration_s": 1500, "tsch": {"drift_ppm": 20}, "events": events}
    result = run_scenario(scenario | {"scheduler": "greedy"})
    left_s, joined_s = (
        result.events.query(f"event == '{name}' and time_s > 900 and node != '3'")["time_s"]
        for name in ("leave", "sync")
    )
    assert len(left_s) == len(joined_s) == 9
    assert left_s.max() < 900 + 110  # 90 s, and up to two gaps of 10 s between beats
    assert joined_s.max() - joined_s.min() < 90
    later = result.readings.query(f"{joined_s.max() + 120} <= period_start_s < 1440")
    assert set(later["outcome"]) == {"delivered"}


def test_reads_feel_the_clock_error_between_host_and_carrier(run):
    # A guard time this long keeps the network together while its clocks part by more than a request allows.
    def clock_errors(drift_ppm):
        tsch = {"schedule": "minimal", "drift_ppm": drift_ppm, "guard_us": 4000}
        return run(tsch=tsch, control={"mode": "oracle"}).readings.lost.get("clock_error", np.zeros(1)).sum()

    assert clock_errors(0) == 0 < clock_errors(120)


@pytest.mark.parametrize("direction", ["up", "down"])
def test_the_nodes_own_packets_flow_beside_the_readings(run, direction):
    record = run(radio={"pdr": 0.9}, traffic={"period_s": 30, "start_s": 600, "direction": direction})
    assert record.packets.generated == 8 * 40
    assert record.packets.delivered + record.packets.in_flight >= 0.99 * 320
    assert record.packets.in_flight <= 8
    assert missed(record).sum() == 0


def test_broadcasts_are_refused_since_sleepers_would_miss_them(small):
    with pytest.raises(InputError, match="hear no broadcasts"):
        small(traffic={"direction": "broadcast"})


def test_a_capture_holds_every_frame_and_decodes(small, tshark, tmp_path):
    with (path := tmp_path / "planned.pcap").open("wb") as file:
        record = simulate(small(network=LINE, duration_s=780), capture=PcapWriter(file).write)
    rows = tshark(path, "wpan.frame_type", "udp.payload")
    assert sum(int(kind, 0) != 2 for kind, _ in rows) == record.transmissions
    kinds = Counter(int(payload[:2], 16) & 31 for _, payload in rows if payload)
    assert kinds.keys() >= {8, 22, 31}  # beats, batches and relays


@pytest.mark.parametrize("action", ["die", "reboot"])
def test_an_oracle_plans_around_a_relay(small, action):
    setup = small(control={"mode": "oracle"}, network={"grid": {"columns": 4, "rows": 3}, "roots": [1]})
    relay = busiest_relay(simulate(replace(setup, duration_s=720)))
    record = simulate(with_event(setup, at_s=730, action=action, node=setup.network.ids[relay]))
    assert missed(record)[record.tags.hosts != relay].max() <= 5


def test_a_commanded_node_keeps_its_time_source_when_rpl_takes_another_parent():
    bearings = Bearings(is_root=False)
    bearings.join(guide=4, asn=0)
    bearings.set_rpl_parent(5, asn=10)
    assert bearings.steering(10).time_source == 5
    bearings.hear_command(sender=6, asn=20)
    bearings.set_rpl_parent(7, asn=50_000)  # which may be its own descendant
    assert (bearings.steering(50_000).time_source, bearings.steering(50_000).keeps_alive) == (6, True)


@pytest.mark.parametrize("seed", [1, 2])
def test_a_deep_lossy_line_takes_its_first_tables_without_a_false_alarm(run, linked, seed):
    sections = linked([(n, n + 1) for n in range(1, 16)], range(2, 17), pdr=0.6, start_s=900)
    record = run(**sections, seed=seed, duration_s=1200, tsch={"drift_ppm": 10})
    control = record.details["control"]
    assert (control["schedules"], control["links_struck"], missed(record).sum()) == (1, 0, 0)


def test_a_node_is_sent_to_in_three_slots_only_while_it_listens_in_three():
    parent, child = Bearings(is_root=False), Bearings(is_root=False)
    for bearings, above in ((parent, 1), (child, 2)):
        bearings.timetable = Timetable(1, 1, 0, above, 0, 0, 0, 8, ())
        bearings.hear_news(awake_until=6000, asn=0)
    assert not (parent.steering(1).brisk)
    assert not (child.steering(1).brisk)
    parent.hear_command(1, 100)
    child.hear_command(2, 150)
    parent.hear_answer(3, 200)
    assert (parent.steering(200).brisk_neighbours, child.steering(200).brisk_neighbours) == ((1, 3), (2, 0))
    for asn in range(200, 7000, 10):
        assert parent.steering(asn).brisk or 2 not in child.steering(asn).brisk_neighbours
        assert child.steering(asn).brisk or 3 not in parent.steering(asn).brisk_neighbours
    assert not parent.steering(7000).brisk


def test_a_forming_node_tells_the_controller_of_a_new_parent():
    node = Node(5, planned=True)
    node.join(0, 2)
    node.set_parent(2, 10)
    node.receive(wire.relayed(wire.emit(wire.Message(5, 1, 20, wire.Query(1, 0))), 0, (5,)), 20, sender=2)
    node.set_parent(3, 30)
    node.outbox.clear()
    node.poll(30 + PLANNED_HELLO_SLOTS)
    assert [wire.parse(data).body.parent for route, data in node.outbox if route is Route.SERIAL] == [3]


def test_a_node_on_a_loop_leaves_and_then_sends_no_beacons_until_a_command_comes():
    node = Node(5, planned=True)
    node.join(0, 2)
    node.set_parent(2, 10)
    assert node.steering().beacon_s
    node.receive(wire.relayed(wire.emit(wire.Message(9, 0, 20, wire.Probe(1))), hops=64), 40_000, sender=3)
    node.poll(40_000)
    assert node.must_leave
    node.leave()
    node.join(41_000, 3)
    node.set_parent(3, 41_010)
    assert not node.steering().beacon_s
    node.receive(
        wire.relayed(wire.emit(wire.Message(5, 1, 42_000, wire.Query(1, 0))), 0, (5,)), 42_000, sender=3
    )
    assert node.steering().beacon_s


@pytest.mark.parametrize(
    ("rssi_dbm", "etx", "hops"), [(-60, 1, 1), (-76, 7, 1), (-80, 2, 3), (-60, 9.5, 3.5), (-95, 20, 11)]
)
def test_a_forming_network_counts_hops_but_for_weak_and_failing_links(rssi_dbm, etx, hops):
    assert Forming().link_cost(None, Neighbour(1, etx, rssi_dbm)) == 128 * hops


def test_regular_surveys_go_on_after_the_root_has_restarted(run):
    events = [{"at_s": 700, "action": "reboot", "node": 1}]
    record = run(duration_s=2400, control={"survey_period_s": 600}, events=events)
    assert record.details["control"]["surveys"] >= 2  # at 1,300 s and 1,900 s


@pytest.mark.parametrize("at_s", [724, 724.3, 724.6, 724.9])
def test_a_root_that_dies_while_it_gathers_takes_no_more_frames_with_or_without_a_capture(
    small, tmp_path, at_s
):
    setup = with_event(small(duration_s=760, control={"mode": "oracle"}), at_s=at_s, action="die", node="1")
    with (tmp_path / "air.pcap").open("wb") as file:
        captured = simulate(setup, capture=PcapWriter(file).write)
    plain = simulate(setup)
    assert plain.details["tsch"] == captured.details["tsch"]
    assert plain.radio_us == pytest.approx(captured.radio_us)


@pytest.mark.parametrize("nodes", [None, [5, 6]])
def test_reads_resume_after_two_minutes_of_interference(run, nodes):
    jam = {"channels": [24, 25, 26], "power_dbm": -40, "start_s": 700, "stop_s": 900, "nodes": nodes}
    record = run(interference=[jam])
    assert missed(record).max() >= 3
    assert delivered_after(record, 1200) == 9 * 10


def test_a_tag_is_read_again_when_its_only_carriers_link_comes_back(run, linked):
    sections = linked([(1, 2, -85), (1, 3), (3, 2)], [2, 3])
    fade = {"action": "fade", "node": 2, "peer": 3}
    events = [fade | {"at_s": 700, "loss_db": 30}, fade | {"at_s": 1500, "loss_db": 0}]
    record = run(**sections, duration_s=3600, events=events)
    assert missed(record)[0] >= 13
    assert delivered_after(record, 3000) == 2 * 10


def test_the_repair_after_a_lone_death_is_not_charged_as_steady_power(small):
    setup = small(duration_s=3600)
    quiet, struck = (simulate(one) for one in (setup, with_event(setup, at_s=2000, action="die", node="5")))
    assert (quiet.steady_s, struck.steady_s) == (1800, 1200)
    idle_us = [record.steady_radio_us[1:, Cause.IDLE].sum() / record.steady_s for record in (quiet, struck)]
    assert idle_us[1] < 1.2 * idle_us[0]


def test_a_first_survey_in_interference_is_made_again(run):
    record = run(interference=[{"channels": [24], "power_dbm": -40, "stop_s": 250}])
    assert delivered_after(record, 900) == 9 * 15


def test_surveys_that_are_rarer_than_a_short_run_count_as_in_a_long_one(run):
    def steady_us_per_s(duration_s, **control):
        record = run(duration_s=duration_s, network={"grid": {"columns": 2, "rows": 2}}, control=control)
        return record.steady_radio_us[1:].sum() / record.steady_s

    long = steady_us_per_s(14_400, survey_period_s=3600)  # its steady state holds two surveys
    assert steady_us_per_s(1800) < 0.7 * long
    assert steady_us_per_s(1800, survey_period_s=3600) == pytest.approx(long, rel=0.1)
    assert steady_us_per_s(4800, survey_period_s=3600) == pytest.approx(long, rel=0.1)


def test_a_node_that_leaves_before_its_neighbours_probe_is_surveyed_again(small):
    setup = small()
    run, leaver = ModelRun(setup, None), int(setup.tags.hosts.max())
    node = run._world.nodes[leaver]
    while not (node.survey and survey_lap(node.survey.survey, run.mesh.asn) >= node.survey.first_lap + 2):
        run.advance(run.mesh.env.now + 100_000)
    node.poll(run.mesh.asn)
    run.mesh.stack.desynchronise(leaver)
    # As if only one neighbour had been told so far, which is too far away to be its carrier.
    node.survey._heard, node.survey._worths = {}, []
    for hopped in (False, True):
        node.hear(1, -85, hopped)
    run.advance(1_800_000_000)
    assert missed(run.finish()).tolist() == [0] * 9


def test_the_periods_before_the_first_plan_make_nobody_send_a_reading_twice(run):
    record = run(tags={"start_s": 0}, duration_s=600)
    assert 0 < record.readings.delivered.min() < 10
    assert record.details["control"]["repeated_readings"] == 0


def test_a_repair_that_moves_most_reads_keeps_none_waiting_and_blames_no_link(run):
    record = run(
        seed=2,
        duration_s=1320,
        network={"grid": {"columns": 10, "rows": 6, "pitch_m": 8}},
        radio={"model": "log-distance", "rssi_at_1m_dbm": -40, "exponent": 3.2, "shadowing_db": 3},
        tags={"per_node": 6},
        events=[{"at_s": 910 + 70 * (n // 20), "action": "die", "node": n} for n in range(3, 60, 5)],
    )
    assert "not_installed" not in record.readings.lost
    assert record.details["control"]["links_banned"] == 0
