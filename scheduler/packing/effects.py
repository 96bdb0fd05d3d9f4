"""Every rule about sharing a slot, as one sum of integers.

Each carrier adds a number at each host that it affects, and a host can read in a slot if its sum there is
`clear`. The high bits count the carriers that the host hears, with two for anything that rules a read out.
The low bits hold the serving carrier's power less the margin times all other power or, under the link
budget, the amplitude that the serving carrier has to spare less all other amplitudes. Integers undo exactly.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ...common.kernels import Ints, helper
from ..cover.model import Cover
from ..kernels import Lists
from ..problem import Problem

HEARD = 2**50
STRONGEST = 2**34  # a host's strongest serving carrier; other powers are rounded against the read


class Emissions(NamedTuple):
    """Column `column[i]` emits in `slot[i]`; -1 for one that has yet to be placed."""

    column: Ints
    slot: Ints

    @property
    def length(self) -> int:
        return int(self.slot.max(initial=-1)) + 1

    def compacted(self) -> "Emissions":
        """Without empty slots."""
        return Emissions(self.column, np.unique(self.slot, return_inverse=True)[1])


@dataclass(frozen=True, eq=False)
class Effects:
    cover: Cover
    matrix: csr_array
    """What each column of the cover adds at each of its rows."""

    @classmethod
    def of(cls, problem: Problem, cover: Cover, hosts: Ints) -> "Effects":
        """For a cover whose rows are the nodes `hosts`."""
        serves = csr_array(cover.matrix, dtype=np.int64)
        heard = problem.links[cover.owner][:, hosts].astype(np.int64)
        places = (np.ones(len(cover), np.int64), (np.arange(len(cover)), cover.owner))
        spoils = csr_array(places, shape=(len(cover), len(problem.nodes)))[:, hosts] + (heard - serves)
        if problem.reader_conflicts is not None:
            spoils = spoils + cover.matrix @ problem.reader_conflicts[hosts][:, hosts]
        matrix = HEARD * (serves + 2 * (spoils > 0))
        if problem.power_mw is not None and (problem.margin_db is not None or problem.needed_mw is not None):
            power = csr_array(problem.power_mw[cover.owner][:, hosts])
            own, weak = csr_array(power.multiply(serves)), csr_array(power - power.multiply(heard))
            if problem.needed_mw is None:
                weak.data *= 10 ** ((problem.margin_db or 0) / 10)
            else:
                own.data = problem.spare_amplitude(
                    own.data.astype(float), problem.needed_mw[hosts][own.indices]
                )
                weak.data = np.sqrt(weak.data)
            matrix = matrix + _balance(own, weak)
        return cls(cover, csr_array(matrix))

    @cached_property
    def rows_of(self) -> Lists:
        """The rows that each column affects."""
        return Lists.of(self.matrix)

    @cached_property
    def values(self) -> Ints:
        """In step with `rows_of`."""
        self.matrix.sort_indices()
        return np.asarray(self.matrix.data, np.int64)

    @cached_property
    def columns_of(self) -> Lists:
        return Lists.of(self.transposed)

    @cached_property
    def transposed(self) -> csr_array:
        return csr_array(self.matrix.T)

    def chances(self, emissions: Emissions) -> tuple[Ints, Ints, Ints]:
        """The row, slot and column of every read that `emissions` make possible, by row and then slot."""
        served = self.cover.matrix[emissions.column].tocoo()
        row, slot, column = served.col, emissions.slot[served.row], emissions.column[served.row]
        entries = (np.ones(len(emissions.slot), np.int64), (emissions.slot, emissions.column))
        sums = csr_array(csr_array(entries, shape=(emissions.length, len(self.cover))) @ self.matrix)
        sums.sort_indices()
        order = np.lexsort((slot, row))
        order = order[clear(np.asarray(sums[slot, row]))[order]]
        return row[order].astype(np.int64), slot[order], column[order]


@helper
def clear(total: Any) -> Any:
    return (total >= HEARD) & (total < HEARD + HEARD // 2)


def _balance(own: csr_array, weak: csr_array) -> csr_array:
    scale = STRONGEST / np.maximum(own.max(axis=0).toarray(), 1e-30)
    own.data = np.floor(own.data * scale[own.indices])
    weak.data = np.minimum(np.ceil(weak.data * scale[weak.indices]), 2 * STRONGEST)
    return csr_array((own - weak).astype(np.int64))
