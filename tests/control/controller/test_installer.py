"""What the controller holds possible of a node's tables, against what a real node does under loss."""

from random import Random

import pytest

from tagloom.control.config import Config
from tagloom.control.controller.installer import Installer
from tagloom.control.controller.node_state import NodeRecord
from tagloom.control.controller.outbox import Outbox
from tagloom.control.node import Node
from tagloom.control.settings import ControlSettings
from tagloom.wire import control as wire

LEASE_SLOTS, ROOM, ADDRESS = 6000, 53, 7


class Pair:
    """An installer and its one node. The caller decides which messages arrive, and when."""

    def __init__(self, lead_slots=300, lease_s=60):
        self.config = Config(control=ControlSettings(lease_s=lease_s))
        self.record, self.asn, self.stamp = NodeRecord(ADDRESS, "n"), 100, 0
        self.installer = Installer(
            self.config,
            {ADDRESS: self.record},
            Outbox(1),
            ROOM,
            lambda node: None,
            lambda _, asn: asn + lead_slots,
        )
        self.reboot()
        self.up(self.down(wire.emit(wire.Message(ADDRESS, 1, 0, wire.Query(wire.WANT_STATUS, 0))))[0])

    def reboot(self):
        self.node = Node(ADDRESS)
        self.node.join(self.asn)

    def assign(self, tags):
        slots = [{99: frozenset({(ADDRESS, tag)})} for tag in tags]
        self.installer.follow(self.config.plan(1), 500, slots, {}, self.asn)

    def command(self):
        self.stamp = max(self.asn, self.stamp + 1, self.record.status.obeyed + 1)
        body = self.installer.command(self.record, self.stamp, self.asn)
        return body and wire.emit(wire.Message(ADDRESS, 1, self.stamp, body))

    def renewal(self):
        body = wire.Renew(*self.installer.renew_all(self.asn, wire.BITMAP_BYTES))
        return wire.emit(wire.Message(wire.EVERYONE, 1, self.asn, body))

    def down(self, data):
        self.node.receive(data, self.asn)
        return self.sent()

    def sent(self):
        messages = [wire.parse(data) for _, data in self.node.outbox]
        self.node.outbox.clear()
        return messages

    def up(self, message):
        if self.record.take_status(message.body, message.stamp):
            self.installer.take_status(self.record, message.body, self.asn)

    def settle(self):
        while data := self.command():
            self.asn += 1
            self.up(self.down(data)[0])
        return self

    @property
    def in_step(self):
        return self.installer.in_step(self.record, self.asn)


@pytest.mark.parametrize("seed", range(30))
def test_whatever_a_node_runs_or_will_run_is_held_possible(seed):
    random = Random(seed)
    pair, under_way, ran = Pair(random.choice([0, 300, 3000])), [], set()
    for _ in range(800):
        pair.asn += random.choice([1, 1, 10, 100, 400])
        draw = random.random()
        if draw < 0.05:
            pair.assign(random.choice([[], [0], [1], [0, 1], range(20), range(1, 21)]))
        elif draw < 0.06:
            pair.reboot()
        elif draw < 0.12:
            under_way.append(pair.renewal())
        elif draw < 0.4 and (data := pair.command()):
            under_way.append(data)
        elif under_way:
            at = random.randrange(len(under_way)) if random.random() < 0.3 else -1
            message = under_way[at] if random.random() < 0.2 else under_way.pop(at)
            if random.random() < 0.8:
                under_way += pair.down(message) if isinstance(message, bytes) else pair.up(message) or []
        pair.node.poll(pair.asn)
        under_way += pair.sent()[:1]
        tables = [t for t in (pair.node.active, pair.node.pending) if t and t.digest and t.lease > pair.asn]
        assert {table.digest for table in tables} <= pair.record.table.possible(pair.asn)
        assert {cell for table in tables for cell in table.cells} <= set(
            pair.record.table.live_cells(pair.installer.attempts, pair.asn)
        )
        ran |= {table.digest for table in tables}
    assert len(ran) >= 3


@pytest.fixture
def pair():
    pair = Pair(lead_slots=0)
    pair.assign([0])
    return pair.settle()


def test_a_table_counts_as_installed_only_once_the_node_says_so():
    pair = Pair()
    pair.assign([0])
    (status,) = pair.down(pair.command())
    assert not pair.in_step
    pair.up(status)
    assert pair.in_step


def test_a_node_that_may_run_an_old_table_is_left_out_of_the_renewal(pair):
    lease = pair.node.active.lease
    pair.asn += 1000
    pair.assign([1])
    pair.command()  # and is lost
    pair.down(pair.renewal())
    assert pair.node.active.lease == lease


@pytest.mark.parametrize("lease_s", [None, 60])
def test_a_node_that_misses_every_renewal_asks_for_its_own_before_its_lease_ends(lease_s):
    pair = Pair(lead_slots=0, lease_s=lease_s)
    pair.assign([0])
    first = pair.settle().node.active
    for _ in range(30 * pair.config.lease_slots // 500):
        pair.asn += 500
        pair.renewal()  # and is lost
        pair.node.poll(pair.asn)
        for hello in pair.sent():
            pair.up(hello)
        pair.settle()
        assert pair.node.active is first


def test_a_silent_node_is_counted_on_to_stop_only_when_the_last_lease_offered_ends(pair):
    pair.asn += 1000
    pair.renewal()  # which may have arrived
    end_asn = pair.asn + LEASE_SLOTS
    assert pair.record.table.possible(end_asn - 1) == {pair.node.active.digest}
    assert pair.record.table.possible(end_asn) == set()
