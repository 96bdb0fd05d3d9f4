"""Nodes that have no way to a root: they send no beacons, and in the end they leave the network.

Otherwise orphans would keep each other synchronised, and could take each other as parents for hours while
their ranks count up. So at each turn to send a beacon a node's parents are followed. If they have led to no
living root for five minutes, the node leaves. The model looks that up, where firmware would have to ask the
root. A way that was found holds until the tree next changes, so most turns follow no parent at all.

Under a steered schedule the nodes' own logic does all this.
"""

from functools import partial

from ..core.addresses import NodeIndex
from ..core.timer import SECOND_US, call_at
from ..rpl.routes import MAX_HOPS
from .association import Association
from .layers import Junction, Layers
from .states import Application, NodeStates

_UNROUTED_US = 300 * SECOND_US  # as long as Contiki-NG's RPL_DELAY_BEFORE_LEAVING


class OrphanWatch(Junction):
    """It is the `SyncEvents` of every node."""

    def __init__(self, states: NodeStates, application: Application, association: Association) -> None:
        super().__init__(states, application)
        self._association = association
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
        routed_us, associated_us = self._routed_us[node], self._states.associated_us[node]
        if now_us - max(routed_us, associated_us) > _UNROUTED_US:
            call_at(self._env, int(now_us), partial(self.orphaned, node))
        # A node that joined on a late beacon would stay for five minutes more.
        was_just_routed = routed_us >= max(associated_us, now_us - _UNROUTED_US / 2)
        return router.trickle.interval_us if router.parent and was_just_routed else None

    def time_source_silent(self, node: NodeIndex) -> None:
        if not self._is_steered:
            self._routers[node].distrust(self._layers.tsch.nodes[node].time_source)

    def desynchronise(self, node: NodeIndex) -> None:
        self._association.desynchronise(node)

    def orphaned(self, node: NodeIndex) -> None:
        if not self._is_steered and self._states.running[node]:
            self._states.counts["orphanings"] += 1
            self._association.leave(node, "no_parent")

    def _leads_to_root(self, node: NodeIndex) -> bool:
        states, parents, hop = self._states, self._states.parents, node
        for _ in range(MAX_HOPS):
            if (parent := parents[hop]) is None:
                break
            if parent == node:
                return False
            hop = parent
        if hop in states.roots and states.running[hop]:
            states.rooted.add(node)
            return True
        return False
