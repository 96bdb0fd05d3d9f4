"""What timed events and traffic need of a network, whether its nodes are modelled or run real firmware."""

from typing import TYPE_CHECKING, Protocol

from simpy import Environment

from ...network import Network
from ..core.tracing import TracePoints

if TYPE_CHECKING:  # it imports numba, which a `Setup` alone does not need
    from .medium import Medium


class EventTarget(Protocol):
    env: Environment
    network: Network
    medium: "Medium"
    trace: TracePoints
    end_us: int

    def warn(self, text: str) -> None: ...

    def kill(self, node: int) -> None: ...

    def reboot(self, node: int) -> None: ...

    def on_links(self) -> object: ...
