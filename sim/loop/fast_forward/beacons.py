"""The beacons of the nodes at rest, in compiled code. Only roots listen then, and they have no use for them.

A root's own beacons share their cells with its DIOs, and are left to TSCH.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....common.kernels import Ints, compiled, helper
from ....control.record import Cause
from ....wire.sizes import BEACON_BYTES, PHY_BYTES
from ...core.addresses import NodeIndex
from ...core.nodesets import members, node_set
from ...core.packet import BEACON
from ...mesh import Mesh
from ...tsch.sync import steered_gap_us
from ..window_outcomes import SlotOutcome, prices, radio_us
from .entries import COLUMNS, Entries, enter

helper(steered_gap_us)
_NETWORK, _IDLE = int(Cause.NETWORK), int(Cause.IDLE)
_SENT, _HEARD = int(SlotOutcome.BROADCAST), int(SlotOutcome.OVERHEARD)
_NODE, _PERIOD_US, _KEY = range(3)
"""The columns of `_Senders.table`."""


class _Senders(NamedTuple):
    table: Ints
    roots: Ints
    is_audible: NDArray[np.bool_]
    """By place in the hopping sequence, row of `table`, and root."""
    cells: Ints
    """The slots of their lane, and then its first slot in the next round."""
    lane_slots: int
    slot_us: int
    costs_us: tuple[int, int, int]
    """Of sending a beacon, of hearing one, and of an empty cell."""


class Beacons:
    """Takes the beacons of these nodes over from their timers, until `hand_back`."""

    def __init__(self, mesh: Mesh, resting: list[NodeIndex]) -> None:
        self._mesh, stack = mesh, mesh.stack
        nodes = [node for node in resting if node not in mesh.roots and stack.syncs[node].steered_beacon_us]
        self._syncs = [stack.syncs[node] for node in nodes]
        roots = [node for node in resting if node in mesh.roots]
        is_audible = np.zeros((len(stack.schedule.hopping), len(nodes), len(roots)), bool)
        root_set = node_set(roots)
        for place, channel in enumerate(stack.schedule.hopping):
            audible = mesh.medium.links_on(channel).audible
            for row, node in enumerate(nodes):
                for root in members(audible[node] & root_set):
                    is_audible[place, row, roots.index(root)] = True
        lane = stack.schedule.lane(nodes[0] if nodes else roots[0], BEACON)
        assert lane
        air_bytes, by_outcome = PHY_BYTES + BEACON_BYTES, prices(mesh)
        sending_us, _ = radio_us(by_outcome[SlotOutcome.BROADCAST], air_bytes)
        _, hearing_us = radio_us(by_outcome[SlotOutcome.GOT_BROADCAST], air_bytes)
        rows = [
            (node, sync.steered_beacon_us, sync.beacon_key)
            for node, sync in zip(nodes, self._syncs, strict=True)
        ]
        self._senders = _Senders(
            np.array(rows, np.int64).reshape(-1, 3),
            np.array(roots),
            is_audible,
            np.array([*lane.slots, lane.length + lane.slots[0]]),
            lane.length,
            mesh.slot_us,
            (sending_us, hearing_us, stack.tsch.idle_us),
        )
        for sync in self._syncs:
            sync.pause_beacons()
        # When each node queues its first beacon that is not drawn yet, and the same before the last draw.
        self._next_us = self._before_us = np.array([sync.next_beacon_us for sync in self._syncs], np.int64)
        self._from_asn = 0

    def draw(self, from_asn: int, end_asn: int) -> Entries:
        """Those that are sent in the next cycle."""
        self._before_us, self._from_asn = self._next_us, from_asn
        entries, self._next_us = _draw(self._senders, self._before_us, from_asn, end_asn)
        return Entries(entries)

    def hand_back(self) -> None:
        """Of the beacons last drawn, those that are not sent yet are left to TSCH again."""
        slot_us = self._mesh.slot_us
        end_asn = -((slot_us // 2 - int(self._mesh.env.now)) // slot_us)  # TSCH sends in a slot's middle
        next_us = _draw(self._senders, self._before_us, self._from_asn, end_asn)[1]
        for sync, time_us in zip(self._syncs, next_us.tolist(), strict=True):
            sync.resume_beacons(time_us)


@compiled
def _draw(senders: _Senders, first_us: Ints, from_asn: int, end_asn: int) -> tuple[Ints, Ints]:
    (sending_us, hearing_us, idle_us), slot_us = senders.costs_us, senders.slot_us
    slots, next_us = end_asn - from_asn, first_us.copy()
    # No gap is as short as half a period, and a root stays on for one frame in a slot at most.
    most_beacons = (2 * slots * slot_us // senders.table[:, _PERIOD_US] + 1).sum()
    entries, entered = np.empty((most_beacons + 2 * len(senders.roots) * slots, COLUMNS), np.int64), 0
    is_occupied = np.zeros((len(senders.roots), slots), np.bool_)
    for row in range(len(next_us)):
        node = senders.table[row, _NODE]
        while True:
            asn = _next_cell(senders.cells, senders.lane_slots, next_us[row] // slot_us + 1)
            if asn >= end_asn:
                break
            time_us, place = asn * slot_us + slot_us // 2, asn % len(senders.is_audible)
            enter(entries[entered], time_us, node, _NETWORK, sending_us, 0, _SENT, -1)
            entered += 1
            for at, root in enumerate(senders.roots):
                if senders.is_audible[place, row, at] and not is_occupied[at, asn - from_asn]:
                    is_occupied[at, asn - from_asn] = True
                    enter(entries[entered], time_us, root, _NETWORK, 0, hearing_us, _HEARD, node)
                    enter(entries[entered + 1], time_us, root, _IDLE, 0, -idle_us, _HEARD, node)
                    entered += 2
            next_us[row] += steered_gap_us(
                senders.table[row, _PERIOD_US], senders.table[row, _KEY], next_us[row]
            )
    return entries[:entered], next_us


@helper
def _next_cell(cells: Ints, lane_slots: int, asn: int) -> int:
    at = 0
    while cells[at] < asn % lane_slots:
        at += 1
    return asn - asn % lane_slots + cells[at]
