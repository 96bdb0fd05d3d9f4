"""A run gives the same results whether or not its cycles are passed over."""

from dataclasses import replace
from random import Random

import numpy as np
import pytest

from tagloom.control.planner import timetable
from tagloom.sim.backend import run_to_end
from tagloom.sim.core.packet import BEACON
from tagloom.sim.loop import fast_forward
from tagloom.sim.loop.model import ModelRun
from tagloom.sim.settings import Event

CLOSE_AND_UNEVEN = {
    "network": {"grid": {"columns": 5, "rows": 3, "pitch_m": 8}, "roots": [1]},
    "radio": {"model": "log-distance", "rssi_at_1m_dbm": -40, "exponent": 3.7, "shadowing_db": 3},
}


class Rows:
    def __init__(self):
        self.readings, self.events = [], []
        self.on_reading, self.on_event = self.readings.append, self.events.append


def played(setup, tracers=(), steps=()):
    """All that a run gives, and how many cycles it passed over. Each step is a time and an event."""
    rows = Rows()
    run = ModelRun(replace(setup, tracers=(rows, *tracers)), None)
    for event in steps:
        run.advance(round(event.at_s * 1e6))
        run.inject(event)
    record = run_to_end(run, setup.duration_s, None)
    radio_us = np.round([record.radio_us, record.steady_radio_us]).tolist()
    results = radio_us, record.transmissions, record.details, record.timeline, rows.readings, rows.events
    return results, run._driver.fast_forward.cycles


@pytest.fixture
def slot_by_slot(monkeypatch):
    def play(setup):
        with monkeypatch.context() as patch:
            patch.setattr(fast_forward, "may_rest", lambda world: False)
            results, cycles = played(setup)
        assert cycles == 0
        return results

    return play


@pytest.mark.parametrize(
    "sections",
    [
        {"radio": {"pdr": 0.7}},
        CLOSE_AND_UNEVEN,
        {"radio": {"pdr": 0.9}, "tsch": {"drift_ppm": 10}},  # three beats in a cycle
        {"radio": {"pdr": 0.8}, "tags": {"per_node": 40, "period_s": 180}},  # several windows for a link
        {"network": {"grid": {"columns": 6, "rows": 2}, "roots": [1, 12]}, "tags": {"virtual": True}},
        {"control": {"mode": "oracle"}},
        {"network": {"grid": {"columns": 4, "rows": 1, "pitch_m": 45}, "roots": [2, 1]}},  # one has no child
        {"interference": [{"channels": [15, 24], "start_s": 1000, "stop_s": 1030}]},
    ],
)
def test_most_cycles_are_passed_over_and_nothing_changes(small, slot_by_slot, sections):
    setup = small(**{"duration_s": 2400, **sections})
    results, cycles = played(setup)
    assert cycles >= 15
    assert results == slot_by_slot(setup)


@pytest.mark.parametrize("seed", range(8))
def test_an_event_may_come_at_any_point_of_a_cycle(small, slot_by_slot, seed):
    random, events = Random(seed), []
    for period_start_s in (780, 1080, 1380):
        # Among the reads, in the climb, during the beat, or anywhere.
        into_s = random.choice([(0, 0.3), (0, 8), (58, 60), (0, 60)])
        node, peer = map(str, random.sample(range(2, 10), 2))
        what = random.choice([{"action": "reboot"}, *[{"action": "fade", "peer": peer, "loss_db": 0}] * 3])
        events.append(Event(at_s=period_start_s + round(random.uniform(*into_s), 3), node=node, **what))
    setup = small(seed=seed, radio={"pdr": 0.8}, tags={"per_node": 3, "retries": 0})
    results, cycles = played(replace(setup, events=tuple(events)))
    assert cycles >= 5
    assert results == slot_by_slot(replace(setup, events=tuple(events)))
    assert played(setup, steps=events)[0][:2] == results[:2]


def test_windows_fail_as_they_would_slot_by_slot(small, slot_by_slot, monkeypatch):
    monkeypatch.setattr(timetable, "NETWORK_RISK", 1)
    monkeypatch.setattr(timetable, "RISKS", (0.03,))
    cut_short = fast_forward.FastForward._cut_short
    failures = []

    def counting(self):
        failures.append(self._script.windows.failed_asn == self._mesh.asn)
        cut_short(self)

    monkeypatch.setattr(fast_forward.FastForward, "_cut_short", counting)
    setup = small(radio={"pdr": 0.6}, duration_s=7200)
    assert played(setup)[0] == slot_by_slot(setup)
    assert sum(failures) >= 3


def test_a_tracer_sees_every_frame_of_its_window_and_changes_nothing(small):
    class Frames:
        def __init__(self, window_s):
            self.window_s, self.seen = window_s, []

        def on_frame(self, sent):
            self.seen.append((sent.time_us, sent.sender, sent.receiver, sent.ack_us))

    setup, short, whole = small(radio={"pdr": 0.8}), Frames((1258.7, 1330)), Frames(None)
    assert played(setup, [short])[0] == played(setup, [whole])[0] == played(setup)[0]
    assert short.seen == [frame for frame in whole.seen if 1258.7e6 <= frame[0] < 1330e6]
    assert len(short.seen) > 100


def test_a_beacon_is_not_sent_by_a_node_that_dies_as_its_slot_begins(small, slot_by_slot):
    class Beacons:
        window_s = (1300, 1400)

        def on_frame(self, sent):
            if sent.receiver == BEACON and sent.sender:
                self.last = sent

    setup, beacons = small(radio={"pdr": 0.9}), Beacons()
    played(setup, [beacons])
    death = Event(at_s=beacons.last.asn / 100, action="die", node=setup.network.ids[beacons.last.sender])
    assert played(replace(setup, events=(death,)))[0] == slot_by_slot(replace(setup, events=(death,)))


def test_a_run_that_ends_in_the_middle_of_a_beat_has_paid_for_its_slots(small, slot_by_slot):
    for duration_s in (1258.75, 1258.85, 1258.95):
        setup = small(radio={"pdr": 0.9}, duration_s=duration_s)
        assert played(setup)[0] == slot_by_slot(setup)
