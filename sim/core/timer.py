"""Timers on SimPy's clock, which counts whole microseconds.

Making a `Timeout` costs more than most of what is done when it fires. An `Alarm` is an event that is made
once and put on SimPy's calendar again and again. SimPy takes an event's callbacks away as it fires, so an
alarm is waiting exactly while it has them. Nothing can be taken off the calendar: a `Timer` that is stopped
leaves its alarm there with nothing to call, and takes a new one.
"""

from collections.abc import Callable

from simpy import Environment, Event, Timeout
from simpy.events import NORMAL, EventPriority

SECOND_US = 1_000_000


def microseconds(seconds: float) -> int:
    return round(seconds * SECOND_US)


def call_at(env: Environment, time_us: int, action: Callable[[], object]) -> None:
    def fire(_: Event) -> None:
        action()

    Timeout(env, time_us - env.now).callbacks.append(fire)


class Alarm(Event):
    """An event that has already succeeded. Give it `callbacks`, and then to `Environment.schedule`."""

    def __init__(self, env: Environment) -> None:
        self.env, self._ok, self._value = env, True, None
        self.callbacks = None  # type: ignore[assignment]


class Timer:
    """Calls `action` once for each start that is neither stopped nor overtaken by another.

    Of the events at one instant, those with a lower `priority` come first.
    """

    __slots__ = ("_alarm", "_callbacks", "_env", "_priority")

    def __init__(self, env: Environment, action: Callable[[], object], priority: int = NORMAL) -> None:
        self._env, self._priority = env, EventPriority(priority)
        self._callbacks: list[Callable] = [lambda _: action()]
        self._alarm = Alarm(env)

    @property
    def running(self) -> bool:
        return self._alarm.callbacks is not None

    def start(self, delay_us: float) -> None:
        if delay_us < 0:
            raise ValueError(f"a timer cannot start {-delay_us} us in the past")
        if self._alarm.callbacks is not None:
            self.stop()
        alarm = self._alarm
        alarm.callbacks = self._callbacks
        self._env.schedule(alarm, self._priority, int(delay_us))

    def stop(self) -> None:
        if self._alarm.callbacks is not None:
            self._alarm.callbacks = []
            self._alarm = Alarm(self._env)


class Watchdog:
    """A `Timer` for long waits that are mostly put off or called off.

    Each restart of a `Timer` leaves an alarm on SimPy's calendar, and a long calendar slows every event. This
    one lets its alarm ring early, and then sets it for the rest of the wait.
    """

    __slots__ = ("_action", "_env", "_rings_us", "_timer", "due_us")

    def __init__(self, env: Environment, action: Callable[[], object]) -> None:
        self._env, self._action, self._timer = env, action, Timer(env, self._ring)
        self.due_us: float | None = None
        """None while it is stopped."""
        self._rings_us = 0.0

    def start(self, delay_us: float) -> None:
        self.due_us = self._env.now + int(delay_us)
        if self.due_us < self._rings_us or not self._timer.running:
            self._rings_us = self.due_us
            self._timer.start(delay_us)

    def stop(self) -> None:
        self.due_us = None

    def _ring(self) -> None:
        if self.due_us == self._rings_us:
            self.due_us = None
            self._action()
        elif self.due_us is not None:
            self.start(self.due_us - self._rings_us)
