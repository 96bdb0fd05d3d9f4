"""The links of one channel: a dictionary to look one up in, and sets of nodes for who hears whom."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from ...network import Links
from ...radio.reception import chance_alone, frailty, linear
from ...radio.settings import RadioSettings
from ..core.addresses import NodeIndex
from ..core.nodesets import NodeSet, members, node_set

AUDIBLE_PDR = 0.5
"""Chosen. A listener is charged for the length of a frame that is not for it if its link delivers this."""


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
        self._half_delivery_dbm = radio.half_delivery_dbm
        self.links: list[dict[int, Link]] = [{} for _ in range(nodes)]
        self.reach: list[NodeSet] = [0] * nodes
        self.audible: list[NodeSet] = [0] * nodes
        self.sources: list[NodeSet] = [0] * nodes
        self.changed: set[NodeIndex] = set()
        """The senders whose links have changed since `LinkRows` last looked."""
        self._add(links)

    def set(self, src: int, dst: int, rssi_dbm: float, pdr: float) -> None:
        """Change one link. An `rssi_dbm` of minus infinity removes it."""
        self.changed.add(src)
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
            self.links[node] = {}
            self.changed.add(node)
            self.reach[node] = self.audible[node] = self.sources[node] = 0
        for other in members(touched & ~gone):
            for node in members(self.reach[other] & gone):
                del self.links[other][node]
            self.changed.add(other)
            self.reach[other] &= ~gone
            self.audible[other] &= ~gone
            self.sources[other] &= ~gone
        self._add(links)

    def _add(self, links: Links) -> None:
        columns = (links.src, links.dst, links.rssi_dbm, links.pdr)
        self._add_rows(zip(*(column.tolist() for column in columns), strict=True))

    def _add_rows(self, rows: Iterable[tuple[int, int, float, float]]) -> None:
        """Of links that are not there yet."""
        for src, dst, rssi_dbm, pdr in rows:
            if rssi_dbm > -math.inf:
                link_frailty = frailty(pdr, rssi_dbm, self._half_delivery_dbm)
                self.links[src][dst] = Link(linear(rssi_dbm), pdr, rssi_dbm, link_frailty)
                self.reach[src] |= 1 << dst
                self.sources[dst] |= 1 << src
                if pdr >= AUDIBLE_PDR:
                    self.audible[src] |= 1 << dst
                self.changed.add(src)
