"""What follows when RPL gives a node another parent or child: its time source, its cells and its DAOs."""

from functools import partial

from ..core.addresses import NodeIndex
from ..core.packet import NOBODY
from ..core.timer import call_at
from .layers import Junction
from .orphans import OrphanWatch
from .states import Application, NodeStates


class Family(Junction):
    """It is RPL's `RoutingEvents`."""

    def __init__(self, states: NodeStates, application: Application, orphans: OrphanWatch) -> None:
        super().__init__(states, application)
        self._orphans = orphans
        self.unconfirmed: list[NodeIndex | None] = [None] * len(states.parents)
        """Each node's parent, until that has received a DAO from the node."""

    def parent_changed(self, node: NodeIndex, old: int | None, new: int | None) -> None:
        states, layers = self._states, self._layers
        self.unconfirmed[node] = new
        if states.steered[node]:
            return
        states.set_parent(node, new)
        if not states.running[node]:
            layers.routes.parent_changed(node, old, None)
            return
        if new is not None and not layers.schedule.steered:
            layers.follow(node, new)
        elif not layers.routers[node].keeps_time_source:
            layers.follow(node, NOBODY)
        if old is not None and layers.schedule.drops_for_old_parent:
            call_at(self._env, int(self._env.now), partial(self._drop_frames, node, old))
        layers.schedule.parent_changed(node, old, new)
        layers.refresh(node)
        layers.routes.parent_changed(node, old, new)
        self._application.changed(
            node, "detached" if new is None else "joined" if old is None else "reparented"
        )

    def parent_confirmed(self, node: NodeIndex) -> None:
        self.unconfirmed[node] = None
        self._layers.schedule.parent_confirmed(node)
        self._layers.refresh(node)

    def orphaned(self, node: NodeIndex) -> None:
        self._orphans.orphaned(node)

    def dao_requested(self, node: NodeIndex) -> None:
        self._layers.routes.solicited(node)

    def child_added(self, node: NodeIndex, child: NodeIndex) -> None:
        self._layers.schedule.child_added(node, child)
        self._layers.refresh(node)

    def child_removed(self, node: NodeIndex, child: NodeIndex) -> None:
        self._layers.schedule.child_removed(node, child)
        self._layers.refresh(node)

    def descendant_seen(self, node: NodeIndex, descendant: NodeIndex) -> None:
        self._layers.schedule.descendant_seen(node, descendant)

    def _drop_frames(self, node: NodeIndex, old_parent: NodeIndex) -> None:
        """Called between slots, since a parent can change while its queue is sending."""
        if self._states.parents[node] != old_parent:
            tsch = self._layers.tsch
            tsch.queues.drop_routed(tsch.nodes[node], old_parent, "no_cell")
