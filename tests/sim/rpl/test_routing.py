import pytest

from tagloom.control.record import Cause
from tagloom.sim.core.packet import BROADCAST, Dio, Kind
from tagloom.sim.rpl.neighbours import Neighbour, etx_from_rssi
from tagloom.sim.rpl.objectives import INFINITE_RANK, Of0
from tagloom.sim.rpl.profiles import CLASSIC, LITE
from tagloom.sim.rpl.router import Router

MODES = pytest.mark.parametrize("mode", ["storing", "non-storing"])
LINE = ((0, 1), (1, 2), (2, 3), (3, 4))
# Node 3 has two ways up, and carries 4 and 5.
KITE = ((0, 1), (0, 2), (1, 3), (2, 3), (3, 4), (4, 5))


def event(at_s, action, node=None, **more):
    return {"at_s": at_s, "action": action, "node": None if node is None else str(node + 1), **more}


def test_etx_is_a_moving_average_that_is_quick_until_fresh():
    neighbour = Neighbour(1, 1.0, -60)
    neighbour.record(3, 3, 1)
    assert (neighbour.etx, neighbour.fresh_until_us) == (1.5, 0)
    neighbour.record(8, LITE.dropped_etx(8), 2)
    # Contiki-NG's integers: (192 * 90 + 20 * 128 * 10) / 100 is 428.8.
    assert (neighbour.etx, neighbour.fresh_until_us) == (428 / 128, 600_000_002)
    assert [etx_from_rssi(rssi_dbm) for rssi_dbm in (-40, -75, -95)] == [1, 2, 3]


@pytest.mark.parametrize(
    ("objective", "etx", "cost", "rank"),
    [
        (LITE.mrhof, 1, 640, 640),
        (LITE.mrhof, 3, 896, 896),
        (LITE.mrhof, 4.1, INFINITE_RANK, INFINITE_RANK),
        (LITE.squared_mrhof, 3, 1664, 1664),
        (CLASSIC.mrhof, 8, 1536, 1536),
        (CLASSIC.mrhof, 8.1, INFINITE_RANK, INFINITE_RANK),
        (Of0(), 1, 768, 768),
        (Of0(), 2, 1536, 1536),
        (Of0(), 3.1, INFINITE_RANK, INFINITE_RANK),
    ],
)
def test_cost_and_rank_through_a_neighbour_of_rank_512(objective, etx, cost, rank):
    neighbour = Neighbour(1, 1.0, -60)
    neighbour.rank, neighbour.etx = 512, etx
    neighbour.appraise(objective, None)
    assert (neighbour.cost, neighbour.rank_via) == (cost, rank)


@pytest.mark.parametrize("objective", ["mrhof", "of0"])
def test_two_good_hops_beat_one_bad_one(wired, meshed, objective):
    mesh = meshed(
        wired((0, 1), (1, 2), (0, 2, -60, 0.35)), 1500, rpl={"objective": objective}, traffic={"period_s": 10}
    )
    assert mesh.record().parents.tolist() == [-1, 0, 1]


@MODES
@pytest.mark.parametrize("direction", ["up", "down"])
def test_packets_cross_a_line_hop_by_hop(wired, meshed, mode, direction):
    traffic = {"start_s": 600, "stop_s": 900, "direction": direction, "payload_bytes": 20}
    mesh = meshed(wired(*LINE), 920, rpl={"mode": mode}, traffic=traffic)
    assert mesh.rank(0) == 128
    assert all(128 <= mesh.rank(node + 1) - mesh.rank(node) < 256 for node in range(4))
    assert mesh.record().packets.delivered == 20
    assert sum(sent.frame.packet.kind is Kind.TRAFFIC and bool(sent.ack_us) for sent in mesh.sent) == 50


def test_rpl_lite_broadcasts_no_dio_before_its_dao_is_acknowledged(wired, meshed):
    sent = meshed(wired(*LINE), 900, rpl={"profile": "lite"}).sent
    for node in range(1, 5):
        ack = next(
            s.asn for s in sent if s.frame.packet.kind is Kind.DAO_ACK and s.receiver == node and s.ack_us
        )
        dio = next(
            s.asn for s in sent if (s.sender, s.receiver, s.frame.packet.kind) == (node, BROADCAST, Kind.DIO)
        )
        assert ack < dio


@MODES
@pytest.mark.parametrize("dao_ack", [True, False])
def test_routes_are_renewed_before_they_expire_and_expire_after_a_death(wired, meshed, mode, dao_ack):
    rpl = {"mode": mode, "dao_ack": dao_ack, "route_lifetime_s": 400}
    mesh = meshed(wired(*LINE), 2500, until_s=500, rpl=rpl, events=[event(2000, "die", 4)])
    for second in range(510, 2000, 10):
        mesh.run(second)
        assert mesh.has_route(4)
    mesh.run()
    assert (mesh.has_route(3), mesh.has_route(4)) == (True, False)
    assert any(sent.frame.packet.kind is Kind.DAO_ACK for sent in mesh.sent) == dao_ack


@MODES
@pytest.mark.parametrize("schedule", ["minimal", "orchestra", "msf", "uplink"])
def test_a_subtree_is_reachable_both_ways_after_its_parent_dies(wired, meshed, mode, schedule):
    mesh = meshed(wired(*KITE), 1400, schedule, until_s=900, rpl={"mode": mode}, traffic={"period_s": 30})
    dead = mesh.parent(3)
    mesh.kill(dead)
    mesh.run(1300)
    got = []
    mesh.on_receive = lambda node, packet: got.append((node, packet.body))
    mesh.send_down(5, b"down", Cause.CONTROL)
    mesh.send_up(5, b"up", Cause.CONTROL)
    mesh.run()
    assert mesh.parent(3) == 3 - dead
    assert sorted(got) == [(0, b"up"), (5, b"down")]


def test_nodes_that_are_cut_off_give_up_their_routes_and_come_back(wired, meshed):
    ring = wired((0, 1), (1, 2), (1, 3), (2, 3), (2, 4), (3, 4))
    fades = [event(600, "fade", 0, peer="2", loss_db=100), event(1500, "fade", 0, peer="2", loss_db=0)]
    mesh = meshed(ring, 2200, until_s=1490, traffic={"period_s": 30}, events=fades)
    first = mesh.record()
    assert first.parents.tolist() == [-1] * 5
    assert first.collapsed
    mesh.run()
    assert [mesh.depth(node) for node in range(5)] == [0, 1, 2, 2, 3]
    assert mesh.record().join_s.tolist() == first.join_s.tolist()


@MODES
def test_each_node_uses_its_nearest_root_and_the_other_when_that_dies(wired, meshed, mode):
    mesh = meshed(
        wired(*LINE, (4, 5), roots=(0, 5)),
        2400,
        until_s=1200,
        rpl={"mode": mode},
        events=[event(1200, "die", 5)],
    )
    assert mesh.record().parents.tolist() == [-1, 0, 1, 4, 5, -1]
    assert mesh.stack.routes.route(3)[0] == 5
    mesh.run()
    assert mesh.record().parents.tolist() == [-1, 0, 1, 2, 3, -1]
    assert mesh.stack.routes.route(4)[0] == 0


@MODES
@pytest.mark.parametrize("node", [0, 1])
def test_routes_down_come_back_soon_after_a_reboot(wired, meshed, mode, node):
    mesh = meshed(wired(*LINE), 1600, until_s=600, rpl={"mode": mode}, events=[event(600, "reboot", node)])
    mesh.run(1500)
    got = []
    mesh.on_receive = lambda node, packet: got.append(node)
    for target in range(1, 5):
        mesh.send_down(target, b"", Cause.CONTROL)
    mesh.run()
    assert sorted(got) == [1, 2, 3, 4]


def test_a_global_repair_reaches_every_node(lattice, meshed):
    mesh = meshed(lattice(5, 3), 900, events=[event(600, "global-repair")])
    assert {router.version for router in mesh.stack.routers} == {1}
    assert all(mesh.depth(node) is not None for node in range(15))


def test_probing_can_be_turned_off(wired, meshed):
    def probes(probing):
        sent = meshed(wired(*KITE), 900, rpl={"probing": probing, "mode": "non-storing"}).sent
        return sum(s.frame.packet.kind is Kind.DIO and s.receiver >= 0 for s in sent)

    assert probes(False) == 0 < probes(True)


def test_a_node_that_moves_finds_a_parent_in_its_new_place(lattice, meshed):
    network = lattice(5, 1, pdr=1)
    mesh = meshed(network, 1200, until_s=600, events=[event(600, "move", 1, to_m=(150, 0))])
    assert mesh.parent(1) == 2
    mesh.run()
    assert mesh.parent(1) == 4
    assert list(mesh.medium.heard_by(1, 15)) == [4]
    assert network.positions_m[1, 0] == 0


def test_a_network_too_deep_for_source_routes_is_served_by_default_and_foretold_otherwise(wired, meshed):
    line = wired(*((node, node + 1) for node in range(19)))
    traffic = {"direction": "down", "start_s": 2400, "stop_s": 2460, "payload_bytes": 200}
    chosen = meshed(line, 2500, "uplink", traffic=traffic).record()
    assert (chosen.details["rpl"]["mode"], chosen.packets.delivered, chosen.warnings) == ("storing", 19, ())
    forced = meshed(line, 2500, "uplink", traffic=traffic, rpl={"mode": "non-storing"})
    assert forced.record().packets.delivered <= 17
    assert "19 hops from a root, and routes reach only 17" in forced.warnings[0]


@pytest.mark.parametrize(
    "rpl", [{"profile": "lite"}, {"profile": "classic"}, {"profile": "tsch-sim"}, {"objective": "of0"}]
)
def test_sparing_searches_for_a_parent_changes_nothing(lattice, meshed, monkeypatch, rpl):
    def run():
        mesh = meshed(lattice(4, 4, pdr=0.65), 1500, rpl=rpl, traffic={"period_s": 20})
        assert mesh.stack.counts["parent_changes"] > 20
        return [(sent.asn, sent.sender, sent.receiver) for sent in mesh.sent]

    spared = run()
    monkeypatch.setattr(Router, "_may_have_better_parent", lambda *_: True)
    assert run() == spared


@pytest.mark.parametrize(("squared_etx", "parent"), [(None, 0), (True, 1)])
def test_squared_etx_leaves_a_poor_link_that_plain_etx_keeps(wired, meshed, squared_etx, parent):
    poor = [(a, b, 15, -91, 1) for a, b in ((0, 2), (2, 0))]
    network = wired((0, 1), (1, 2), one_way=poor)
    mesh = meshed(network, 900, "uplink", until_s=600, rpl={"profile": "lite", "squared_etx": squared_etx})
    router = mesh.stack.routers[2]
    direct = router.neighbours.setdefault(0, Neighbour(0, 2, -60))
    direct.etx, direct.rank, direct.fresh_until_us, direct.better_since_us = 3.3, 128, 10**9, 0
    direct.appraise(mesh.stack.objective, router)
    router._adopt(direct)
    router.heard_dio(0, Dio(128, 0, 0), -91)
    assert mesh.parent(2) == parent


def test_the_routing_is_the_same_under_every_schedule(wired, meshed):
    schedules = ("minimal", "orchestra", "alice", "msf", "uplink")
    stacks = [meshed(wired(*LINE), 10, schedule).stack for schedule in schedules]
    assert {(stack.rpl_settings, type(stack.objective), stack.objective.hysteresis) for stack in stacks} == {
        (stacks[0].rpl_settings, type(CLASSIC.mrhof), 96)
    }


@pytest.mark.parametrize(("profile", "probes"), [("lite", range(4, 9)), ("classic", range(1))])
def test_only_rpl_lite_probes_a_link_before_it_takes_its_first_parent(wired, meshed, profile, probes):
    mesh = meshed(wired((0, 1)), 200, rpl={"profile": profile})
    before = [sent for sent in mesh.sent if sent.time_us < mesh.stack.join_us[1]]
    assert sum((sent.sender, sent.receiver) == (1, 0) for sent in before) in probes


def test_each_dio_of_a_classic_root_draws_a_dao(wired, meshed):
    sent = meshed(wired((0, 1)), 3000).sent
    dios = [
        s.time_us for s in sent if (s.sender, s.receiver, s.frame.packet.kind) == (0, BROADCAST, Kind.DIO)
    ]
    daos = [s.time_us for s in sent if s.frame.packet.kind is Kind.DAO]
    assert len(late := [time_us for time_us in dios if time_us > 120e6]) >= 3
    assert all(any(2e6 <= dao_us - dio_us <= 6.5e6 for dao_us in daos) for dio_us in late)


def test_a_no_path_dao_ends_the_routes_of_the_old_parent(wired, meshed):
    mesh = meshed(wired((0, 1), (0, 2), (1, 3), (2, 3)), 900, until_s=600)
    old = mesh.parent(3)
    mesh.stack.routers[3].distrust(old)
    mesh.stack.routers[3].neighbours[old].etx = 7
    mesh.run(680)
    assert (mesh.parent(3), mesh.stack.routers[old].child_entries) == (3 - old, 0)
    assert mesh.has_route(3)


@MODES
def test_a_table_of_routes_holds_no_more_than_its_size(lattice, meshed, mode):
    mesh = meshed(lattice(3, 3, pdr=1), 600, rpl={"mode": mode, "max_routes": 5})
    assert sum(mesh.has_route(node) for node in range(1, 9)) in (4, 5)
    assert mesh.record().details["rpl"]["refused_daos"] > 0


def test_a_full_neighbour_table_keeps_the_parent(lattice, meshed):
    mesh = meshed(lattice(5, 5), 900, rpl={"profile": "lite", "max_neighbours": 3})
    assert max(len(router.neighbours) for router in mesh.stack.routers) == 3
    assert all(router.parent in router.neighbours.values() for router in mesh.stack.routers[1:])


@pytest.mark.parametrize(("profile", "renewed"), [("classic", {3, 4, 5}), ("tsch-sim", {3})])
def test_who_renews_its_route_when_a_relay_changes_parent(wired, meshed, profile, renewed):
    mesh = meshed(wired(*KITE), 660, until_s=600, rpl={"profile": profile})
    mesh.kill(mesh.parent(3))
    mesh.stack.routers[3].distrust(mesh.parent(3))
    mesh.sent.clear()
    mesh.run()
    daos = [sent.frame.packet.body for sent in mesh.sent if sent.frame.packet.kind is Kind.DAO]
    assert {dao.target for dao in daos} == renewed


def test_under_tsch_sims_rpl_a_parent_answers_a_dao_before_the_root_has_it(wired, meshed):
    mesh = meshed(wired(*LINE), 600, rpl={"profile": "tsch-sim"})
    about_the_last = [
        (sent.frame.packet.kind, sent.receiver)
        for sent in mesh.sent
        if sent.frame.packet.kind in (Kind.DAO, Kind.DAO_ACK) and sent.frame.packet.body.target == 4
    ]
    assert about_the_last.index((Kind.DAO_ACK, 4)) < about_the_last.index((Kind.DAO, 0))
    assert [mesh.rank(node) for node in range(5)] == [256, 512, 768, 1024, 1280]


def test_an_overtaken_dio_asks_for_no_dao(wired, meshed):
    mesh = meshed(wired((0, 1)), 620, until_s=600)
    mesh.sent.clear()
    mesh.stack.routers[1].heard_dio(0, Dio(128, 0, mesh.stack.routers[0].dtsn - 1), -60)
    mesh.run()
    assert not [sent for sent in mesh.sent if sent.frame.packet.kind is Kind.DAO]


@pytest.mark.parametrize(("profile", "parent"), [("classic", 2), ("lite", 2), ("tsch-sim", None)])
def test_contiki_takes_a_child_when_no_other_parent_is_left(wired, meshed, profile, parent):
    mesh = meshed(wired(*LINE[:2]), 600, rpl={"profile": profile})
    mesh.stack.routers[1].distrust(0)
    assert mesh.parent(1) == parent


def test_classic_drops_a_packet_that_goes_round_a_loop_twice(wired, meshed):
    mesh = meshed(wired(*LINE[:2]), 602, until_s=600, rpl={"probing": False})
    mesh.stack.routers[1].distrust(0)
    dropped = []
    mesh.on_drop = lambda node, packet, reason: dropped.append((reason, packet.hops <= 6))
    mesh.send_up(1, b"round", Cause.TRAFFIC)
    mesh.run()
    assert dropped == [("hop_limit", True)]


def test_a_lite_node_without_a_parent_poisons_nothing_and_loses_the_time(wired, meshed):
    """The root stays in reach, but the link is refused, and nothing probes it."""
    mesh = meshed(wired((0, 1)), 730, until_s=600, rpl={"profile": "lite", "probing": False})
    router = mesh.stack.routers[1]
    router.neighbours[0].etx = 5
    router.distrust(0)
    mesh.sent.clear()
    mesh.run(700)
    assert {sent.frame.packet.kind for sent in mesh.sent if sent.sender == 1} == {Kind.DIS}
    assert mesh.synced(1)
    mesh.run()
    assert mesh.stack.counts["desynchronisations"] == 1


def test_lite_lets_a_packet_circle_and_answers_each_error_of_rank_after_it(wired, meshed):
    mesh = meshed(wired(*LINE[:2]), 610, until_s=600, rpl={"profile": "lite", "probing": False})
    mesh.stack.routers[1].neighbours[0].etx = 5
    mesh.stack.routers[1].distrust(0)
    rank = mesh.rank(1)
    mesh.sent.clear()
    mesh.send_up(2, b"round", Cause.TRAFFIC)
    mesh.run()
    back = [sent.frame.packet.kind for sent in mesh.sent if (sent.sender, sent.receiver) == (1, 2)]
    assert back[0] is Kind.DATAGRAM
    assert back.count(Kind.DATAGRAM) >= 2 <= back.count(Kind.DIO)
    assert mesh.rank(1) > rank


def test_a_packet_carries_the_rank_that_its_sender_had_when_it_was_queued(wired, meshed):
    mesh = meshed(wired(*LINE[:2]), 602, until_s=600, rpl={"probing": False})
    errors = []
    mesh.on_receive = lambda node, packet: errors.append(packet.rank_errors)
    mesh.send_up(2, b"", Cause.TRAFFIC)
    mesh.stack.routers[2].rank = 128
    mesh.run()
    assert errors == [0]


def test_a_classic_loop_ends_at_the_limit_on_rank(wired, meshed):
    mesh = meshed(wired(*LINE[:2]), 600, rpl={"probing": False})
    router = mesh.stack.routers[1]
    limit = router.rank + 7 * 128  # on a perfect link the present rank is the lowest so far
    router.distrust(0)
    step = mesh.rank(1) - router.neighbours[2].rank
    router.heard_dio(2, Dio(limit - step, 0, 0), -60)
    assert (mesh.parent(1), mesh.rank(1)) == (2, limit)
    router.heard_dio(2, Dio(limit - step + 1, 0, 0), -60)
    assert mesh.parent(1) is None
