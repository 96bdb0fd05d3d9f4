"""Whether a network went wrong, why, and what would help, from the evidence of its own run.

A symptom comes first: packets that did not arrive, or nodes without a route. Each function of `_CAUSES` then
looks for the evidence of one cause, and the first to find it speaks. Their order puts a cause before its
consequences: a node that has lost time also has no route, and one without a route also fills its queue.

Motes tell less than modelled nodes: nothing of single attempts, and no reason for a lost packet.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property
from statistics import median
from typing import NamedTuple

from ...wire.sizes import MAX_SOURCE_ROUTE
from ..core.addresses import NodeIndex
from .facts import NetworkFacts

# These are all chosen. A healthy network delivers over 95%, and under 20 packets a few losses prove nothing.
_COLLAPSED_BELOW, _LOSSY_BELOW = 0.8, 0.95
_FEWEST_PACKETS = 20
_TELLING_SHARE = 0.25
"""A way of failing counts as a cause once this share of all unicast attempts ends in it."""
_OUT_OF_STEP_SHARE = 0.02
_USABLE_PDR = 0.1
_WEAK_ROUND_TRIP = 0.6


class Diagnosis(NamedTuple):
    collapsed: bool
    warnings: list[str]


class _Evidence:
    def __init__(self, facts: NetworkFacts) -> None:
        self.facts = facts
        self.lost = _telling(facts.traffic.lost + facts.datagrams.lost)
        self.chief_loss = self.lost.most_common(1)[0][0] if self.lost else None
        self.members = {
            node for node in facts.join_us if facts.alive[node] and node not in facts.network.roots
        }

    def share(self, *outcomes: str) -> float:
        """Of all unicast attempts."""
        counts = self.facts.tsch_details
        every = ("acknowledged", "not_listening", "collided", "link_lost", "ack_lost")
        return sum(counts.get(key, 0) for key in outcomes) / max(1, sum(counts.get(key, 0) for key in every))

    @cached_property
    def round_trips(self) -> dict[NodeIndex, dict[NodeIndex, float]]:
        """For each node and neighbour, the share of attempts that their first links acknowledge."""
        links = self.facts.network.links
        ratios: dict[tuple[int, int], float] = {}
        for src, dst, pdr in zip(links.src.tolist(), links.dst.tolist(), links.pdr.tolist(), strict=True):
            if pdr >= max(_USABLE_PDR, ratios.get((src, dst), 0)):
                ratios[src, dst] = pdr
        found: dict[NodeIndex, dict[NodeIndex, float]] = defaultdict(dict)
        for (src, dst), pdr in ratios.items():
            if (dst, src) in ratios:
                found[src][dst] = pdr * ratios[dst, src]
        return found

    @cached_property
    def hops(self) -> dict[NodeIndex, int]:
        """The fewest hops from a living root to each node that living nodes connect with one."""
        alive = self.facts.alive
        order = [root for root in self.facts.network.roots if alive[root]]
        hops = dict.fromkeys(order, 0)
        for node in order:
            for other in self.round_trips[node]:
                if alive[other] and other not in hops:
                    hops[other] = hops[node] + 1
                    order.append(other)
        return hops

    def names(self, nodes: Iterable[NodeIndex]) -> str:
        names = [self.facts.network.ids[node] for node in sorted(set(nodes))]
        return ", ".join(names[:5]) + (", ..." if len(names) > 5 else "")


def diagnose(facts: NetworkFacts) -> Diagnosis:
    """Say whether the network collapsed or lost many packets, with the cause and a remedy."""
    if not any(facts.alive[root] for root in facts.network.roots):
        return Diagnosis(
            True, ["The network collapsed: every root is dead. Reboot one by an event, or add roots."]
        )
    evidence = _Evidence(facts)
    routed, members = len(evidence.members & facts.routed()), len(evidence.members)
    arrived = _arrived(facts.traffic.delivered + facts.datagrams.delivered, evidence.lost)
    if arrived < _COLLAPSED_BELOW:
        symptom = f"{arrived:.0%} of its packets arrived (chief loss: {evidence.chief_loss})"
        return Diagnosis(True, [f"The network collapsed: {symptom}. {_explain(evidence)}"])
    if routed < _COLLAPSED_BELOW * members:
        symptom = f"{routed} of the {members} live nodes that joined still have a route"
        return Diagnosis(True, [f"The network collapsed: {symptom}. {_explain(evidence)}"])
    # The control loop repeats what it loses, so only the nodes' own packets count from here on.
    if (arrived := _arrived(facts.traffic.delivered, _telling(facts.traffic.lost))) < _LOSSY_BELOW:
        return Diagnosis(False, [f"{1 - arrived:.0%} of the packets were lost. {_explain(evidence)}"])
    limit = _too_deep(evidence) if facts.outages else None
    if not limit and facts.desynchronisations:
        limit = _lost_time(evidence)
    if (
        not limit
        and facts.rpl
        and facts.rpl_details.get("etx_detachments", 0) > max(members, _FEWEST_PACKETS)
    ):
        limit = _explain(evidence)
    return Diagnosis(False, [limit] if limit else [])


def keepalive_advice(keepalive_s: int) -> str:
    """Left to its default, `desync_s` would shrink with the keep-alive until a few retries outlast it."""
    return f"Set tsch.keepalive_s to {keepalive_s} and tsch.desync_s to {max(60, 2 * keepalive_s)}"


def _telling(lost: Counter[str]) -> Counter[str]:
    """Packets of nodes that were dead or had not yet joined say nothing about the network."""
    return Counter(
        {why: count for why, count in lost.items() if count and why not in ("node_down", "not_joined")}
    )


def _arrived(delivered: int, lost: Counter[str]) -> float:
    ended = delivered + lost.total()
    return delivered / ended if ended >= _FEWEST_PACKETS else 1.0


def _explain(evidence: _Evidence) -> str:
    return next(text for cause in _CAUSES if (text := cause(evidence)))


def _cut_off(evidence: _Evidence) -> str | None:
    dead = [node for node, alive in enumerate(evidence.facts.alive) if not alive]
    if not dead or not (stranded := evidence.members - evidence.hops.keys()):
        return None
    gates = [node for node in dead if not stranded.isdisjoint(evidence.round_trips[node])] or dead
    return (
        f"A dead node ({evidence.names(gates)}) has cut {len(stranded)} others off from every root. Reboot "
        "it by an event, or add a node or a root beside it."
    )


def _lost_time(evidence: _Evidence) -> str | None:
    facts, tsch = evidence.facts, evidence.facts.tsch
    if tsch is None or evidence.share("out_of_step") < _OUT_OF_STEP_SHARE:
        return None
    # Two clocks part by up to twice the drift, and must stay within half the guard time.
    longest_s = tsch.guard_us / 2 / (2 * tsch.drift_ppm) if tsch.drift_ppm else float("inf")
    if facts.outages and longest_s > (tsch.desync_s or 2 * tsch.keepalive_s):
        return None  # only a root that began a new count of slots can have put them out of step
    remedy = "Lower tsch.drift_ppm, or raise tsch.guard_us."
    if facts.rpl and 1 <= (keepalive_s := int(min(longest_s / 2, tsch.keepalive_s))) < tsch.keepalive_s:
        remedy = f"{keepalive_advice(keepalive_s)}, or lower tsch.drift_ppm."
    return (
        f"Nodes lost synchronisation {facts.desynchronisations:,} times: in "
        f"{evidence.share('out_of_step'):.0%} of all attempts the two clocks had drifted further apart than "
        f"the guard time allows. {remedy}"
    )


def _too_deep(evidence: _Evidence) -> str | None:
    rpl, most = evidence.facts.rpl, MAX_SOURCE_ROUTE + 1
    if rpl is None or rpl.mode == "storing":
        return None
    if not (deep := [node for node, hops in evidence.hops.items() if hops > most]):
        return None
    return (
        f"{len(deep)} nodes ({evidence.names(deep)}) are over {most} hops from a living root, and no source "
        "route reaches them. Set rpl.profile to classic and rpl.mode to storing, or add roots."
    )


def _full_tables(evidence: _Evidence) -> str | None:
    refused = evidence.facts.rpl_details.get("refused_daos", 0)
    if not refused or evidence.chief_loss not in ("no_route", None):
        return None
    remedy = "Raise rpl.max_routes and rpl.max_neighbours."
    return f"Full tables refused {refused:,} DAOs, so nodes had no route. {remedy}"


def _full_queues(evidence: _Evidence) -> str | None:
    if evidence.chief_loss != "queue_full" or (evidence.facts.has_interference and _collisions(evidence)):
        return None
    if _loops_over_weak_links(evidence):
        return _weak_links(evidence)
    collided = evidence.share("collided")
    collisions = f", and {collided:.0%} of all attempts collided" if collided >= _TELLING_SHARE else ""
    return (
        f"Queues were full {evidence.lost['queue_full']:,} times{collisions}. Lower the load, add roots, or "
        "use a TSCH schedule with more cells. For a short burst or a fragmented packet, raise "
        "tsch.queue_frames."
    )


def _loops_over_weak_links(evidence: _Evidence) -> bool:
    """Nodes that give up a parent for its ETX have no route, or take a child, and the loop fills queues."""
    return (
        evidence.facts.rpl_details.get("etx_detachments", 0) > 0
        and 2 * evidence.lost["no_route"] >= evidence.lost["queue_full"]
        and evidence.share("link_lost", "ack_lost")
        >= max(_TELLING_SHARE, evidence.share("collided", "not_listening"))
    )


def _collisions(evidence: _Evidence) -> str | None:
    collided = evidence.share("collided")
    # In a shared cell a receiver that is itself sending is a collision too.
    clashed = collided + (0 if evidence.facts.outages else evidence.share("not_listening"))
    if clashed < _TELLING_SHARE or collided < evidence.share("link_lost") / 2 or not collided:
        return None
    if evidence.facts.has_interference:
        return (
            f"{collided:.0%} of all attempts met another signal. Leave the channels of the outside "
            "interference out of tsch.channels, or else lower the load."
        )
    return (
        f"{clashed:.0%} of all attempts collided or met a busy receiver, with "
        f"{evidence.facts.parent_changes:,} parent changes. Use a TSCH schedule with more cells, such as "
        "alice, or lower the load."
    )


def _weak_links(evidence: _Evidence) -> str | None:
    facts = evidence.facts
    if facts.tsch is None:
        return _weak_mote_links(evidence)
    if (failed := evidence.share("link_lost", "ack_lost")) < _TELLING_SHARE:
        return None
    cause = f"Weak links lost {failed:.0%} of all attempts"
    if facts.rpl and evidence.chief_loss != "retries" and (detached := facts.rpl_details["etx_detachments"]):
        return (
            f"{cause}, and nodes gave up their last parent {detached:,} times because its ETX passed RPL's "
            "limit, as Contiki-NG's do. Set rpl.max_etx to 20, or add nodes to shorten the links."
        )
    return f"{cause}. Raise tsch.retries or radio.tx_power_dbm, or add nodes to shorten the links."


def _weak_mote_links(evidence: _Evidence) -> str | None:
    best = [max(evidence.round_trips[node].values(), default=0.0) for node in evidence.members]
    if not best or median(best) >= _WEAK_ROUND_TRIP:
        return None
    return (
        f"The links are weak: a typical node's best acknowledges {median(best):.0%} of attempts. Shorten "
        "them, or build the images with a higher RPL_MRHOF_CONF_MAX_LINK_METRIC."
    )


def _outage(evidence: _Evidence) -> str | None:
    outages: Collection[NodeIndex] = evidence.facts.outages
    if not outages:
        return None
    return (
        f"A node that died or rebooted ({evidence.names(outages)}) left others without a route until they "
        "had found a new one. Add nodes or roots that give them a second path."
    )


def _no_route(evidence: _Evidence) -> str:
    facts = evidence.facts
    churn = (
        f"{facts.parent_changes:,} parent changes and {facts.desynchronisations:,} losses of synchronisation"
    )
    if facts.tsch is None:
        return (
            f"There were {churn} over good links, which points to crowded cells. Lower the load, or build "
            "the images with a TSCH schedule that has more cells."
        )
    remedies = {
        "no_cell": "The schedule had no cell to the next hop, as after a change of parent. Lower the load.",
        "unheard": "No neighbour heard those broadcasts, which are not repeated. Send fewer, or shorten the "
        "links.",
        "retries": "Frames ran out of attempts. Raise tsch.retries.",
    }
    return remedies.get(
        evidence.chief_loss or "",
        f"Nodes had no route, with {churn}. If the network was still forming, start the traffic later; if a "
        "link faded or a node moved, add nodes that give a second path.",
    )


_CAUSES = (
    _cut_off,
    _lost_time,
    _too_deep,
    _full_tables,
    _full_queues,
    _collisions,
    _weak_links,
    _outage,
    _no_route,
)
