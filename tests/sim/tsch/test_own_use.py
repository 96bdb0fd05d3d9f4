"""What a user's schedule, tracer or callback can do to the compiled slot operation."""

from functools import partial
from types import SimpleNamespace

import pytest
import simpy

from tagloom.common.errors import InputError
from tagloom.control.record import Cause
from tagloom.sim.mesh import Mesh
from tagloom.sim.schedules import Schedule
from tagloom.sim.settings import TrafficSettings, TschSettings


class OwnCells(Schedule):
    def __init__(self, mesh, avoid=((11, frozenset({0})),)):
        super().__init__(mesh)
        self.shared, self.own, self.avoid = self.slotframe(11), self.slotframe(13), avoid

    def joined(self, node):
        self.shared.listen(node, 0, 0)
        self.own.listen(node, node, 1)
        self.own.listen(node, node + 1, 1)

    def lane(self, node, neighbour):
        return (
            self.shared.lane([(0, 0)]) if neighbour < 0 else self.own.lane([(neighbour, 1)], avoid=self.avoid)
        )


class Restless(OwnCells):
    """At each DAO, the node that passes it on has all others send in their second cell, or in the first."""

    shift = 0

    def start(self, mac):
        self.mac = mac

    def descendant_seen(self, node, descendant):
        self.shift = 1 - self.shift
        for other in range(len(self.numbers)):
            self.mac.refresh(other)

    def lane(self, node, neighbour):
        return super().lane(node, neighbour if neighbour < 0 else neighbour + self.shift)


@pytest.fixture
def outcome(lattice):
    def run(schedule, *tracers):
        tsch, traffic = TschSettings(schedule=schedule), TrafficSettings(period_s=5, start_s=200)
        mesh = Mesh(simpy.Environment(), lattice(4, 4, 0.7), 600, tsch, traffic=traffic, tracers=tracers)
        mesh.env.run(until=mesh.end_us)
        record = mesh.record()
        assert record.details["tsch"]["link_lost"] > 100
        return record.details, record.radio_us.tolist()

    return run


@pytest.mark.parametrize("schedule", ["minimal", "orchestra", "msf", Restless])
def test_a_tracer_of_frames_changes_nothing(outcome, schedule):
    """Without one, most failed attempts never reach Python."""
    assert outcome(schedule) == outcome(schedule, SimpleNamespace(on_frame=lambda sent: None))


def test_slots_to_avoid_may_be_any_collection_and_wrap_around(outcome):
    assert outcome(OwnCells) == outcome(partial(OwnCells, avoid=[[11, {11}]]))


@pytest.mark.parametrize("channels", [(15, 25, 15), (15, 30), ()])
def test_a_schedule_may_hop_only_over_distinct_channels_of_the_band(outcome, channels):
    with pytest.raises(InputError, match="11 to 26, each once"):
        outcome(type("Stray", (OwnCells,), {"channels": channels}))


def test_numbers_that_name_no_node_or_cause_are_refused(lattice, meshed):
    mesh = meshed(lattice(3, 3), 400, until_s=300)
    for call in (lambda: mesh.send_to(8, 9, b"x", Cause.CONTROL), lambda: mesh.reserve([9], mesh.asn + 1)):
        with pytest.raises(InputError, match="no node 9"):
            call()
    with pytest.raises(IndexError):
        mesh.send_up(4, b"x", len(Cause))


def test_a_callback_may_kill_the_sender_or_the_listener(wired, meshed):
    mesh = meshed(wired((0, 1), (0, 2)), 600, until_s=300)
    mesh.on_receive = lambda node, packet: mesh.kill(packet.origin)
    mesh.on_beacon = lambda node, sender: node == 2 and mesh.kill(node)
    mesh.send_up(1, b"x", Cause.CONTROL)
    mesh.run()
    assert [(mesh.alive(node), mesh.synced(node)) for node in (1, 2)] == [(False, False)] * 2
