"""The links of one channel, in the three forms in which the simulator asks for them.

A sender's links are the rows of an array for compiled code, and a dictionary for Python to look one up in.
Either is made from the other when it is first asked for, so a run pays for no dictionary that it does not
read. Who hears whom is a set of nodes.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from ...common.kernels import Floats, compiled, helper
from ...network import Links
from ...radio.reception import chance_alone, frailty, linear
from ...radio.settings import RadioSettings
from ..core.addresses import NodeIndex
from ..core.nodesets import NodeSet, members, node_set, sets_by_owner

AUDIBLE_PDR = 0.5
"""Chosen. A listener is charged for the length of a frame that is not for it if its link delivers this."""
LISTENER, SENDER, POWER_MW, PDR, RSSI_DBM, FRAILTY = range(COLUMNS := 6)
"""The columns of a link's row. From `POWER_MW` on they are a `Link`."""

for _shared in (frailty, linear):
    helper(_shared)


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


class _LinksBySender(dict[NodeIndex, dict[NodeIndex, Link]]):
    """Makes a sender's dictionary from its rows."""

    def __init__(self, rows: dict[NodeIndex, Floats]) -> None:
        self._rows = rows

    def __missing__(self, sender: NodeIndex) -> dict[NodeIndex, Link]:
        self[sender] = {int(row[LISTENER]): Link(*row[POWER_MW:]) for row in self._rows[sender].tolist()}
        return self[sender]


class ChannelLinks:
    """`reach`, `audible` and `sources` hold a set of nodes for each node."""

    def __init__(self, nodes: int, links: Links, radio: RadioSettings) -> None:
        self._half_delivery_dbm = float(radio.half_delivery_dbm)
        self._rows: dict[NodeIndex, Floats] = {}
        self.links: dict[NodeIndex, dict[NodeIndex, Link]] = _LinksBySender(self._rows)
        """By sender and listener. Index it, and do not iterate over it: it has only those asked for."""
        self.reach: list[NodeSet] = [0] * nodes
        self.audible: list[NodeSet] = [0] * nodes
        self.sources: list[NodeSet] = [0] * nodes
        self.changed: set[NodeIndex] = set()
        """The senders whose links have changed since `LinkRows` last looked."""
        self.replace(range(nodes), links)

    def rows(self, sender: NodeIndex) -> Floats:
        """In the order of their listeners."""
        if sender not in self._rows:
            rows = [
                (listener, sender, link.power_mw, link.pdr, link.rssi_dbm, link.frailty)
                for listener, link in sorted(self.links[sender].items())
            ]
            self._rows[sender] = np.array(rows, float).reshape(-1, COLUMNS)
        return self._rows[sender]

    def link(self, sender: NodeIndex, listener: NodeIndex) -> Link:
        """One that exists, without the cost of the sender's dictionary."""
        rows = self.rows(sender)
        return Link(*rows[np.searchsorted(rows[:, LISTENER], listener), POWER_MW:].tolist())

    def set(self, src: int, dst: int, rssi_dbm: float, pdr: float) -> None:
        """Change one link. An `rssi_dbm` of minus infinity removes it."""
        if self.links[src].pop(dst, None) is not None:
            self.reach[src] ^= 1 << dst
            self.audible[src] &= ~(1 << dst)
            self.sources[dst] ^= 1 << src
        if rssi_dbm > -math.inf:
            self.links[src][dst] = Link(*_link(rssi_dbm, pdr, self._half_delivery_dbm))
            self.reach[src] |= 1 << dst
            self.audible[src] |= (pdr >= AUDIBLE_PDR) << dst
            self.sources[dst] |= 1 << src
        self._rows.pop(src, None)
        self.changed.add(src)

    def replace(self, nodes: Collection[NodeIndex], links: Links) -> None:
        """Remove every link from and to `nodes`, and add `links`, each of which has an end among them."""
        gone, neighbours = node_set(nodes), node_set(np.union1d(links.src, links.dst).tolist())
        for node in nodes:
            neighbours |= self.reach[node] | self.sources[node]
        others = members(neighbours & ~gone)
        for sets in (self.reach, self.audible, self.sources):
            for node in nodes:
                sets[node] = 0
            for other in others:
                sets[other] &= ~gone
        self._enter_in_sets(links)
        kept = np.concatenate([np.zeros((0, COLUMNS)), *map(self.rows, others)])
        kept = kept[~np.isin(kept[:, LISTENER], list(nodes))]
        ends = np.stack([links.dst, links.src], axis=1).astype(float)
        added = _rows_of(ends, links.rssi_dbm.astype(float), links.pdr.astype(float), self._half_delivery_dbm)
        self._share_out(np.concatenate([kept, added]), [*nodes, *others])

    def _enter_in_sets(self, links: Links) -> None:
        is_audible = links.pdr >= AUDIBLE_PDR
        for sets, owners, owned in (
            (self.reach, links.src, links.dst),
            (self.audible, links.src[is_audible], links.dst[is_audible]),
            (self.sources, links.dst, links.src),
        ):
            for owner, added in sets_by_owner(owners, owned, len(sets)):
                sets[owner] |= added

    def _share_out(self, rows: Floats, senders: list[NodeIndex]) -> None:
        """These are now all the links of `senders`."""
        rows = rows[np.argsort(rows[:, SENDER] * len(self.reach) + rows[:, LISTENER], kind="stable")]
        firsts, ends = (
            np.searchsorted(rows[:, SENDER], senders, side).tolist() for side in ("left", "right")
        )
        for sender, first, end in zip(senders, firsts, ends, strict=True):
            self._rows[sender] = rows[first:end]
            self.links.pop(sender, None)
        self.changed.update(senders)


@helper
def _link(rssi_dbm: float, pdr: float, half_delivery_dbm: float) -> tuple[float, float, float, float]:
    return linear(rssi_dbm), pdr, rssi_dbm, frailty(pdr, rssi_dbm, half_delivery_dbm)


@compiled
def _rows_of(ends: Floats, rssi_dbm: Floats, pdr: Floats, half_delivery_dbm: float) -> Floats:
    rows = np.empty((len(ends), COLUMNS))
    for at, row in enumerate(rows):
        row[LISTENER], row[SENDER] = ends[at, 0], ends[at, 1]
        row[POWER_MW], row[PDR], row[RSSI_DBM], row[FRAILTY] = _link(rssi_dbm[at], pdr[at], half_delivery_dbm)
    return rows
