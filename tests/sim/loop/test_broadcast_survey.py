"""A large network's first survey, on networks that are small enough to test."""

import pytest

from tagloom.control import controller
from tagloom.control.cells import SlotLayout, drawn_turn
from tagloom.control.config import Config
from tagloom.control.controller.scout import Scout
from tagloom.control.node import Hop, Node, Route
from tagloom.control.node.hellos import FORGOTTEN_SLOTS
from tagloom.sim.loop.model import ModelRun
from tagloom.wire import control as wire

GRID = {"grid": {"columns": 10, "rows": 4}, "roots": [1]}
SURVEY = wire.Survey(7, 90_000, wire.SlotRange(11, 4, 7), 24, 641, 0, quiet_until=8000)


@pytest.fixture
def broadcast(monkeypatch):
    monkeypatch.setattr(controller, "BROADCAST_NODES", 2)


def joined(address, parent):
    node = Node(address, planned=True)
    node.join(100, parent)
    node.set_parent(parent, 100)
    return node


def sent_until(node, end_asn):
    while (asn := node.poll_at()) < end_asn:
        node.poll(asn)
    return [(route, data) for route, data in node.outbox if route is not Route.SERIAL]


def test_no_two_addresses_draw_the_same_turn():
    assert sorted(map(drawn_turn, range(2**16))) == list(range(2**16))


def test_a_node_that_overhears_a_survey_passes_it_on_and_says_no_hello():
    node = joined(5, parent=2)
    node.receive(wire.emit(wire.Message(wire.EVERYONE, 1, 100, SURVEY)), 100, sender=2)
    node.set_parent(3, 101)
    sent = [(route, wire.parse(data).body) for route, data in sent_until(node, 60_000)]
    assert sent == [(Route.NEIGHBOURS, SURVEY)] * 5


def test_a_node_that_overhears_a_survey_late_says_hello():
    node = joined(5, parent=2)
    node.receive(
        wire.emit(wire.Message(wire.EVERYONE, 1, 100, SURVEY._replace(quiet_until=99))), 100, sender=2
    )
    assert {route for route, _ in sent_until(node, 2200)} == {Route.NEIGHBOURS, Hop(2)}


def test_a_node_that_no_report_has_named_stops_probing_and_says_hello():
    node = joined(5, parent=2)
    node.receive(wire.emit(wire.Message(wire.EVERYONE, 1, 100, SURVEY._replace(end=10**6))), 100, sender=2)
    assert Hop(2) in {route for route, _ in sent_until(node, 100 + FORGOTTEN_SLOTS + 2048)}
    assert node.survey.end_asn <= 100 + FORGOTTEN_SLOTS + 1100  # a lap


def test_a_node_that_missed_the_broadcast_is_told_by_its_parent():
    parent, child = joined(2, parent=1), joined(5, parent=2)
    parent.receive(wire.emit(wire.Message(wire.EVERYONE, 1, 100, SURVEY)), 100, sender=1)
    ((_, hello),) = sent_until(child, 2200)
    parent.receive(hello, 2200, sender=5)
    ((route, answer),) = parent.outbox
    child.receive(answer, 2210, sender=2)
    assert (route, child.survey.survey.number) == (Hop(5), 7)


def test_a_faint_node_waits_for_a_better_way():
    class Ways(list):
        def overhear(self, listener, address, is_weak):
            self.append((listener, address, is_weak))

    def report(*links):
        return wire.Report(7, 0, 1, 0, 0, 0, 16, tuple(wire.Heard(*link) for link in links))

    ways = Ways()
    scout = Scout(ways, admit=lambda address: address < 9)
    assert scout.take_report(1, report((2, 120, 8), (3, 184, 2), (4, 186, 1), (9, 120, 8))) == [2]
    assert scout.take_report(2, report((3, 180, 6), (4, 184, 3))) == [3]
    assert (scout.take_faint(), scout.take_faint()) == ([4], [])
    assert ways == [(1, 2, False), (2, 3, True), (2, 4, True)]


@pytest.mark.parametrize("pdr", [0.9, 0.6])
def test_each_node_needs_little_more_than_a_query_and_a_table(run, broadcast, pdr):
    record = run(network=GRID, radio={"pdr": pdr}, tags={"start_s": 900})
    control = record.details["control"]
    assert record.readings.delivered.tolist() == [15] * 40
    assert (control["surveys"], control["schedules"]) == (1, 1)
    assert control["commands"] - control["timeouts"] < 3 * 40


@pytest.mark.parametrize("at_s", [60, 130, 145, 160, 178, 400])
def test_a_relay_that_is_switched_on_late_brings_its_subtree_in(small, linked, broadcast, at_s):
    """The gathering begins at 171 s, unless a hello has put it off."""
    events = [{"at_s": 0, "action": "die", "node": 5}, {"at_s": at_s, "action": "reboot", "node": 5}]
    sections = linked([(n, n + 1) for n in range(1, 10)], range(2, 11), pdr=0.9, start_s=1200)
    model = ModelRun(small(**sections, events=events), None)
    model.advance(1_800_000_000)
    assert model.finish().readings.delivered.tolist() == [10] * 9
    heard = model._driver.controller.topology.heard
    assert [sorted(heard[node]) for node in range(2, 10)] == [[node - 1, node + 1] for node in range(2, 10)]


@pytest.mark.parametrize(
    ("nodes", "power_dbm", "is_broadcast"),
    [(480, None, True), (479, None, False), (480, 0, True), (480, -5, False)],
)
def test_only_a_large_network_that_has_its_power_gets_a_broadcast(nodes, power_dbm, is_broadcast):
    config, root = Config(layout=SlotLayout(11, 4, 7, planned=True)), Node(1, planned=True, is_root=True)
    loop = controller.Controller(config, {}, {n: str(n) for n in range(1, nodes + 1)}, None)
    if power_dbm is not None:
        loop.set_power(power_dbm)
    root.join(0)
    for asn in range(1, 20):
        for _, data in loop.poll(asn):
            root.receive(data, asn)
        while root.outbox:
            loop.receive(root.outbox.pop(0)[1], asn)
    assert bool(root.survey.survey.quiet_until) == is_broadcast
