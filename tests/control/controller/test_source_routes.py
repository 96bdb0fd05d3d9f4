import pytest

from tagloom.control.controller.planned import PlannedNetwork
from tagloom.control.controller.source_routes import source_routed
from tagloom.control.node import Hop, Node, Route
from tagloom.wire import control as wire

SHORTEST, LONGEST = wire.SetPower(3), wire.Stage(1, 0, bytes(PlannedNetwork.room - 4))


def line(hops):
    """Addresses in no order, from the root on."""
    nodes = {1000 + 37 * n % 101: None for n in range(hops + 1)}
    for address in nodes:
        nodes[address] = Node(address, planned=True, is_root=address == 1000)
        nodes[address].join(0)
    return nodes


def carry(nodes, frames):
    """Hand `frames` to the root, pass on what follows in order, and return what comes out at the root."""
    queue, answers = [(0, 1000, data) for data in frames], []
    for sender, address, data in queue:
        assert len(data) <= wire.MAX_BYTES
        node = nodes[address]
        node.receive(data, 100, sender=sender)
        queue += [(address, to.address, sent) for to, sent in node.outbox if isinstance(to, Hop)]
        answers += [wire.parse(sent) for to, sent in node.outbox if to is Route.CONTROLLER]
        node.outbox.clear()
    return answers


def routed(route, body):
    return source_routed(body, tuple(route), epoch=1, stamp=50)


@pytest.mark.parametrize("body", [SHORTEST, LONGEST], ids=["shortest", "longest"])
def test_a_command_reaches_its_node_alone_and_is_answered_over_up_to_60_hops(body):
    for hops in range(61):
        nodes = line(hops)
        (answer,) = carry(nodes, routed(list(nodes), body))
        assert (answer.node, answer.body.obeyed) == (list(nodes)[-1], 50)
        assert (answer.body.power_dbm, answer.body.staged) == (
            (3, 0) if body is SHORTEST else (0, len(body.part))
        )


def test_a_table_shares_its_frames_with_the_route():
    # A frame has 76 bytes for these: 2 an address, 4 of a lead and 12 of a commit. The last frame names the
    # target alone, and so takes 62 of the table's 100. The other 38 fit beside 17 addresses, or behind 38.
    commit = wire.Commit(1, 0, 0, 0, bytes(100))
    frames = [len(routed(range(1, size + 1), commit)) for size in (1, 4, 17, 18, 38, 39, 61)]
    assert frames == [2, 2, 2, 3, 3, 3, 4]
    assert [len(routed(range(1, size + 1), SHORTEST)) for size in (1, 37, 38)] == [1, 1, 2]


def test_a_command_whose_route_was_lost_on_the_way_goes_nowhere():
    nodes = line(10)
    assert carry(nodes, routed(list(nodes), LONGEST)[1:]) == []


def test_the_answer_says_where_to_go_on_after_a_lost_lead():
    nodes = line(10)
    first, _, last = routed(list(nodes), LONGEST)
    (answer,) = carry(nodes, [first, last])
    assert answer.body.staged == 76 - 2 * 11 - 4


def test_a_late_lead_changes_nothing():
    nodes = line(3)
    frames = routed(list(nodes), LONGEST)
    carry(nodes, frames)
    assert carry(nodes, frames[:1]) == []
    (answer,) = carry(nodes, routed(list(nodes), wire.Query(wire.WANT_STATUS, 0)))
    assert answer.body.staged == len(LONGEST.part)


def test_routes_to_several_nodes_are_remembered_side_by_side():
    nodes = line(20)
    addresses = list(nodes)
    commands = [routed(addresses[:size], LONGEST) for size in range(14, 22)]
    frames = [own[0] for own in commands] + [frame for own in commands for frame in own[1:]]
    assert {answer.node for answer in carry(nodes, frames)} == set(addresses[13:])
