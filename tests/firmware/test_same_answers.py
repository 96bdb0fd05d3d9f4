"""The C core against the Python node, on generated stories of messages, slots, reads, windows and probes."""

import zlib
from collections import Counter
from random import Random

import pytest

from tagloom.control import slots
from tagloom.control.node import IDLE, Hop, Node, Role
from tagloom.wire import control as wire
from tagloom.wire.control import WindowKind
from tagloom.wire.control.codec import flat

NEVER = 2**32 - 1
NEIGHBOURS = (2, 3, 4)


class Story:
    """Does things to a Python node, and notes the commands for the core and the output to expect of it."""

    planned = False
    look_ahead = 40

    def __init__(self, seed):
        self.random = Random(seed)
        self.pick = self.random.randrange
        self.address = self.random.choice([1, 7, 0xA490, 0xFFFE])
        self.node = Node(self.address, planned=self.planned, is_root=seed % 5 == 0)
        self.node.sleep_mode = seed % 3
        self.radio_us = [[0] * 8, [0] * 8]
        self.node.meter.radio_us = lambda: [list(times) for times in self.radio_us]
        self.asn = self.random.choice([0, 1000, 2**31 + 5])
        self.epoch = self.random.choice([1, 0xFFFE])
        self.commands = [("boot", self.address, self.planned, self.node.is_root, self.node.sleep_mode)]
        self.expected, self.past, self.seen = [], [b""], Counter()
        self.do("join", self.asn, self.neighbour())

    def do(self, name, *values):
        getattr(self.node, name)(*values)
        self.note(name, *values)

    def note(self, *command):
        node = self.node
        self.commands += [command, ("state",)]
        for route, data in node.outbox:
            way = f"hop {route.address}" if isinstance(route, Hop) else f"send {route:d}"
            self.expected.append(f"{way} {data.hex()}")
            self.count("sent", data)
        node.outbox.clear()
        poll_at = NEVER if (at := node.poll_at()) is None else min(at, NEVER)
        self.expected.append(f"poll_at {poll_at} {node.must_leave:d}")
        if self.planned:
            self.expected.append("steering " + " ".join(f"{value:d}" for value in flat(node.steering())))

    def count(self, how, data):
        if kind := wire.body_type(data):
            self.seen[f"{how} {kind.__name__}"] += 1

    def often(self, usual, *rare):
        return usual if self.random.random() < 0.93 else self.random.choice(rare)

    def seldom(self, usual, *rare):
        """For the fields of a table, which has so many that `often` would spoil most."""
        return usual if self.random.random() < 0.985 else self.random.choice(rare)

    def neighbour(self):
        return self.often(self.random.choice(NEIGHBOURS), 0)

    def deliver(self, data, sender=0):
        wired = self.often(False, True)
        self.node.receive(data, self.asn, wired, sender)
        self.note("receive", self.asn, wired, sender, data)
        self.past.append(data)

    def message(self, body):
        node = self.often(self.address, wire.EVERYONE, wire.EVERYONE, 9)
        epoch = self.often(self.epoch, 0, (self.epoch - 1) % 2**16)
        stamp = self.often(self.asn, max(self.asn - 50, 0), max(self.asn - 20_000, 0))
        return wire.emit(wire.Message(node, epoch, stamp, body, self.random.choice([0, 0, 0, 1, 2, 7])))

    def tell(self, body):
        self.asn += self.pick(1, 3)
        self.deliver(self.message(body))

    def lane(self):
        lanes = [wire.SlotRange(7, 1, 2), wire.SlotRange(11, 4, 3), wire.SlotRange(2, 0, 1)]
        odd = wire.SlotRange(0, 0, 0), wire.SlotRange(7, 6, 2), wire.SlotRange(65_535, 255, 255)
        return self.often(self.random.choice(lanes), *odd)

    def timetable(self):
        return self.often(None, wire.Timetable(1, 1, 0, 2, 0, 0, 0, 8, ()))

    def install(self):
        pick, timetable = self.pick, self.timetable()
        count = self.often(pick(12), 128, 129, 40)
        period = pick(20, 60) + 16 * count + (timetable.cycles * pick(250, 400) if timetable else 0)
        plan = wire.Plan(
            start=self.often(max(self.asn + pick(-300, 60), 0), 0, NEVER),
            period=self.seldom(period, 0, 1, NEVER),
            lane=self.lane(),
            attempts=self.seldom(pick(1, 4), 0, 255),
            channel=self.seldom(24, 10, 11, 25),
            virtual=pick(2),
            floor_dbm=-75,
            pause=self.random.choice([0, 0, 1, 3]),
            spread=self.often(pick(60), 65_535),
            hold=pick(30),
            retry=self.seldom(pick(1, 200), 0),
            reply_offset=self.seldom(pick(1, 3), 0, 3),
        )
        places = sorted(self.random.sample(range(count + 3), count))
        cells = [wire.Cell(self.seldom(at, 0) if count < 9 else at, pick(12)) for at in places]
        cells = [cell._replace(tag=wire.CARRIER) if cell.tag > 8 else cell for cell in cells]
        table = wire.pack_table(wire.TableContent(plan, timetable, tuple(cells)))
        table = self.often(table, b"", b"", table[:-1], table[:20], table + bytes(220))
        version, offset = pick(3), 0
        while len(table) - offset > 60:
            part = self.random.choice([wire.Stage, wire.Lead])(version, offset, table[offset : offset + 70])
            for _ in range(2 if len(table) > 200 else pick(1, 3)):  # as a retry would
                self.tell(part)
            offset += len(part.part)
        at, lease = self.asn + pick(50), self.often(self.asn + pick(9000), 0, NEVER)
        self.tell(wire.Commit(version, offset, at, lease, table[offset:]))

    def command(self):
        pick, random = self.pick, self.random
        readings = tuple(wire.Reading(pick(99), pick(9), pick(-(2**15), 2**15)) for _ in range(pick(13)))
        own = self.node.transport.cargo.own if self.planned else self.node.buffer.readings
        held = random.choice(own or [wire.Reading(0, 0, 0)])
        end = self.often(self.asn + pick(300), 0, NEVER)
        bodies = [
            wire.Query(pick(8), random.choice([0, pick(2**16)])),
            wire.SetPower(pick(-128, 128)),
            wire.Survey(pick(4), end, self.lane(), self.often(24, 27), pick(6), pick(12), pick(2) * end),
            wire.Renew(self.asn + pick(9000), random.randbytes(pick(3))),
            wire.Ack(held.period, pick(4), random.randbytes(pick(3))),
            wire.Readings(self.often(pick(5), 63, 64), pick(40), readings[: 11 + (not self.planned)]),
            wire.Probe(1),
            wire.Clock(10_000),
            wire.Beat(NEVER, 0, 1, 0, b"", b""),
            wire.Batch(0, 0, ()),
        ]
        self.tell(random.choices(bodies, [4, 1, 1.5, 2, 3, 3, 0.3, 0.3, 0.3, 0.3])[0])

    def damage(self):
        """A repeat, or a message cut, stretched or changed, under a right checksum or a wrong one."""
        pick, data = self.pick, self.random.choice(self.past[-12:])
        body = bytearray(data[:-4])
        kind = pick(5)
        if kind == 1:
            body = body[: pick(len(body) + 1)] + self.random.randbytes(pick(3) * pick(40))
        elif kind == 2 and len(body) > 9:
            body[self.random.choice([0, pick(9, len(body))])] = pick(256)
        sealed = bytes(body) + zlib.crc32(body).to_bytes(4)
        self.deliver(data[: pick(len(data) + 1)] if kind == 3 else sealed, self.neighbour())

    def next_cell(self):
        """The core looks ahead, up to a change of tables; the Python node is asked slot by slot."""
        self.do("poll", self.asn)
        active, pending = self.node.active, self.node.pending
        end = min(
            self.asn + self.look_ahead, active.lease if active else NEVER, pending.at if pending else NEVER
        )
        end = max(end, self.asn + 1)
        asn, action = next(
            ((t, a) for t in range(self.asn, end) if (a := self.node.action(t)) != IDLE), (end, IDLE)
        )
        self.commands.append(("next", self.asn, end))
        self.expected.append(f"next {asn} " + " ".join(f"{value:d}" for value in action))
        self.seen[action.role] += 1
        self.asn = asn
        self.do("poll", asn)
        return action if self.node.action(asn) == action else IDLE

    def run_cells(self):
        for _ in range(self.often(6, 100)):
            self.run_cell(self.next_cell())
            self.asn += 1

    def run_cell(self, action):
        if action.role is Role.PROBE:
            self.expect_frame(self.node.probe(self.asn))
        elif action.role is Role.CARRIER and self.pick(2):
            self.node.finish_unasked(action)
            self.note("unasked")
        elif action.role is Role.READ:
            value = self.random.choice([None, -76, -75, 1234, 1234, wire.FAILED])
            self.node.finish_read(action, value, self.asn + 1)
            self.note("finish", self.asn + 1, wire.FAILED if value is None else value)

    def expect_frame(self, data):
        self.commands.append(("frame",))
        self.expected.append(f"frame 0 {data.hex()}")

    def wait(self):
        self.asn = max(self.asn, min(self.node.poll_at() or 0, self.asn + self.often(300, 40_000)))
        self.do("poll", self.asn)

    def hear(self):
        addresses = self.often(10, 1, 400, 400)
        for _ in range(self.random.choice([3, 3, 300]) if addresses == 10 else 600):
            rssi_dbm = self.often(self.pick(-95, -80), -200, 9)
            self.node.hear(address := self.pick(addresses), rssi_dbm, hopped := self.pick(2) == 1)
            self.commands.append(("hear", address, rssi_dbm, hopped))

    def platform(self):
        pick = self.pick
        direction, cause, spent_us = pick(2), pick(8), pick(2**32)
        self.radio_us[direction][cause] += spent_us
        self.commands.append(("spend", direction, cause, spent_us))
        self.do("set_parent", self.random.choice([0, *NEIGHBOURS]), self.asn)
        if pick(12) == 0:
            self.epoch = self.epoch % 0xFFFF + 1
        if pick(9) == 0:
            self.rejoin()

    def rejoin(self):
        self.do("leave")
        self.command()
        self.next_cell()
        self.asn = self.random.choice([self.asn, self.asn, self.asn // 2])
        self.do("join", self.asn, self.neighbour())

    def acts(self):
        return {
            self.install: 2,
            self.command: 8,
            self.damage: 3,
            self.run_cells: 6,
            self.wait: 8,
            self.hear: 1,
            self.platform: 1.5,
        }

    def play(self, steps):
        acts = self.acts()
        for act in self.random.choices(list(acts), list(acts.values()), k=steps):
            act()
            status = wire.emit(wire.Message(wire.EVERYONE, 0, 0, wire.Query(wire.WANT_STATUS, 0)))
            self.node.receive(status, self.asn, True)
            self.note("receive", self.asn, True, 0, status)
        return self


class PlannedStory(Story):
    """Adds timetables, relays, beats, batches, beacons and silences."""

    planned = True
    look_ahead = 300

    def note(self, *command):
        super().note(*command)
        transport = self.node.transport
        if transport.table and not self.node.is_root:
            asleep = transport.bearings.attached and self.node.steering().own_stride != 1
            self.seen["asleep" if asleep else "called" if transport.bearings.attached else "adrift"] += 1
            self.seen["lost"] += transport.bearings.lost_asn is not None

    def tell(self, body):
        self.asn += self.pick(1, 3)
        data = self.message(body)
        relayed = len(data) + 5 <= wire.MAX_BYTES and self.pick(3) == 0
        self.deliver(wire.relayed(data, 0, (self.address,)) if relayed else data, self.neighbour())

    def timetable(self):
        pick, start, windows = self.pick, self.pick(8), []
        beats, crowded = self.seldom(pick(1, 4), 0, 255), self.often(0, 34, 37)
        kinds = [*WindowKind, WindowKind.RECEIVE, *[WindowKind.GATHER] * crowded][pick(2) :]
        for kind in sorted(kinds):
            length = self.seldom(1 if crowded else pick(1, 7), 0, 60_000)
            windows.append(wire.Window(start, length, kind, pick(16)))
            start = min(start + length + self.seldom(pick(2), -1 if length else 0), 65_535)
        self.random.shuffle(windows)
        strides = [self.random.choice([0, 2, 9]) for _ in range(3)]
        parent = 0 if self.node.is_root else self.neighbour()
        gap = self.often(pick(14, 25), 0, 3)
        timetable = wire.Timetable(pick(1, 4), beats, gap, parent, *strides, pick(40), tuple(windows))
        return self.often(timetable, None)

    def period(self):
        table = self.node.active
        return (self.asn - table.plan.start) // table.plan.period if table else 0

    def beat(self):
        pick, timetable = self.pick, self.node.transport.bearings.timetable
        awake_until = self.random.choice([0, 0, 0, self.asn + pick(400)])
        bitmaps = self.often(b"", self.random.randbytes(2)), self.random.randbytes(pick(3))
        period = (self.period() - pick(3)) % 2**16
        beat = wire.Beat(self.asn + pick(9000), awake_until, self.often(pick(2), 2, 3), period, *bitmaps)
        self.deliver(self.message(beat), self.often(timetable.parent if timetable else 0, *NEIGHBOURS))

    def batch(self):
        pick = self.pick
        values = tuple(wire.TagValue(pick(400), pick(-99, 99)) for _ in range(pick(20)))
        batch = wire.Batch(pick(2), (self.period() - pick(6)) % 2**16, values)
        self.deliver(self.message(batch), self.neighbour())

    def crowd(self):
        dropped = self.node.transport.cargo.dropped
        for _ in range(30):
            self.batch()
        self.seen["overflow"] += self.node.transport.cargo.dropped > dropped

    def relay(self):
        """A command for a node further down, by route or by trail, or a message on its way up."""
        pick = self.pick
        body = self.random.choice([wire.Query(1, 0), wire.Probe(pick(3)), wire.Readings(0, 0, ())])
        data = wire.emit(wire.Message(pick(20, 32), self.epoch, self.asn, body))
        route = tuple(self.neighbour() for _ in range(pick(5)))
        hops = self.often(pick(2) * pick(3), 63, 64, 255)
        ahead = wire.Message(
            self.often(pick(20, 32), self.address), 1, self.asn, wire.Relay(hops, route, b"")
        )
        self.deliver(wire.relayed(data, hops, route) if pick(4) else wire.emit(ahead), self.neighbour())

    def beacon(self):
        self.do("hear_beacon", self.random.choice(NEIGHBOURS), self.asn)

    def run_cell(self, action):
        cell = "knock" if self.asn % slots.FRAME_SLOTS == slots.SPARE_SLOT else "window"
        if action.role in (Role.SEND, Role.BROADCAST):
            self.expect_frame(data := self.node.frame(action, self.asn))
            self.count(cell, data)
            self.seen["last beat"] += bool(
                action.role is Role.BROADCAST and self.node.transport.bearings.lost_asn
            )
        if action.role is Role.SEND:
            acknowledged = self.pick(3) > (cell == "knock")
            self.node.sent(action, acknowledged, self.asn)
            self.note("sent", acknowledged)
        elif action.role is Role.RECEIVE and self.pick(2):
            self.random.choice([self.beat, self.beat, self.batch, self.relay])()
        else:
            super().run_cell(action)

    def knock(self):
        """Readings wait at every knock."""
        for _ in range(6):
            if door := self.node.transport.bearings.knocks_at:
                self.asn = slots.next_knock_asn(door, self.asn)
                self.batch()
                self.run_cell(self.next_cell())
                self.asn += 1

    def silence(self):
        """Nothing is heard, until the node gives up."""
        for _ in range(self.pick(80)):
            self.asn = max(self.asn, min(self.node.poll_at() or 0, self.asn + 4000))
            self.do("poll", self.asn)
            if self.node.must_leave:
                self.seen["left"] += 1
                self.rejoin()
                return

    def broadcast_survey(self):
        """In a network that has restarted, some neighbours pass a survey on, and others say hello."""
        pick = self.pick
        self.do("leave")
        self.asn -= min(self.asn, 1)
        self.do("join", self.asn, self.neighbour())
        survey = wire.Survey(
            pick(4),
            self.asn + pick(3000),
            self.lane(),
            24,
            pick(1, 9),
            0,
            self.often(self.asn + pick(900), 0, 1),
        )
        for _ in range(12):
            self.deliver(
                wire.emit(wire.Message(wire.EVERYONE, self.epoch, self.asn, survey)), self.neighbour()
            )
            status = wire.Status(
                self.often(2, 1), 0, self.often(5, 6), 5, *[0] * 12, self.often(0, 1, 256), 0, 0, 0
            )
            hello = wire.emit(wire.Message(9, 0, self.asn, status))
            self.deliver(wire.relayed(hello, self.often(1, 2)), self.neighbour())
            self.random.choice([self.wait, self.wait, self.next_cell, self.platform, self.command])()

    def stray(self):
        """Under a long lease no news comes, and then the parent is silent or says that it is lost."""
        if timetable := self.node.transport.bearings.timetable:
            beat = wire.Beat(self.asn + 60_000, 0, 0, 0, b"", b"")
            self.deliver(self.message(beat), timetable.parent)
            self.asn += self.pick(8000, 12_000)
            if self.pick(2):
                self.deliver(self.message(beat._replace(flags=wire.BeatFlag.LOST)), timetable.parent)
            self.run_cells()
            self.silence()

    def acts(self):
        planned = {
            self.broadcast_survey: 0.3,
            self.stray: 0.5,
            self.beat: 3,
            self.batch: 2,
            self.relay: 5,
            self.beacon: 2,
            self.crowd: 0.3,
        }
        return (
            super().acts() | planned | {self.knock: 1.5, self.silence: 0.4, self.run_cells: 10, self.wait: 4}
        )


ROUTED_CASES = [
    *(Role.NONE, Role.READ, Role.CARRIER, Role.PROBE, Role.LISTEN),
    *("sent Status", "sent Report", "sent Readings", "sent RadioTime", "sent Renew"),
]
PLANNED_CASES = [
    *Role,
    *("sent Status", "sent Report", "sent RadioTime", "sent Relay", "sent Batch", "sent Survey"),
    *("window Batch", "window Relay", "window Beat", "knock Relay", "knock Batch"),
    *("asleep", "called", "adrift", "lost", "last beat", "left", "overflow"),
]


@pytest.mark.parametrize(("kind", "cases"), [(Story, ROUTED_CASES), (PlannedStory, PLANNED_CASES)])
def test_the_core_answers_as_the_python_node_does(core, kind, cases):
    seen = Counter()
    for seed in range(24):
        story = kind(seed).play(250)
        output = core(story.commands)
        for line, pair in enumerate(zip(output, story.expected, strict=True)):
            assert pair[0] == pair[1], (seed, story.expected[max(line - 6, 0) : line])
        seen += story.seen
    assert {case: seen[case] for case in cases if seen[case] < 3} == {}
