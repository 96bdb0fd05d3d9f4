"""Which walls a straight path crosses.

Two segments cross if each has its ends on different sides of the other. A point exactly on a line counts to
one fixed side of it. So a path through the joint of two walls in a row pays for one of them, a node that
hangs on a wall is in one of the two rooms, and the loss is the same in both directions.

A square grid lies over the walls, and a path is tested only against the walls in the squares that it touches.
"""

import math
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ..common.kernels import compiled
from ..radio.propagation import Floats

_WALLS_PER_SQUARE = 8  # chosen; it affects only speed
_SLACK = 1e-6
"""A segment touches a square that it misses by this share of its side, so rounding hides no crossing."""


class WallGrid(NamedTuple):
    """Square `n` holds `walls[starts[n] : starts[n + 1]]`, and the squares count column by column."""

    ends_m: Floats
    """A row of x1, y1, x2, y2 for each wall, with the lesser end first."""
    frame: tuple[float, float, float, int]
    """The least x and y, the side of a square in metres, and the squares along each side of the grid."""
    starts: NDArray[np.intp]
    walls: NDArray[np.intp]

    @classmethod
    def of(cls, ends_m: Floats) -> Self:
        ends_m = np.array([min(p, q) + max(p, q) for p, q in ends_m.reshape(-1, 2, 2).tolist()], float)
        points_m, side = ends_m.reshape(-1, 2), math.ceil(math.sqrt(len(ends_m) / _WALLS_PER_SQUARE))
        left_m, bottom_m = points_m.min(axis=0).tolist()
        frame = left_m, bottom_m, max(float(np.ptp(points_m, axis=0).max()), 1.0) / side, side
        room = np.empty(side * side, np.intp)
        touched = [room[: _touched(ax, ay, bx, by, frame, room)].copy() for ax, ay, bx, by in ends_m.tolist()]
        squares, walls = np.concatenate(touched), np.repeat(np.arange(len(ends_m)), list(map(len, touched)))
        order = np.argsort(squares)
        return cls(ends_m, frame, np.searchsorted(squares[order], np.arange(side * side + 1)), walls[order])


@compiled
def crossed_loss_db(a_m: Floats, b_m: Floats, grid: WallGrid, loss_db: Floats) -> Floats:
    ends_m, frame, starts, walls = grid
    total_db = np.zeros(len(a_m))
    squares, crossed = np.empty(len(starts), np.intp), np.empty(len(ends_m), np.intp)
    last_path = np.full(len(ends_m), -1)  # that crossed each wall, which may lie in several squares
    for path in range(len(a_m)):
        ax, ay, bx, by = a_m[path, 0], a_m[path, 1], b_m[path, 0], b_m[path, 1]
        if (ax, ay) > (bx, by):
            ax, ay, bx, by = bx, by, ax, ay
        count = 0
        for n in range(_touched(ax, ay, bx, by, frame, squares)):
            for entry in range(starts[squares[n]], starts[squares[n] + 1]):
                wall = walls[entry]
                px, py, qx, qy = ends_m[wall, 0], ends_m[wall, 1], ends_m[wall, 2], ends_m[wall, 3]
                if _cross(ax, ay, bx, by, px, py, qx, qy) and last_path[wall] != path:
                    # Keep them in order, so that the sum's rounding does not depend on the grid.
                    last_path[wall], place, count = path, count, count + 1
                    while place and crossed[place - 1] > wall:
                        crossed[place], place = crossed[place - 1], place - 1
                    crossed[place] = wall
        for n in range(count):
            total_db[path] += loss_db[crossed[n]]
    return total_db


@compiled
def _cross(ax: float, ay: float, bx: float, by: float, px: float, py: float, qx: float, qy: float) -> bool:
    """Whether the path from a to b crosses the wall from p to q. Each has its lesser end first."""
    a_is_left = (qx - px) * (ay - py) > (qy - py) * (ax - px)
    b_is_left = (qx - px) * (by - py) > (qy - py) * (bx - px)
    p_is_left = (bx - ax) * (py - ay) > (by - ay) * (px - ax)
    q_is_left = (bx - ax) * (qy - ay) > (by - ay) * (qx - ax)
    return (a_is_left != b_is_left) & (p_is_left != q_is_left) & (qx >= ax) & (px <= bx)


@compiled
def _touched(
    ax: float, ay: float, bx: float, by: float, frame: tuple[float, float, float, int], into: NDArray[np.intp]
) -> int:
    """Write the squares along a segment with ax <= bx `into` the array, and return how many they are."""
    left_m, bottom_m, square_m, side = frame
    x, y = (ax - left_m) / square_m, (ay - bottom_m) / square_m
    width, height, count = (bx - ax) / square_m, (by - ay) / square_m, 0
    for column in range(_clipped(x - _SLACK, side), _clipped(x + width + _SLACK, side) + 1):
        enters, leaves = y, y + height
        if width > _SLACK:
            enters = y + height * max((column - _SLACK - x) / width, 0.0)
            leaves = y + height * min((column + 1 + _SLACK - x) / width, 1.0)
        lowest, highest = min(enters, leaves) - _SLACK, max(enters, leaves) + _SLACK
        for row in range(_clipped(lowest, side), _clipped(highest, side) + 1):
            into[count], count = column * side + row, count + 1
    return count


@compiled
def _clipped(place: float, side: int) -> int:
    """The column or row that is nearest to `place`. It is 0 for NaN."""
    return int(min(place, side - 1.0)) if place > 0 else 0
