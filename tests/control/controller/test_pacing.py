import pytest

from tagloom.control.config import Config
from tagloom.control.controller.commands import BURST, GAP_SLOTS, CommandQueue
from tagloom.control.controller.node_state import NodeRecord
from tagloom.control.controller.pacing import RelayLoads, Throughput
from tagloom.control.settings import ControlSettings
from tagloom.wire import control as wire

ROOT, LEFT, RIGHT = 1, 2, 3
PATIENCE_SLOTS = 5000


class TwoBranches:
    """A courier to nodes that are one hop beyond `LEFT` if their address is even, or else beyond `RIGHT`."""

    room = 60

    def __init__(self):
        self.pace, self.sent = RelayLoads(), []

    def open_at(self, asn):
        return asn

    def next_route(self, node, asn):
        return [ROOT, (LEFT, RIGHT)[node.address % 2], node.address]

    def line_of(self, route):
        return route[0]

    def send(self, node, body, asn):
        self.sent.append(node.address)
        self.pace.hold(self.next_route(node, asn), 1, 3, asn, asn + 1000)
        return PATIENCE_SLOTS

    def answered(self, node):
        self.pace.release(node.address)


@pytest.fixture
def queue():
    """Nodes 10, 12, ...

    28 wait before 11. Four frames are 4/10 of a relay's budget, and 4/20 of the root's.
    """
    courier = TwoBranches()
    commands = CommandQueue(Config(), courier)
    nodes = {address: NodeRecord(address, str(address)) for address in [*range(10, 30, 2), 11]}
    for node in nodes.values():
        commands.wake(node)

    def serve(asn):
        before = len(courier.sent)
        for slot in range(asn, asn + 20 * GAP_SLOTS):
            commands.serve(slot, lambda node, _: None if node.address in courier.sent else wire.Query(1, 0))
        return courier.sent[before:]

    return commands, nodes, serve


def test_a_full_relay_holds_up_no_other_branch(queue):
    _, _, serve = queue
    assert serve(100) == [10, 12, 14, 11]


def test_an_answer_makes_room_for_the_next_in_line(queue):
    commands, nodes, serve = queue
    serve(100)
    commands.answered(nodes[12], 200)
    assert serve(200) == [16]


def test_a_lost_command_makes_room_long_before_it_is_given_up(queue):
    commands, _, serve = queue
    serve(100)
    assert commands.poll_at(200) == 1100
    assert serve(1100) == [16, 18, 20]
    assert commands.expired(1200) == []


def test_a_relay_that_gets_room_while_the_window_is_full_is_not_forgotten():
    courier = TwoBranches()
    commands = CommandQueue(Config(control=ControlSettings(window=BURST + 1)), courier)
    nodes = [NodeRecord(address, str(address)) for address in range(10, 30)]
    for node in nodes:
        commands.wake(node)
    for asn in range(100, 3000):
        if asn > 1500 and asn % 100 == 0:  # long after the relays' loads have run out
            for node in filter(commands.question, nodes):
                commands.answered(node, asn)
        commands.serve(asn, lambda node, _: None if node.address in courier.sent else wire.Query(1, 0))
    assert sorted(courier.sent) == list(range(10, 30))
    assert not commands.busy


def test_a_few_slow_answers_do_not_put_off_the_tables_of_a_large_network():
    throughput = Throughput()
    for asn in range(6000):  # one a slot, for a whole stretch
        throughput.note_answer(1.0, 2, asn)
    for asn in range(6000, 26_000, 200):
        throughput.note_answer(1 / 200, 2, asn)
    assert throughput.slots_for(10_000) == 6000 + 3 * 10_000 / (0.8 * 2)  # three frames for each
    assert throughput.slots_for(10) == pytest.approx(1.5 * 10 * 200, rel=0.3)
