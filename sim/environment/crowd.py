"""The reception rule for all listeners of one slot and channel at once, in NumPy.

Where each node hears a hundred others, one slot's broadcasts make thousands of signals. `Medium.lock_on` and
`Medium.arrives` take a microsecond for each. Here the links of all senders are stacked in one table, and each
step of the rule is one operation on it: stray the powers, sum them by listener, and find each listener's
strongest. A test holds the two ways to the same chances.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ...radio.reception import REFERENCE_BYTES, Receiver
from ..core.addresses import NodeIndex
from ..core.nodesets import NodeSet, member_flags
from .channel_links import FRAILTY, LISTENER, PDR, POWER_MW, RSSI_DBM, SENDER, ChannelLinks, Link

CROWD_FROM = 32
"""Tuned for speed alone: with fewer listeners, NumPy's fixed costs outweigh its gain."""
_TIE_BREAK = 1e-9  # chosen: a random part of each power, so small that it only decides between equal ones


class Crowd:
    """The frame that each listener follows when `senders` all send at once.

    `strays` holds equally likely factors for the power of one frame among several, or is empty.
    """

    def __init__(
        self,
        links: ChannelLinks,
        senders: Sequence[NodeIndex],
        receiver: Receiver,
        strays: NDArray[np.float64],
        random: np.random.Generator,
    ) -> None:
        self._links, self._receiver, self._random = links, receiver, random
        self._nodes = nodes = len(links.links)
        self._table = table = np.concatenate([links.table(sender) for sender in senders])
        listeners, power_mw = table[:, LISTENER].astype(np.intp), table[:, POWER_MW]
        self._rows = np.full(nodes, -1)
        """For each node, the row of the link that it follows, or -1."""
        self._power_mw, self._others_mw = np.zeros(nodes), np.zeros(nodes)
        self._outside_mw = np.zeros(nodes)
        if len(senders) == 1:
            self._rows[listeners], self._power_mw[listeners] = np.arange(len(table)), power_mw
            return
        draws = random.random(len(table))
        if len(strays):
            is_contested = np.bincount(listeners, minlength=nodes)[listeners] > 1
            power_mw = np.where(
                is_contested, power_mw * strays[(draws * len(strays)).astype(np.intp)], power_mw
            )
        power_mw = power_mw * (1 + _TIE_BREAK * draws)
        np.maximum.at(self._power_mw, listeners, power_mw)
        followed = np.flatnonzero(power_mw == self._power_mw[listeners])
        self._rows[listeners[followed]] = followed
        self._others_mw = np.bincount(listeners, power_mw, nodes) - self._power_mw

    def disturb(self, hearers: NodeSet, power_mw: float) -> None:
        """Add an outside transmitter."""
        self._outside_mw[member_flags(hearers, self._nodes)] += power_mw

    def keep(self, listener: NodeIndex, sender: NodeIndex, power_mw: float, others_mw: float) -> None:
        """Have `listener` follow the frame that it was found to follow before."""
        is_its_link = (self._table[:, LISTENER] == listener) & (self._table[:, SENDER] == sender)
        self._rows[listener] = is_its_link.argmax()
        self._power_mw[listener], self._others_mw[listener] = power_mw, others_mw

    def lock_of(self, listener: NodeIndex) -> tuple[int, Link, float, float] | None:
        """As `Medium.lock_on`."""
        if (row := self._rows[listener]) < 0:
            return None
        sender = int(self._table[row, SENDER])
        link = self._links.links[sender][listener]
        return sender, link, float(self._power_mw[listener]), float(self._others_mw[listener])

    def decoders(
        self, sender: NodeIndex, listeners: NodeSet, air_bytes: int
    ) -> list[tuple[NodeIndex, float]]:
        """Draw which of `listeners` receive the frame of `sender`. Each comes with its RSSI."""
        nodes = self._locked(listeners)
        nodes, links = self._draw(nodes[self._table[self._rows[nodes], SENDER] == sender], air_bytes)
        return list(zip(nodes.tolist(), links[:, RSSI_DBM].tolist(), strict=True))

    def receptions(self, listeners: NodeSet, air_bytes: int) -> list[tuple[NodeIndex, NodeIndex, float]]:
        """Draw which of `listeners` receive a frame, if all are equally long: (listener, sender, RSSI)."""
        nodes, links = self._draw(self._locked(listeners), air_bytes)
        senders = links[:, SENDER].astype(np.intp)
        return list(zip(nodes.tolist(), senders.tolist(), links[:, RSSI_DBM].tolist(), strict=True))

    def _locked(self, listeners: NodeSet) -> NDArray[np.intp]:
        return np.flatnonzero(member_flags(listeners, self._nodes) & (self._rows >= 0))

    def _draw(self, nodes: NDArray[np.intp], air_bytes: int) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """Those of `nodes` that decode the frame that they follow, and the rows of their links."""
        links = self._table[self._rows[nodes]]
        chances = links[:, PDR] * np.exp(links[:, FRAILTY] * (REFERENCE_BYTES - air_bytes))
        others_mw = self._others_mw[nodes] + self._outside_mw[nodes]
        if others_mw.any():
            chances *= self._receiver.chances_beside(self._power_mw[nodes], others_mw, air_bytes)
        arrived = self._random.random(len(nodes)) < chances
        return nodes[arrived], links[arrived]
