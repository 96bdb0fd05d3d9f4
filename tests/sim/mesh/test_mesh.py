import gc
from random import Random
from statistics import mean

import numpy as np
import pytest
import simpy
from pydantic import ValidationError

from tagloom.common.errors import InputError, SettingError
from tagloom.control.record import Cause
from tagloom.sim.core.packet import Kind
from tagloom.sim.mesh import Mesh
from tagloom.sim.settings import Event, TrafficSettings, TschSettings

GRID_60 = {"period_s": 60, "payload_bytes": 60, "start_s": 600, "stop_s": 3540}


@pytest.mark.parametrize(
    ("schedule", "duty", "latency_s"),
    [("minimal", (0.030, 0.033), (0.12, 0.22)), ("orchestra", (0.019, 0.022), (0.22, 0.33))],
)
def test_grid_60_agrees_with_other_simulators(lattice, meshed, schedule, duty, latency_s):
    records = [
        meshed(lattice(5, 5), 3600, schedule, traffic=GRID_60, seed=seed).record() for seed in range(1, 11)
    ]
    assert {record.packets.generated for record in records} == {1176}
    assert mean(record.packets.delivered for record in records) >= 0.997 * 1176
    # The peers leave out the radio's start-up, which adds 250 us to each 2,200 us of listening.
    on_us = mean(record.radio_us[1:, : Cause.SCANNING].sum() / 24 for record in records) * 2200 / 2450
    assert duty[0] <= on_us / 3600e6 <= duty[1]
    assert latency_s[0] <= mean(record.packets.latency_mean_s for record in records) <= latency_s[1]
    assert not any(record.collapsed or record.warnings for record in records)


def queued_packets(mesh):
    frames = [
        frame for node in mesh.stack.tsch.nodes for queue in node.queues.values() for frame in queue.frames
    ]
    live = [
        frame for frame in frames if not frame.received and not (frame.reassembly and frame.reassembly.failed)
    ]
    return len({frame.packet for frame in live if frame.packet.kind is Kind.TRAFFIC})


def random_mesh(seed, lattice, meshed):
    random = Random(seed)
    schedule = random.choice(["minimal", "orchestra", "msf", "uplink"])
    rpl = {
        "mode": random.choice(["storing", "non-storing"]),
        "objective": random.choice(["mrhof", "of0"]),
        "dao_ack": random.random() < 0.7,
        "probing": random.random() < 0.7,
    }
    tsch = {
        "retries": random.choice([0, 2, 7]),
        "queue_frames": random.choice([1, 4, 16]),
        "drift_ppm": random.choice([0, 30]),
    }
    if schedule == "orchestra" and rpl["mode"] == "storing":
        tsch["orchestra"] = {
            "unicast": random.choice(["receiver", "sender", "link"]),
            "root_rule": random.random() < 0.5,
        }
    events = []
    for _ in range(8):
        node, peer = map(str, random.sample(range(1, 13), 2))
        action, more = random.choice(
            [
                ("die", {"node": node}),
                ("reboot", {"node": node}),
                ("move", {"node": node, "to_m": (random.uniform(0, 90), random.uniform(0, 60))}),
                ("fade", {"node": node, "peer": peer, "loss_db": 32}),
                ("global-repair", {}),
            ]
        )
        events.append({"at_s": random.uniform(0, 600), "action": action, **more})
    traffic = {
        "period_s": random.choice([2, 20]),
        "payload_bytes": random.choice([0, 200]),
        "direction": random.choice(["up", "down"]),
    }
    return meshed(
        lattice(4, 3, 0.8),
        600,
        schedule,
        until_s=0,
        tsch=tsch,
        rpl=rpl,
        traffic=traffic,
        events=events,
        seed=seed,
    )


@pytest.mark.parametrize("seed", range(24))
def test_every_packet_is_delivered_lost_or_in_a_queue_whatever_happens(lattice, meshed, seed):
    mesh = random_mesh(seed, lattice, meshed)
    for second in range(100, 601, 100):
        mesh.run(second)
        record = mesh.record()
        assert record.packets.in_flight == queued_packets(mesh)
        assert (record.radio_us >= 0).all()
        assert (record.radio_us.sum(axis=(1, 2)) <= second * 1e6).all()


def test_the_seed_decides_everything(lattice, meshed):
    def outcome(seed):
        mesh = random_mesh(seed, lattice, meshed)
        mesh.run()
        record = mesh.record()
        return record.packets, record.details, record.timeline, record.radio_us.tolist()

    assert outcome(3) == outcome(3) != outcome(4)


def test_an_overload_is_foretold_and_its_collapse_reported(lattice, meshed):
    mesh = meshed(lattice(5, 5), 400, until_s=0, traffic={"period_s": 1, "start_s": 200})
    # 24 packets a period, into 100 / 7 cells a second of which at most 0.9 bring a frame.
    assert "The shortest traffic.period_s that could fit is 1.87 s" in mesh.warnings[0]
    assert not meshed(lattice(5, 5), 400, until_s=0, traffic={"period_s": 1.87}).warnings
    mesh.run()
    record = mesh.record()
    assert record.collapsed
    assert record.warnings[0].startswith("The network collapsed")
    changes = np.array(record.timeline["parent_changes"])
    assert changes[100:].sum() > 3 * changes[:100].sum()
    assert sum(record.timeline["packets_generated"]) == record.packets.generated == 24 * 200


def test_a_dead_node_spends_nothing_and_its_losses_are_no_collapse(wired, meshed):
    death = {"at_s": 300, "action": "die", "node": "3"}
    mesh = meshed(
        wired((0, 1), (0, 2)),
        900,
        traffic={"period_s": 10, "start_s": 300},
        events=[death],
        steady_from_s=301,
    )
    record = mesh.record()
    assert record.packets.lost == {"node_down": 60}
    assert not record.collapsed
    assert record.steady_s == 599
    assert record.steady_radio_us[2].sum() == pytest.approx(0, abs=1e-3)
    assert record.steady_radio_us[1].sum() / 599e6 == pytest.approx(2.45 / 70, rel=0.05)


def test_work_follows_transmissions_and_memory_does_not_grow_with_time(wired):
    class Counting(simpy.Environment):
        steps = 0

        def step(self):
            self.steps += 1
            super().step()

    env = Counting()
    mesh = Mesh(env, wired((0, 1), (1, 2)), 40_000, traffic=TrafficSettings())
    objects = []
    for until_s in (10_000, 40_000):
        env.run(until=until_s * 10**6)
        gc.collect()
        objects.append(len(gc.get_objects()))
    assert objects[1] - objects[0] < 200
    assert env.steps < 4 * mesh.record().transmissions < 4_000_000 / 50


@pytest.mark.parametrize(
    ("section", "values", "message"),
    [
        (TschSettings, {"schedule": "Orchestra"}, "not a schedule"),
        (TschSettings, {"shedule": "msf"}, "Extra inputs"),
        (TschSettings, {"channels": [15, 15]}, "only once"),
        (TschSettings, {"desync_s": 17.5}, "before their keep-alive"),
        (TschSettings, {"orchestra": {"root_rule": True}}, "no effect on uplink"),
        (TschSettings, {"slot_ms": 9}, "9.776"),
        (TrafficSettings, {"start_s": 100, "stop_s": 120}, "no period"),
        (Event, {"at_s": 1, "action": "fade", "node": "1", "peer": "2"}, "add loss_db"),
        (Event, {"at_s": 1, "action": "die", "node": "1", "tag": "t"}, "remove tag"),
    ],
)
def test_wrong_settings_are_refused(section, values, message):
    with pytest.raises(ValidationError, match=message):
        section(**values)


@pytest.mark.parametrize(
    ("options", "key"),
    [
        ({"events": [{"at_s": 1, "action": "die", "node": "9"}]}, "events.0.node"),
        ({"events": [{"at_s": 1, "action": "move", "node": "2", "to_m": (0, 0)}]}, "events.0.node"),
        ({"traffic": {"nodes": ["1"]}}, "traffic.nodes"),
        ({"interference": [{"channels": [11], "nodes": ["x"]}]}, "interference.0.nodes"),
        (
            {
                "schedule": "orchestra",
                "tsch": {"orchestra": {"unicast": "link"}},
                "rpl": {"mode": "non-storing"},
            },
            "tsch.orchestra.unicast",
        ),
    ],
)
def test_settings_that_do_not_suit_the_network_are_refused_before_the_run(wired, meshed, options, key):
    with pytest.raises(SettingError) as error:
        meshed(wired((0, 1)), 100, until_s=0, **options)
    assert error.value.args[0] == key


def test_a_downward_load_is_checked_against_the_cells_that_lead_down(wired, meshed):
    def warnings(direction):
        traffic = {"period_s": 0.1, "direction": direction}
        return meshed(wired((0, 1)), 100, "uplink", until_s=0, traffic=traffic).warnings

    # One cell in 19 slots, less the 2 slots in 17 that it skips.
    assert "could fit is 0.216 s" in warnings("down")[0]
    assert not warnings("up")


def test_a_burst_that_the_queues_hold_is_not_said_to_overload(lattice, meshed):
    def burst(length_s):
        return meshed(
            lattice(3, 3), 700, traffic={"period_s": 0.25, "start_s": 600, "stop_s": 600 + length_s}
        )

    # 32 frames a second into at most 12.9 leave 19.1 too many, and nine nodes have 144 buffers.
    short = burst(0.5).record()
    assert (short.packets.delivered, short.warnings) == (16, ())
    assert "cannot fit" in burst(8).warnings[0]


def test_the_planned_schedule_s_bound_counts_every_unicast_cell(lattice, meshed):
    def warnings(period_s):
        return meshed(
            lattice(2, 2, pdr=1), 100, "planned", until_s=0, traffic={"period_s": period_s}
        ).warnings

    # Three senders, and three cells in 11 slots, which makes 27.3 a second.
    assert not warnings(0.111)
    assert "cannot fit" in warnings(0.109)[0]


def test_a_join_channel_outside_the_hopping_sequence_is_refused(wired, meshed):
    with pytest.raises(InputError, match="add it to channels"):
        meshed(wired((0, 1)), 10, tsch={"join_channels": [11]})


def test_a_root_that_reboots_alone_counts_slots_anew_and_its_nodes_must_rejoin(wired, meshed):
    mesh = meshed(wired((0, 1)), 900, events=[{"at_s": 300, "action": "reboot", "node": "1"}])
    assert mesh.stack.origin_asn == [29_995, 29_995]  # slot 30,000, rounded down to a slotframe of 7
    assert mesh.stack.counts["desynchronisations"] == 1
    assert mesh.parent(1) == 0
