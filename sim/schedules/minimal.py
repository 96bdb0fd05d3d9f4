"""The minimal 6TiSCH schedule (RFC 8180): one shared cell for everything."""

from .base import Schedule
from .cells import Lane
from .view import MeshView


class Minimal(Schedule):
    def __init__(self, mesh: MeshView) -> None:
        super().__init__(mesh)
        self._slotframe = self.slotframe(self.settings.slotframe_slots or 7)
        self._lane = self._slotframe.lane([(0, 0)])
        self.has_fixed_lanes = type(self) is Minimal  # a subclass may choose its lanes otherwise
        self.kept = ((self._slotframe.length, frozenset({0})),)

    def joined(self, node: int) -> None:
        self._slotframe.listen(node, 0, 0)

    def lane(self, node: int, neighbour: int) -> Lane:
        return self._lane

    def capacity(self, neighbours: int, upward: bool) -> float:
        return 1 / self._slotframe.length
