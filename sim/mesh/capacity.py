"""Whether a load can fit the TSCH schedule, judged before the run at the bottleneck: the roots."""

import math

from ..core.nodesets import members, node_set
from ..core.timer import SECOND_US
from ..environment.medium import Medium
from ..environment.traffic import Flow
from ..schedules import Schedule


def most_per_s(medium: Medium, schedule: Schedule, upward: bool) -> float:
    """A bound on the frames a second that the roots can take or send: every cell used, on the best link."""
    total = 0.0
    for root in medium.network.roots:
        ratios: dict[int, float] = {}
        for channel in schedule.hopping:
            links = medium.links_on(channel)
            for other in members(links.sources[root] if upward else links.reach[root]):
                link = links.link(other, root) if upward else links.link(root, other)
                ratios[other] = max(ratios.get(other, 0.0), link.chance(0))
        if ratios:
            total += schedule.capacity(len(ratios), upward) * max(ratios.values())
    return total * SECOND_US / schedule.settings.slot_us


def root_load_per_s(flow: Flow, upward: bool, storing: bool) -> float:
    """The frames a second of `flow` that the roots must take, or send."""
    through = ("up" if upward else "down", "reply", *(() if storing else ("peer",)))
    return len(flow.nodes) * flow.frames_per_s if flow.settings.direction in through else 0.0


def overload(load_per_s: float, capacity: float, other_per_s: float, period_s: float, key: str) -> str | None:
    """What to tell the user if a load that comes every `period_s` does not fit beside `other_per_s`."""
    if not capacity or load_per_s + other_per_s <= capacity:
        return None
    remedy = "Add roots, or use a TSCH schedule with more cells."
    if other_per_s < capacity:
        shortest_s = period_s * load_per_s / (capacity - other_per_s)
        step_s = 10 ** (math.floor(math.log10(shortest_s)) - 2)
        remedy = f"The shortest {key} that could fit is {math.ceil(shortest_s / step_s) * step_s:g} s."
    return (
        f"The load cannot fit: {load_per_s + other_per_s:.3g} frames a second, where this TSCH schedule "
        f"lets the roots pass {capacity:.3g} at most. {remedy}"
    )


def deepest_hops(medium: Medium, channel: int) -> int:
    """The fewest hops from a root to the farthest node, over links that work both ways."""
    audible = medium.links_on(channel).audible
    frontier = medium.network.roots
    seen, hops = node_set(frontier), -1
    while frontier:
        fresh = 0
        for node in frontier:
            fresh |= node_set(other for other in members(audible[node] & ~seen) if audible[other] >> node & 1)
        frontier, seen, hops = members(fresh), seen | fresh, hops + 1
    return hops
