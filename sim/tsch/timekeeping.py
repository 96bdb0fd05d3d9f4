"""The nodes' clocks, in arrays that Python and compiled code share.

A clock's error is its offset plus its drift times the time.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from ...common.kernels import Floats, Ints, helper
from ..core.packet import NOBODY


class Timekeeping(NamedTuple):
    """Each array is by node."""

    offsets_us: Floats
    drifts: Floats
    time_sources: Ints
    silent_since_us: Ints
    """When the time source was last heard."""

    @classmethod
    def of(cls, nodes: int) -> Self:
        return cls(np.zeros(nodes), np.zeros(nodes), np.full(nodes, NOBODY), np.zeros(nodes, np.int64))

    def views(self) -> "Timekeeping":
        """The same memory, in a form whose items Python reaches several times faster."""
        return Timekeeping._make(array.data for array in self)

    def error_us(self, node: int, now_us: int) -> float:
        return self.offsets_us[node] + self.drifts[node] * now_us


@helper
def ahead_us(offsets_us: Any, drifts: Any, node: Any, other: Any, time_us: Any) -> Any:
    """How much earlier than `other` the node begins a slot. The last three may be arrays."""
    return offsets_us[node] - offsets_us[other] + (drifts[node] - drifts[other]) * time_us


@helper
def resync(clocks: Timekeeping, node: int, source: int, now_us: int) -> None:
    """Set the node's clock to that of `source`."""
    clocks.offsets_us[node] = (
        clocks.offsets_us[source] + (clocks.drifts[source] - clocks.drifts[node]) * now_us
    )


@helper
def take_time(clocks: Timekeeping, node: int, sender: int, now_us: int) -> None:
    """A frame or an acknowledgement of `sender` has arrived. A time source's corrects the clock."""
    if clocks.time_sources[node] == sender:
        clocks.silent_since_us[node] = now_us
        resync(clocks, node, sender, now_us)
