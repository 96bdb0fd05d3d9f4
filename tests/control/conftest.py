"""A controller and real nodes joined by a lossy wire: no TSCH, no routing, and reads judged by the graph."""

import heapq
from random import Random

import pytest

from tagloom.control import cells
from tagloom.control.config import Config
from tagloom.control.controller import Controller
from tagloom.control.node import Node, Role, Route
from tagloom.control.settings import ControlSettings, ReadingSettings
from tagloom.scheduler import solve
from tagloom.wire import control as wire

STEP = 50


class Bench:
    """Nodes in a line, 10 to 10 x `size`, each hearing its neighbours at -60 dBm. Every node hosts `tags`."""

    def __init__(self, size=6, tags=2, trouble=0.0, seed=0, reading=None, control=None, **config):
        self.random, self.trouble = Random(seed), trouble
        addresses = [10 * (i + 1) for i in range(size)]
        self.links = {(a, b): -60 for a in addresses for b in addresses if abs(a - b) == 10}
        self.nodes = {address: Node(address) for address in addresses}
        self.hosts = {f"t{address}.{i}": f"n{address}" for address in addresses for i in range(tags)}
        reading = ReadingSettings(**{"period_s": 10, "start_s": 100} | (reading or {}))
        self.config = Config(reading, ControlSettings(**{"timeout_s": 3} | (control or {})), **config)
        self.asn = self.count = self.spoiled = 0
        self.queue, self.good, self.stored, self.commands, self.emitted = [], set(), [], [], []
        self.cut = set()
        """Nodes that run on but exchange no messages."""
        for node in self.nodes.values():
            node.join(0)
        self.restart(1)

    def restart(self, epoch):
        names = {address: f"n{address}" for address in self.nodes}
        self.controller = Controller(self.config, self.hosts, names, self.solve, epoch)
        self.controller.store.on_reading = lambda *reading: self.stored.append(reading)

    def solve(self, problem, previous):
        return solve(problem, "tagalong")

    def reboot(self, address):
        self.nodes[address] = Node(address)
        self.nodes[address].join(self.asn)

    def run(self, seconds):
        for _ in range(round(seconds * 100 / STEP)):
            self._cells()
            self.asn += STEP
            self._messages()
        return self

    def _post(self, address, upward, data):
        draw = self.random.random
        if address in self.cut or draw() < self.trouble:
            return
        for _ in range(2 if draw() < self.trouble else 1):
            self.count += 1
            late = self.random.randrange(1500) if draw() < self.trouble else 0
            heapq.heappush(self.queue, (self.asn + late, self.count, address, upward, data))

    def _messages(self):
        while self.queue and self.queue[0][0] <= self.asn:
            _, _, address, upward, data = heapq.heappop(self.queue)
            (self.controller if upward else self.nodes[address]).receive(data, self.asn)
        for address, node in self.nodes.items():
            node.poll(self.asn)
            for route, data in node.outbox:
                if route in (Route.CONTROLLER, Route.PARENT):
                    self._post(address, True, data)
            node.outbox.clear()
        for address, data in self.controller.poll(self.asn):
            self.commands.append(wire.parse(data))
            for target in self.nodes if address == wire.EVERYONE else [address]:
                self._post(target, False, data)

    def _busy_slots(self):
        slots, end = set(), self.asn + STEP
        for node in self.nodes.values():
            if (part := node.survey) and self._lap(part.survey) < part.end_lap:
                return range(self.asn, end)
            for table in (node.active, node.pending):
                asn = self.asn
                while (
                    table and table.cells and (asn := cells.next_read_asn(table.plan, table.cells, asn)) < end
                ):
                    slots.add(asn)
                    asn += 1
        return sorted(slots)

    def _lap(self, survey):
        return cells.cell_at(survey.lane, 1, 0, self.asn) // survey.turns

    def _cells(self):
        for asn in self._busy_slots():
            actions = {address: node.action(asn) for address, node in self.nodes.items()}
            self.emitted += [(a, asn) for a, action in actions.items() if action.role is Role.CARRIER]
            for address, action in actions.items():
                if action.role in (Role.LISTEN, Role.READ):
                    wanted = Role.PROBE if action.role is Role.LISTEN else Role.CARRIER
                    heard = [a for a in actions if actions[a].role is wanted and (a, address) in self.links]
                    self._receive(address, action, heard, asn)

    def _receive(self, address, action, heard, asn):
        node = self.nodes[address]
        if action.role is Role.READ:
            self.spoiled += len(heard) > 1
            node.finish_read(action, 7 if len(heard) == 1 else None, asn)
            if len(heard) == 1:
                self.good.add((action.tag, action.period))
        elif len(heard) == 1:
            node.hear(heard[0], self.links[heard[0], address], action.hops)

    def sent(self, kind):
        return [message for message in self.commands if isinstance(message.body, kind)]

    def tags_read(self):
        """The tags read in the last whole period."""
        period = self.controller.store.period_at(self.asn) - 1
        return {tag for tag, when in self.good if when == period}


@pytest.fixture
def bench(monkeypatch):
    # Hellos are spread over 82 s so as not to jam a shared cell. The wire has none, and these runs are short.
    monkeypatch.setattr("tagloom.control.node.hellos.ROUTED_HELLO_SLOTS", 2048)
    return Bench
