"""The radio medium: who hears whom on each channel, now, and who captures a receiver.

Links are built for a channel when it is first asked for, and once for all channels where the network does not
tell them apart. Changes are kept by pair of nodes, so that a channel that is built later has them too.

Fading and outside interference are functions of the seed, the place and the time, and not draws from a
stream. Everyone who asks about one signal gets the same answer, under any TSCH schedule.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from ...common.boxes import bound, column, records
from ...common.kernels import Floats, Ints
from ...network import ALL_CHANNELS, Links, Network
from ...network.generators import links_after_move
from ...radio.reception import Receiver, answer_gain, faded, linear
from ..core.addresses import NodeIndex
from ..core.nodesets import NodeSet, members, node_set, packed
from ..core.streams import first_key, keyed_uniform, stream
from ..core.timer import microseconds
from ..settings import Interferer
from .air import Air, Lock, boxed_ack_chance, boxed_air, fading_draw, receptions
from .channel_links import COLUMNS, LISTENER, PDR, RSSI_DBM, SENDER, ChannelLinks, Link
from .compiled_rule import NO_ROW, CompiledRule
from .link_rows import LinkRows
from .names import named_nodes

MULTIPATH_DB = 2.5
"""Derived from Mercator's survey of IoT-LAB Grenoble, where a link's best and worst of 16 channels differ by
9 dB at the median. The range of 16 normal draws is 3.5 standard deviations."""
_STANDARD_NORMAL = NormalDist()
_CHANNELS = 27  # they are numbered up to 26
_QUANTILES = 512  # chosen: strays are drawn from a table, for speed

Draw = Callable[[], float]


class Outsider:
    """An `Interferer` at work. Whether it is on is a function of time, so all who ask agree."""

    def __init__(self, settings: Interferer, hearers: NodeSet, key: str) -> None:
        self.channels = settings.channels
        self.hearers = hearers
        self.power_mw = linear(settings.power_dbm)
        self._key = key
        self._duty = settings.duty
        self._burst_us = settings.burst_ms * 1000
        self._start_us = microseconds(settings.start_s)
        self._stop_us = math.inf if settings.stop_s is None else microseconds(settings.stop_s)

    def may_be_on(self, from_us: int, until_us: int) -> bool:
        return self._start_us < until_us and from_us < self._stop_us

    def is_on(self, time_us: int) -> bool:
        if not self._start_us <= time_us < self._stop_us:
            return False
        return keyed_uniform(f"{self._key}/{time_us // self._burst_us}") < self._duty


def outsiders(network: Network, interference: Sequence[Interferer], seed: int) -> list[Outsider]:
    found = []
    for number, source in enumerate(interference):
        key = f"interference.{number}.nodes"
        nodes = range(len(network)) if source.nodes is None else named_nodes(network, source.nodes, key)
        found.append(Outsider(source, node_set(nodes), f"{seed}/{key}"))
    return found


class Medium:
    """Links as they stand, after the trace rows, moves and fades that have been applied so far."""

    def __init__(self, network: Network, seed: int, outsiders: Sequence[Outsider] = ()) -> None:
        self.network = network
        self.positions_m = None if network.positions_m is None else network.positions_m.copy()
        """Where the nodes are now."""
        self.on_move: Callable[[Mapping[NodeIndex, Sequence[float]]], object] = lambda moves: None
        self.outsiders = outsiders
        self.fading_db = network.radio.fading_db
        self.receiver = Receiver(network.radio)
        self.link_draw = stream(seed, "links").random
        """The next uniform draw, to hold against a link's delivery ratio."""
        tables = [network.links] + ([network.trace.links] if network.trace else [])
        self._by_channel = any((table.channel != ALL_CHANNELS).any() for table in tables)
        multipath_db = network.radio.multipath_db
        if multipath_db is None:
            is_averaged = not (self._by_channel or self.fading_db or network.radio.model == "unit-disk")
            multipath_db = MULTIPATH_DB if is_averaged else 0.0
        shares = [(step + 0.5) / _QUANTILES for step in range(_QUANTILES if multipath_db else 0)]
        self._strays = [linear(multipath_db * _STANDARD_NORMAL.inv_cdf(share)) for share in shares]
        self._links_by_channel: dict[int, ChannelLinks] = {}
        self._changes: dict[tuple[int, int], dict[int, tuple[float, float]]] = {}
        self._losses_db: dict[tuple[int, int], float] = {}
        self._unfaded: dict[tuple[int, int, int], Link | None] = {}
        self._rows = LinkRows(self._links_by_channel, _CHANNELS if self._by_channel else 1, len(network))
        self._rows_are_stale = False
        self._air = self._empty_air(seed)
        self._ack_chance: Callable[..., float] | None = None

    def air(self, time_us: int) -> Air:
        """The medium for compiled code, with the channels that `links_on` was asked for.

        It is the same object until the links outgrow it.
        """
        if self._rows_are_stale:
            self._update_rows()
        for number, source in enumerate(self.outsiders):
            self._air.outsiders_on[number, source.channels] = source.is_on(time_us)
        return self._air

    def links_on(self, channel: int) -> ChannelLinks:
        """The links on `channel`, built when first asked for."""
        channel = channel if self._by_channel else ALL_CHANNELS
        if channel not in self._links_by_channel:
            network = self.network
            self._links_by_channel[channel] = ChannelLinks(
                len(network), network.links.on(channel), network.radio
            )
            self._rows_are_stale = True
            for src, dst in self._changes.keys() | self._losses_db.keys():
                self._update(channel, src, dst)
        return self._links_by_channel[channel]

    def heard_by(self, src: int, channel: int) -> dict[int, Link]:
        return self.links_on(channel).links[src]

    def power_mw(self, src: int, dst: int, channel: int) -> float:
        """Mean received power."""
        link = self.links_on(channel).links[src].get(dst)
        return link.power_mw if link else 0.0

    def fading_loss_db(self, src: NodeIndex, dst: NodeIndex, channel: int, time_us: int) -> float:
        """The fading of a signal that is sent at this instant, whatever else is sent in the run."""
        return self.fading_db * fading_draw(self._air.fading_key, src, dst, channel, time_us)

    def signal_mw(self, src: NodeIndex, dst: NodeIndex, channel: int, time_us: int) -> float:
        """The received power of one signal, with its fading."""
        power_mw = self.power_mw(src, dst, channel)
        if self.fading_db and power_mw:
            return power_mw / linear(self.fading_loss_db(src, dst, channel, time_us))
        return power_mw

    def outside_mw(self, node: int, channel: int, time_us: int) -> float:
        return sum(source.power_mw for source in self.active(channel, time_us) if source.hearers >> node & 1)

    def active(self, channel: int, time_us: int) -> list[Outsider]:
        return [source for source in self.outsiders if channel in source.channels and source.is_on(time_us)]

    def faded(self, link: Link, loss_db: float) -> Link:
        """The link after a further loss."""
        return Link(*faded(link.power_mw, link.pdr, link.rssi_dbm, loss_db, self._air.half_delivery_dbm))

    def strayed_mw(self, power_mw: float) -> float:
        """The power of one frame among several. A mean RSSI hides what multipath does on each channel."""
        return power_mw * self._strays[int(self.link_draw() * _QUANTILES)] if self._strays else power_mw

    def lock_on(
        self, listener: NodeIndex, senders: NodeSet, channel: int, time_us: int, draw: Draw
    ) -> tuple[int, Link, float, float] | None:
        """The frame that `listener` follows when the set `senders` all send at once.

        Returns its sender, its link, its power and the sum of the others' powers, or None if none is heard.
        """
        channel_links = self.links_on(channel)
        heard = members(channel_links.sources[listener] & senders)
        strays = self._strays if len(heard) > 1 else None
        best, best_link, best_mw, total_mw = -1, None, 0.0, 0.0
        for sender in heard:
            link = channel_links.links[sender][listener]
            if self.fading_db:
                link = self.faded(link, self.fading_loss_db(sender, listener, channel, time_us))
            power_mw = link.power_mw * strays[int(draw() * _QUANTILES)] if strays else link.power_mw
            total_mw += power_mw
            if power_mw > best_mw or (power_mw == best_mw and draw() < 0.5):
                best, best_link, best_mw = sender, link, power_mw
        return best_link and (best, best_link, best_mw, total_mw - best_mw)

    def arrives(self, link: Link, power_mw: float, others_mw: float, air_bytes: int, draw: float) -> bool:
        """Whether a frame that a listener follows is decoded, by a uniform `draw`."""
        chance = link.chance(air_bytes) if link.frailty else link.pdr
        return draw < chance and (
            not others_mw or draw < chance * self.receiver.chance_beside(power_mw, others_mw, air_bytes)
        )

    def answer_gain(self, sender: NodeIndex, receiver: NodeIndex, channel: int) -> float:
        """The function of that name where links are means over channels, and otherwise 1."""
        if not self._strays:
            return 1.0
        links = self.links_on(channel).links
        there, back = links[sender].get(receiver), links[receiver].get(sender)
        return answer_gain(there.chance(0), back.chance(0)) if there and back else 1.0

    def ack_chance(
        self, receiver: NodeIndex, sender: NodeIndex, channel: int, time_us: int, air_bytes: int
    ) -> float:
        """That the acknowledgement of a frame which has arrived gets back."""
        self.links_on(channel)
        present = self.air(time_us)
        if self._ack_chance is None:
            self._ack_chance = bound(boxed_ack_chance, boxed_air(present), 0, 0, 0, 0, 0)
        return self._ack_chance(receiver, sender, channel, time_us, air_bytes)

    def receptions(
        self, senders: Sequence[NodeIndex], listeners: NodeSet, channel: int, time_us: int, air_bytes: int
    ) -> tuple[Ints, Ints, Floats]:
        """Those of `listeners` that receive a frame when `senders` send at once, its sender, and its RSSI."""
        self.links_on(channel)
        listening = np.frombuffer(packed(listeners, len(self.network)), np.uint8)
        return receptions(self.air(time_us), np.array(senders), listening, channel, time_us, air_bytes)

    def change(self, links: Links) -> None:
        """Replace links. A row for all channels replaces the pair's rows for single channels too."""
        for src, dst, channel, rssi_dbm, pdr in _rows(links):
            self._change(src, dst, channel, rssi_dbm, pdr)

    def move(self, moves: Mapping[NodeIndex, Sequence[float]]) -> None:
        """Put nodes at a new x, y and perhaps z, with the links that the propagation model gives there."""
        assert self.positions_m is not None
        for node, to_m in moves.items():
            self.positions_m[node, : len(to_m)] = to_m
        links = links_after_move(self.network, self.positions_m, *moves)
        self.links_on(ALL_CHANNELS).replace(moves.keys(), links)  # modelled links hold on all channels
        self._rows_are_stale = True
        for src, dst in self._losses_db:
            if src in moves or dst in moves:
                self._unfaded.pop((ALL_CHANNELS, src, dst), None)
                self._update(ALL_CHANNELS, src, dst)
        self.on_move(moves)

    def fade(self, a: int, b: int, loss_db: float) -> None:
        """From now on the link between `a` and `b` has this further loss, both ways."""
        for src, dst in ((a, b), (b, a)):
            self._losses_db[src, dst] = loss_db
            for channel in self._links_by_channel:
                self._update(channel, src, dst)

    def network_now(self, channel: int, silent: NodeSet = 0) -> Network:
        """The network with its links of this instant on `channel`, less those of the set `silent`."""
        rows = np.concatenate(list(map(self.links_on(channel).rows, range(len(self.network)))))
        rows = rows[~np.isin(rows[:, [SENDER, LISTENER]], members(silent)).any(axis=1)]
        src, dst, rssi_dbm, pdr = rows[:, [SENDER, LISTENER, RSSI_DBM, PDR]].T
        channels = np.full(len(rows), ALL_CHANNELS, np.int8)
        links = Links(src.astype(np.int32), dst.astype(np.int32), channels, rssi_dbm, pdr)
        return replace(self.network, links=links, trace=None)

    def _change(self, src: int, dst: int, channel: int, rssi_dbm: float, pdr: float) -> None:
        if channel == ALL_CHANNELS:
            self._changes[src, dst] = {channel: (rssi_dbm, pdr)}
        else:
            self._changes.setdefault((src, dst), {})[channel] = (rssi_dbm, pdr)
        for built in self._links_by_channel:
            if channel in (ALL_CHANNELS, built):
                self._update(built, src, dst)

    def _update(self, channel: int, src: int, dst: int) -> None:
        channel_links = self._links_by_channel[channel]
        changes = self._changes.get((src, dst), {})
        if values := changes.get(channel) or changes.get(ALL_CHANNELS):
            link = Link(linear(values[0]), values[1], values[0], 0.0)
        else:
            link = self._unfaded.setdefault((channel, src, dst), channel_links.links[src].get(dst))
        if link is not None:
            if (loss_db := self._losses_db.get((src, dst))) and link.power_mw:
                link = self.faded(link, loss_db)
            channel_links.set(src, dst, link.rssi_dbm, link.pdr)
            self._rows_are_stale = True

    def _empty_air(self, seed: int) -> Air:
        nodes, radio, keys = len(self.network), self.network.radio, stream(seed, "links", 1)
        outsiders_mw = np.zeros((len(self.outsiders), nodes))
        for number, source in enumerate(self.outsiders):
            outsiders_mw[number, members(source.hearers)] = source.power_mw
        locks = records(Lock, nodes)
        np.asarray(column(locks, "last"))[:] = NO_ROW
        return Air(
            CompiledRule.of(self.receiver, self._strays),
            self._rows.table,
            self._rows.spans,
            float(radio.fading_db),
            first_key(keys),
            float(radio.half_delivery_dbm),
            outsiders_mw,
            np.zeros((len(self.outsiders), _CHANNELS), bool),
            first_key(keys),
            np.zeros(1, np.int64),
            np.empty((1, COLUMNS)),
            np.empty(1, np.int64),
            locks,
        )

    def _update_rows(self) -> None:
        self._rows.update()
        self._rows_are_stale = False
        if (links := self._rows.table) is not self._air.links:
            signals, tails = np.empty((len(links) + 1, COLUMNS)), np.empty(len(links) + 1, np.int64)
            self._air, self._ack_chance = self._air._replace(links=links, signals=signals, tails=tails), None


def _rows(links: Links) -> Iterable[tuple[int, int, int, float, float]]:
    columns = (links.src, links.dst, links.channel, links.rssi_dbm, links.pdr)
    return zip(*(column.tolist() for column in columns), strict=True)
