"""Each modelled node's own idea of the time: its count of slots, and its clock's error."""

from ..core.addresses import NodeIndex
from ..mesh import Mesh


class Clocks:
    """A node counts slots from the boot of the root that it has its time from, and the run from its start."""

    def __init__(self, mesh: Mesh) -> None:
        self._mesh, self._states = mesh, mesh.stack.tsch.nodes
        self.origin_asn = mesh.stack.origin_asn
        """By node, the run's slot that it counts as 0."""
        self._half_guard_us = mesh.tsch_settings.guard_us // 2

    def asn(self, node: NodeIndex) -> int:
        """The current slot, as `node` counts it."""
        return self._mesh.asn - self.origin_asn[node]

    def ahead_us(self, node: NodeIndex, other: NodeIndex) -> float:
        """How much earlier than `other` the node begins a slot."""
        now_us = int(self._mesh.env.now)
        return self._states[node].clock_error_us(now_us) - self._states[other].clock_error_us(now_us)

    def agree(self, node: NodeIndex, other: NodeIndex) -> bool:
        """Whether a frame of the one falls within the other's guard time."""
        return abs(self.ahead_us(node, other)) <= self._half_guard_us

    def take_time(self, node: NodeIndex, sender: NodeIndex) -> None:
        """A frame or an acknowledgement of `sender` has arrived. A time source's corrects the clock."""
        state, now_us = self._states[node], int(self._mesh.env.now)
        if state.time_source == sender:
            state.resync(self._states[sender], now_us)
            state.silent_since_us = now_us
