"""The reception rule for all listeners of one slot and channel at once, in compiled loops.

Where each node hears a hundred others, one slot's broadcasts make thousands of signals. `Medium.lock_on` and
`Medium.arrives` take a microsecond for each. Here the links of all senders are stacked in one table, which
one loop turns into each listener's lock, and another into the frames that arrive.
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from ...common.kernels import compiled
from ..core.addresses import NodeIndex
from ..core.nodesets import NodeSet, member_flags
from ..core.streams import DRAWS_PER_KEY
from .channel_links import LISTENER, RSSI_DBM, SENDER, ChannelLinks, Link
from .compiled_rule import NO_ROW, CompiledRule, Floats, Ints, arrives, follow

_ROW, _POWER_MW, _OTHERS_MW, _OUTSIDE_MW = range(4)
"""The columns of a crowd's locks."""


class Crowd:
    """The frame that each listener follows when `senders` all send at once. `key` decides the draws."""

    def __init__(
        self, links: ChannelLinks, senders: Sequence[NodeIndex], rule: CompiledRule, key: int
    ) -> None:
        self._links, self._rule, self._key, self._nodes = links, rule, key, len(links.links)
        tables = [links.table(sender) for sender in senders]
        self._table = np.concatenate(tables) if len(tables) > 1 else tables[0]
        self._ends = dict(zip(senders, accumulate(map(len, tables)), strict=True))  # of each sender's rows
        self._locks = _lock_all(rule, self._table, self._nodes, key)

    def disturb(self, hearers: NodeSet, power_mw: float) -> None:
        """Add an outside transmitter."""
        self._locks[member_flags(hearers, self._nodes), _OUTSIDE_MW] += power_mw

    def keep(self, listener: NodeIndex, sender: NodeIndex, power_mw: float, others_mw: float) -> None:
        """Have `listener` follow the frame that it was found to follow before."""
        first, end = self._rows_of(sender)
        row = first + (self._table[first:end, LISTENER] == listener).argmax()
        self._locks[listener, :_OUTSIDE_MW] = row, power_mw, others_mw

    def lock_of(self, listener: NodeIndex) -> tuple[int, Link, float, float] | None:
        """As `Medium.lock_on`."""
        row, power_mw, others_mw, _ = self._locks[listener].tolist()
        if row == NO_ROW:
            return None
        sender = int(self._table[int(row), SENDER])
        return sender, self._links.links[sender][listener], power_mw, others_mw

    def receptions(
        self, listeners: NodeSet, air_bytes: int, sender: NodeIndex | None = None
    ) -> tuple[Ints, Ints, Floats]:
        """Those of `listeners` that receive a frame of this length, its sender, and its RSSI."""
        bits = np.frombuffer(listeners.to_bytes((self._nodes + 7) // 8, "little"), np.uint8)
        rows = (0, len(self._table)) if sender is None else self._rows_of(sender)
        return _receive_all(self._rule, self._table, rows, self._locks, bits, air_bytes, self._key)

    def _rows_of(self, sender: NodeIndex) -> tuple[int, int]:
        return self._ends[sender] - len(self._links.table(sender)), self._ends[sender]


@compiled
def _lock_all(rule: CompiledRule, table: Floats, nodes: int, key: int) -> Floats:
    heads, tails = np.full(nodes, NO_ROW), np.empty(len(table), np.int64)
    for row in range(len(table)):
        listener = int(table[row, LISTENER])
        tails[row], heads[listener] = heads[listener], row
    locks = np.zeros((nodes, 4))
    for listener in range(nodes):
        locks[listener, _ROW] = NO_ROW
        if heads[listener] != NO_ROW:
            # The first of a listener's draws is kept for `_receive_all`.
            first_key = key + listener * DRAWS_PER_KEY + 1
            row, power_mw, others_mw, _ = follow(rule, table, tails, heads[listener], first_key)
            locks[listener, _ROW] = row
            locks[listener, _POWER_MW], locks[listener, _OTHERS_MW] = power_mw, others_mw
    return locks


@compiled
def _receive_all(
    rule: CompiledRule,
    table: Floats,
    rows: tuple[int, int],
    locks: Floats,
    bits: NDArray[np.uint8],
    air_bytes: int,
    key: int,
) -> tuple[Ints, Ints, Floats]:
    most = rows[1] - rows[0]
    listeners, senders, rssi_dbm, found = (
        np.empty(most, np.int64),
        np.empty(most, np.int64),
        np.empty(most),
        0,
    )
    for row in range(*rows):
        listener = int(table[row, LISTENER])
        if bits[listener >> 3] >> (listener & 7) & 1 and locks[listener, _ROW] == row:
            link = table[row]
            power_mw = locks[listener, _POWER_MW]
            others_mw = locks[listener, _OTHERS_MW] + locks[listener, _OUTSIDE_MW]
            if arrives(rule, link, power_mw, others_mw, air_bytes, key + listener * DRAWS_PER_KEY):
                listeners[found], senders[found], rssi_dbm[found] = listener, link[SENDER], link[RSSI_DBM]
                found += 1
    return listeners[:found], senders[:found], rssi_dbm[:found]
