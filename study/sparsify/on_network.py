"""Policies side by side on a scenario's own network, with its readings and packets as the arrivals.

Each node's uplink lies on the route of fewest expected transmissions to a root. Interference is judged pair
by pair. Every tag gives one reading a period, and `traffic` gives packets. They travel hop by hop in frames
of up to 8 readings or one fragment, which are repeated until acknowledged. Tags at a root, and nodes without
a route, are left out.

Utility is queue x the link's chance of success, and overhead scales that chance. Quantiles are those of a
dense run. A light load has few distinct utilities, so several cut-offs may give the same result.

Energy is air time x the board's power, for the sender and for each contending receiver. A contention message
has 3 bytes of payload and no acknowledgement, and is taken to fit in the slot.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ...common.errors import InputError, SettingError
from ...common.limits import check_limit
from ...network import Network, Tags
from ...sim.settings import TrafficSettings, listed_flows
from ...sparsify import BENCHMARK, ConflictGraph, Utilities, conflict_graph, uplinks
from ...sparsify.contention import Ints
from ...sparsify.forwarding import READING, ROOT, ForwardingRun, Longs, Workload, run_forwarding
from ...sparsify.settings import MAX_ARRIVALS, MAX_NETWORK_LINK_SLOTS, Contention
from ...wire import control, sizes
from ..scenario import Scenario
from .on_graphs import DENSE, PolicySet, ShareDone, Variant

CONTENTION_PAYLOAD_BYTES = 3  # a kind and a 16-bit weight
DEFAULT_PERIODS = 10
LATE_PERIODS = 2
_ARRIVAL_STREAM = 13


def _upward_flow(scenario: Scenario) -> TrafficSettings | None:
    return next((flow for flow in listed_flows(scenario.traffic).values() if flow.direction == "up"), None)


@dataclass(frozen=True, eq=False)
class _Sources:
    """What enters the uplinks, and for how long. Times are in slots."""

    slots: int
    period: int
    """Of the readings or, without tags, of the packets."""
    tag_links: Ints
    links: int
    packet_period: int
    fragment_bytes: tuple[int, ...]

    @classmethod
    def of(cls, scenario: Scenario, tag_links: Ints, links: int) -> "_Sources":
        def slots(seconds: float) -> int:
            return max(round(seconds * 1e6 / scenario.tsch.slot_us), 1)

        traffic = _upward_flow(scenario)
        if not (len(tag_links) or traffic):
            raise SettingError("tags", "nothing travels to a root; add tags away from it, or upward traffic")
        period_s = traffic.period_s if traffic and not len(tag_links) else scenario.tags.period_s
        window = slots(scenario.sparsify.window_s or DEFAULT_PERIODS * period_s)
        packets = (
            (slots(traffic.period_s), sizes.udp_frames(traffic.payload_bytes)) if traffic else (window, ())
        )
        return cls(window, slots(period_s), tag_links, links, *packets)

    def __post_init__(self) -> None:
        each_slot = (
            len(self.tag_links) / self.period + self.links * len(self.fragment_bytes) / self.packet_period
        )
        try:
            check_limit("links x slots", self.links * self.slots, MAX_NETWORK_LINK_SLOTS)
            check_limit("readings and fragments", each_slot * self.slots, MAX_ARRIVALS)
        except InputError as error:
            raise SettingError("sparsify.window_s", f"{error} seconds") from None

    def draw(self, rng: np.random.Generator) -> tuple[Longs, Ints, Ints]:
        """Each item's slot, link and kind, in order of time."""
        # A tag keeps its random place in the period. A node sends at a new instant of each.
        read = np.arange(0, self.slots, self.period)[:, None] + rng.integers(
            self.period, size=len(self.tag_links)
        )
        starts = np.arange(0, self.slots, self.packet_period)[:, None, None]
        sent = starts + rng.integers(self.packet_period, size=(len(starts), self.links, 1))
        fragments = (sent, np.arange(self.links)[:, None], np.arange(len(self.fragment_bytes)) + 1)
        kinds = [
            np.stack(np.broadcast_arrays(*kind)) for kind in ((read, self.tag_links, READING), fragments)
        ]
        items = np.concatenate([kind.reshape(3, -1) for kind in kinds], axis=1)
        born, link, kind = items[:, np.argsort(items[0], kind="stable")[: np.sum(items[0] < self.slots)]]
        if not len(born):
            raise SettingError("sparsify.window_s", "nothing arrives in so short a time; raise it")
        return born.copy(), link.astype(np.int32), kind.astype(np.int32)


@dataclass(frozen=True, eq=False)
class NetworkStudy:
    """A network's uplinks, their conflicts, and one draw of what they have to carry."""

    scenario: Scenario
    network: Network
    graph: ConflictGraph
    depth: int
    sources: _Sources
    workload: Workload
    notes: list[str]

    @classmethod
    def of(cls, scenario: Scenario) -> "NetworkStudy":
        network, tags = scenario.build()
        routes = uplinks(network)
        link_of = np.full(len(network), ROOT, np.int32)
        link_of[routes.pairs[:, 0]] = np.arange(len(routes.pairs))
        sources = _Sources.of(scenario, link_of[tags.hosts][link_of[tags.hosts] != ROOT], len(routes.pairs))
        items = sources.draw(np.random.default_rng([scenario.seed, _ARRIVAL_STREAM]))
        next_link = link_of[routes.pairs[:, 1]]
        workload = Workload(next_link, routes.success, sources.slots, control.FRAME_READINGS, *items)
        notes = _notes(scenario, network, tags, link_of != ROOT)
        graph = conflict_graph(network, routes.pairs)
        return cls(scenario, network, graph, routes.depth, sources, workload, notes)

    def compare(self, progress: ShareDone) -> pd.DataFrame:
        """A row for each policy and knob. Thresholds are quantiles of a dense, greedy run's utilities."""
        policies = PolicySet.of(self.scenario.sparsify)
        utilities = self._run(policies, DENSE, BENCHMARK, "greedy").utilities(self.workload)
        rows = []
        for variant in policies.variants:
            run = self._run(policies, variant, utilities, self.scenario.sparsify.contention)
            outcomes = self._outcomes(run)
            rows.append(variant._asdict() | outcomes | self._costs(run, outcomes["readings_delivered"]))
            progress(len(rows) / len(policies.variants))
        return pd.DataFrame(rows)

    def _run(
        self, policies: PolicySet, variant: Variant, utilities: Utilities, contention: Contention
    ) -> ForwardingRun:
        settings = self.scenario.sparsify
        # A link waits two turns at most, so a reading that waits at every hop arrives within a period.
        longest_turn = self.sources.period / (2 * self.depth)
        rule = policies.rule(variant, self.graph, utilities=utilities, longest_turn=longest_turn)
        return run_forwarding(
            self.graph, rule, self.workload, contention, settings.overhead, utilities, self.scenario.seed
        )

    def _outcomes(self, run: ForwardingRun) -> dict[str, float]:
        work, arrived = self.workload, run.arrived >= 0
        age = np.where(arrived, run.arrived + 1, work.slots) - work.born
        readings, late = work.kind == READING, age > LATE_PERIODS * self.sources.period
        delivered = readings & arrived & ~late
        packets = ~readings & (work.kind == len(self.sources.fragment_bytes))  # by their last fragments
        latency_s = age[delivered if readings.any() else packets & arrived] * self.scenario.tsch.slot_us / 1e6
        return {
            "readings_due": int(readings.sum()),
            "readings_delivered": int(delivered.sum()),
            "readings_in_flight": int((readings & ~arrived & ~late).sum()),
            "readings_late": int((readings & late).sum()),
            "packets_generated": int(packets.sum()),
            "packets_delivered": int((packets & arrived).sum()),
            "latency_mean_s": latency_s.mean() if len(latency_s) else np.nan,
            "latency_p95_s": np.quantile(latency_s, 0.95) if len(latency_s) else np.nan,
            "backlog_mean_frames": run.backlog_mean,
        }

    def _costs(self, run: ForwardingRun, delivered: float) -> dict[str, float]:
        radio, cost = self.network.radio, run.cost
        tx_mw, rx_mw = float(radio.hardware.tx_mw(radio.tx_power_dbm)), radio.hardware.rx_mw

        def energy_uj(size: int, sent: float, heard: float) -> float:
            return sizes.airtime_us(size) * (sent * tx_mw + heard * rx_mw) / 1000

        frame_bytes = (*_reading_frame_bytes(), *self.sources.fragment_bytes)
        frames = zip(frame_bytes, run.frames.tolist(), strict=False)  # no count for fragments that never came
        energies = {
            "messages": energy_uj(
                sizes.UNICAST_BYTES + CONTENTION_PAYLOAD_BYTES, cost.messages, cost.messages
            ),
            "broadcasts": energy_uj(
                sizes.BROADCAST_BYTES + CONTENTION_PAYLOAD_BYTES, cost.broadcasts, cost.heard
            ),
            "data": sum(energy_uj(size, count, count) for size, count in frames)
            + energy_uj(sizes.ACK_BYTES, run.acknowledged, run.acknowledged),
        }
        counts = {"messages": cost.messages, "broadcasts": cost.broadcasts}
        totals = counts | {f"{name}_uj": energy for name, energy in energies.items()}
        each = {
            f"{name}_per_reading": total / delivered if delivered else np.nan
            for name, total in totals.items()
        }
        return {"degree": cost.mean_degree, "frames": int(run.frames.sum())} | totals | each


def _reading_frame_bytes() -> list[int]:
    """The length of a frame with one reading, with two, and so on."""
    bodies = [
        control.Readings(0, 0, (control.Reading(0, 0, 0),) * n) for n in range(1, control.FRAME_READINGS + 1)
    ]
    return [sizes.udp_frames(len(control.emit(control.Message(0, 0, 0, body))))[0] for body in bodies]


def _notes(scenario: Scenario, network: Network, tags: Tags, routed: NDArray[np.bool_]) -> list[str]:
    cut_off = ~routed
    cut_off[list(network.roots)] = False
    notes = list(network.notes)
    if cut_off.any():
        notes.append(
            f"{cut_off.sum():,} nodes, with {cut_off[tags.hosts].sum():,} tags, "
            "have no route over good links and are left out."
        )
    if at_roots := np.isin(tags.hosts, network.roots).sum():
        notes.append(f"Tags at a root need no link, and are left out: {at_roots:,}.")
    unused = {
        "traffic other than the first upward flow": len(listed_flows(scenario.traffic))
        > bool(_upward_flow(scenario)),
        "events": scenario.events,
        "mobility": scenario.mobility,
        "interference": scenario.interference,
        "the links' changes over time": network.trace,
    }
    if names := [name for name, present in unused.items() if present]:
        notes.append(f"Not part of this comparison: {', '.join(names)}.")
    return notes
