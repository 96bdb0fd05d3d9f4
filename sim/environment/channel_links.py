"""The links of one channel, in the three forms in which the simulator asks for them.

One link is looked up in a dictionary. Who hears whom is a set of nodes, for a slot's set operations. All the
links of one sender are arrays, made when first asked for, for a frame that has a crowd of listeners.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...network import Links
from ...radio.reception import chance_alone, frailty, linear
from ...radio.settings import RadioSettings
from ..core.addresses import NodeIndex
from ..core.nodesets import NodeSet

AUDIBLE_PDR = 0.5
"""Chosen. A listener is charged for the length of a frame that is not for it if its link delivers this."""
LISTENER, SENDER, POWER_MW, PDR, RSSI_DBM, FRAILTY = range(6)
"""The columns of `ChannelLinks.table`."""


@dataclass(slots=True)
class Link:
    power_mw: float
    pdr: float
    rssi_dbm: float
    frailty: float
    """How the delivery ratio depends on a frame's length; see `reception.frailty`."""

    def chance(self, air_bytes: int) -> float:
        """For a frame that is alone on its channel. Without frailty it is `pdr`, which is quicker to read."""
        return chance_alone(self.pdr, self.frailty, air_bytes)


class ChannelLinks:
    """`reach`, `audible` and `sources` hold a set of nodes for each node."""

    def __init__(self, nodes: int, links: Links, radio: RadioSettings) -> None:
        self._radio = radio
        self.links: list[dict[int, Link]] = [{} for _ in range(nodes)]
        self.reach: list[NodeSet] = [0] * nodes
        self.audible: list[NodeSet] = [0] * nodes
        self.sources: list[NodeSet] = [0] * nodes
        self.weakest_mw, self.strongest_mw = math.inf, 0.0
        self.best_chances: dict[tuple[int, int], float] = {}
        """What `Medium.best_chance` has worked out from those two, by its other arguments."""
        self._tables: list[NDArray[np.float64] | None] = [None] * nodes
        columns = (links.src, links.dst, links.rssi_dbm, links.pdr)
        for row in zip(*(column.tolist() for column in columns), strict=True):
            self.set(*row)

    def set(self, src: int, dst: int, rssi_dbm: float, pdr: float) -> None:
        bit, self._tables[src] = 1 << dst, None
        if self.links[src].pop(dst, None) is not None:
            self.reach[src] ^= bit
            self.audible[src] &= ~bit
            self.sources[dst] ^= 1 << src
        if rssi_dbm > -math.inf:
            power_mw = linear(rssi_dbm)
            self.links[src][dst] = Link(power_mw, pdr, rssi_dbm, frailty(pdr, rssi_dbm, self._radio))
            self.reach[src] |= bit
            self.sources[dst] |= 1 << src
            if pdr >= AUDIBLE_PDR:
                self.audible[src] |= bit
            if not self.weakest_mw <= power_mw <= self.strongest_mw:
                self.weakest_mw = min(self.weakest_mw, power_mw)
                self.strongest_mw = max(self.strongest_mw, power_mw)
                self.best_chances.clear()

    def table(self, src: NodeIndex) -> NDArray[np.float64]:
        """A row for each link from `src`."""
        if (table := self._tables[src]) is None:
            rows = [
                (dst, src, link.power_mw, link.pdr, link.rssi_dbm, link.frailty)
                for dst, link in self.links[src].items()
            ]
            table = self._tables[src] = np.array(rows, float).reshape(-1, 6)
        return table
