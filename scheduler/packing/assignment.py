"""Between carriers in slots and the reads of named tags."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...common.kernels import Ints
from ..cover.model import Cover
from ..draft import slots_from_arrays
from ..problem import Problem
from ..result import Slot
from .effects import Effects, Emissions


@dataclass(frozen=True, eq=False)
class ReadAssignment:
    """A problem with its cover, whose rows are the nodes `hosts`."""

    problem: Problem
    cover: Cover
    hosts: Ints

    @cached_property
    def effects(self) -> Effects:
        return Effects.of(self.problem, self.cover, self.hosts)

    @cached_property
    def urgent(self) -> Ints:
        """How many of each row's tags are urgent."""
        problem = self.problem
        tags = problem.queue[problem.urgent[problem.queue]]
        return np.bincount(problem.hosts[tags], minlength=len(problem.nodes))[self.hosts]

    @cached_property
    def tags(self) -> Ints:
        """The tags to read, by row, each row's urgent ones first."""
        return self.problem.queue[
            np.argsort(self.row_of[self.problem.hosts[self.problem.queue]], kind="stable")
        ]

    @cached_property
    def row_of(self) -> Ints:
        """Each node's row, or -1."""
        rows = np.full(len(self.problem.nodes), -1)
        rows[self.hosts] = np.arange(len(self.hosts))
        return rows

    def slots(self, emissions: Emissions, kept_slot: Ints | None = None) -> list[Slot]:
        """Each host reads its tags in its earliest clear slots, and carriers that serve no read are dropped.

        A tag whose `kept_slot` is not -1 is read there, which must be a clear slot.
        """
        row, slot, column = self.effects.chances(emissions)
        tags = self.tags
        rows = self.row_of[self.problem.hosts[tags]]
        kept = np.zeros(len(tags), bool) if kept_slot is None else kept_slot[tags] >= 0
        chance, free = np.zeros(len(tags), np.int64), np.ones(len(row), bool)
        if kept_slot is not None:
            length = emissions.length
            chance[kept] = np.searchsorted(row * length + slot, rows[kept] * length + kept_slot[tags[kept]])
            free[chance[kept]] = False
        rest = rows[~kept]
        rank = np.arange(len(rest)) - np.searchsorted(rest, rest)
        chance[~kept] = np.flatnonzero(free)[np.searchsorted(row[free], rest) + rank]
        return slots_from_arrays(self.problem, tags, slot[chance], self.cover.owner[column[chance]])
