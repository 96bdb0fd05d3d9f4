"""Each modelled node's own idea of the time: its count of slots, and its clock's error."""

import numpy as np

from ..core.addresses import NodeIndex
from ..mesh import Mesh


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
        self.drifts = np.array([state.drift for state in self._states])

    def asn(self, node: NodeIndex) -> int:
        """The current slot, as `node` counts it."""
        return int(self._env.now) // self._slot_us - self.origin_asn[node]

    def ahead_us(self, node: NodeIndex, other: NodeIndex) -> float:
        """How much earlier than `other` the node begins a slot."""
        drift = self._states[node].drift - self._states[other].drift
        return self._offsets_us[node] - self._offsets_us[other] + drift * self._env.now

    def agree(self, node: NodeIndex, other: NodeIndex) -> bool:
        """Whether a frame of the one falls within the other's guard time."""
        return abs(self.ahead_us(node, other)) <= self.half_guard_us

    def take_time(self, node: NodeIndex, sender: NodeIndex, time_us: int) -> None:
        """A frame or an acknowledgement of `sender` has arrived. A time source's corrects the clock."""
        state = self._states[node]
        if state.time_source == sender:
            state.resync(self._states[sender], time_us)
            state.silent_since_us = time_us
