from collections import Counter, defaultdict
from itertools import pairwise

import numpy as np
import pytest

from tagloom.control.record import RX, TX, Cause
from tagloom.sim.core.packet import BEACON, Kind

QUIET = {"probing": False}


def attempts_by_frame(mesh, kind):
    attempts = defaultdict(list)
    for sent in mesh.sent:
        if sent.frame.packet.kind is kind:
            attempts[sent.frame].append(sent)
    return list(attempts.values())


def test_cells_hop_over_the_sequence(wired, meshed):
    mesh = meshed(wired((0, 1)), 200)
    assert {(sent.asn % 7, sent.channel == (15, 25, 26, 20)[sent.asn % 4]) for sent in mesh.sent} == {
        (0, True)
    }


@pytest.mark.parametrize("slot_ms", [10, 15, 20])
def test_radio_time_agrees_with_a_walk_through_every_slot(wired, meshed, slot_ms):
    mesh = meshed(
        wired((0, 1), (0, 2), (1, 2)), 300, tsch={"slot_ms": slot_ms}, traffic={"period_s": 2, "start_s": 100}
    )
    by_slot = defaultdict(list)
    for sent in mesh.sent:
        by_slot[sent.asn].append(sent)
    tx_us = rx_us = open_us = 0
    for asn in range(0, 300_000 // slot_ms, 7):
        own = [sent for sent in by_slot[asn] if sent.sender == 0]
        if own:
            tx_us += 192 + own[0].frame.air_us
            rx_us += 0 if own[0].receiver < 0 else 250 + 200 + 800 if own[0].ack_us else 250 + 400
        elif by_slot[asn]:
            answered = [sent for sent in by_slot[asn] if sent.receiver == 0 and sent.ack_us]
            # Of two frames that collide, the trace does not show which one the root stayed on for.
            air_us = [sent.frame.air_us for sent in answered or by_slot[asn]]
            rx_us += 250 + 1100 + min(air_us)
            open_us += max(air_us) - min(air_us)
            tx_us += 192 + 800 if answered else 0
        else:
            rx_us += 250 + 2200
    root_us = mesh.record().radio_us[0].sum(axis=0)
    assert root_us[TX] == tx_us
    assert open_us < 10_000
    assert rx_us - 2450 <= root_us[RX] <= rx_us + open_us + 2450


def test_one_packet_costs_what_its_frame_and_acknowledgement_take(wired, meshed):
    mesh = meshed(wired((0, 1)), 400, rpl=QUIET, traffic={"period_s": 1, "start_s": 300, "stop_s": 301})
    # 114 bytes and 19, each with 6 more on the air, at 32 us a byte.
    assert mesh.record().radio_us[:, Cause.TRAFFIC].tolist() == [
        [192 + 800, 250 + 1100 + 3840],
        [192 + 3840, 250 + 200 + 800],
    ]


def test_a_node_scans_until_its_first_beacon(wired, meshed):
    mesh = meshed(wired((0, 1), (2, 3)), 200)
    record = mesh.record()
    assert record.radio_us[:, Cause.SCANNING, RX].tolist() == [0, mesh.stack.sync_us[1], 200e6, 200e6]
    assert mesh.stack.sync_us[1] // 10_000 in {sent.asn for sent in mesh.sent if sent.receiver == BEACON}
    assert "2 of 4 nodes never joined (3, 4)" in record.warnings[0]


def test_backoff_doubles_its_window_and_the_frame_is_dropped_after_eight_attempts(wired, meshed):
    mesh = meshed(wired((0, 1), (2, 3)), 3000, until_s=1, rpl=QUIET)
    drops = []
    mesh.on_drop = lambda node, packet, reason: drops.append(reason)
    for second in range(10, 2990, 20):
        mesh.at(second * 10**6, lambda: mesh.send_to(0, 2, b"", Cause.CONTROL))
    mesh.run()
    frames = attempts_by_frame(mesh, Kind.DATAGRAM)
    waits = np.array([[(b.asn - a.asn) // 7 - 1 for a, b in pairwise(frame)] for frame in frames])
    assert drops == ["retries"] * 149
    assert waits.mean(axis=0) == pytest.approx([1.5, 3.5, 7.5, 15.5, 15.5, 15.5, 15.5], rel=0.2)
    assert waits.min() == 0


def test_lost_acknowledgements_give_neither_duplicates_nor_losses(wired, meshed):
    network = wired(one_way=[(1, 0, 0, -60, 1), (0, 1, 0, -60, 0.7)])
    record = meshed(
        network, 700, tsch={"retries": 2}, traffic={"period_s": 2, "start_s": 300, "stop_s": 690}
    ).record()
    assert record.details["tsch"]["duplicates"] > 50
    assert "retries" not in record.packets.lost
    assert record.packets.in_flight == 0
    assert 0.9 * 195 < record.packets.delivered <= record.packets.generated == 195


def test_a_busy_receiver_is_counted_apart_from_radio_loss(wired, meshed):
    mesh = meshed(wired((0, 1)), 900, traffic={"period_s": 0.3, "start_s": 100})
    counts = mesh.record().details["tsch"]
    assert counts["collided"] == counts["link_lost"] == counts["ack_lost"] == 0
    assert counts["not_listening"] == sum(sent.receiver >= 0 and not sent.ack_us for sent in mesh.sent) > 0


def test_each_unicast_attempt_has_one_outcome_and_a_node_sends_once_in_a_slot(lattice, meshed):
    mesh = meshed(lattice(4, 4), 400, "orchestra", traffic={"period_s": 10})
    counts = mesh.record().details["tsch"]
    outcomes = [counts[key] for key in ("acknowledged", "not_listening", "collided", "link_lost", "ack_lost")]
    assert min(outcomes) > 0
    assert sum(outcomes) == sum(sent.receiver >= 0 for sent in mesh.sent)
    assert (
        len({(sent.asn, sent.sender) for sent in mesh.sent}) == len(mesh.sent) == mesh.record().transmissions
    )


def test_a_large_payload_is_fragmented_on_every_hop(wired, meshed):
    traffic = {"period_s": 20, "start_s": 300, "stop_s": 500, "nodes": ["3"], "payload_bytes": 300}
    mesh = meshed(wired((0, 1), (1, 2)), 520, traffic=traffic)
    assert mesh.record().packets.delivered == 10
    assert len(attempts_by_frame(mesh, Kind.TRAFFIC)) == 10 * 2 * 4


def test_a_fragmented_broadcast_needs_every_fragment(wired, meshed):
    mesh = meshed(wired((0, 1, -60, 0.8)), 1300, until_s=300, rpl=QUIET)
    got = []
    mesh.on_receive = lambda node, packet: got.append(node)
    for second in range(300, 1300):
        mesh.at(second * 10**6, lambda: mesh.broadcast(0, bytes(250), Cause.CONTROL))
    mesh.run()
    assert len(got) == pytest.approx(1000 * 0.8**3, abs=50)


def test_a_full_queue_refuses_the_packet(wired, meshed):
    mesh = meshed(wired((0, 1)), 400, until_s=300, tsch={"queue_frames": 3}, rpl=QUIET)
    assert mesh.stack.forwarder.waiting(1, 0) == 0
    assert [mesh.send_up(1, b"x", Cause.CONTROL) for _ in range(4)] == [True, True, True, False]
    assert mesh.datagrams.lost == {"queue_full": 1}


@pytest.mark.parametrize("node", [0, 1])
def test_cells_yield_to_a_reservation_at_either_end(wired, meshed, node):
    mesh = meshed(wired((0, 1)), 400, until_s=300, rpl=QUIET)
    idle_us = mesh.record().radio_us[node, Cause.IDLE, RX]
    arrivals = []
    mesh.on_receive = lambda *_: arrivals.append(mesh.asn)
    mesh.reserve([node], 30_000, 70)
    mesh.send_up(1, b"x", Cause.FORWARDING)
    mesh.run(300.7)
    assert mesh.record().radio_us[node, Cause.IDLE, RX] == pytest.approx(idle_us)
    mesh.run()
    assert len(arrivals) == 1
    assert arrivals[0] >= 30_070
    assert mesh.record().details["tsch"]["yielded"] >= 2


def test_a_carrier_and_a_data_frame_disturb_each_other(wired, meshed):
    mesh = meshed(wired((0, 1), (0, 2), (1, 2, -70)), 400, until_s=301, tsch={"channels": [24]}, rpl=QUIET)
    mesh.reserve([2], 30_107, emitting_on=24)
    mesh.send_up(1, b"x", Cause.FORWARDING)
    mesh.run(301.09)
    assert [(sent.sender, sent.ack_us) for sent in mesh.sent if sent.asn == 30_107] == [(1, None)]
    assert mesh.interference_mw(2, 24, 30_107) == pytest.approx(1e-7)
    assert mesh.interference_mw(2, 26, 30_107) == mesh.interference_mw(2, 24, 30_108) == 0


@pytest.mark.parametrize("keepalive_s", [10, 60])
def test_keepalives_hold_a_silent_node_and_their_absence_drops_it(wired, meshed, keepalive_s):
    death = {"at_s": 1500, "action": "die", "node": "1"}
    mesh = meshed(
        wired((0, 1)),
        2000,
        until_s=1500,
        tsch={"keepalive_s": keepalive_s, "beacons_resync": False},
        rpl=QUIET,
        events=[death],
    )
    times = [frame[-1].time_us / 1e6 for frame in attempts_by_frame(mesh, Kind.KEEPALIVE)]
    assert np.median(np.diff(times)) == pytest.approx(keepalive_s, abs=0.1)
    assert mesh.record().details["tsch"]["desynchronisations"] == 0
    left = []
    mesh.on_state = lambda node, state: state == "left" and left.append(mesh.env.now)
    mesh.run()
    assert left == [mesh.stack.tsch.clocks.silent_since_us[1] + 2 * keepalive_s * 10**6]


def test_drift_beyond_the_guard_time_desynchronises_unless_keepalives_are_frequent(wired, meshed):
    def desynchronisations(keepalive_s):
        tsch = {"drift_ppm": 100, "keepalive_s": keepalive_s}
        mesh = meshed(wired((0, 1), (0, 2), (0, 3)), 2000, tsch=tsch, rpl=QUIET)
        return mesh.record().details["tsch"]["desynchronisations"]

    # Two clocks part by at most 200 ppm, which takes 5.5 s to use up 1.1 ms.
    assert desynchronisations(3) == 0
    assert desynchronisations(120) > 3


def test_few_join_channels_shorten_the_scan(wired, meshed):
    def sync_s(**tsch):
        star = wired(*((0, leaf) for leaf in range(1, 13)))
        return (
            meshed(star, 900, tsch={"channels": range(11, 27), **tsch})
            .record()
            .details["tsch"]["sync_mean_s"]
        )

    assert sync_s(join_channels=[15, 20]) < sync_s() / 3


def test_all_of_a_nodes_queues_share_its_buffers(wired, meshed):
    mesh = meshed(wired((0, 1), (0, 2)), 400, until_s=300, tsch={"queue_frames": 8}, rpl=QUIET)
    free = 8 - mesh.stack.tsch.nodes[0].buffered
    assert sum(mesh.send_to(0, 1 + turn % 2, b"x", Cause.CONTROL) for turn in range(12)) == free
    mesh.run()
    assert mesh.datagrams.delivered == free


@pytest.mark.parametrize(
    ("back_pdr", "radio", "lost"), [(0.8, {}, 0), (0.6, {}, 0.25), (0.8, {"multipath_db": 0}, 0.2)]
)
def test_on_links_that_are_means_over_channels_an_acknowledgement_shares_its_frames_luck(
    wired, meshed, back_pdr, radio, lost
):
    network = wired(one_way=[(1, 0, 0, -60, 0.8), (0, 1, 0, -60, back_pdr)], **radio)
    mesh = meshed(network, 1500, rpl=QUIET, traffic={"period_s": 1, "start_s": 300})
    counts = mesh.record().details["tsch"]
    assert counts["acknowledged"] > 1000
    assert counts["ack_lost"] / (counts["ack_lost"] + counts["acknowledged"]) == pytest.approx(lost, abs=0.04)


def test_a_listener_takes_one_frame_of_a_slot(wired, meshed):
    network = wired((0, 1), *((sender, listener) for sender in (0, 1) for listener in range(2, 40)))
    mesh, got = meshed(network, 700, until_s=400, rpl=QUIET), []
    mesh.on_receive = lambda node, packet: got.append((mesh.asn, node, packet.origin))
    for second in range(400, 700, 3):
        mesh.at(second * 10**6, lambda: [mesh.broadcast(node, b"x", Cause.CONTROL) for node in (0, 1)])
    mesh.run()
    assert min(Counter(origin for _, _, origin in got).values()) > 500
    assert max(Counter((asn, node) for asn, node, _ in got).values()) == 1
