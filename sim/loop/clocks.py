"""Each modelled node's own idea of the time: its count of slots, and its clock's error."""

from typing import Any

import numpy as np

from ...common.kernels import helper
from ..core.addresses import NodeIndex
from ..mesh import Mesh


@helper
def ahead_us(offsets_us: Any, drifts: Any, node: Any, other: Any, time_us: Any) -> Any:
    """How much earlier than `other` the node begins a slot. The last three may be arrays."""
    return offsets_us[node] - offsets_us[other] + (drifts[node] - drifts[other]) * time_us


class Clocks:
    """A node counts slots from the boot of the root that it has its time from, and the run from its start."""

    def __init__(self, mesh: Mesh) -> None:
        self._env, self._slot_us, self._states = mesh.env, mesh.slot_us, mesh.stack.tsch.nodes
        self._offsets_us = mesh.stack.tsch.offsets_us
        self.origin_asn = mesh.stack.origin_asn
        """By node, the run's slot that it counts as 0."""
        self.half_guard_us = mesh.tsch_settings.guard_us // 2
        self.offsets_us = np.frombuffer(self._offsets_us)
        """A view of the MAC's. A clock's error is its offset plus its drift times the time."""
        self._drifts = [state.drift for state in self._states]
        self.drifts = np.array(self._drifts)

    def asn(self, node: NodeIndex) -> int:
        """The current slot, as `node` counts it."""
        return int(self._env.now) // self._slot_us - self.origin_asn[node]

    def ahead_us(self, node: NodeIndex, other: NodeIndex) -> float:
        """The function of that name, now."""
        return ahead_us(self._offsets_us, self._drifts, node, other, self._env.now)

    def agree(self, node: NodeIndex, other: NodeIndex) -> bool:
        """Whether a frame of the one falls within the other's guard time."""
        return abs(self.ahead_us(node, other)) <= self.half_guard_us

    def take_time(self, node: NodeIndex, sender: NodeIndex, time_us: int) -> None:
        """A frame or an acknowledgement of `sender` has arrived. A time source's corrects the clock."""
        state = self._states[node]
        if state.time_source == sender:
            state.resync(self._states[sender], time_us)
            state.silent_since_us = time_us
