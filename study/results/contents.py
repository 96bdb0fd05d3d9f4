"""The figures and tables of a run, from which its report is drawn."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from ...scheduler import Result
from .long_table import LongTable


@dataclass(frozen=True, eq=False)
class RunContents:
    """All that a result folder holds. The report is drawn from this alone."""

    name: str
    scenario: dict[str, Any]
    """Every setting, defaults included."""
    summary: dict[str, Any]
    timing: dict[str, float]
    schedule: Result
    nodes: pd.DataFrame
    tags: pd.DataFrame
    neighbours: pd.DataFrame
    """The pairs of nodes that can serve each other with a carrier."""
    timeline: pd.DataFrame
    serial: pd.DataFrame | None = None
    """With real images: each line that a mote wrote to its serial port, with its time and node."""
    long_tables: dict[str, LongTable] = field(default_factory=dict)
    """By their files' stems. `chunks()` gives one that is too large for memory in pieces."""
    walls: pd.DataFrame | None = None
    """Where the floor has any: `x1`, `y1`, `x2` and `y2` in metres, and `loss_db`."""

    @cached_property
    def packets(self) -> pd.DataFrame | None:
        """A row for each of the nodes' own packets. Like the next two, None if the folder lacks it."""
        return self._whole("packets")

    @cached_property
    def readings(self) -> pd.DataFrame | None:
        """A row for each tag and each period in which it was due."""
        return self._whole("readings")

    @cached_property
    def events(self) -> pd.DataFrame | None:
        """A row for each event, in order of time."""
        return self._whole("events")

    def _whole(self, name: str) -> pd.DataFrame | None:
        return self.long_tables[name].frame() if name in self.long_tables else None
