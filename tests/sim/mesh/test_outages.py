import pytest

SCHEDULES = pytest.mark.parametrize("schedule", ["minimal", "orchestra", "msf", "uplink"])


def event(at_s, action, node):
    return {"at_s": at_s, "action": action, "node": str(node)}


@SCHEDULES
@pytest.mark.parametrize("profile", ["lite", "classic"])
def test_every_node_scans_within_ten_minutes_of_the_roots_death(lattice, meshed, schedule, profile):
    mesh = meshed(lattice(4, 3), 1200, schedule, rpl={"profile": profile}, events=[event(600, "die", 1)])
    assert len(mesh.stack.join_us) == 12
    assert not any(mesh.synced(node) for node in range(12))


@SCHEDULES
@pytest.mark.parametrize("drift_ppm", [0, 10])
def test_traffic_recovers_after_the_root_was_off_for_five_minutes(lattice, meshed, schedule, drift_ppm):
    events = [event(600, "die", 1), event(900, "reboot", 1)]
    traffic = {"start_s": 1800, "stop_s": 2040}
    mesh = meshed(
        lattice(5, 3), 2100, schedule, tsch={"drift_ppm": drift_ppm}, traffic=traffic, events=events, seed=1
    )
    assert mesh.record().packets.delivered >= 14 * 4 - 1


def test_the_other_root_takes_over_a_line_of_22_hops(wired, meshed):
    line = wired(*((node, node + 1) for node in range(22)), roots=(0, 22))
    traffic = {"direction": "reply", "start_s": 3300, "stop_s": 3540}
    mesh = meshed(
        line, 3600, "uplink", traffic=traffic, events=[event(900, "die", 23)], rpl={"profile": "classic"}
    )
    assert mesh.record().packets.delivered == 21 * 4
