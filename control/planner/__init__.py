"""Planning all of a sleeping network's radio time: the tree, the carriers, and each node's timetable.

The planner does no I/O and keeps no time. Given the links and the tags, it

1. grows a tree that spares the weakest battery (`tree.py`),
2. has the scenario's scheduler choose the carriers, each node capped by what its battery has left over,
3. mends the tree around the nodes that now emit, and
4. gives every link its windows and every parent its beat (`timetable.py`).

Each step starts from the previous plan, so that a repair changes few nodes' tables.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ...scheduler import Problem, Result
from ...scheduler.links import adjacency
from ..config import Config, Solver
from ..shedding import first_slots
from .airtime import EMITTING_US, READ_US, RESTING_US_PER_S
from .links import LinkTable
from .timetable import Timetables, TimetableWriter
from .tree import Tree
from .tree_search import WEAR_EXPONENT

MAINS_CARRIER_COST = 0.05
"""Of a battery node's 1. It is not 0, since every carrier takes a slot."""
# Tuned on the networks of benchmarks/energy.py: a tighter cap spreads the carriers, but adds to their number.
SPARE_CARRIERS = (0, 1, 2)
"""The caps that are tried, in carriers above the lowest that can serve every tag."""
MOST_NODES_FOR_TRIALS = 500


@dataclass(frozen=True, eq=False)
class Blueprint:
    """One whole plan. Nodes go by their addresses."""

    problem: Problem
    schedule: Result
    parents: dict[int, int]
    """0 for a root. A node that no root can reach is left out."""
    timetables: Timetables


class Planner:
    def __init__(self, config: Config, solve: Solver) -> None:
        self._config, self._solve = config, solve
        self._spare_carriers = SPARE_CARRIERS[1]

    def plan(
        self,
        problem: Problem,
        links: LinkTable,
        names: Mapping[int, str],
        previous: Blueprint | None,
        may_shed: bool = False,
    ) -> Blueprint:
        """`names` are the nodes' ids in `problem`.

        A node that `links` cannot reach neither reads nor emits. A period that is too short raises
        `SettingError`. With `may_shed`, the plan has instead as many slots of reads as fit or, if not even
        one does, it is `previous`.
        """
        config, places = self._config, {a: problem.node_index[names[a]] for a in links.reachable}
        problem = _among(problem, list(places.values()))
        readings = {address: int(problem.demand[place]) for address, place in places.items()}
        resting_us = RESTING_US_PER_S * config.reading.period_s
        own_us = {address: resting_us + READ_US * count for address, count in readings.items()}
        wear_rate = {address: config.deployment.wear_rate(names[address]) for address in places}
        tree = Tree(links, readings, wear_rate, config, previous.parents if previous else {})

        def with_carriers(schedule: Result) -> dict[int, float]:
            duty = Counter(carrier for slot in schedule.slots for carrier in slot.carriers)
            return {address: us + EMITTING_US * duty[names[address]] for address, us in own_us.items()}

        tree.improve(with_carriers(previous.schedule) if previous else own_us)
        spent_us, weights = np.zeros(len(problem.nodes)), np.ones(len(problem.nodes))
        for address, place in places.items():
            spent_us[place], weights[place] = own_us[address] + tree.relaying_us(address), wear_rate[address]
        problem, schedule = self._choose_carriers(problem, spent_us, weights, previous)
        if readings != (scheduled := readings_of(schedule, {address: names[address] for address in places})):
            readings = scheduled  # the scheduler has chosen other hosts for tags with a position
            tree = Tree(links, readings, wear_rate, config, previous.parents if previous else {})
        tree.improve(with_carriers(schedule))
        traffic = {address: config.deployment.traffic.get(names[address], (0.0, 0.0)) for address in places}

        def fitted(length: int) -> Blueprint | None:
            part = first_slots(schedule, length)
            loads = readings_of(part, {address: names[address] for address in places})
            writer = TimetableWriter(config, links, tree.parents, loads, traffic)
            timetables = writer.fit(config, length, previous and previous.timetables)
            return timetables and Blueprint(problem, part, tree.parents, timetables)

        found = fitted(schedule.length)
        if not found and may_shed:
            length = bisect_left(range(1, schedule.length), True, key=lambda length: not fitted(length))
            found = fitted(length) if length else previous
        if not found:
            raise TimetableWriter(config, links, tree.parents, readings, traffic).no_room(
                config, schedule.length
            )
        return found

    def _choose_carriers(
        self, problem: Problem, spent_us: NDArray, wear_rate: NDArray, previous: Blueprint | None
    ) -> tuple[Problem, Result]:
        """Schedule under a few caps and keep the gentlest.

        A repair keeps the cap, and takes no carrier from a node for its sake.
        """
        given = problem.settings.costs
        mains = {
            name: MAINS_CARRIER_COST for name, rate in zip(problem.nodes, wear_rate, strict=True) if not rate
        }
        problem = replace(problem, settings=problem.settings.model_copy(update={"costs": mains | given}))
        tries_all = previous is None and problem.pairs is None and len(problem.nodes) <= MOST_NODES_FOR_TRIALS
        trials = []
        for spare in SPARE_CARRIERS if tries_all else (self._spare_carriers,):
            room = _carrier_room(problem, spent_us, wear_rate, spare)
            if previous and room is not None and problem.settings.objective != "lifetime":
                room = np.maximum(room, _duty(problem, previous.schedule))
            capped = replace(problem, carrier_room=room)
            schedule = self._solve(capped, previous.schedule if previous else None)
            duty = _duty(problem, schedule)
            wear = ((wear_rate * (spent_us + EMITTING_US * duty)) ** WEAR_EXPONENT).sum()
            trials.append((wear, spare, capped, schedule))
        _, self._spare_carriers, problem, schedule = min(trials, key=lambda trial: trial[:2])
        return problem, schedule


def readings_of(schedule: Result, names: Mapping[int, str]) -> dict[int, int]:
    """How many tags each of these nodes reads."""
    hosts = Counter(read.host for slot in schedule.slots for read in slot.reads)
    return {address: hosts[name] for address, name in names.items()}


def _duty(problem: Problem, schedule: Result) -> NDArray[np.int64]:
    """How many carriers each node emits in a period."""
    emitting = [problem.node_index[carrier] for slot in schedule.slots for carrier in slot.carriers]
    return np.bincount(np.array(emitting, int), minlength=len(problem.nodes))


def _carrier_room(
    problem: Problem, spent_us: NDArray, wear_rate: NDArray, spare: int
) -> NDArray[np.int64] | None:
    """Each node's carriers under the lowest wear at which every tag can be served, plus `spare` carriers."""
    if (
        problem.reader_conflicts is not None
        or problem.pairs is not None
        or not (wear_rate.any() and problem.demand.any())
    ):
        return None  # there a carrier does not serve all its hosts, so a cap may not be met
    most, servers = int(problem.demand.max()), problem.serves.T
    cells_left = (problem.settings.max_cells or np.inf) - problem.demand

    def room(wear: float) -> NDArray[np.int64]:
        with np.errstate(divide="ignore"):
            return np.clip((wear / wear_rate - spent_us) / EMITTING_US, 0, most).astype(np.int64)

    low, high = 0.0, float((wear_rate * (spent_us + (most + 1) * EMITTING_US)).max())
    while high - low > 1:
        middle = (low + high) / 2
        enough = (servers @ np.minimum(room(middle), cells_left) >= problem.demand).all()
        low, high = (low, middle) if enough else (middle, high)
    # Carriers cost the weakest battery nothing as long as they leave every node above it.
    return room(
        max(high, (wear_rate * spent_us).max()) + spare * EMITTING_US * np.median(wear_rate[wear_rate > 0])
    )


def _among(problem: Problem, places: list[int]) -> Problem:
    """The problem in which only the nodes at `places` serve, or are served."""
    src, dst = (problem.links if problem.reliable is None else problem.reliable).nonzero()
    kept = np.isin(src, places) & np.isin(dst, places)
    return replace(problem, reliable=adjacency(src[kept], dst[kept], len(problem.nodes)))
