"""The links as the controller has learned them, and the problems that they pose.

Each link has two measures. Its RSSI on the carrier's channel says whether it can serve a tag, and whom it
disturbs. The share of its probes that arrived on the data channels says how well it carries frames.
Knowledge changes only where two nodes took part in a survey at the same time: silence from a node that was
not probing, or at a node that was not listening, says nothing.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ...network.model import Links, Network, Tags
from ...radio.reception import linear
from ...scheduler import Problem
from ...scheduler.links import adjacency
from ..config import Config
from ..planner.links import PRIOR_PROBES, WORST_DELIVERY, LinkTable, cautious_delivery
from .stated import unseen_carriers_mw, with_margin

Pair = tuple[int, int]
"""A sender and a receiver, or a carrier and a host."""

# Tuned on the scenarios of benchmarks/robustness.py and the k7 traces.
CONVINCING_LAPS = 6
"""Silence for this many laps shows that a link is gone."""
JAM_MARGIN_DB = 3.0
"""A sender that is silent on the carrier's channel alone may be drowned by interference. Its link is gone
only if the listener has heard another there that is at most this much stronger."""
RSSI_BIN_DB = 4
"""Links within a band this wide count as equally strong."""
STRIKE_FACTOR, STRUCK_DELIVERY = 0.6, 0.2
"""Each failure in service lowers a link's delivery by this factor, down to that."""
UNMEASURED_DELIVERY = 0.4
OVERHEARERS = 3
FADING_MARGINS = 2.0
"""Carriers are chosen this many standard deviations of fading above the threshold, where a host has such."""
MARGIN_STEP_DB, MOST_MARGIN_DB = 2.0, 10.0
"""Each period in which a good link fails its reads adds this to the margin."""
ROUNDING_DB = 0.5
"""Radios report whole decibels, so a link that seems this little above the threshold may be below it."""


class Findings(NamedTuple):
    """One node's report, put together."""

    laps: range
    full: bool
    spread_db: float
    rssi_dbm: dict[int, float]
    """By sender, on the carrier's channel."""
    probes: dict[int, int]
    """By sender, how many arrived on the data channels."""


def _shared(a: Findings, b: Findings) -> range:
    """The laps in which both took part."""
    return range(max(a.laps.start, b.laps.start), min(a.laps.stop, b.laps.stop))


class Topology:
    """Nodes go by their addresses."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.heard: dict[int, dict[int, float]] = {}
        """Mean RSSI on the carrier's channel, by listener and then by sender."""
        self.serving: set[Pair] = set()
        """Pairs, in both orders, that rose above the hysteresis and have not fallen below the threshold."""
        self.full: set[int] = set()
        """The nodes that heard more neighbours than they have room for."""
        self.fading_db = 0.0
        self._probes: defaultdict[int, dict[int, tuple[int, int]]] = defaultdict(dict)  # arrived, and sent
        self._strength_dbm: dict[Pair, float] = {}  # the weaker direction of pairs that reach the threshold
        self._banned: set[Pair] = set()
        self._refuted: dict[Pair, float] = {}
        self._strikes: Counter[frozenset[int]] = Counter()
        self._learned_margin_db = 0.0

    def update(self, findings: Mapping[int, Findings]) -> None:
        """Take in a survey."""
        measured = {address: found for address, found in findings.items() if len(found.laps) >= 2}
        for listener, found in measured.items():
            self._update_listener(listener, found, measured)
        self.full = (self.full - measured.keys()) | {
            address for address, found in measured.items() if found.full
        }
        if measured:
            # For a normal distribution the mean deviation is 0.8 standard deviations.
            self.fading_db = float(np.median([found.spread_db for found in measured.values()])) / 0.8

        def is_remeasured(a: int, b: int) -> bool:
            return (
                a in measured and b in measured and len(_shared(measured[a], measured[b])) >= CONVINCING_LAPS
            )

        self._banned = {pair for pair in self._banned if not is_remeasured(*pair)}
        self._strikes = Counter({link: n for link, n in self._strikes.items() if not is_remeasured(*link)})
        floor_dbm = self._floor_dbm
        weaker = (
            ((src, dst), min(dbm, self.heard.get(src, {}).get(dst, -math.inf)))
            for dst, links in self.heard.items()
            for src, dbm in links.items()
        )
        self._strength_dbm = {pair: dbm for pair, dbm in weaker if dbm >= floor_dbm}
        high_dbm = floor_dbm + self.config.control.hysteresis_db
        self.serving = {
            pair for pair, dbm in self._strength_dbm.items() if pair in self.serving or dbm >= high_dbm
        }
        self._forget_estimates()

    def probes_at(self, listener: int) -> Mapping[int, tuple[int, int]]:
        """By sender, how many probes arrived on the data channels, and how many were sent."""
        return self._probes.get(listener, {})

    def seems_jammed(self, listener: int) -> bool:
        """Whether it has heard neighbours on the data channels, and never one on the carrier's."""
        return bool(self.probes_at(listener)) and not self.heard.get(listener)

    def strike(self, a: int, b: int) -> None:
        """The link has failed to carry a whole window, although both its nodes are up."""
        self._strikes[frozenset((a, b))] += 1
        self._forget_estimates()

    def ban(self, carrier: int, host: int, has_worked: bool) -> None:
        """Reads keep failing on this link. It is avoided until it is measured again."""
        self._banned.add((carrier, host))
        strength_dbm = self._strength_dbm.get((carrier, host), math.inf)
        if not has_worked and strength_dbm < self._floor_dbm + ROUNDING_DB:
            self._refuted[carrier, host] = strength_dbm

    def is_refuted(self, carrier: int, host: int) -> bool:
        """Whether the link has never worked, and only rounding made it seem strong enough."""
        return (carrier, host) in self._refuted

    def widen_margin(self) -> None:
        self._learned_margin_db = min(self._learned_margin_db + MARGIN_STEP_DB, MOST_MARGIN_DB)

    def near(self, addresses: Collection[int], most: int) -> list[int]:
        """`addresses`, then their neighbours from the strongest on, then those nodes' neighbours."""
        found = dict.fromkeys(addresses)
        for _ in range(2):
            links = [(-dbm, other) for address in found for other, dbm in self.heard.get(address, {}).items()]
            for _, other in sorted(links):
                if len(found) < len(addresses) + most:
                    found[other] = None
        return list(found)

    def link_table(
        self, up: Collection[int], roots: Collection[int], ways_up: Mapping[int, int]
    ) -> LinkTable:
        """The links between the nodes `up`. `ways_up` has the neighbour through which each has been sending.

        Where the measured links leave a node cut off, that link is added: a full table can have dropped it.
        """
        delivery, crowded = {a: self._delivery.get(a, {}) for a in up}, self.full & set(up)
        links = LinkTable(delivery, roots, crowded)
        for node in (delivery.keys() & self.heard.keys()) - links.reachable.keys():
            if (way_up := ways_up.get(node)) in delivery and not links.usable(node, way_up):
                delivery[node] = delivery[node] | {way_up: UNMEASURED_DELIVERY}
                delivery[way_up] = delivery[way_up] | {node: UNMEASURED_DELIVERY}
        return links if len(links.reachable) == len(delivery) else LinkTable(delivery, roots, crowded)

    @cached_property
    def link_costs(self) -> tuple[NDArray, NDArray, NDArray]:
        """For the links that work both ways: senders, receivers, and ETX squared."""
        delivery = self._delivery
        rows = [(a, b, (delivery[a][b] * delivery[b][a]) ** -2) for a, b in sorted(self.measured_pairs)]
        src, dst, cost = np.array(rows, float).reshape(-1, 3).T
        return src, dst, cost

    @cached_property
    def typical_link_cost(self) -> float:
        """The median of the nodes' cheapest links; 0 before any is measured."""
        src, _, cost = self.link_costs
        cheapest = np.minimum.reduceat(cost, np.unique(src, return_index=True)[1]) if len(cost) else [0]
        return float(np.median(cheapest))

    @cached_property
    def overheard_links(self) -> list[Pair]:
        """To each node that has never reported, from the few that heard it best."""
        listeners: defaultdict[int, list[tuple[float, int]]] = defaultdict(list)
        for listener, links in self.heard.items():
            for sender in links.keys() - self.heard.keys():
                listeners[sender].append((-links[sender], listener))
        return [(by, node) for node, ranked in listeners.items() for _, by in sorted(ranked)[:OVERHEARERS]]

    @cached_property
    def measured_pairs(self) -> set[Pair]:
        delivery = self._delivery
        return {
            (a, b)
            for a, shares in delivery.items()
            for b, share in shares.items()
            if min(share, delivery.get(b, {}).get(a, 0)) >= WORST_DELIVERY
        }

    def network(self, ids: Sequence[str], index: Mapping[int, int]) -> Network:
        """The links between the addresses in `index`, which gives each one's place in `ids`."""
        rows = sorted(
            (index[src], index[dst], dbm)
            for dst, links in self.heard.items()
            for src, dbm in links.items()
            if src != dst and src in index and dst in index
        )
        src, dst, dbm = np.array(rows, np.float64).reshape(-1, 3).T
        channel = np.full(len(rows), self.config.carrier.channel, np.int8)
        links = Links(src.astype(np.int32), dst.astype(np.int32), channel, dbm, np.ones(len(rows)))
        learned = Network(tuple(ids), links, radio=self.config.radio.model_copy(update={"model": None}))
        premises = self.config.deployment.premises
        return premises.described(learned) if premises else learned

    def problem(self, ids: Sequence[str], index: Mapping[int, int], tags: Tags, max_cells: int) -> Problem:
        config, max_cells = self.config, min(self.config.scheduling.max_cells or max_cells, max_cells)
        scheduling = config.scheduling_for(ids, tags.ids)
        scheduling = scheduling.model_copy(update={"max_cells": max_cells, "trace_share": None})
        network = self.network(ids, index)
        problem = Problem.from_network(network, tags, config.carrier, scheduling)
        carriers = {address for address, i in index.items() if ids[i] not in scheduling.barred}
        pairs = np.array([index[end] for pair in self._reliable(carriers, index) for end in pair], np.int32)
        reliable = adjacency(pairs[::2], pairs[1::2], len(ids))
        guard_db = config.control.guard_db + FADING_MARGINS * self.fading_db + self._learned_margin_db
        margin_db = None if problem.margin_db is None else problem.margin_db + guard_db
        assert problem.power_mw is not None
        power_mw, unseen_mw = problem.power_mw, self._unseen_mw(index, len(ids))
        if config.deployment.premises:
            unseen_mw = unseen_carriers_mw(unseen_mw, network, config.carrier)
            wished_db = config.control.hysteresis_db + self._fading_margin_db
            problem = with_margin(problem, reliable, network, config.carrier, wished_db)
        else:
            problem = replace(problem, reliable=reliable)
        return replace(problem, power_mw=power_mw + unseen_mw, margin_db=margin_db, guard_db=guard_db)

    @property
    def _fading_margin_db(self) -> float:
        return max(FADING_MARGINS * self.fading_db, self._learned_margin_db)

    @property
    def _floor_dbm(self) -> float:
        return self.config.required_dbm + self.config.scheduling.fade_margin_db

    def _update_listener(self, listener: int, found: Findings, measured: Mapping[int, Findings]) -> None:
        heard, probes = self.heard.setdefault(listener, {}), self._probes[listener]
        weakest_dbm = min(found.rssi_dbm.values(), default=math.inf)
        for sender in (heard.keys() | probes.keys() | found.probes.keys()) - {listener}:
            shared = _shared(found, measured[sender]) if sender in measured else range(0)
            convincing = len(shared) >= CONVINCING_LAPS and (sender in found.probes or not found.full)
            if sender in found.rssi_dbm:
                heard[sender] = found.rssi_dbm[sender]
            elif convincing and (
                sender not in found.probes or heard.get(sender, 0) + JAM_MARGIN_DB >= weakest_dbm
            ):
                heard.pop(sender, None)
            sent = shared.stop // 2 - shared.start // 2  # the odd laps
            if sender in found.probes and sent > 0 and (convincing or sender not in probes):
                probes[sender] = min(found.probes[sender], sent), sent
            elif convincing:
                probes.pop(sender, None)

    @cached_property
    def _delivery(self) -> dict[int, dict[int, float]]:
        """A cautious estimate of the share of frames that arrive, by sender and then by receiver."""
        links = [
            (sender, listener, self.heard[listener].get(sender, -math.inf) // RSSI_BIN_DB, *counts)
            for listener, probes in self._probes.items()
            for sender, counts in probes.items()
        ]
        links = [(a, b, band if math.isfinite(band) else None, got, sent) for a, b, band, got, sent in links]
        arrived, all_sent = Counter[float | None](), Counter[float | None]()
        for _, _, band, got, sent in links:
            arrived[band] += got
            all_sent[band] += sent
        delivery: defaultdict[int, dict[int, float]] = defaultdict(dict)
        for sender, listener, band, got, sent in links:
            mean = (got + PRIOR_PROBES * arrived[band] / all_sent[band]) / (sent + PRIOR_PROBES)
            share = cautious_delivery(mean, sent)
            if self._strikes and (strikes := self._strikes[frozenset((sender, listener))]):
                share = max(min(share, 0.9) * STRIKE_FACTOR**strikes, min(share, STRUCK_DELIVERY))
            delivery[sender][listener] = share
        return dict(delivery)

    def _forget_estimates(self) -> None:
        for name in ("_delivery", "link_costs", "typical_link_cost", "measured_pairs", "overheard_links"):
            self.__dict__.pop(name, None)

    def _unseen_mw(self, index: Mapping[int, int], size: int) -> csr_array:
        """A full table has dropped senders that still disturb. Each may be as strong as the weakest kept."""
        full = sorted(self.full & index.keys())
        is_unseen = np.zeros((len(full), size), bool)
        is_unseen[:, list(index.values())] = True
        for row, listener in zip(is_unseen, full, strict=True):
            row[[index[known] for known in (listener, *self.heard[listener]) if known in index]] = False
        weakest_mw = np.array([linear(min(self.heard[dst].values(), default=-np.inf)) for dst in full], float)
        rows, src = is_unseen.nonzero()
        dst = np.array([index[listener] for listener in full], np.int32)[rows]
        return csr_array((weakest_mw[rows], (src.astype(np.int32), dst)), (size, size))

    def _reliable(self, carriers: Collection[int], up: Collection[int]) -> list[Pair]:
        """For each host, its links that keep the margin. One without such makes do with its strongest."""
        wanted_dbm = self._floor_dbm + self._fading_margin_db
        offers: defaultdict[int, dict[Pair, float]] = defaultdict(dict)
        for pair, dbm in self._strength_dbm.items():
            if pair[0] in carriers and pair[1] in up and dbm > self._refuted.get(pair, -math.inf):
                offers[pair[1]][pair] = dbm
        chosen: list[Pair] = []
        for links in offers.values():
            links = {pair: dbm for pair, dbm in links.items() if pair not in self._banned} or links
            good = [pair for pair, dbm in links.items() if dbm >= wanted_dbm and pair in self.serving]
            chosen += good or [pair for pair, dbm in links.items() if dbm > max(links.values()) - 1]
        return sorted(chosen)
