"""Each modelled node's own idea of the time: its count of slots, and its clock's error."""

import numpy as np

from ..core.addresses import NodeIndex
from ..mesh import Mesh
from ..tsch.timekeeping import ahead_us, take_time


class Clocks:
    """A node counts slots from the boot of the root that it has its time from, and the run from its start."""

    def __init__(self, mesh: Mesh) -> None:
        self._env, self._slot_us, self._clocks = mesh.env, mesh.slot_us, mesh.stack.tsch.clocks
        self.origin_asn = mesh.stack.origin_asn
        """By node, the run's slot that it counts as 0."""
        self.half_guard_us = mesh.tsch_settings.guard_us // 2
        self.offsets_us, self.drifts = np.asarray(self._clocks.offsets_us), np.asarray(self._clocks.drifts)
        """Views of the MAC's."""

    def asn(self, node: NodeIndex) -> int:
        """The current slot, as `node` counts it."""
        return int(self._env.now) // self._slot_us - self.origin_asn[node]

    def ahead_us(self, node: NodeIndex, other: NodeIndex) -> float:
        """The function of that name, now."""
        return ahead_us(self._clocks.offsets_us, self._clocks.drifts, node, other, self._env.now)

    def agree(self, node: NodeIndex, other: NodeIndex) -> bool:
        """Whether a frame of the one falls within the other's guard time."""
        return abs(self.ahead_us(node, other)) <= self.half_guard_us

    def take_time(self, node: NodeIndex, sender: NodeIndex, time_us: int) -> None:
        """The function of that name."""
        take_time(self._clocks, node, sender, time_us)
