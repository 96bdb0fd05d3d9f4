"""Nodes that have no way to a root: they send no beacons, and in the end they leave the network.

Otherwise orphans would keep each other synchronised, and could take each other as parents for hours while
their ranks count up. So at each turn to send a beacon a node's parents are followed. If they have led to no
living root for five minutes, the node leaves, unless RPL could still mend that: a loop in an overloaded
network is no reason to scan. The model looks all this up, where firmware would have to ask the root. A way
that was found holds until the tree next changes, so most turns follow no parent at all.

Under a steered schedule the nodes' own logic does all this.
"""

from functools import partial

from ..core.addresses import NodeIndex
from ..core.nodesets import NodeSet, members, node_set
from ..core.timer import SECOND_US, call_at
from ..environment.channel_links import ChannelLinks
from ..rpl.routes import MAX_HOPS
from .association import Association
from .layers import Junction, Layers
from .states import Application, NodeStates

_UNROUTED_US = 300 * SECOND_US  # as long as Contiki-NG's RPL_DELAY_BEFORE_LEAVING
_SEARCH_GAP_US = 10 * SECOND_US  # chosen: short beside those five minutes


class OrphanWatch(Junction):
    """It is the `SyncEvents` of every node."""

    def __init__(
        self, states: NodeStates, application: Application, association: Association, links: ChannelLinks
    ) -> None:
        super().__init__(states, application)
        self._association, self._links = association, links
        self._connected: NodeSet = 0
        self._connected_until_us = 0
        self._routed_us = [-1.0] * len(states.parents)
        """When each node was last found to have a way to a root."""

    def start(self, layers: Layers) -> None:
        super().start(layers)
        self._routers, self._is_steered = layers.routers, layers.schedule.steered

    def dio_interval_us(self, node: NodeIndex, now_us: float) -> int | None:
        if self._is_steered:
            return None
        router = self._routers[node]
        if node in self._states.rooted or self._leads_to_root(node):
            self._routed_us[node] = now_us
            return router.trickle.interval_us
        if self._is_cut_off(node, int(now_us)):
            routed_us, associated_us = self._routed_us[node], self._states.associated_us[node]
            if now_us - max(routed_us, associated_us) > _UNROUTED_US:
                call_at(self._env, int(now_us), partial(self.orphaned, node))
            if routed_us < max(associated_us, now_us - _UNROUTED_US / 2):
                return None  # a node that joined on a late beacon would stay for five minutes more
        return router.trickle.interval_us if router.parent else None

    def time_source_silent(self, node: NodeIndex) -> None:
        if not self._is_steered:
            self._routers[node].distrust(self._layers.tsch.clocks.time_sources[node])

    def desynchronise(self, node: NodeIndex) -> None:
        self._association.desynchronise(node)

    def orphaned(self, node: NodeIndex) -> None:
        if not self._is_steered and self._states.running[node]:
            self._states.counts["orphanings"] += 1
            self._association.leave(node, "no_parent")

    def _is_cut_off(self, node: NodeIndex, now_us: int) -> bool:
        """Whether no chain of good links, between running nodes that are in step, leads here from a root."""
        if now_us >= self._connected_until_us:
            states, clocks = self._states, self._layers.tsch.clocks
            audible, reach_us = self._links.audible, self._layers.settings.guard_us / 2
            errors_us = [clocks.error_us(other, now_us) for other in range(len(audible))]
            frontier = [root for root in states.roots if states.running[root]]
            connected = node_set(frontier)
            for near in frontier:
                for far in members(audible[near] & ~connected):
                    apart_us = abs(errors_us[near] - errors_us[far])
                    if states.running[far] and audible[far] >> near & 1 and apart_us <= reach_us:
                        connected |= 1 << far
                        frontier.append(far)
            self._connected, self._connected_until_us = connected, now_us + _SEARCH_GAP_US
        return not self._connected >> node & 1

    def _leads_to_root(self, node: NodeIndex) -> bool:
        states, hop, passed = self._states, node, {}  # a dictionary, for its order
        while hop not in states.rooted and not (hop in states.roots and states.running[hop]):
            passed[hop] = None
            if (hop := states.parents[hop]) is None or hop in passed:
                return False
        hops = states.rooted.setdefault(hop, 0)
        states.rooted.update(zip(reversed(passed), range(hops + 1, MAX_HOPS + 1), strict=False))
        return node in states.rooted
