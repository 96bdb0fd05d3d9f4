"""The probes that a survey's listeners have heard, counted in compiled code until a node must report.

In a dense network a survey has tens of millions of receptions, and nearly all repeat an earlier one: the same
sender at the same strength. Each listener has a small hash table of the kinds that it has heard. Its node is
told each kind once, with the count, in the order in which they first came.
"""

import numpy as np
from numpy.typing import NDArray

from ...common.kernels import Floats, Ints, compiled
from ..core.addresses import NodeIndex
from ..tsch.timekeeping import ahead_us
from .clocks import Clocks

_SENDER, _RSSI_DBM, _HOPPED, _COUNT, _ORDER = range(5)
"""The columns of a hash table. A place is free while its count is 0."""
_SCATTER = 40_503  # odd, so that it permutes the places; Knuth's multiplier for 16 bits
_MOST_PLACES = 2048  # chosen: 20 kB a node; it affects only speed and memory


class ProbeTally:
    """`most_sources` is the most senders that any node can hear."""

    def __init__(self, clocks: Clocks, most_sources: int) -> None:
        self._clocks, nodes = clocks, len(clocks.drifts)
        # Half full with each sender heard once on the carrier's channel and once on the others.
        places = min(1 << (4 * most_sources + 8).bit_length(), _MOST_PLACES)
        self._tables = np.zeros((nodes, places, 5), np.int16)
        self._kinds = np.zeros(nodes, np.int64)
        self.heard = np.zeros(nodes, np.int64)
        """How many probes each node has received. The caller may reset it."""

    def add(self, receptions: tuple[Ints, Ints, Floats], hopped: bool, now_us: int) -> list[NodeIndex]:
        """Count those receptions for which the clocks agree. Returns the listeners to `take` at once."""
        clocks = self._clocks
        clock_state = clocks.offsets_us, clocks.drifts, now_us, clocks.half_guard_us
        return _add(self._tables, self._kinds, self.heard, *receptions, hopped, *clock_state).tolist()

    def take(self, listener: NodeIndex) -> list[list[int]]:
        """Each sender, RSSI, whether it hopped, and how often. The tally then forgets them."""
        if not self._kinds[listener]:
            return []
        self._kinds[listener] = 0
        return _take(self._tables[listener]).tolist()


@compiled
def _take(table: NDArray[np.int16]) -> NDArray[np.int16]:
    kinds, found = np.empty((len(table), _ORDER), np.int16), 0
    for place in range(len(table)):
        if table[place, _COUNT]:
            for column in range(_ORDER):
                kinds[table[place, _ORDER], column] = table[place, column]
            table[place, _COUNT], found = 0, found + 1
    return kinds[:found]


@compiled
def _add(
    tables: NDArray[np.int16],
    kinds: Ints,
    heard: Ints,
    listeners: Ints,
    senders: Ints,
    strengths_dbm: Floats,
    hopped: bool,
    offsets_us: Floats,
    drifts: Floats,
    now_us: int,
    half_guard_us: int,
) -> Ints:
    places, crowded, found = tables.shape[1], np.empty(len(listeners), np.int64), 0
    for at in range(len(listeners)):
        listener, sender, rssi_dbm = listeners[at], senders[at], round(strengths_dbm[at])
        if abs(ahead_us(offsets_us, drifts, listener, sender, now_us)) > half_guard_us:
            continue
        heard[listener] += 1
        table, place = tables[listener], ((2 * sender + hopped) * _SCATTER) & (places - 1)
        while table[place, _COUNT] and not (
            table[place, _SENDER] == sender
            and table[place, _RSSI_DBM] == rssi_dbm
            and table[place, _HOPPED] == hopped
        ):
            place = (place + 1) & (places - 1)
        if not table[place, _COUNT]:
            table[place, _SENDER], table[place, _RSSI_DBM], table[place, _HOPPED] = sender, rssi_dbm, hopped
            table[place, _ORDER] = kinds[listener]
            kinds[listener] += 1
            if 4 * kinds[listener] > 3 * places:
                crowded[found], found = listener, found + 1
        table[place, _COUNT] += 1
    return crowded[:found]
