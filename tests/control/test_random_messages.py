"""Well-formed messages in random order, with fields at and around their limits."""

import typing
from collections import Counter
from random import Random

import pytest

from tagloom.control.cells import SlotLayout
from tagloom.control.config import Config
from tagloom.control.controller import Controller
from tagloom.control.node import Node, Role
from tagloom.control.settings import ReadingSettings
from tagloom.scheduler import solve
from tagloom.wire import control as wire
from tagloom.wire.control import Cell, Message, Plan, SlotRange, TableContent, Timetable, Window, WindowKind

ADDRESSES = (7, 8, 9)


class Messages:
    def __init__(self, seed, planned):
        self.random, self.planned = Random(seed), planned

    def odd(self, usual, bits=8):
        """Mostly the usual value, so that a message with many fields still gets past the checks."""
        return usual if self.random.random() < 0.96 else self.random.choice([0, 1, 2, 2**bits - 1])

    def table(self):
        odd, random = self.odd, self.random
        lane = SlotRange(odd(11, 16), odd(4), odd(3))
        plan = Plan(
            odd(0, 32), odd(220, 32), lane, odd(2), odd(24), odd(0), -75, odd(0), 50, 20, odd(300, 16)
        )
        windows = tuple(
            Window(odd(20 + 20 * kind, 16), odd(18, 16), kind, odd(1, 4))
            for kind in sorted(random.sample(list(WindowKind), 4))
        )
        timetable = Timetable(odd(1, 16), odd(1), odd(50, 16), 8, odd(3), odd(3), odd(3), odd(16), windows)
        cells = tuple(Cell(odd(at, 16), random.choice([0, 1, wire.CARRIER])) for at in range(2))
        return wire.pack_table(TableContent(plan, timetable if self.planned else None, cells))

    def body(self, kind, asn):
        odd, choice, small = self.odd, self.random.choice, lambda: self.random.randrange(4)
        soon, period = odd(asn + self.random.randrange(3000), 32), odd(asn // 220, 16)
        bits = choice([b"", b"", b"\0", b"\xff"])
        links = tuple(wire.Heard(odd(a, 16), odd(120), odd(8)) for a in ADDRESSES)
        survey = odd(getattr(self, "survey", 1), 16)
        return {
            wire.Query: lambda: wire.Query(self.random.randrange(8), odd(small(), 16)),
            wire.SetPower: lambda: wire.SetPower(choice([-128, 0, 127])),
            wire.Survey: lambda: wire.Survey(
                small(),
                soon,
                SlotRange(odd(11, 16), odd(10), odd(1)),
                odd(24),
                odd(2, 16),
                odd(1, 16),
                small() % 2 * soon,
            ),
            wire.Stage: lambda: wire.Stage(small(), odd(0, 16), self.table()[:40]),
            wire.Lead: lambda: wire.Lead(small(), odd(0, 16), self.table()[:40]),
            wire.Commit: lambda: wire.Commit(small(), odd(0, 16), odd(asn, 32), soon, self.table()),
            wire.Renew: lambda: wire.Renew(soon, bits),
            wire.Ack: lambda: wire.Ack(period, small(), bits),
            wire.Beat: lambda: wire.Beat(soon, choice([0, soon]), small(), period, bits, bits),
            wire.Status: lambda: wire.Status(
                *(wire.PROTOCOL, small(), odd(asn, 32), odd(0, 32), odd(choice(ADDRESSES), 16), 1, 1),
                *(
                    odd(0, 32),
                    odd(0, 32),
                    odd(0, 32),
                    small(),
                    odd(0, 16),
                    128,
                    128,
                    128,
                    40,
                    survey,
                    0,
                    0,
                    0,
                ),
            ),
            wire.Report: lambda: wire.Report(survey, odd(0), odd(1), odd(0), odd(0), 0, odd(16, 16), links),
            wire.Readings: lambda: wire.Readings(odd(1), odd(20, 16), (wire.Reading(small(), period, 1),)),
            wire.Batch: lambda: wire.Batch(small() % 2, period, (wire.TagValue(small(), wire.FAILED),)),
            wire.RadioTime: lambda: wire.RadioTime(0, odd(small()), (0,) * 8),
            wire.Probe: lambda: wire.Probe(survey),
            wire.Clock: lambda: wire.Clock(10_000),
            wire.Relay: lambda: wire.Relay(
                odd(0),
                ADDRESSES[: small()],
                choice([b"", b"\1\1\0\0", b"\x14\0\1", self.random.randbytes(3)]),
            ),
        }[kind]()

    def message(self, asn, nodes):
        kind = self.random.choice(typing.get_args(wire.Body))
        header = self.random.choice(nodes), self.odd(5 + asn // 20_000, 2), self.odd(asn)
        return wire.emit(Message(*header, self.body(kind, asn), self.odd(0, 3)))


def effects(node):
    """What each command changes, by the command."""
    held = node.transport.cargo.own if node.transport else node.buffer.readings
    return {
        wire.Query: len(node.outbox),
        wire.SetPower: node.power_dbm,
        wire.Survey: node.survey,
        wire.Lead: node._staged,
        wire.Stage: node._staged,
        wire.Commit: node.active and node.active.version,
        wire.Renew: node.active and node.active.lease,
        wire.Ack: len(held),
        wire.Beat: node.active and node.active.lease,
    }


@pytest.mark.parametrize(("planned", "is_root"), [(False, False), (True, False), (True, True)])
def test_every_command_takes_effect_and_none_upsets_a_node(planned, is_root):
    node, messages = Node(7, planned=planned, is_root=is_root), Messages(1, planned)
    obeyed, roles = Counter(), set()
    node.join(0, 8)
    for asn in range(100, 30_000, 5):
        node.poll(asn)
        data, before = messages.message(asn, (7, 7, 7, 9, wire.EVERYONE)), effects(node)
        node.receive(data, asn, sender=8)
        kind = wire.body_type(data)
        obeyed[kind] += before.get(kind) != effects(node).get(kind)
        roles.add((action := node.action(asn)).role)
        if action.role is Role.READ:
            node.finish_read(action, 1, asn)
        elif action.role is Role.SEND:
            wire.parse(node.frame(action, asn))
            node.sent(action, asn % 2 == 0, asn)
        node.poll(asn)
        assert (node.poll_at() or asn) >= asn
        assert all(len(sent) <= wire.MAX_BYTES for _, sent in node.outbox)
        node.outbox.clear()
    unused = wire.Ack if planned else wire.Beat
    assert {kind for kind in typing.get_args(wire.Command) if obeyed[kind] < 5} <= {unused}
    assert roles >= {Role.READ, Role.CARRIER, Role.PROBE, Role.LISTEN}


@pytest.mark.parametrize(
    "layout", [SlotLayout(), SlotLayout(11, 4, 7, planned=True)], ids=["routed", "planned"]
)
def test_random_reports_lead_to_tables_and_do_not_upset_the_controller(layout):
    config = Config(ReadingSettings(period_s=2.2, start_s=0), layout=layout)
    hosts = {f"t{address}": str(address) for address in ADDRESSES}
    controller = Controller(config, hosts, None, lambda problem, _: solve(problem, "sequential"), 5)
    messages, sent = Messages(1, layout.planned), set()
    for asn in range(100, 60_000, 10):
        controller.receive(messages.message(asn, ADDRESSES), asn)
        for _, data in controller.poll(asn):
            message = wire.parse(data)
            if isinstance(message.body, wire.Relay) and message.body.inner:
                message = wire.parse(wire.unwrapped(message, message.body))
            sent.add(type(message.body))
            if isinstance(message.body, wire.Survey):
                messages.survey = message.body.number
        assert controller.poll_at() >= asn
    assert sent >= {wire.Query, wire.Survey, wire.Commit}
