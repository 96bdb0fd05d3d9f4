from collections import Counter

import pytest

from tagloom.common.errors import InputError
from tagloom.control.node import Node
from tagloom.control.record import TX, Cause
from tagloom.scheduler import check, solve
from tagloom.wire import control as wire

ALL = set(range(12))


def test_learns_the_links_and_reads_every_tag_in_every_period(bench):
    b = bench().run(205)
    controller = b.controller
    assert {
        (s, d): dbm for d, links in controller.topology.heard.items() for s, dbm in links.items()
    } == b.links
    assert check(controller.problem, controller.schedule) == []
    readings = controller.readings(b.asn)
    assert readings.due.tolist() == readings.delivered.tolist() == [10] * 12
    assert controller.settled
    assert controller.store.duplicates == 0


def test_same_inputs_give_the_same_commands(bench):
    assert bench(trouble=0.1).run(150).commands == bench(trouble=0.1).run(150).commands


@pytest.mark.parametrize("seed", range(4))
def test_changes_under_loss_and_reboots_spoil_no_read_and_count_none_twice(bench, seed):
    b = bench(8, tags=3, trouble=0.15, seed=seed, control={"lease_s": 80, "tries": 12}).run(130)
    for _ in range(10):
        b.controller.set_tags({b.random.choice(list(b.hosts)): f"n{b.random.choice(list(b.nodes))}"})
        b.run(b.random.choice([1, 2, 15]))
        if b.random.random() < 0.4:
            b.reboot(b.random.choice(list(b.nodes)))
        b.cut = {b.random.choice(list(b.nodes))}
    b.cut, b.trouble = set(), 0
    b.run(200)
    assert b.spoiled == 0
    assert b.tags_read() == set(range(24))
    assert {b.controller.state(address) for address in b.nodes} == {"in step"}
    counted = Counter((tag, period) for tag, period, value, *_ in b.stored if value is not None)
    assert set(counted.values()) == {1}
    assert set(counted) <= b.good


def test_a_node_that_is_cut_off_stops_within_its_lease(bench):
    b = bench(control={"lease_s": 60}).run(150)
    carrier = b.emitted[-1][0]
    b.cut = {carrier}
    b.run(200)
    assert 15_000 < max(asn for address, asn in b.emitted if address == carrier) < 15_000 + 6_000
    assert b.controller.state(carrier) == "down"
    assert b.spoiled == 0
    b.cut = set()
    assert b.run(200).tags_read() == ALL


def test_renewals_keep_cells_running_with_no_further_push(bench):
    b = bench(control={"lease_s": 40}).run(110)
    pushes = len(b.sent(wire.Commit))
    assert b.run(200).tags_read() == ALL
    assert len(b.sent(wire.Commit)) == pushes


def test_a_restart_in_the_same_epoch_adopts_the_tables_by_digest(bench):
    b = bench().run(150)
    b.commands.clear()
    b.restart(1)
    assert b.run(100).tags_read() == ALL
    assert b.controller.settled
    assert not b.sent(wire.Commit)


@pytest.mark.parametrize("epoch", [3, 9])
def test_unknown_tables_are_removed_before_new_ones_start(bench, epoch):
    b = bench()
    b.restart(5)
    b.run(150)
    b.hosts = dict(list(b.hosts.items())[3:])
    b.restart(epoch)
    assert b.run(150).tags_read() == set(range(9))
    assert b.controller.epoch == max(epoch, 6)
    assert b.spoiled == 0


def test_a_long_table_is_staged_and_a_node_is_given_no_more_than_it_holds(bench):
    b = bench(2, tags=30)
    b.solve = lambda problem, previous: solve(problem, "greedy")
    b.nodes[10] = Node(10, max_cells=40)
    b.nodes[10].join(0)
    b.restart(1)
    b.run(130)
    assert b.sent(wire.Stage)
    assert len(b.nodes[10].active.cells) == 40
    assert len(b.tags_read()) == 40
    assert len(b.controller.schedule.unreachable) == 20


def test_trickle_dissemination_floods_the_tables(bench):
    b = bench(control={"dissemination": "trickle"}).run(130)
    assert all(message.flood for message in b.sent(wire.Commit))
    assert b.tags_read() == ALL


def test_a_link_that_fails_between_surveys_is_replaced(bench):
    b = bench(3, tags=0)
    b.hosts = {"t": "n20"}
    b.restart(1)
    b.run(130)
    del b.links[b.emitted[-1][0], 20]
    assert b.run(10).tags_read() == set()
    assert b.run(50).tags_read() == {0}
    assert b.controller.details()["surveys"] == 1


def test_periods_shorter_than_a_flood_are_acknowledged_several_at_once(bench):
    b = bench(3, tags=1, reading={"period_s": 0.8}).run(200)
    assert len(b.sent(wire.Ack)) < 125 / 3
    assert b.controller.store.duplicates == 0
    assert all(len(node.buffer.readings) < 20 for node in b.nodes.values())


def test_paused_periods_are_neither_read_nor_due(bench):
    b = bench(reading={"pause_periods": 2}).run(175)
    assert {period for _, period in b.good} == {0, 1, 4, 5}
    assert b.controller.readings(b.asn).due.tolist() == [4] * 12


def test_survey_only_pushes_nothing_and_reports_each_survey(bench):
    b, surveys = bench(survey_only=True, control={"survey_period_s": 60}), []
    b.controller.on_survey = lambda asn, reports: surveys.append(reports)
    b.run(180)
    assert len(surveys) == 3
    assert surveys[-1][20] == {10: -60, 30: -60}
    assert not b.sent(wire.Commit)


def test_power_and_radio_time_are_read_back(bench):
    b = bench(trouble=0.2).run(60)
    b.nodes[20].meter.radio_us = lambda: [[2**40] + [0] * 7, [0] * 8]
    heard, receive = [], b.controller.receive
    b.controller.receive = lambda data, asn: (heard.append(wire.parse(data)), receive(data, asn))
    b.controller.set_power(30)
    b.controller.ask_radio_time()
    b.run(180)
    assert {node.status.power_dbm for node in b.controller.nodes.values()} == {7}
    times = {(m.node, m.body.direction): m.body for m in heard if isinstance(m.body, wire.RadioTime)}
    assert len(times) == 2 * len(b.nodes)
    assert times[20, TX].by_cause_us[Cause.CARRIER] == 2**40


def test_stop_empties_every_table(bench):
    b = bench().run(120)
    b.controller.stop()
    b.run(5)
    assert b.controller.settled
    assert not any(node.active for node in b.nodes.values())


def test_a_silent_node_holds_nobody_up(bench):
    b = bench()
    b.cut = {60}
    assert b.run(130).tags_read() == set(range(10))
    assert b.controller.details()["nodes_out_of_step"] == ["n60"]
    assert b.controller.readings(b.asn).lost["unreachable"].tolist() == [0] * 10 + [3, 3]


def test_a_schedule_longer_than_its_period_is_refused(bench):
    with pytest.raises(InputError, match=r"tags.period_s: 0.2 s has room for 2 .* use at least 0.\d+ s"):
        bench(reading={"period_s": 0.2}).run(100)


def test_garbage_and_strangers_are_counted(bench):
    controller, stranger = bench().controller, Node(999)
    stranger.join(0)
    stranger.poll(stranger.poll_at())
    controller.receive(b"junk", 5)
    controller.receive(stranger.outbox[0][1], 5)
    assert controller.details()["messages_dropped"] == 2
    assert not controller.nodes


def test_reads_under_an_old_table_do_not_vouch_for_a_dead_carrier(bench):
    # The read is moved to a dead carrier, but no new table takes effect, so the old carrier still serves it.
    rig = bench(size=3, tags=0, reading={"period_s": 5})
    rig.controller.set_tags({"t": "n20"})
    rig.run(200)
    (old,) = rig.controller.schedule.slots[0].carriers
    dead = 10 if old == "n30" else 30
    rig.cut = {dead}
    for node in rig.nodes.values():
        node.install = lambda table: None
    rig.controller.topology.ban(int(old[1:]), 20, has_worked=True)
    rig.controller._solve = lambda problem, previous: solve(problem, "greedy")
    rig.controller.set_tags({})
    rig.run(60)
    assert rig.controller.state(dead) == "down"


def test_a_latecomer_that_names_no_neighbour_is_surveyed_with_everybody(bench):
    b = bench(5)
    b.cut = {30}
    b.run(150)
    b.cut = set()
    b.reboot(30)
    b.run(150)
    heard = b.controller.topology.heard
    assert (set(heard[20]), set(heard[30]), set(heard[40])) == ({10, 30}, {20, 40}, {30, 50})
    assert b.spoiled == 0
