"""The multicover."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from ...common.kernels import Floats, Ints
from ..kernels import Lists

UNLIMITED = 2**40


@dataclass(frozen=True, eq=False)
class Cover:
    """Use each column a whole number of times, at least cost, so that each row is covered `demand` times.

    A column is one node's carrier with the hosts that it serves, and a row is a host.
    """

    matrix: csr_array
    """Boolean, indexed by column and then by row."""
    demand: Ints
    cost: Floats
    owner: Ints
    """The node behind each column. A node has several only where its hosts cannot all read at once."""
    room: Ints
    """How many times each node may emit."""

    def __len__(self) -> int:
        return len(self.cost)

    @cached_property
    def transposed(self) -> csr_array:
        return csr_array(self.matrix.T)

    @cached_property
    def rows_of(self) -> Lists:
        return Lists.of(self.matrix)

    @cached_property
    def columns_of(self) -> Lists:
        return Lists.of(self.transposed)

    @cached_property
    def useful(self) -> Ints:
        """The most uses of each column that can be of any use."""
        return self.rows_of.largest(self.demand)

    @cached_property
    def limit(self) -> Ints:
        return np.minimum(self.useful, self.room[self.owner])

    def missing(self, counts: Ints) -> Ints:
        """What each row lacks once the columns are used `counts` times."""
        return np.maximum(self.demand - self.transposed @ counts, 0)

    def after(self, counts: Ints) -> "Cover":
        """What is left to do once the columns are used `counts` times."""
        used = np.bincount(self.owner, counts, len(self.room)).astype(np.int64)
        return Cover(self.matrix, self.missing(counts), self.cost, self.owner, self.room - used)

    def part(self, columns: Ints, rows: Ints) -> "Cover":
        matrix = csr_array(self.matrix[columns][:, rows])
        return Cover(matrix, self.demand[rows], self.cost[columns], self.owner[columns], self.room)

    def live(self) -> tuple["Cover", Ints, Ints]:
        """The part without satisfied rows and useless columns, with the indices of its columns and rows."""
        columns, rows = np.flatnonzero(self.limit > 0), np.flatnonzero(self.demand > 0)
        return self.part(columns, rows), columns, rows
