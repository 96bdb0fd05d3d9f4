import math
from itertools import permutations
from random import Random

import numpy as np
import pytest

from tagloom.network import Links
from tagloom.network.model import NO_LINKS
from tagloom.radio.settings import RadioSettings
from tagloom.sim.core.nodesets import NO_MEMBER, is_member, members, next_member, node_set, packed
from tagloom.sim.environment.air import links_from
from tagloom.sim.environment.channel_links import LISTENER, PDR, RSSI_DBM, ChannelLinks
from tagloom.sim.environment.medium import Medium, outsiders
from tagloom.sim.settings import Interferer

EVERY_SECOND = {"period_s": 1, "start_s": 100}


def heard_at_node_0(medium, senders, time_us=0):
    """Whose frames of 100 bytes, and at what RSSI."""
    return list(zip(*medium.receptions(senders, 1, 15, time_us, 106)[1:], strict=True))


def test_sets_of_nodes_round_trip():
    random = Random(0)
    lists = [sorted(random.sample(range(301), random.randrange(20))) for _ in range(50)]
    sets = [node_set(nodes) for nodes in lists]
    assert [sorted(members(bits)) for bits in sets] == lists
    assert [[node for node in range(301) if is_member(packed(bits, 301), node)] for bits in sets] == lists
    for bits, nodes in zip(sets, lists, strict=True):
        following = [next_member(packed(bits, 301), node + 1) for node in (-1, *nodes)]
        assert following == [*nodes, NO_MEMBER]


def test_a_listener_gets_the_frame_that_stands_above_the_sum_of_the_others(wired):
    medium = Medium(wired((0, 1, -70), (0, 2, -65), (0, 3, -66), multipath_db=0), seed=0)
    assert heard_at_node_0(medium, [1, 2]) == [(2, -65)]
    assert heard_at_node_0(medium, [1, 2, 3]) == []


def test_a_frame_that_cannot_be_decoded_still_interferes(wired):
    assert heard_at_node_0(Medium(wired((0, 1), (0, 2, -59, 0), multipath_db=0), seed=0), [1, 2]) == []


@pytest.mark.parametrize("spread", ["fading_db", "multipath_db"])
def test_one_of_two_equal_frames_gets_through_as_often_as_the_normal_law_says(wired, spread):
    medium = Medium(wired((0, 1), (0, 2), **{spread: 3}), seed=0)
    share = sum(len(heard_at_node_0(medium, [1, 2], time_us)) for time_us in range(4000)) / 4000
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


@pytest.mark.parametrize("radio", [{}, {"multipath_db": 0, "board": "m3"}, {"fading_db": 3}])
def test_compiled_code_gives_the_chances_of_listeners_taken_one_by_one(wired, radio):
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
    for time_us in range(tries):
        listeners, senders, _ = medium.receptions([0, 1, 2], node_set(range(3, 43)), 15, time_us, 50)
        together[listeners, senders] += 1 / tries
        for listener in range(3, 43):
            sender, link, power_mw, others_mw = medium.lock_on(listener, 0b111, 15, time_us, random.random)
            others_mw += medium.outside_mw(listener, 15, time_us)
            singly[listener, sender] += medium.arrives(link, power_mw, others_mw, 50, random.random()) / tries
    assert np.count_nonzero((singly > 0.1) & (singly < 0.6)) >= 3
    assert together == pytest.approx(singly, abs=0.07)  # four standard deviations
    assert together.sum() == pytest.approx(singly.sum(), abs=0.35)


@pytest.mark.parametrize("seed", range(5))
def test_compiled_code_sees_every_change_of_a_link(wired, seed):
    random, nodes, channels = Random(seed), 12, (11, 15, 26)
    medium = Medium(wired((0, nodes - 1), one_way=[(0, 1, 15, -70, 1)]), 0)
    for _ in range(60):
        for _ in range(random.randrange(15)):
            src, dst = random.sample(range(nodes), 2)
            row = (
                src,
                dst,
                random.choice((0, *channels)),
                random.choice((-math.inf, -60, -80)),
                random.random(),
            )
            medium.change(Links(*(np.array([value]) for value in row)))
        links = medium.links_on(channel := random.choice(channels)).links
        air = medium.air(0)
        for src in range(nodes):
            rows = air.links[slice(*links_from(air, src, channel))][:, [LISTENER, RSSI_DBM, PDR]]
            assert rows.tolist() == sorted([dst, link.rssi_dbm, link.pdr] for dst, link in links[src].items())


@pytest.mark.parametrize("seed", range(5))
def test_all_forms_of_the_links_agree_after_single_changes_and_moves(seed):
    random, nodes, radio, truth = Random(seed), 11, RadioSettings(), {}
    links = ChannelLinks(nodes, NO_LINKS, radio)
    for _ in range(80):
        if random.random() < 0.7:
            pair, values = (
                tuple(random.sample(range(nodes), 2)),
                (random.choice((-math.inf, -60, -90)), random.random()),
            )
            links.set(*pair, *values)
            truth[pair] = values
        else:
            moved = random.sample(range(nodes), random.randint(1, 4))
            pairs = [pair for pair in permutations(range(nodes), 2) if set(pair) & set(moved)]
            new = {pair: (-70, random.random()) for pair in pairs if random.random() < 0.4}
            (src, dst), values = (
                np.array(list(new), np.int32).reshape(-1, 2).T,
                np.reshape(list(new.values()), (-1, 2)),
            )
            links.replace(moved, Links(src, dst, np.zeros(len(src), np.int8), *values.T))
            truth = {pair: values for pair, values in truth.items() if pair not in pairs} | new
        node = random.randrange(nodes)
        live = sorted((src, dst, *values) for (src, dst), values in truth.items() if values[0] > -math.inf)
        heard = [(dst, rssi_dbm, pdr) for src, dst, rssi_dbm, pdr in live if src == node]
        if random.random() < 0.5:
            assert sorted((dst, link.rssi_dbm, link.pdr) for dst, link in links.links[node].items()) == heard
        else:
            assert list(map(tuple, links.rows(node)[:, [LISTENER, RSSI_DBM, PDR]].tolist())) == heard
        assert links.reach[node] == node_set(dst for dst, _, _ in heard)
        assert links.audible[node] == node_set(dst for dst, _, pdr in heard if pdr >= 0.5)
        assert links.sources[node] == node_set(src for src, dst, _, _ in live if dst == node)
