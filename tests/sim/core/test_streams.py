"""Two schedules with one seed meet the same clocks, traffic and fading."""

from statistics import correlation, mean, stdev

import pytest

from tagloom.sim.core.packet import Kind
from tagloom.sim.environment.medium import Medium


def conditions(wired, meshed, schedule, seed):
    """The clocks' drifts, the births of the packets that were sent, and a link's power in each second."""
    network = wired((0, 1), (0, 2), (1, 2), fading_db=4)
    traffic = {"period_s": 20, "start_s": 400, "stop_s": 580}
    mesh = meshed(network, 600, schedule, until_s=0, tsch={"drift_ppm": 5}, traffic=traffic, seed=seed)
    probes = []
    for time_us in range(0, 600 * 10**6, 10**6):
        mesh.at(time_us, lambda: probes.append(mesh.medium.signal_mw(1, 0, 15, mesh.env.now)))
    mesh.run()
    packets = [sent.frame.packet for sent in mesh.sent]
    births = {(packet.origin, packet.born_us) for packet in packets if packet.kind is Kind.TRAFFIC}
    assert len(births) == 18
    return list(mesh.stack.tsch.clocks.drifts), births, probes


def test_schedules_are_compared_on_the_same_clocks_traffic_and_fading(wired, meshed):
    minimal = conditions(wired, meshed, "minimal", 1)
    for schedule in ("orchestra", "uplink"):
        assert conditions(wired, meshed, schedule, 1) == minimal
    assert all(a != b for a, b in zip(conditions(wired, meshed, "minimal", 2), minimal, strict=True))


def test_fading_is_normal_and_independent_between_instants_directions_and_channels(wired):
    medium = Medium(wired((0, 1), fading_db=4), seed=1)
    up, down, other = (
        [medium.fading_loss_db(*link, 10_000 * asn) for asn in range(4000)]
        for link in ((1, 0, 15), (0, 1, 15), (1, 0, 20))
    )
    assert (mean(up), stdev(up)) == pytest.approx((0, 4), abs=0.25)
    for a, b in ((up, down), (up, other), (up[1:], up[:-1])):
        assert abs(correlation(a, b)) < 0.06


def test_a_schedules_draws_leave_the_other_layers_alone(lattice, meshed, tmp_path):
    (tmp_path / "own.py").write_text(
        "from tagloom.sim.schedules.minimal import Minimal\n"
        "class Own(Minimal):\n"
        "    def lane(self, node, neighbour):\n"
        "        self.mesh.random.random()\n"
        "        return super().lane(node, neighbour)\n"
    )
    base, own = (meshed(lattice(3, 2), 200, name).sent for name in ("minimal", f"{tmp_path}/own.py:Own"))
    assert len(base) > 50
    assert [sent[:5] for sent in own] == [sent[:5] for sent in base]
