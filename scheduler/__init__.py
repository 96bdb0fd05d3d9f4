"""Carrier scheduling: the problem, its schedulers, and the checker that every schedule passes.

A slot with several carriers splits into slots with one each, at the same count. So the fewest carriers is an
integer multicover: each host's possible carriers must emit, together, as often as it has tags.

1. `gnn/` proposes a cover, and `cover/search.py` improves it on windows of 500 nodes.
2. `packing/` puts it into slots by first fit, and closes slots by moving carriers. That search is skipped
   where slots x nodes exceeds 40 million. `packing/anneal.py` repairs an old schedule instead.
3. `bounds.py` bounds the carriers by the linear relaxation, rounded up in each component, and the length by
   the busiest node's reads and forced carriers. A clique of rival readers bounds both.

Tags with positions go through `positioned/`, which matches each to a pair of carrier and host.
"""

from .checker import OPTIONAL_RULES, Violation, check
from .draft import Draft, slots_from_arrays
from .problem import Problem
from .registry import PUBLISHED, SCHEDULERS, find_scheduler
from .result import Read, Result, Slot, Unreachable, read_schedule
from .settings import SchedulingSettings
from .solver import solve

__all__ = [
    "OPTIONAL_RULES",
    "PUBLISHED",
    "SCHEDULERS",
    "Draft",
    "Problem",
    "Read",
    "Result",
    "SchedulingSettings",
    "Slot",
    "Unreachable",
    "Violation",
    "check",
    "find_scheduler",
    "read_schedule",
    "slots_from_arrays",
    "solve",
]
