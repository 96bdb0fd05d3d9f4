import math
from random import Random

import numpy as np
import pytest

from tagloom.sim.core.nodesets import all_members, members, node_set
from tagloom.sim.environment.medium import Medium, outsiders
from tagloom.sim.settings import Interferer
from tagloom.sim.tsch.contention import Contention
from tagloom.sim.tsch.state import MacState

EVERY_SECOND = {"period_s": 1, "start_s": 100}


def test_sets_of_nodes_round_trip():
    random = Random(0)
    lists = [sorted(random.sample(range(301), random.randrange(20))) for _ in range(50)]
    sets = [node_set(nodes) for nodes in lists]
    assert [sorted(members(bits)) for bits in sets] == lists
    pairs = list(zip(*all_members(sets, 301), strict=True))
    assert pairs == [(row, node) for row, nodes in enumerate(lists) for node in nodes]


def test_a_listener_gets_the_frame_that_stands_above_the_sum_of_the_others(wired):
    medium = Medium(wired((0, 1, -70), (0, 2, -65), (0, 3, -66), multipath_db=0), seed=0)
    assert medium.receptions([1, 2], 15, 0) == [(0, 2, -65)]
    assert medium.receptions([1, 2, 3], 15, 0) == []


def test_a_frame_that_cannot_be_decoded_still_interferes(wired):
    assert Medium(wired((0, 1), (0, 2, -59, 0), multipath_db=0), seed=0).receptions([1, 2], 15, 0) == []


@pytest.mark.parametrize("spread", ["fading_db", "multipath_db"])
def test_one_of_two_equal_frames_gets_through_as_often_as_the_normal_law_says(wired, spread):
    medium = Medium(wired((0, 1), (0, 2), **{spread: 3}), seed=0)
    share = sum(len(medium.receptions([1, 2], 15, time_us)) for time_us in range(4000)) / 4000
    # Half of the frames of 100 bytes arrive at 1.7 dB, and the curve is steep there.
    assert share == pytest.approx(math.erfc(1.7 / (3 * math.sqrt(2)) / math.sqrt(2)), abs=0.03)


def test_a_trace_and_a_fade_reach_channels_that_are_first_asked_for_later(wired, meshed):
    trace = [
        (10, 0, 1, 24, -70, 1),
        (10, 0, 1, 15, -71, 1),
        (30, 0, 1, 0, -50, 1),
        (40, 0, 1, 0, -math.inf, 0),
    ]
    fades = [
        {"at_s": at_s, "action": "fade", "node": "1", "peer": "2", "loss_db": db}
        for at_s, db in ((15, 5), (35, 0))
    ]
    mesh = meshed(wired((0, 1), trace=trace), 60, until_s=20, events=fades)

    def rssi():
        return [mesh.medium.heard_by(0, channel)[1].rssi_dbm for channel in (24, 15, 11)]

    assert rssi() == [-75, -76, -65]
    mesh.run(38)
    assert rssi() == [-50, -50, -50]
    assert mesh.medium.heard_by(1, 11)[0].rssi_dbm == -60
    mesh.run()
    assert mesh.medium.heard_by(0, 24) == {}
    assert mesh.network_now(24).links.src.tolist() == [1]


def test_interference_hits_only_its_channel_its_nodes_and_its_time(wired, meshed):
    jammer = {"channels": [25], "nodes": ["1"], "start_s": 150, "stop_s": 250}
    mesh = meshed(wired((0, 1)), 300, traffic=EVERY_SECOND, interference=[jammer])
    busy = {sent.asn for sent in mesh.sent if sent.sender == 0}
    upward = [sent for sent in mesh.sent if sent.receiver == 0 and sent.asn not in busy]
    jammed = [sent.channel == 25 and 150e6 <= sent.time_us < 250e6 for sent in upward]
    assert sum(jammed) > 10
    assert [sent.ack_us is None for sent in upward] == jammed


def test_a_weak_interferer_spoils_nothing_and_a_bursty_one_keeps_its_duty(wired, meshed):
    sources = [{"channels": [15, 25, 26, 20], "power_dbm": -66}, {"channels": [11], "duty": 0.3}]
    mesh = meshed(wired((0, 1)), 200, traffic=EVERY_SECOND, interference=sources)
    assert mesh.record().details["tsch"]["collided"] == 0
    assert sum(mesh.interference_mw(0, 11, asn) > 0 for asn in range(4000)) == pytest.approx(1200, abs=100)


@pytest.mark.parametrize("radio", [{}, {"multipath_db": 0, "board": "m3"}])
def test_a_crowd_has_the_chances_of_its_listeners_taken_one_by_one(wired, radio):
    """Three senders, whose signals at 40 listeners range from equal to far apart and from weak to strong."""
    random = Random(1)
    edges = [
        (sender, listener, -60 - listener * 0.8 - random.choice((0, 0, 1, 3, 8)), random.uniform(0.6, 1))
        for listener in range(3, 43)
        for sender in range(1 + listener % 3)
    ]
    network = wired(*edges, **radio)
    jammer = Interferer(channels=[15], power_dbm=-85, nodes=network.ids[20:30])
    medium, tries = Medium(network, 0, outsiders(network, [jammer], 0)), 1500
    together, singly = np.zeros((2, 43, 3))
    for _ in range(tries):
        listeners, senders, _ = medium.crowd([0, 1, 2], 15, 0).receptions(node_set(range(3, 43)), 50)
        together[listeners, senders] += 1 / tries
        for listener in range(3, 43):
            if heard := medium.receive(listener, 0b111, 15, 0, medium.outside_mw(listener, 15, 0), 50):
                singly[listener, heard[0]] += 1 / tries
    assert np.count_nonzero((singly > 0.1) & (singly < 0.6)) >= 3
    assert together == pytest.approx(singly, abs=0.07)  # four standard deviations
    assert together.sum() == pytest.approx(singly.sum(), abs=0.35)


def test_a_listener_in_a_crowd_takes_one_frame_of_a_slot(wired):
    medium = Medium(wired(*((sender, listener) for sender in (0, 1) for listener in range(2, 60))), 0)
    contention, everyone = Contention(medium, 15), node_set(range(2, 60))
    senders = [MacState(index, [0.0, 0.0]) for index in (0, 1)]
    taken = 0
    for _ in range(200):
        contention.begin(0b11, 0)
        early = [node for node in range(2, 20) if contention.decode(senders[0], node, 25) is not None]
        later = [node for node, _ in contention.decoders(senders[1], everyone, 25)]
        assert not set(early) & set(later)
        taken += min(len(early), len(later))
    assert taken > 200
