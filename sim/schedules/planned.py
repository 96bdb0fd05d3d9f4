"""The planned schedule's shared and unicast cells. `control/slots.py` has the whole frame.

Only these cells go through TSCH's queues. The windows, the beats and the knocks are the nodes' own doing,
and `sim/loop/window_cells.py` plays them out. What a node listens to here follows its `Steering`.
"""

from dataclasses import replace
from functools import cache
from operator import attrgetter

from ...common.errors import SettingError
from ...control import slots
from ...control.node import Steering
from ...control.planner.traffic import STRIDES
from ..core.addresses import NodeIndex, address_of
from ..core.packet import BEACON, BROADCAST
from .base import Schedule
from .cells import Lane
from .view import MeshView

_FORMING = Steering(
    0, 0, 0, hears_shared_cell=True, own_stride=1, parent_stride=0, other_stride=1, brisk=True
)
_LISTENING = attrgetter("hears_shared_cell", "own_stride", "brisk")


class Planned(Schedule):
    channels = (15, 25, 12, 20)
    """Without 26, on which tags answer by default."""
    steered = True
    kept = ((slots.FRAME_SLOTS, frozenset({slots.SHARED_SLOT, *slots.UNICAST_SLOTS})),)

    def __init__(self, mesh: MeshView) -> None:
        super().__init__(mesh)
        if self.settings.slotframe_slots not in (None, slots.FRAME_SLOTS):
            raise SettingError(
                "tsch.slotframe_slots",
                f"`planned` has frames of {slots.FRAME_SLOTS} slots; remove this, or name another "
                "tsch.schedule",
            )
        self._by_stride = {stride: self.slotframe(stride * slots.FRAME_SLOTS) for stride in reversed(STRIDES)}
        self._knocks = self.slotframe(slots.KNOCK_FRAMES * slots.FRAME_SLOTS)
        turns = self._by_stride[slots.ROOT_TURN_FRAMES]
        shared = [
            (frame * slots.FRAME_SLOTS + slots.SHARED_SLOT, 0) for frame in range(slots.ROOT_TURN_FRAMES)
        ]
        self._roots_turn, self._others_turns = turns.lane(shared[:1]), turns.lane(shared[1:])
        # As in the firmware, a root's other broadcasts may have every second turn, and there go before a
        # beacon.
        self._roots_odd_turn = replace(
            self._roots_turn, length=2 * turns.length, slots=(turns.length,), priority=-1
        )
        self._steering = [_FORMING] * len(mesh.network)
        self._lane_to = cache(self._find_lane_to)

    def joined(self, node: NodeIndex) -> None:
        self._knocks.listen(node, *slots.knock_cell(address_of(node)))
        self._steering[node] = _FORMING
        self._listen(node, _FORMING)

    def steer(self, node: NodeIndex, steering: Steering) -> None:
        """Have `node` listen as it wants to. The stack takes that up at its next `refresh`."""
        old, self._steering[node] = self._steering[node], steering
        if _LISTENING(steering) != _LISTENING(old):
            self._listen(node, steering)

    def _listen(self, node: NodeIndex, steering: Steering) -> None:
        for slotframe in self._by_stride.values():
            slotframe.clear(node)
        self.changed.add(node)
        if steering.hears_shared_cell:
            self._by_stride[1].listen(node, slots.SHARED_SLOT, 0)
        for cell in (
            self._unicast_cells(node, steering.own_stride, steering.brisk) if steering.own_stride else ()
        ):
            self._by_stride[steering.own_stride].listen(node, *cell)

    def lane(self, node: NodeIndex, neighbour: int) -> Lane | None:
        if neighbour in (BROADCAST, BEACON):
            if node not in self.mesh.roots:
                return self._others_turns
            return self._roots_turn if neighbour == BEACON else self._roots_odd_turn
        steering = self._steering[node]
        if address_of(neighbour) in steering.brisk_neighbours:
            return self._lane_to(neighbour, 1, None)
        if neighbour in self.mesh.roots:
            return self._lane_to(neighbour, 1, address_of(node) % len(slots.UNICAST_SLOTS))
        stride = steering.parent_stride if address_of(neighbour) == steering.parent else steering.other_stride
        return (
            self._lane_to(neighbour, stride, address_of(neighbour) % len(slots.UNICAST_SLOTS))
            if stride
            else None
        )

    def _find_lane_to(self, neighbour: NodeIndex, stride: int, turn: int | None) -> Lane:
        """One of the neighbour's unicast slots in every `stride` frames or, without a `turn`, all three."""
        slot, offset = slots.unicast_cell(address_of(neighbour), stride)
        frame_start = slot - slot % slots.FRAME_SLOTS
        chosen = slots.UNICAST_SLOTS if turn is None else [slots.UNICAST_SLOTS[turn]]
        return self._by_stride[stride].lane([(frame_start + slot, offset) for slot in chosen])

    def capacity(self, neighbours: int, upward: bool) -> float:
        cells = len(slots.UNICAST_SLOTS) if upward else min(neighbours, len(slots.UNICAST_SLOTS))
        return cells / slots.FRAME_SLOTS

    def _unicast_cells(self, node: NodeIndex, stride: int, brisk: bool) -> list[tuple[int, int]]:
        slot, offset = slots.unicast_cell(address_of(node), stride)
        return [(slot, offset) for slot in slots.UNICAST_SLOTS] if brisk else [(slot, offset)]
