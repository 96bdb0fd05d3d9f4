from collections import Counter
from itertools import pairwise

import pytest

from tagloom.common.errors import SettingError
from tagloom.control.record import Cause
from tagloom.network import read_network
from tagloom.network.generators import grid_network
from tagloom.sim.core.packet import BEACON, BROADCAST, Kind
from tagloom.wire.frames import SixpCommand

LINE = ((0, 1), (1, 2), (2, 3))


def cells(mesh, length, select):
    """The (slot, channel offset) of the chosen transmissions."""
    hopping = mesh.stack.schedule.hopping
    return {
        (sent.asn % length, (hopping.index(sent.channel) - sent.asn) % 4)
        for sent in mesh.sent
        if select(sent)
    }


def traffic_from(node, after_s=0):
    return lambda sent: (
        (sent.sender, sent.frame.packet.kind) == (node, Kind.TRAFFIC) and sent.time_us > after_s * 1e6
    )


def dedicated(mesh, node):
    return mesh.stack.schedule._negotiator.sides[node].sending


@pytest.mark.parametrize(("rule", "slot"), [("receiver", 3), ("sender", 4), ("link", (4 + 264 * 3) % 17)])
def test_orchestra_puts_each_frame_in_the_cell_of_its_rule(wired, meshed, rule, slot):
    tsch, traffic = {"orchestra": {"unicast": rule}}, {"period_s": 10, "start_s": 600, "stop_s": 800}
    mesh = meshed(wired(*LINE), 820, "orchestra", tsch=tsch, traffic=traffic)
    assert mesh.record().packets.delivered == 60
    assert cells(mesh, 17, traffic_from(3)) == {(slot, 2 + 3 % 2)}
    assert cells(mesh, 397, lambda sent: (sent.sender, sent.receiver) == (2, BEACON)) == {(3, 1)}
    assert cells(mesh, 31, lambda sent: sent.receiver == BROADCAST) == {(0, 0)}


def test_orchestras_root_rule_carries_what_one_cell_cannot(wired, meshed):
    def run(root_rule):
        star, tsch = wired(*((0, leaf) for leaf in range(1, 7))), {"orchestra": {"root_rule": root_rule}}
        return meshed(star, 400, "orchestra", tsch=tsch, traffic={"period_s": 0.5, "start_s": 300}).record()

    plain, ruled = run(False), run(True)
    assert plain.packets.delivered < 590
    assert ruled.packets.delivered > 1190
    assert not ruled.warnings
    assert ruled.radio_us[0].sum() / 400e6 > 0.22


def test_orchestra_probes_a_neighbour_without_a_cell_in_the_common_one(wired, meshed):
    mesh = meshed(wired((0, 1), (0, 2), (1, 2)), 3000, "orchestra")
    assert mesh.record().parents.tolist() == [-1, 0, 0]
    probes = [sent for sent in mesh.sent if {sent.sender, sent.receiver} == {1, 2} and sent.time_us > 1200e6]
    assert any(sent.ack_us for sent in probes)
    assert {sent.asn % 31 for sent in probes} == {0}


def test_frames_queued_for_an_old_parent_move_to_a_cell_that_exists(wired, meshed):
    mesh = meshed(wired((0, 1)), 400, "orchestra", until_s=300, tsch={"orchestra": {"unicast": "sender"}})
    for _ in range(3):
        mesh.send_up(1, b"x", Cause.CONTROL)
    mesh.stack.routers[1].repair()
    mesh.run()
    assert mesh.datagrams.delivered == 3
    assert next(sent.asn for sent in mesh.sent if sent.frame.packet.kind is Kind.DATAGRAM) % 31 == 0


def test_msf_adds_cells_under_load_and_gives_them_back(wired, meshed):
    mesh = meshed(
        wired((0, 1)), 2400, "msf", until_s=300, traffic={"period_s": 0.4, "start_s": 300, "stop_s": 1200}
    )
    assert len(dedicated(mesh, 1)) == 1
    mesh.run(1200)
    # 2.5 frames a slotframe use 84% of three cells and 63% of four.
    assert len(dedicated(mesh, 1)) == 4
    assert cells(mesh, 101, traffic_from(1, 1000)) == set(dedicated(mesh, 1).items())
    mesh.run()
    assert len(dedicated(mesh, 1)) == 1
    requests = [
        sent.frame.packet.body for sent in mesh.sent if sent.frame.packet.kind is Kind.SIXP and sent.ack_us
    ]
    assert [body.command for body in requests if body.command] == [SixpCommand.ADD] * 4 + [
        SixpCommand.DELETE
    ] * 3
    assert len(requests[0].cells) == 5


@pytest.mark.parametrize(("schedule", "wait_s"), [("msf", 900), ("uplink", 60)])
def test_a_cell_that_keeps_failing_is_moved(wired, meshed, schedule, wait_s):
    mesh = meshed(wired((0, 1)), 2000, schedule, until_s=900, traffic={"period_s": 0.6, "start_s": 200})
    ((spoiled, _),) = Counter(sent.asn % 101 for sent in mesh.sent[-200:] if sent.receiver == 0).most_common(
        1
    )
    assert spoiled in dedicated(mesh, 1)
    for asn in range(90_000, 200_000):
        if asn % 101 == spoiled:
            mesh.reserve([0], asn)
    mesh.run(900 + wait_s)
    assert spoiled not in dedicated(mesh, 1)
    assert any(
        sent.frame.packet.kind is Kind.SIXP and sent.frame.packet.body.command is SixpCommand.RELOCATE
        for sent in mesh.sent
    )


@pytest.mark.parametrize("schedule", ["msf", "uplink"])
@pytest.mark.parametrize("node", ["1", "2"])
def test_both_ends_agree_on_their_cells_again_after_a_reboot(wired, meshed, schedule, node):
    reboot = {"at_s": 500, "action": "reboot", "node": node}
    mesh = meshed(wired((0, 1)), 1200, schedule, traffic={"period_s": 10}, events=[reboot])
    listening = mesh.stack.schedule._dedicated.cells[0]
    assert {slot: offset for slot, (offset,) in listening.items()} == dedicated(mesh, 1) != {}
    assert sum(mesh.record().timeline["packets_delivered"][-50:]) >= 29


def test_the_cells_of_a_dead_child_are_taken_back(wired, meshed):
    mesh = meshed(
        wired((0, 1)), 3600, "uplink", until_s=500, events=[{"at_s": 500, "action": "die", "node": "2"}]
    )
    assert any(mesh.stack.schedule._dedicated.cells.values())
    mesh.run()
    assert not any(mesh.stack.schedule._dedicated.cells.values())


def test_uplink_has_its_cells_before_the_load_comes_and_paid_for_them(wired, meshed):
    mesh = meshed(wired(*LINE), 600, "uplink", uplink_load=[0, 0.6, 0.6, 0.6])
    # Three cells for each frame of the subtree in 1.01 s.
    assert [len(dedicated(mesh, node)) for node in (1, 2, 3)] == [6, 4, 2]
    assert sum(sent.frame.packet.kind is Kind.SIXP for sent in mesh.sent) >= 12


def test_uplink_keeps_unicasts_out_of_broadcast_and_beacon_slots_and_off_the_tags_channels(lattice, meshed):
    mesh = meshed(lattice(4, 4), 600, "uplink", traffic={"period_s": 5, "start_s": 300})
    assert all((sent.asn % 17 > 1) == (sent.receiver >= 0) for sent in mesh.sent)
    assert mesh.clear_slots == (17, 2, 15)
    assert not {sent.channel for sent in mesh.sent} & {24, 26}


def test_uplink_carries_unmerged_readings_across_grenoble(data, meshed):
    traffic = {"period_s": 30, "payload_bytes": 20, "start_s": 300, "stop_s": 480}
    record = meshed(read_network(data / "grenoble/links.csv.gz"), 500, "uplink", traffic=traffic).record()
    assert record.packets.delivered >= 0.99 * 347 * 6
    assert not record.warnings


def test_a_slotframe_that_shares_a_factor_with_the_hopping_sequence_is_reported(wired, meshed):
    mesh = meshed(wired((0, 1)), 100, tsch={"slotframe_slots": 6})
    assert {sent.channel for sent in mesh.sent} == {15, 26}
    assert "only 2 of the 4 channels" in mesh.warnings[0]


OWN = """
from tagloom.sim.schedules import Schedule

class Offsets(Schedule):
    def __init__(self, mesh):
        super().__init__(mesh)
        self.frame = self.slotframe(5)

    def joined(self, node):
        self.frame.listen(node, 0, 0)
        self.frame.listen(node, 1, 2)

    def lane(self, node, neighbour):
        if neighbour < 0:
            return self.frame.lane([(0, 0)])
        return None if (node, neighbour) == (1, 2) else self.frame.lane([(1, 2 + 4 * node)], shared=False)
"""


def test_a_users_schedule_runs_with_offsets_that_alias_and_frames_that_have_no_cell(wired, meshed, tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    mesh = meshed(
        wired((0, 1), (0, 2), multipath_db=0),
        400,
        f"{tmp_path}/own.py:Offsets",
        until_s=300,
        rpl={"probing": False},
    )
    assert not mesh.send_to(1, 2, b"x", Cause.CONTROL)
    mesh.send_up(1, b"x", Cause.CONTROL)
    mesh.run(301)
    assert mesh.datagrams.delivered == 1
    # Offsets 6 and 10 are one channel of four, and these cells have no backoff.
    mesh.send_up(1, bytes(70), Cause.CONTROL)
    mesh.send_up(2, bytes(70), Cause.CONTROL)
    mesh.run()
    assert mesh.datagrams.lost == {"no_cell": 1, "retries": 2}


def test_a_file_that_holds_no_schedule_is_refused(wired, meshed, tmp_path):
    (tmp_path / "own.py").write_text("Mine = 3")
    with pytest.raises(SettingError, match="subclass"):
        meshed(wired((0, 1)), 10, f"{tmp_path}/own.py:Mine")


def test_uplink_forms_a_network_in_which_everyone_hears_everyone_without_capture(meshed):
    record = meshed(grid_network(12, 10, 3), 360, "uplink", traffic={"start_s": 240, "stop_s": 300}).record()
    assert record.packets.delivered >= 118
    assert record.details["rpl"]["parent_changes"] < 3 * 120  # RPL Classic changes for 0.75 of ETX


def test_uplink_recalls_cells_that_were_planned_for_a_load_that_came_elsewhere(wired, meshed):
    star = wired((0, 1), (0, 2), (0, 3), (0, 4))
    mesh = meshed(star, 900, "uplink", until_s=600, uplink_load=[0, 30, 30, 30, 0])
    assert sum(len(dedicated(mesh, node)) for node in (1, 2, 3)) > 95
    for tenth in range(6000, 8900):
        mesh.at(tenth * 100_000, lambda: mesh.send_up(4, b"x", Cause.FORWARDING))
    mesh.run(700)
    lost = mesh.datagrams.lost.total()
    mesh.run()
    assert len(dedicated(mesh, 4)) > 12
    assert mesh.datagrams.lost.total() == lost


@pytest.mark.parametrize(
    ("kept", "clear"),
    [
        ("((7, frozenset({0})), (7, frozenset({1, 2})))", (7, 3, 4)),
        ("((7, frozenset({0})), (14, frozenset({3})))", (14, 8, 6)),
    ],
)
def test_reads_stay_out_of_all_the_slots_that_a_schedule_keeps(wired, meshed, tmp_path, kept, clear):
    (tmp_path / "own.py").write_text(
        "from tagloom.sim.schedules.minimal import Minimal\n"
        "class Own(Minimal):\n"
        "    def __init__(self, mesh):\n"
        "        super().__init__(mesh)\n"
        f"        self.kept = {kept}\n"
    )
    assert meshed(wired((0, 1)), 10, f"{tmp_path}/own.py:Own", until_s=0).clear_slots == clear


def test_an_empty_subclass_of_a_schedule_is_the_same_network(lattice, meshed, tmp_path):
    (tmp_path / "same.py").write_text(
        "from tagloom.sim.schedules.uplink import Uplink\nclass Same(Uplink):\n    pass\n"
    )
    base, same = (meshed(lattice(3, 2), 200, name).sent for name in ("uplink", f"{tmp_path}/same.py:Same"))
    assert len(base) > 50
    assert [sent[:5] for sent in same] == [sent[:5] for sent in base]


def test_a_subclass_of_orchestra_takes_its_rules_and_another_schedule_refuses_them(wired, meshed, tmp_path):
    (tmp_path / "own.py").write_text(
        f"{OWN}\nfrom tagloom.sim.schedules import Orchestra\nclass Mine(Orchestra):\n    pass\n"
    )
    tsch = {"orchestra": {"unicast_slots": 11}}
    mesh = meshed(wired((0, 1)), 10, f"{tmp_path}/own.py:Mine", tsch=tsch)
    assert [slotframe.length for slotframe in mesh.stack.schedule.slotframes] == [397, 11, 31]
    with pytest.raises(SettingError, match="no effect on Offsets"):
        meshed(wired((0, 1)), 10, f"{tmp_path}/own.py:Offsets", tsch=tsch)


@pytest.mark.parametrize(("firmware", "longest_gap"), [("survey", {1}), ("5.0", {4, 5})])
def test_the_surveys_non_storing_orchestra_counts_a_backoff_down_in_every_slot(
    wired, meshed, firmware, longest_gap
):
    """A backoff of up to 7 cells: within one slotframe of 17, or in about 1.5 shared cells of each."""
    mesh = meshed(
        wired((0, 1, -60, 0.6)),
        900,
        f"orchestra[firmware={firmware}]",
        tsch={"max_backoff_exponent": 3},
        rpl={"profile": "classic", "mode": "non-storing"},
        traffic={"period_s": 2, "start_s": 300},
    )
    own = [sent for sent in mesh.sent if sent.sender == 1 and sent.frame.packet.kind is Kind.TRAFFIC]
    gaps = Counter((b.asn - a.asn) // 17 for a, b in pairwise(own) if a.frame is b.frame)
    assert max(gap for gap, count in gaps.items() if count > 10) in longest_gap
