from random import Random

import pytest
import simpy

from tagloom.sim.account.timeline import Timeline
from tagloom.sim.core.timer import Timer, Watchdog, call_at
from tagloom.sim.rpl.trickle import Trickle
from tagloom.sim.settings import RplSettings


def test_timers_fire_on_time_however_many_are_cancelled():
    env, random, fired, due = simpy.Environment(), Random(1), {}, {}
    timers = [Timer(env, lambda i=i: fired.setdefault(i, env.now)) for i in range(200)]
    for _ in range(2000):
        i = random.randrange(200)
        if random.random() < 0.4:
            timers[i].stop()
            due.pop(i, None)
        else:
            due[i] = random.randrange(10**9)
            timers[i].start(due[i])
    env.run()
    assert fired == due


def trickle(**settings):
    env, times = simpy.Environment(), []
    timer = Trickle(
        env, RplSettings(trickle_min_s=1, **settings), Random(1), lambda: times.append(env.now / 1e6)
    )
    timer.reset()
    return env, timer, times


def test_trickle_sends_in_the_second_half_of_intervals_that_double_exactly():
    env, _, times = trickle(trickle_doublings=3)
    env.run(until=31_000_000)
    halves = [(0.5, 1), (2, 3), (5, 7), (11, 15), (19, 23), (27, 31)]
    assert all(low <= time < high for time, (low, high) in zip(times, halves, strict=True))


def test_a_stream_of_resets_does_not_silence_trickle():
    env, timer, times = trickle()
    for tenth in range(100):
        call_at(env, tenth * 100_000, timer.reset)
    env.run(until=10_000_000)
    assert len(times) >= 8


def test_trickle_keeps_quiet_when_it_has_heard_enough():
    env, timer, times = trickle(trickle_redundancy=2)
    timer.heard = 2
    env.run(until=3_000_000)
    assert [time >= 2 for time in times] == [True]


def test_a_timeline_of_a_year_has_200_rows_that_add_up():
    env, year_us = simpy.Environment(), 365 * 86_400 * 10**6
    timeline = Timeline(env, year_us)
    timeline.watch("seconds", lambda: env.now // 10**6)
    env.run(until=year_us)
    columns = timeline.columns()
    assert len(columns["time_s"]) == 200
    assert sum(columns["seconds"]) == columns["time_s"][-1] == 365 * 86_400


@pytest.mark.parametrize("kind", [Timer, Watchdog])
@pytest.mark.parametrize("seed", range(5))
def test_a_timer_fires_once_for_each_start_that_is_left_to_run_out(kind, seed):
    random, env, fired = Random(seed), simpy.Environment(), []
    timer = kind(env, lambda: fired.append(env.now))
    # Commands come at even times and waits are odd, so none ends just as a command comes.
    times = sorted(random.sample(range(0, 4000, 2), 200))
    waits = [random.choice([None, 1, 5, 21, 301]) for _ in times]
    for time, wait in zip(times, waits, strict=True):
        call_at(env, time, timer.stop if wait is None else lambda wait=wait: timer.start(wait))
    env.run()
    starts = zip(times, waits, [*times[1:], 10**6], strict=True)
    assert fired == [time + wait for time, wait, next_time in starts if wait and time + wait < next_time]


def test_a_watchdog_that_is_put_off_adds_nothing_to_the_calendar():
    env, steps = simpy.Environment(), 0
    watchdog = Watchdog(env, lambda: None)
    for wait in range(100, 200):
        watchdog.start(wait)
    while env.peek() < float("inf"):
        env.step()
        steps += 1
    assert (steps, env.now) == (2, 199)
