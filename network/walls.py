"""Walls, and what they cost a signal that goes straight through them."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..radio.propagation import Floats

if TYPE_CHECKING:
    from .crossings import WallGrid


@dataclass(frozen=True, eq=False)
class Walls:
    """Straight walls on the floor's plan. Each stands at every height."""

    ends_m: Floats
    """A row of x1, y1, x2, y2 for each wall."""
    loss_db: Floats

    def __len__(self) -> int:
        return len(self.loss_db)

    def between(self, a_m: Floats, b_m: Floats) -> Floats:
        """The summed loss of the walls between each row of `a_m` and the same row of `b_m`."""
        if not len(self):
            return np.zeros(len(a_m))
        from .crossings import crossed_loss_db  # it brings in numba

        a_m, b_m = (np.ascontiguousarray(points[:, :2], np.float64) for points in (a_m, b_m))
        return crossed_loss_db(a_m, b_m, self._grid, self.loss_db)

    @cached_property
    def _grid(self) -> "WallGrid":
        from .crossings import WallGrid

        return WallGrid.of(self.ends_m)


NO_WALLS = Walls(np.zeros((0, 4)), np.zeros(0))
