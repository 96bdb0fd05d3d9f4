"""Objective functions: what the path through a neighbour costs, and when another is worth a change.

    rank through a neighbour = its rank + `link_cost`, and at least `min_hop_rank` more than its rank
    cost through a neighbour = its rank + `link_cost` + `surcharge`

A node takes the cheapest parent and advertises the rank. The built-in objectives and a user's own all derive
from `Objective`.
"""

import math
from collections.abc import Callable
from typing import Any, Protocol

from ...common.errors import SettingError, TagloomError
from ...common.plugins import reporting
from ...wire.sizes import MAX_FRAME_BYTES, UNICAST_DIO_BYTES

INFINITE_RANK = 0xFFFF  # RFC 6550, 17


class Candidate(Protocol):
    """A neighbour, as a node knows it."""

    index: int
    """Its place in the network's ids."""
    etx: float
    rssi_dbm: float
    """A running mean over its DIOs."""
    rank: int
    metric: Any
    """What its last DIO carried."""


class RoutingNode(Protocol):
    """The node whose objective is asked."""

    index: int
    id: str
    is_root: bool
    rank: int

    @property
    def parent(self) -> Candidate | None: ...

    @property
    def battery(self) -> float:
        """The share of its battery that is left. It is 1 on mains."""
        ...

    @property
    def queue(self) -> int:
        """The frames that wait to be sent."""
        ...

    @property
    def time_s(self) -> float: ...


class Objective:
    """An objective function. One instance serves all nodes; the parameters of `__init__` are its options.

    Example:
        class HopCount(Objective):
            def link_cost(self, node, neighbour):
                return 128
    """

    max_etx: float = 8
    """A neighbour over a worse link is no candidate. This default and the next are RPL Classic's."""
    hysteresis: int = 96
    """By how much a candidate's path must be cheaper than the parent's."""
    lasting_wins: bool = False
    """Whether a candidate that gives a lower rank for ten minutes wins despite the hysteresis."""
    min_hop_rank: int = 128
    """MinHopRankIncrease, which is also a root's rank. Contiki-NG uses 128 with MRHOF."""
    max_cost: int = 32_768  # RFC 6719, 5
    metric_bytes: int = 8
    """What a metric adds to a DIO: by default a container with one object of two bytes (RFC 6551, 2.1)."""
    has_surcharge = False
    """Set by the simulator: whether `surcharge` is defined."""

    def link_cost(self, node: RoutingNode, neighbour: Candidate) -> float:
        """What the hop to `neighbour` adds to the rank. Infinity refuses the neighbour."""
        raise NotImplementedError("an objective must define link_cost(self, node, neighbour)")

    def surcharge(self, node: RoutingNode, neighbour: Candidate) -> float:
        """A further cost, which counts in the choice of a parent and stays out of the rank."""
        return 0

    def metric(self, node: RoutingNode) -> Any:
        """What the node's DIOs carry, if anything. Its neighbours find it as `neighbour.metric`."""
        return None

    def is_news(self, advertised: Any, metric: Any) -> bool:
        """Whether a metric has moved so far from the last one advertised that Trickle should restart."""
        return False


class Mrhof(Objective):
    """RFC 6719 on ETX."""

    def link_cost(self, node: RoutingNode, neighbour: Candidate) -> float:
        return int(128.0 * neighbour.etx)


class SquaredMrhof(Mrhof):
    """Contiki-NG's variant, which prefers two good links to a poor one."""

    def link_cost(self, node: RoutingNode, neighbour: Candidate) -> float:
        return int(128 * neighbour.etx**2)


class Of0(Objective):
    """RFC 6552, with the step and the constants of RFC 8180, 5.1 and 6.4."""

    max_etx, hysteresis, min_hop_rank, max_cost = 3, 640, 256, INFINITE_RANK - 1

    def link_cost(self, node: RoutingNode, neighbour: Candidate) -> float:
        return int(3 * self.min_hop_rank * neighbour.etx) - 2 * self.min_hop_rank


class OwnObjective(Objective):
    """Stands before a user's objective: makes its costs whole numbers, and its failures messages."""

    def __init__(self, own: object, label: str) -> None:
        if not isinstance(own, Objective):
            raise SettingError("rpl.objective", f"{label} must derive from tagloom.sim.rpl.Objective")
        self._own, self._label = own, label
        self.has_surcharge = type(own).surcharge is not Objective.surcharge
        self.max_etx, self.hysteresis, self.lasting_wins = own.max_etx, own.hysteresis, own.lasting_wins
        self.min_hop_rank, self.max_cost = own.min_hop_rank, min(own.max_cost, INFINITE_RANK - 1)
        self.metric_bytes, room_bytes = own.metric_bytes, MAX_FRAME_BYTES - UNICAST_DIO_BYTES
        if not 0 <= self.metric_bytes <= room_bytes:
            raise SettingError("rpl.objective", f"a DIO has room for {room_bytes} bytes; lower metric_bytes")
        if self.min_hop_rank < 1:
            raise SettingError("rpl.objective", f"min_hop_rank of {label} must be at least 1")

    def link_cost(self, node: RoutingNode, neighbour: Candidate) -> int:
        return self._cost(self._own.link_cost, node, neighbour)

    def surcharge(self, node: RoutingNode, neighbour: Candidate) -> int:
        return self._cost(self._own.surcharge, node, neighbour)

    def metric(self, node: RoutingNode) -> Any:
        with self._reporting():
            return self._own.metric(node)

    def is_news(self, advertised: Any, metric: Any) -> bool:
        with self._reporting():
            return self._own.is_news(advertised, metric)

    def _cost(self, method: Callable[..., float], node: RoutingNode, neighbour: Candidate) -> int:
        if neighbour.rank == INFINITE_RANK:  # it offers no route, so its metric may mean nothing
            return INFINITE_RANK
        try:
            cost = method(node, neighbour)
            if math.isnan(cost) or cost < 0:
                raise TagloomError(f"{method.__name__} of {self._label} gave {cost}; return 0 or more")
            return int(min(cost, INFINITE_RANK))
        except (Exception, SystemExit):
            with self._reporting():  # entered only now, since that costs more than most objectives do
                raise

    def _reporting(self) -> Any:
        return reporting(f"objective {self._label} failed", TagloomError)
