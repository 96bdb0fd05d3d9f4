"""RPL's downward routes: DAOs and their acknowledgements, in storing and in non-storing mode.

A node advertises itself soon after it takes a parent, when its parent's DTSN changes, and before its route
would expire. Without acknowledgements that is all. With them:

    idle          `advertise` sends a DAO: outstanding
    outstanding   the root's acknowledgement: idle, and the node is reachable
                  a timeout: sent again; the fifth send starts a local repair
                  a change of parent: withdrawn, and the node advertises itself anew

In storing mode each node on the way stores the route and passes the DAO on at once, and the acknowledgement
comes back along those routes. In non-storing mode the DAO is routed to a root, which answers along a source
route. No timer removes a route: each holds its time of expiry, which is checked when the route is used.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import partial

from simpy import Environment

from ...wire.sizes import DAO_ACK_BYTES, DAO_BYTES, MAX_SOURCE_ROUTE, ROUTED_DAO_BYTES, routed_dao_ack_frames
from ..core.packet import ROOT, Dao, Kind, Packet
from ..core.timer import SECOND_US, Timer, Watchdog, microseconds
from .context import RplContext
from .router import Router

# IPv6's usual hop limit.
MAX_HOPS = 64

# Contiki-NG's RPL_DAO_RETRANSMISSION_TIMEOUT, RPL_DAO_MAX_RETRANSMISSIONS and RPL_NOPATH_REMOVAL_DELAY, and
# the most by which RPL Lite renews an acknowledged route early.
_DAO_TIMEOUT_S = 5
_DAO_SENDS = 5
_NO_PATH_US = 60 * SECOND_US
_EARLY_US = 120 * SECOND_US
_DAO, _DAO_ACK = Kind.DAO, Kind.DAO_ACK  # globals are found faster than an enumeration's members

RouteTable = dict[int, tuple[int, int]]
"""For each target, a node (the next hop, or the target's parent) and when the entry expires."""


class _Advertiser:
    """One node's own DAOs."""

    def __init__(self, env: Environment, advertise: Callable[[], None], retry: Callable[[], None]) -> None:
        self.outstanding: Dao | None = None
        self.sends = 0
        self.sequence = 0
        self.delay_timer = Timer(env, advertise)
        self.renewal_timer = Watchdog(env, advertise)
        self.retry_timer = Timer(env, retry)


class Routes(ABC):
    """What both modes share: when a DAO is sent, and sent again."""

    storing = False

    def __init__(self, context: RplContext, routers: Sequence[Router]) -> None:
        self.local_repairs = 0
        self.refused_daos = 0
        """For want of room in a table of routes or of neighbours."""
        self._packets = context.packets
        self._events = context.events
        self._routers = routers
        self._roots = frozenset(router.index for router in routers if router.is_root)
        self._env = context.env
        self._between = context.random.uniform
        self._acknowledged = context.settings.dao_ack
        self._timeout_us = microseconds(context.settings.dao_timeout_s or _DAO_TIMEOUT_S)
        self._max_routes = context.settings.max_routes or sys.maxsize
        self._profile = context.profile
        self._lifetime_us = microseconds(context.settings.route_lifetime_s)
        self._advertisers = [
            _Advertiser(context.env, partial(self.advertise, node), partial(self.retry, node))
            for node in range(len(routers))
        ]

    @abstractmethod
    def route(self, target: int) -> tuple[int, tuple[int, ...]] | None:
        """The root that can reach `target`, and the source route that it needs."""

    @abstractmethod
    def next_hop(self, node: int, packet: Packet) -> int | None:
        """Where `node` sends a packet that travels down."""

    @abstractmethod
    def heard_dao(self, node: int, packet: Packet) -> None: ...

    @abstractmethod
    def _send(self, node: int, parent: int, dao: Dao) -> None: ...

    @abstractmethod
    def forget(self, node: int) -> None:
        """`node` has left the network."""

    def parent_changed(self, node: int, old: int | None, new: int | None) -> None:
        advertiser = self._advertisers[node]
        advertiser.outstanding = None
        advertiser.retry_timer.stop()
        advertiser.renewal_timer.stop()
        if new is None:
            advertiser.delay_timer.stop()
        else:
            self._advertise_soon(node)

    def solicited(self, node: int) -> None:
        """The parent's DTSN has changed. The node's next DIO passes the request on (RFC 6550, 9.6)."""
        self._routers[node].request_daos()
        self._advertise_soon(node)

    def advertise(self, node: int) -> None:
        advertiser, parent = self._advertisers[node], self._routers[node].parent
        assert parent, "the loss of the parent stops every timer"
        advertiser.sequence += 1
        advertiser.sends = 0
        advertiser.outstanding = Dao(node, advertiser.sequence, None if self.storing else parent.index)
        self._transmit(node)
        if not self._acknowledged:
            self._done(node, self._lifetime_us * self._between(*self._profile.blind_renewal))

    def heard_ack(self, node: int, dao: Dao) -> None:
        if self._advertisers[node].outstanding is dao:
            self._done(node, self._lifetime_us - self._between(_EARLY_US / 2, _EARLY_US))

    def retry(self, node: int) -> None:
        """No acknowledgement came."""
        self._transmit(node)
        if self._advertisers[node].sends >= _DAO_SENDS:
            self.local_repairs += 1
            self._routers[node].repair()

    def _advertise_soon(self, node: int) -> None:
        if not (timer := self._advertisers[node].delay_timer).running:
            timer.start(self._between(*self._profile.dao_delay_us))

    def _transmit(self, node: int) -> None:
        advertiser, parent = self._advertisers[node], self._routers[node].parent
        assert parent, "a change of parent withdraws the outstanding DAO"
        assert advertiser.outstanding
        advertiser.sends += 1
        if self._acknowledged:
            advertiser.retry_timer.start(self._timeout_us * self._between(*self._profile.dao_retry))
        self._send(node, parent.index, advertiser.outstanding)

    def _done(self, node: int, renewal_us: float) -> None:
        advertiser = self._advertisers[node]
        advertiser.outstanding = None
        advertiser.retry_timer.stop()
        advertiser.renewal_timer.start(renewal_us)
        self._routers[node].reachable()

    def _has_room(self, table: RouteTable, target: int) -> bool:
        """Whether `table` can take a route to `target`, once expired ones are cleared away."""
        if len(table) >= self._max_routes and target not in table:
            for expired in [key for key, (_, expiry_us) in table.items() if expiry_us <= self._env.now]:
                del table[expired]
        return len(table) < self._max_routes or target in table


class Storing(Routes):
    """Each node keeps a next hop for every descendant. A child is the next hop of some route."""

    storing = True

    def __init__(self, context: RplContext, routers: Sequence[Router]) -> None:
        super().__init__(context, routers)
        self._tables: list[RouteTable] = [{} for _ in routers]
        self._children: list[dict[int, dict[int, int]]] = [{} for _ in routers]
        """By node, child and target, when the route through that child expires."""
        self._reviews: list[dict[int, Watchdog]] = [{} for _ in routers]
        """By node and child. Each is due no later than the end of the child's last route."""
        self._max_children = (context.settings.max_neighbours or sys.maxsize) - 1

    def route(self, target: int) -> tuple[int, tuple[int, ...]] | None:
        expiry_us, root = max((self._tables[root].get(target, (0, 0))[1], root) for root in self._roots)
        return (root, ()) if expiry_us > self._env.now else None

    def next_hop(self, node: int, packet: Packet) -> int | None:
        return self._child_towards(node, packet.target)

    def parent_changed(self, node: int, old: int | None, new: int | None) -> None:
        super().parent_changed(node, old, new)
        if self._profile.repairs_routes:
            self._routers[node].request_daos()
            if old is not None and new is not None:
                self._send(node, old, Dao(node, 0, no_path=True))

    def forget(self, node: int) -> None:
        self._tables[node].clear()
        for review in self._reviews[node].values():
            review.stop()
        self._children[node].clear()
        self._routers[node].child_entries = 0

    def heard_dao(self, node: int, packet: Packet) -> None:
        dao, child, router = packet.body, packet.origin, self._routers[node]
        if not (router.parent or router.is_root) or dao.target == node:
            return
        if not dao.no_path and router.is_above(child):
            router.distrust(child)
        elif self._withdraw(node, child, dao.target) if dao.no_path else self._store(node, child, dao.target):
            if self._acknowledged and not dao.no_path and (router.is_root or self._profile.acks_each_hop):
                self._send_ack(node, child, dao)
            if router.parent:
                self._send(node, router.parent.index, dao)

    def heard_ack(self, node: int, dao: Dao) -> None:
        if dao.target == node:
            super().heard_ack(node, dao)
        elif not self._profile.acks_each_hop and (child := self._child_towards(node, dao.target)) is not None:
            self._send_ack(node, child, dao)

    def _send_ack(self, node: int, child: int, dao: Dao) -> None:
        self._packets.send(node, child, Packet(_DAO_ACK, node, child, dao, (DAO_ACK_BYTES,)))

    def _send(self, node: int, parent: int, dao: Dao) -> None:
        self._packets.send(node, parent, Packet(_DAO, node, parent, dao, (DAO_BYTES,)))

    def _child_towards(self, node: int, target: int) -> int | None:
        child, expiry_us = self._tables[node].get(target, (0, 0))
        return child if expiry_us > self._env.now else None

    def _store(self, node: int, child: int, target: int) -> bool:
        table, children = self._tables[node], self._children[node]
        if not self._has_room(table, target) or (
            child not in children and len(children) >= self._max_children
        ):
            self.refused_daos += 1
            return False
        former, expiry_us = table.get(target, (child, 0))[0], int(self._env.now) + self._lifetime_us
        table[target] = (child, expiry_us)
        if is_new := child not in children:
            children[child], reviews = {}, self._reviews[node]
            if child not in reviews:
                reviews[child] = Watchdog(self._env, partial(self._review_child, node, child))
            reviews[child].start(self._lifetime_us)
        children[child][target] = expiry_us
        if is_new:
            self._routers[node].child_entries = len(children)
            self._events.child_added(node, child)
        if former != child and former in children:
            children[former].pop(target, None)
            self._review_child(node, former)
        self._events.descendant_seen(node, target)
        return True

    def _withdraw(self, node: int, child: int, target: int) -> bool:
        """A No-Path DAO leaves the route a minute to live, if it still leads through the sender."""
        via, expiry_us = self._tables[node].get(target, (None, 0))
        if via != child or expiry_us <= self._env.now + _NO_PATH_US:
            return False
        self._tables[node][target] = (child, expiry_us := int(self._env.now) + _NO_PATH_US)
        self._children[node][child][target] = expiry_us
        self._review_child(node, child)
        return True

    def _review_child(self, node: int, child: int) -> None:
        children, review, now_us = self._children[node], self._reviews[node][child], self._env.now
        if (last_us := max(children[child].values(), default=0)) > now_us:
            if review.due_us is None or last_us < review.due_us:
                review.start(last_us - now_us)
        else:
            del children[child]
            review.stop()
            self._routers[node].child_entries = len(children)
            self._events.child_removed(node, child)


class NonStoring(Routes):
    """The roots keep every node's parent, and put a source route on what they send."""

    def __init__(self, context: RplContext, routers: Sequence[Router]) -> None:
        super().__init__(context, routers)
        self._parents: RouteTable = {}

    def route(self, target: int) -> tuple[int, tuple[int, ...]] | None:
        via: list[int] = []
        while len(via) <= MAX_SOURCE_ROUTE:
            target, expiry_us = self._parents.get(target, (0, 0))
            if expiry_us <= self._env.now:
                break
            if target in self._roots:
                return target, tuple(reversed(via))
            via.append(target)
        return None

    def next_hop(self, node: int, packet: Packet) -> int:
        done = packet.hops - packet.hops_up
        return packet.via[done] if done < len(packet.via) else packet.target

    def forget(self, node: int) -> None:
        if node in self._roots and not any(self._routers[root].advertising for root in self._roots):
            self._parents.clear()

    def heard_dao(self, node: int, packet: Packet) -> None:
        dao = packet.body
        if not self._has_room(self._parents, dao.target):
            self.refused_daos += 1
            return
        self._parents[dao.target] = (dao.parent, int(self._env.now) + self._lifetime_us)
        if self._acknowledged and (route := self.route(dao.target)):
            root, via = route
            ack = Packet(
                _DAO_ACK, root, dao.target, dao, routed_dao_ack_frames(len(via)), routed=True, via=via
            )
            self._packets.forward(root, ack)

    def _send(self, node: int, parent: int, dao: Dao) -> None:
        self._packets.forward(node, Packet(_DAO, node, ROOT, dao, (ROUTED_DAO_BYTES,), routed=True))


class PlannedRoutes(NonStoring):
    """No DAOs are sent. The roots know the tree that the controller has planned, and route down along it."""

    def parent_changed(self, node: int, old: int | None, new: int | None) -> None:
        self.set_parent(node, new)  # a root sees it in the node's hello
        if new is not None:
            self._routers[node].reachable()

    def solicited(self, node: int) -> None:
        """Nobody asks for DAOs."""

    def forget(self, node: int) -> None:
        self.set_parent(node, None)

    def set_parent(self, node: int, parent: int | None) -> None:
        self._parents[node] = (0, 0) if parent is None else (parent, sys.maxsize)
