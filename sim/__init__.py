"""The simulated back end: medium, TSCH, RPL, tags and firmware motes.

Its parts, from the top down:

    run            `simulate`, which chooses a back end
    loop, motes    the control loop on modelled nodes, or on real images; `loop/fast_forward` skips sleep
    driver, losses one controller's host for both, and the diagnosis of lost readings
    mesh           joins each node's layers: the only place where TSCH and RPL meet
    tsch, rpl      with the `schedules` below them
    account        the true fate of reads and packets
    environment    the medium, tags, events and traffic

The simulator does not trust the scheduler: a read succeeds or fails by the power on the air. Every layer
reports to the trace points (`core/tracing.py`), to which the tables and captures subscribe.

A modelled node reads back a transmit power that it is given, but its links hold for the scenario's. In
`oracle` mode a node that has missed its beat still spends energy on hellos.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .mesh import Mesh
    from .run import simulate
    from .setup import Setup

__all__ = ["Mesh", "Setup", "simulate"]

_HOMES = {"Mesh": ".mesh", "Setup": ".setup", "simulate": ".run"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that reading a scenario's settings does not load the simulator."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)
