"""Types that the compiled searches share."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ..common.kernels import Ints, helper

signed = cast(Callable[[Any], int], np.int64)
"""An item of `Lists` as an ordinary index. They are stored unsigned, which spares a check on each use."""


class Lists(NamedTuple):
    """A list for each item, in one type for every kernel: item `i` has `items[start[i] : start[i + 1]]`."""

    start: Ints
    items: NDArray[np.uint32]

    @classmethod
    def of(cls, matrix: csr_array) -> "Lists":
        matrix.sort_indices()
        return cls(matrix.indptr.astype(np.int64), matrix.indices.astype(np.uint32))

    def largest(self, values: NDArray) -> NDArray:
        """For each list, the largest of its items' `values`, or 0 if it is empty."""
        last = np.zeros(1, values.dtype)
        peaks = np.maximum.reduceat(np.concatenate([values[self.items], last]), self.start[:-1])
        return peaks * (np.diff(self.start) > 0)


class Bag(NamedTuple):
    """A set of small integers, `items[: size[0]]`, that adds, drops and draws in constant time."""

    items: Ints
    place: Ints
    size: Ints

    @classmethod
    def empty(cls, capacity: int) -> "Bag":
        return cls(np.zeros(capacity, np.int64), np.full(capacity, -1), np.zeros(1, np.int64))


@helper
def include(bag: Bag, item: int) -> None:
    if bag.place[item] < 0:
        bag.place[item], bag.items[bag.size[0]] = bag.size[0], item
        bag.size[0] += 1


@helper
def discard(bag: Bag, item: int) -> None:
    if bag.place[item] >= 0:
        bag.size[0] -= 1
        last = bag.items[bag.size[0]]
        bag.items[bag.place[item]], bag.place[last] = last, bag.place[item]
        bag.place[item] = -1


@helper
def below(count: int) -> int:
    """A random index, from the generator that the calling kernel has seeded."""
    return int(np.random.random() * count)
