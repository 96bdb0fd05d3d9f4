"""What a planned network's controller will meet, found before the run by planning on the true links."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cached_property

from ...common.errors import SettingError
from ...control.node.planned import MAX_HOPS
from ...control.planner import Blueprint, Planner, readings_of
from ...control.planner.links import LinkTable
from ...control.planner.timetable import RISKS, TimetableWriter
from ...control.planner.transfers import hops_of
from ...scheduler import solve
from ..core.addresses import address_of
from ..losses.words import listed, rounded_up
from ..mesh import Mesh
from .world import World

QUICK_SCHEDULERS = ("greedy", "sequential", "tagalong")
"""The first stands in for any scheduler that is not listed, since only the schedule's length matters here."""
LONGEST_TRIED_S = 3600
PERIOD_PRECISION = 1.05


def true_links(mesh: Mesh) -> LinkTable:
    """Between the living nodes, as means over the hopping sequence."""
    hopping = mesh.stack.schedule.hopping
    living = [node for node in range(len(mesh.network)) if mesh.alive(node)]
    delivery: dict[int, dict[int, float]] = {address_of(node): defaultdict(float) for node in living}
    for links, channels in Counter(map(mesh.medium.links_on, hopping)).items():  # they may all share one
        for node in living:
            shares, weight = delivery[address_of(node)], channels / len(hopping)
            for other, link in links.links[node].items():
                shares[address_of(other)] += weight * link.pdr
    return LinkTable(delivery, [address_of(root) for root in mesh.roots if mesh.alive(root)])


class Foresight:
    """For a planned `world` that has not yet run."""

    def __init__(self, world: World) -> None:
        self._setup, self._links = world.setup, true_links(world.mesh)
        self._config = world.setup.config(world.layout)
        self._names = {address_of(node): name for node, name in enumerate(world.setup.network.ids)}

    def warnings(self) -> list[str]:
        """Raises `SettingError` if no plan fits the period."""
        return [*self._about_paths(), *self._about_period()]

    @cached_property
    def shortest_period_s(self) -> float | None:
        """The shortest period in which every window has all its spare slots, or None if there is none."""
        period_s, blueprint = self._config.reading.period_s, self._blueprint
        while not (blueprint and (has_room := self._room_test(blueprint))(period_s)):
            if (period_s := 4 * period_s) > 4 * LONGEST_TRIED_S:
                return None
            blueprint = self._plan(period_s, self._quick_scheduler)
        # The tree hardly depends on the period, so one tree does for the whole search.
        fails_s, works_s = 0.1, period_s
        while works_s > PERIOD_PRECISION * fails_s:
            middle_s = math.sqrt(fails_s * works_s)
            fails_s, works_s = (fails_s, middle_s) if has_room(middle_s) else (middle_s, works_s)
        return rounded_up(works_s)

    def _about_paths(self) -> list[str]:
        hops = hops_of({address: next_hop for address, (_, next_hop) in self._links.reachable.items()})
        hosts = {address_of(host) for host in self._setup.tags.hosts.tolist()}
        warnings = []
        if cut_off := [self._names[address] for address in sorted(hosts - hops.keys())]:
            warnings.append(
                f"No path of links that work both ways leads to a root from {listed('host', cut_off)} at the "
                "start, so no tag is read there. Add a root there, or nodes in between."
            )
        if too_deep := [self._names[address] for address, depth in hops.items() if depth > MAX_HOPS]:
            warnings.append(
                f"Some nodes are {max(hops.values())} hops from a root, and routes reach only {MAX_HOPS}, "
                f"which leaves out {listed('node', too_deep)}. Add roots."
            )
        return warnings

    def _about_period(self) -> list[str]:
        blueprint, period_s = self._blueprint, self._config.reading.period_s
        if blueprint and blueprint.timetables.layout.risk <= RISKS[1]:
            return []
        shortest_s = self.shortest_period_s
        remedy = f"at least {shortest_s:g} s, or add roots" if shortest_s else "more roots, or fewer tags"
        if blueprint:
            return [
                f"A period of {period_s:g} s leaves so few slots for retries that lossy links will lose "
                f"readings. For tags.period_s, use {remedy}."
            ]
        raise SettingError(
            "tags.period_s",
            f"{period_s:g} s has no room to read {len(self._setup.tags):,} tags and bring their readings to "
            f"a root; use {remedy}",
        )

    @property
    def _quick_scheduler(self) -> str:
        return self._setup.scheduler if self._setup.scheduler in QUICK_SCHEDULERS else QUICK_SCHEDULERS[0]

    @cached_property
    def _surveyed_links(self) -> LinkTable:
        """A controller sizes its windows for these, which are poorer than the true links."""
        return self._links.as_surveyed(self._config.control.survey_rounds)

    @cached_property
    def _blueprint(self) -> Blueprint | None:
        """For the scenario's period. A stand-in's longer schedule is no reason to refuse that."""
        schedulers = dict.fromkeys([self._quick_scheduler, self._setup.scheduler])
        return next(filter(None, (self._plan(self._config.reading.period_s, s) for s in schedulers)), None)

    def _plan(self, period_s: float, scheduler: str) -> Blueprint | None:
        setup = self._setup
        planner = Planner(
            self._config.with_period(period_s), lambda problem, _: solve(problem, scheduler, setup.seed)
        )
        try:
            return planner.plan(setup.problem, self._links, self._names, None)
        except SettingError as error:
            if error.args[0] != "tags.period_s":
                raise
            return None

    def _room_test(self, blueprint: Blueprint) -> Callable[[float], bool]:
        """Says of a period whether every window of this plan would have all its spare slots in it."""
        config, parents, schedule = self._config, blueprint.parents, blueprint.schedule
        readings = readings_of(schedule, {address: self._names[address] for address in parents})
        traffic = {address: config.deployment.traffic[self._names[address]] for address in parents}
        writer = TimetableWriter(config, self._surveyed_links, parents, readings, traffic)
        return lambda period_s: bool(
            writer.fit(config.with_period(period_s), schedule.length, None, RISKS[0])
        )
