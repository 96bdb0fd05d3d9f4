"""Under a steered schedule the nodes' own logic takes the choice of parent and time source from RPL and TSCH.

RPL then only forms the network. A node that is given a parent lets its RPL rest, until it is given none.
"""

from typing import Any

from ..core.addresses import NodeIndex
from ..rpl.routes import PlannedRoutes
from .layers import Layers

# The constants of the ready images.
STEERED_RPL: dict[str, Any] = {
    "profile": "lite",
    "max_neighbours": 10,
    "probing": False,
    "trickle_min_s": 1.024,
    "trickle_doublings": 5,  # a loop must be found before the clocks on it stray from the rest
    "trickle_redundancy": 3,
}
STEERED_TSCH = {"max_backoff_exponent": 3, "keepalive_s": 20.0, "desync_s": 100.0}


def steer_parent(layers: Layers, node: NodeIndex, parent: int | None) -> None:
    states = layers.states
    if parent is not None and not states.steered[node]:
        states.steered[node] = True
        layers.routers[node].stop()
    elif parent is None and states.steered[node]:
        states.steered[node] = False
        states.set_parent(node, None)
        layers.routers[node].start()
    if parent is not None and parent != states.parents[node]:
        states.set_parent(node, parent)
    if isinstance(layers.routes, PlannedRoutes):
        layers.routes.set_parent(node, states.parents[node])


def steer_time(
    layers: Layers, node: NodeIndex, time_source: int | None, beacon_us: int, keeps_alive: bool
) -> None:
    layers.tsch.seeking[node] = not (keeps_alive or node in layers.states.roots)
    if time_source is not None:
        layers.follow(node, time_source)
    layers.syncs[node].steer(beacon_us, keeps_alive)
