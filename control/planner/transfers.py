"""What must be sent in a cycle, in which order, and for how many slots; but not yet when."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from ..node.cargo import MAX_CARGO
from .airtime import beat_copies, window_slots
from .links import LinkTable

MOST_HELD = MAX_CARGO * 3 // 4
"""A relay sends on what it holds before it would hold more. The rest of its room is for stragglers."""
BEAT_RISK_FACTOR = 3
"""A beat is always sent in full, so its slots cost energy, and one that is missed loses no reading."""


@dataclass(eq=False)
class Transfer:
    """One window, for its sender and its receivers."""

    sender: int
    receivers: tuple[int, ...]
    slots: int
    readings: int = 0
    number: int = 0
    """Which of its sender's transfers it is."""
    after: list["Transfer"] = field(default_factory=list)
    """These must be over before it begins."""


def children_of(parents: Mapping[int, int]) -> defaultdict[int, list[int]]:
    children = defaultdict(list)
    for node, parent in parents.items():
        children[parent].append(node)
    return children


def hops_of(parents: Mapping[int, int]) -> dict[int, int]:
    """Each node's distance from its root. `parents` lists each node after its parent."""
    hops: dict[int, int] = {}
    for node, parent in parents.items():
        hops[node] = hops[parent] + 1 if parent else 0
    return hops


def beat_transfers(links: LinkTable, parents: Mapping[int, int], risk: float) -> list[Transfer]:
    """Each parent's beat, after its own parent's. `parents` lists each node after its parent."""
    children, beats = children_of(parents), dict[int, Transfer]()
    for node, parent in parents.items():
        if children[node]:
            weakest = min(links.delivery(node, child) for child in children[node])
            length = beat_copies(weakest, min(BEAT_RISK_FACTOR * risk, 0.1))
            beats[node] = Transfer(
                node, tuple(children[node]), length, after=[beats[parent]] if parent else []
            )
    return list(beats.values())


def climb_transfers(
    links: LinkTable, parents: Mapping[int, int], readings: Mapping[int, int], risk: float
) -> list[Transfer]:
    """The windows in which readings climb, each listed after those that it waits for.

    A node usually sends once, after all its children. One whose subtree has more readings than it can hold
    takes in a part, sends that on, and only then takes in the next.
    """
    children, sends = children_of(parents), dict[int, list[Transfer]]()
    for node, parent in reversed(list(parents.items())):
        if not parent:
            continue
        own = sends[node] = [Transfer(node, (parent,), 0, readings[node])]
        incoming = sorted((t for child in children[node] for t in sends[child]), key=lambda t: t.number)
        for transfer in incoming:
            if own[-1].readings and own[-1].readings + transfer.readings > MOST_HELD:
                own.append(Transfer(node, (parent,), 0, number=len(own), after=[own[-1]]))
            if len(own) > 1:
                transfer.after.append(own[-2])
            own[-1].after.append(transfer)
            own[-1].readings += transfer.readings
        for transfer in own:
            up, down = links.delivery(node, parent), links.delivery(parent, node)
            # One slot more, for a parked message or for readings that were left over from the last cycle.
            transfer.slots = window_slots(transfer.readings, up, down, risk) + 1
    return _in_order([transfer for node in sends for transfer in sends[node]])


def _in_order(transfers: list[Transfer]) -> list[Transfer]:
    """Each after those that it waits for."""
    ordered: dict[Transfer, None] = {}
    for transfer in transfers:
        stack = [transfer]
        while stack:
            if waiting := [before for before in stack[-1].after if before not in ordered]:
                stack += waiting
            else:
                ordered[stack.pop()] = None
    return list(ordered)
