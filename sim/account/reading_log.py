"""The times and values of the readings whose fate is still open, for the trace point `reading`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ...control.trace import ReadingAges
from ..core.addresses import NodeIndex
from ..core.timer import SECOND_US
from ..core.tracing import TracePoints


@dataclass(slots=True)
class _OpenPeriod:
    """Its mappings go by the tags' numbers."""

    start_s: float
    hosts: dict[int, NodeIndex]
    read_s: dict[int, float] = field(default_factory=dict)
    arrivals: dict[int, tuple[float, int]] = field(default_factory=dict)
    """The time and the value."""


class ReadingLog:
    """A `ReadAccount` decides the fates. This adds when, where and what."""

    def __init__(self, trace: TracePoints) -> None:
        self._trace, self._env = trace, trace.env
        self._is_wanted = bool(trace.windows_us("reading"))
        self._periods: dict[int, _OpenPeriod] = {}
        self._ages = ReadingAges()

    def begin(self, period: int, hosts: Mapping[int, NodeIndex]) -> None:
        if self._is_wanted:
            self._periods[period] = _OpenPeriod(self._now_s(), dict(hosts))

    def place(self, tag: int, host: NodeIndex) -> None:
        """A tag that is added as a period begins may be due in it."""
        for opened in self._periods.values():
            opened.hosts.setdefault(tag, host)

    def read(self, host: NodeIndex, tag: int, period: int, answered: bool) -> None:
        if (opened := self._periods.get(period)) and tag not in opened.read_s:
            opened.hosts[tag] = host
            if answered:
                opened.read_s[tag] = self._now_s()

    def arrive(self, tag: int, period: int, value: int | None) -> None:
        if value is not None and (opened := self._periods.get(period)):
            opened.arrivals.setdefault(tag, (self._now_s(), value))

    def close(self, period: int, fates: Mapping[int, str], tags: Sequence[str]) -> None:
        """A period's fates are final. `tags` are the tags' names."""
        if (opened := self._periods.pop(period, None)) is None:
            return
        ids, tell = self._trace.ids, self._trace.reading
        for tag, outcome in fates.items():
            arrived_s, value = opened.arrivals.get(tag, (None, None))
            host, read_s = ids[opened.hosts[tag]], opened.read_s.get(tag)
            fate = self._ages.fate(tags[tag], host, opened.start_s, arrived_s, outcome, value, read_s)
            if tell:
                tell(fate)

    def _now_s(self) -> float:
        """To 10 µs, which hides that the model ends a tag cell 1 µs early."""
        return (self._env.now + 5) // 10 * 10 / SECOND_US
