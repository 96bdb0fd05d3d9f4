"""The links of one channel, in the three forms in which the simulator asks for them.

One link is looked up in a dictionary. Who hears whom is a set of nodes, for a slot's set operations. All the
links of one sender are arrays, made when first asked for, for a frame that has a crowd of listeners.
"""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ...network import Links
from ...radio.reception import chance_alone, frailty, linear
from ...radio.settings import RadioSettings
from ..core.addresses import NodeIndex
from ..core.nodesets import NodeSet, members, node_set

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
        self._add(links)

    def set(self, src: int, dst: int, rssi_dbm: float, pdr: float) -> None:
        """Change one link. An `rssi_dbm` of minus infinity removes it."""
        self._tables[src] = None
        if self.links[src].pop(dst, None) is not None:
            self.reach[src] ^= 1 << dst
            self.audible[src] &= ~(1 << dst)
            self.sources[dst] ^= 1 << src
        self._add_rows([(src, dst, rssi_dbm, pdr)])

    def replace(self, nodes: Collection[NodeIndex], links: Links) -> None:
        """Remove every link from and to `nodes`, and add `links`."""
        gone, touched = node_set(nodes), 0
        for node in nodes:
            touched |= self.reach[node] | self.sources[node]
            self.links[node], self._tables[node] = {}, None
            self.reach[node] = self.audible[node] = self.sources[node] = 0
        for other in members(touched & ~gone):
            for node in members(self.reach[other] & gone):
                del self.links[other][node]
            self._tables[other] = None
            self.reach[other] &= ~gone
            self.audible[other] &= ~gone
            self.sources[other] &= ~gone
        self._add(links)

    def _add(self, links: Links) -> None:
        columns = (links.src, links.dst, links.rssi_dbm, links.pdr)
        self._add_rows(zip(*(column.tolist() for column in columns), strict=True))

    def _add_rows(self, rows: Iterable[tuple[int, int, float, float]]) -> None:
        """Of links that are not there yet."""
        radio, weakest_mw, strongest_mw = self._radio, self.weakest_mw, self.strongest_mw
        links, reach, audible, sources, tables = (
            self.links,
            self.reach,
            self.audible,
            self.sources,
            self._tables,
        )
        for src, dst, rssi_dbm, pdr in rows:
            if rssi_dbm > -math.inf:
                power_mw, bit, tables[src] = linear(rssi_dbm), 1 << dst, None
                links[src][dst] = Link(power_mw, pdr, rssi_dbm, frailty(pdr, rssi_dbm, radio))
                reach[src] |= bit
                sources[dst] |= 1 << src
                if pdr >= AUDIBLE_PDR:
                    audible[src] |= bit
                if not weakest_mw <= power_mw <= strongest_mw:
                    weakest_mw, strongest_mw = min(weakest_mw, power_mw), max(strongest_mw, power_mw)
                    self.best_chances.clear()
        self.weakest_mw, self.strongest_mw = weakest_mw, strongest_mw

    def table(self, src: NodeIndex) -> NDArray[np.float64]:
        """A row for each link from `src`."""
        if (table := self._tables[src]) is None:
            rows = [
                (dst, src, link.power_mw, link.pdr, link.rssi_dbm, link.frailty)
                for dst, link in self.links[src].items()
            ]
            table = self._tables[src] = np.array(rows, float).reshape(-1, 6)
        return table
