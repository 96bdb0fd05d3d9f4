"""Quick estimates, from one simulation, of the network's life with one more root or mains-powered node.

They only choose the places worth simulating. Under the planned schedule the controller moves relaying and
carriers toward nodes that can afford them, and keeps many batteries about as weak as the weakest. So there a
change counts by what it does for all the weak batteries, and a mains node also takes over its neighbours'
children.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import dijkstra

from ...control.planner.tree import WEAR_EXPONENT
from ...control.record import Cause, Record
from ...network import Network
from ...network.topology import good_links, mean_delivery
from ...radio.propagation import Floats
from ..lifetime import SteadyDraw, Supply

MOST_ROOT_CANDIDATES = 300


@dataclass(frozen=True, eq=False)
class Observation:
    """What advice needs of one simulation."""

    radio_mw: Floats
    """In the steady state, by node and `Cause`, with the processor's draw that goes with it."""
    parents: NDArray[np.int32]
    delivered: float
    """The share of readings and packets that arrived, of those no longer in flight."""
    collapsed: bool
    relief_mw: csr_array
    """How much power the node of a row could take over from the node of a column."""
    planned: bool = False
    refusal: str | None = None
    """Why the scenario could not run. The other fields are then a guess."""
    caveat: str | None = None
    """The summary's `link_budget_caveat`."""

    @classmethod
    def guessed(cls, network: Network) -> "Observation":
        """For a network that could not run: shortest paths, on which each node draws by its subtree."""
        parents = dijkstra(
            _etx(network), indices=list(network.roots), min_only=True, return_predecessors=True
        )[1]
        radio_mw = np.zeros((len(network), len(Cause)))
        radio_mw[:, Cause.FORWARDING] = _subtree_sums(parents, np.ones(len(network)))
        return cls(radio_mw, parents, 0.0, False, csr_array((len(network),) * 2))

    @classmethod
    def of(cls, record: Record, planned: bool) -> "Observation":
        radio_mw = np.nan_to_num(SteadyDraw.of(record).active_mw)
        packets, readings = record.packets, record.readings
        arrived = packets.delivered + readings.delivered.sum()
        ended = packets.generated - packets.in_flight + readings.due.sum() - readings.in_flight.sum()
        relief_mw = _relief_mw(record, radio_mw[:, Cause.CARRIER])
        if planned:
            relief_mw = csr_array(relief_mw + _adoption_mw(record, radio_mw[:, Cause.FORWARDING]))
        return cls(
            radio_mw, record.parents, arrived / ended if ended else 1.0, record.collapsed, relief_mw, planned
        )

    def life(self, before: Floats, after: Floats) -> float:
        """The network's life once its nodes' lives have gone from `before` to `after`."""
        if not self.planned or np.isinf(after).all():
            return after.min(initial=np.inf)
        wear_before, wear_after = (((before.min() / days) ** WEAR_EXPONENT).sum() for days in (before, after))
        return before.min() * (wear_before / wear_after) ** (1 / WEAR_EXPONENT)

    def days(self, supply: Supply, change_mw: Floats | float = 0.0) -> Floats:
        """Each node's life: infinite on mains, and for a node that was dead or unheard."""
        total_mw = self.radio_mw.sum(axis=1)
        return np.where(total_mw > 0, supply.lifetime_days(np.maximum(total_mw + change_mw, 0)), np.inf)


def _relief_mw(record: Record, carrier_mw: Floats) -> csr_array:
    """A node can take over a carrier if it can serve all the hosts that the carrier serves."""
    size, index = len(record.network), record.network.index
    if (
        record.problem is None
        or record.schedule is None
        or not record.schedule.carriers
        or record.problem.pairs
    ):
        return csr_array((size, size))
    problem, emissions = record.problem, {}
    reads = [(n, read) for n, slot in enumerate(record.schedule.slots) for read in slot.reads]
    rows = [emissions.setdefault((n, index[read.carrier]), len(emissions)) for n, read in reads]
    hosts = [problem.node_index[read.host] for _, read in reads]
    served = csr_array((np.ones(len(rows)), (hosts, rows)), shape=(len(problem.nodes), len(emissions)))
    reached = coo_array(problem.serves.astype(float) @ served)
    whole = reached.data == np.bincount(rows)[reached.col]
    emitters = np.array([node for _, node in emissions])
    each_mw = carrier_mw / np.maximum(np.bincount(emitters, minlength=size), 1)
    takers = np.array([index[name] for name in problem.nodes])[reached.row[whole]]
    givers = emitters[reached.col[whole]]
    return csr_array((each_mw[givers], (takers, givers)), shape=(size, size))


def _adoption_mw(record: Record, forwarding_mw: Floats) -> csr_array:
    """A node can take a neighbour over from its parent, if it is no further from a root than that parent."""
    parents, size = record.parents, len(record.network)
    load = _subtree_sums(parents, 1 + np.bincount(record.tags.hosts, minlength=size).astype(float))
    depth = dijkstra(_etx(record.network), indices=list(record.network.roots), min_only=True, unweighted=True)
    taker, child = good_links(record.network).nonzero()
    giver = parents[child]
    able = (giver >= 0) & (giver != taker) & (depth[taker] <= depth[giver])
    taker, child, giver = taker[able], child[able], giver[able]
    return csr_array((forwarding_mw[giver] * load[child] / load[giver], (taker, giver)), shape=(size, size))


def _etx(network: Network) -> csr_array:
    delivery = mean_delivery(network)
    return csr_array(delivery.multiply(delivery.T).multiply(good_links(network))).power(-1)


def days_with_mains(seen: Observation, supply: Supply, takes_over: bool) -> Floats:
    """For each node: the first battery's life if that node is on mains, and maybe takes over others' work."""
    days = seen.days(supply)
    life = np.full(len(days), days.min())
    # The network lasts as long as before unless a weak node is relieved.
    weak = np.argsort(days, kind="stable")[: MOST_ROOT_CANDIDATES if seen.planned else 1]
    helpers = seen.relief_mw[:, weak].nonzero()[0] if takes_over else []
    for node in {*weak, *helpers}:
        relieved = seen.days(supply, -seen.relief_mw[[node]].toarray()[0] * takes_over)
        relieved[node] = np.inf
        life[node] = seen.life(days, relieved)
    return life


def days_with_root(
    network: Network, tags: Floats, seen: Observation, supply: Supply, on_mains: bool
) -> Floats:
    """For each node: the first battery's life if that node is a root too. NaN for those not considered.

    Nodes nearer to the new root, in ETX, go over to it. A node's draw then changes with the load of its
    subtree, at the rate that a straight line through the simulated nodes gives.
    """
    etx, before = _etx(network), seen.days(supply)
    to_roots = dijkstra(etx, indices=list(network.roots), min_only=True)
    own = 1 + tags / (tags.mean() or 1)
    load = _subtree_sums(seen.parents, own)
    relay_mw = np.delete(seen.radio_mw, [Cause.CARRIER, Cause.READING], axis=1).sum(axis=1)
    routed = seen.parents >= 0
    sloped = len(np.unique(load[routed].round(6))) > 1
    mw_per_load = max(np.polyfit(load[routed], relay_mw[routed], 1)[0], 0) if sloped else 0
    life = np.full(len(network), np.nan)
    for node in np.argsort(-load, kind="stable")[:MOST_ROOT_CANDIDATES]:
        if node not in network.roots:
            to_new, previous = dijkstra(etx, indices=node, return_predecessors=True)
            parents = np.where(to_new < to_roots, previous, seen.parents)
            days = seen.days(supply, mw_per_load * (_subtree_sums(parents, own) - load))
            days[node] = np.inf if on_mains else days[node]
            life[node] = seen.life(before, days)
    return life


def _subtree_sums(parents: NDArray[np.int32], own: Floats) -> Floats:
    """Each node's own load and that of all below it. Each round passes load one hop up."""
    total, moving, routed = own.copy(), own, parents >= 0
    for _ in range(min(len(own), 256)):  # bounded, since a snapshot of RPL may hold a loop
        moving = np.bincount(parents[routed], moving[routed], len(own))
        if not moving.any():
            break
        total += moving
    return total
