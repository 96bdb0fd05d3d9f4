"""Named trace points, each with any number of subscribers.

A tracer is any object with a method `on_POINT` for each point that it wants. `TracePoints` has one attribute
for each point: None while nobody subscribes, and otherwise what to call. So the place that a point describes
reads

    if trace.frame:
        trace.frame(Transmission(...))

and builds nothing for a point without a subscriber. A tracer with `window_s = (start, end)` subscribes only
for that time. Tracers watch: they must not change what they are given.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from simpy import Environment

from ...common.errors import InputError
from ...control.trace import NetworkEvent, PacketFate, RadioStep, ReadingFate
from .addresses import NodeIndex
from .packet import Transmission
from .timer import SECOND_US, call_at, microseconds

ROW_POINTS = ("packet", "reading", "event", "radio")
"""The points that motes have too."""
SLOT_POINTS = ("frame", "listen", "carrier", "read")
"""Those that need every slot to be played."""
POINTS = (*ROW_POINTS, *SLOT_POINTS)


class Listening(NamedTuple):
    """A node has a receive cell in the slot that begins now, whether or not anything is sent in it."""

    time_us: int
    node: NodeIndex
    channel: int


class Emission(NamedTuple):
    """A node emits a carrier in the tag cell that begins now."""

    time_us: int
    node: NodeIndex
    channel: int


class ReadAttempt(NamedTuple):
    """A host has tried to read a tag, in the tag cell that began at `time_us`."""

    time_us: int
    node: NodeIndex
    tag: int
    """Its row in `tags.csv`, from 0."""
    failure: str | None


def subscriptions(tracer: object) -> dict[str, Callable[[Any], object]]:
    """A tracer's methods by point. Raises `InputError` if it has none, or one for no point."""
    names = [name.removeprefix("on_") for name in dir(tracer) if name.startswith("on_")]
    unknown = [name for name in names if name not in POINTS]
    if isinstance(tracer, type):
        raise InputError(f"the tracer {tracer.__name__} is a class; give an instance, {tracer.__name__}()")
    if unknown or not names:
        fault = f"has on_{unknown[0]}, which is no trace point" if unknown else "subscribes to nothing"
        known = ", ".join(f"on_{point}" for point in POINTS)
        raise InputError(f"the tracer {type(tracer).__name__} {fault}; give it any of the methods {known}")
    return {name: getattr(tracer, f"on_{name}") for name in names}


def window_us(tracer: object) -> tuple[int, float]:
    """From when, and until before when, a tracer subscribes."""
    window_s = getattr(tracer, "window_s", None)
    if window_s is None:
        return 0, float("inf")
    start_s, end_s = window_s
    if not 0 <= start_s < end_s < float("inf"):
        raise InputError(f"a window from {start_s:g} s to {end_s:g} s holds no time; give 0 <= start < end")
    return microseconds(start_s), microseconds(end_s)


class TracePoints:
    """The trace points of one run, whose nodes have the names `ids`."""

    packet: Callable[[PacketFate], object] | None
    reading: Callable[[ReadingFate], object] | None
    event: Callable[[NetworkEvent], object] | None
    radio: Callable[[RadioStep], object] | None
    frame: Callable[[Transmission], object] | None
    listen: Callable[[Listening], object] | None
    carrier: Callable[[Emission], object] | None
    read: Callable[[ReadAttempt], object] | None

    def __init__(self, env: Environment, ids: Sequence[str], tracers: Iterable[object] = ()) -> None:
        self.env, self.ids = env, ids
        self._tracers = [(subscriptions(tracer), *window_us(tracer)) for tracer in tracers]
        self._slot_windows_us = [window for point in SLOT_POINTS for window in self.windows_us(point)]
        self._subscribe()
        for edge_us in {edge for _, *edges in self._tracers for edge in edges} - {0, float("inf")}:
            call_at(env, int(edge_us), self._subscribe)

    def windows_us(self, point: str) -> list[tuple[int, float]]:
        """When each of a point's subscribers wants it."""
        return [(start_us, end_us) for methods, start_us, end_us in self._tracers if point in methods]

    def wants_slots(self, from_us: int, until_us: int) -> bool:
        """Whether anybody subscribes to one of `SLOT_POINTS` at some time in this span."""
        return any(start_us < until_us and from_us < end_us for start_us, end_us in self._slot_windows_us)

    def note(
        self, node: NodeIndex | None, event: str, peer: NodeIndex | None = None, detail: str | None = None
    ) -> None:
        """Give the point `event` something that happens now."""
        if self.event:
            name, other = None if node is None else self.ids[node], None if peer is None else self.ids[peer]
            self.event(tuple.__new__(NetworkEvent, (self.env.now / SECOND_US, name, event, other, detail)))

    def note_parent(self, node: NodeIndex, old: NodeIndex | None, new: NodeIndex | None) -> None:
        if new is None and old is not None:
            self.note(node, "detach", old)
        elif new != old:
            self.note(node, "join" if old is None else "parent-change", new)

    def _subscribe(self) -> None:
        active = [methods for methods, start_us, end_us in self._tracers if start_us <= self.env.now < end_us]
        for point in POINTS:
            methods = [methods[point] for methods in active if point in methods]
            setattr(self, point, partial(_tell_all, methods) if methods[1:] else next(iter(methods), None))


def _tell_all(methods: list[Callable[[Any], object]], record: object) -> None:
    for method in methods:
        method(record)
