"""What all parts of the stack know of each node, and what they tell the stack's user."""

from collections import Counter
from collections.abc import Callable
from typing import Literal, NamedTuple

from simpy import Environment

from ...network import Network
from ..core.addresses import NodeIndex
from ..core.nodesets import NodeSet
from ..core.packet import Packet
from ..core.tracing import TracePoints

State = Literal["synced", "joined", "reparented", "detached", "left", "died", "rebooted"]


class Application(NamedTuple):
    """What the stack tells its user."""

    received: Callable[[NodeIndex, Packet], object]
    dropped: Callable[[NodeIndex, Packet, str], object]
    changed: Callable[[NodeIndex, State], object]
    beacon: Callable[[NodeIndex, NodeIndex], object]
    warn: Callable[[str], object]
    battery: Callable[[NodeIndex], float]
    """What it asks: the share of a node's battery that is left."""


class NodeStates:
    """Who is alive, who runs TSCH, and who is whose parent."""

    def __init__(self, env: Environment, network: Network, trace: TracePoints) -> None:
        self.env, self.trace = env, trace
        self.roots = frozenset(network.roots)
        self.dead: NodeSet = 0
        """The nodes without power."""
        self.running = [False] * len(network)
        """Whether each node is synchronised."""
        self.parents: list[NodeIndex | None] = [None] * len(network)
        """Changed only by `set_parent`."""
        self.steered = [False] * len(network)
        """Whether each node's parent was given to it, so that its RPL rests."""
        self.rooted: dict[NodeIndex, int] = {}
        """The hops of the nodes known to have a way to a running root. Any change to the tree empties it."""
        self.counts = Counter(parent_changes=0, desynchronisations=0, orphanings=0)
        self.sync_us: dict[NodeIndex, int] = {}
        """When each node first synchronised."""
        self.associated_us: dict[NodeIndex, int] = {}
        """When each node last synchronised."""
        self.join_us: dict[NodeIndex, int] = {}
        """When each node first had a route up."""
        self.origin_asn = [0] * len(network)
        """The slot of the run that each node counts as slot 0. A root that reboots alone counts anew."""

    def alive(self, node: NodeIndex) -> bool:
        return not self.dead >> node & 1

    def set_parent(self, node: NodeIndex, parent: NodeIndex | None) -> None:
        """Also to be called, with None, for a root that stops."""
        if self.running[node]:
            self.trace.note_parent(node, self.parents[node], parent)
        if parent is not None:
            self.counts["parent_changes"] += node in self.join_us
            self.join_us.setdefault(node, int(self.env.now))
        self.parents[node] = parent
        self.rooted.clear()
