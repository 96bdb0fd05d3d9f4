"""Everything that the loop is told, and the times that follow from it."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from ..common.errors import SettingError
from ..network.premises import Premises
from ..radio.settings import RadioSettings
from ..radio.tag import CarrierSettings
from ..scheduler import Problem, Result, SchedulingSettings
from ..wire.control import Plan
from . import cells
from .cells import SlotLayout
from .settings import MAX_LEASE_S, ControlSettings, ReadingSettings
from .slots import BEATS_IN_GUARD

LONGEST_BEAT_GAP_S = 60
# For readings that follow RPL's routes. Tuned under `uplink`, on Grenoble and the warehouse.
SPREAD_S_PER_TAG = RESEND_S_PER_TAG = 0.03
LONGEST_SPREAD_S, RESEND_RANGE_S = 240, (25, 600)

Solver = Callable[[Problem, Result | None], Result]
"""Schedules a problem, given the schedule before."""


def spread_s(reading: ReadingSettings, num_tags: int) -> float:
    """All reads come in one burst, so hosts spread their sending over a time that grows with the tags."""
    wanted_s = max(SPREAD_S_PER_TAG * num_tags, reading.period_s / 3)
    return min(wanted_s, reading.period_s / 2, LONGEST_SPREAD_S)


def _resend_s(reading: ReadingSettings, num_tags: int, spread: float) -> float:
    """Within the period, so that a repeat is not late, unless the acknowledgement takes longer."""
    ample_s = 2 * spread + max(20, reading.period_s / 10)
    shortest_s, longest_s = RESEND_RANGE_S
    wanted_s = max(min(0.9 * reading.period_s, ample_s), RESEND_S_PER_TAG * num_tags)
    return min(max(wanted_s, shortest_s), longest_s)


@dataclass(frozen=True)
class Deployment:
    """What the user states about the nodes, and that no survey could find out. Nodes go by name."""

    battery_mwh: Mapping[str, float] = field(default_factory=dict)
    """Each node's stored energy, infinite on mains. A node that is left out has `usual_mwh`."""
    usual_mwh: float = 7500.0
    traffic: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """The frames a second of the nodes' own packets that each node sends up, and that it is sent."""
    drift_ppm: float = 2.0
    premises: Premises | None = None
    """The floor, and the places, roles and powers of nodes and tags, where more than the links counts."""

    def wear_rate(self, node: str) -> float:
        """How fast radio time wears the node's battery out: 1 for the usual one, and 0 on mains."""
        return self.usual_mwh / self.battery_mwh.get(node, self.usual_mwh)


@dataclass(frozen=True)
class Config:
    reading: ReadingSettings = field(default_factory=ReadingSettings)
    control: ControlSettings = field(default_factory=ControlSettings)
    carrier: CarrierSettings = field(default_factory=CarrierSettings)
    scheduling: SchedulingSettings = field(default_factory=SchedulingSettings)
    radio: RadioSettings = field(default_factory=RadioSettings)
    layout: SlotLayout = field(default_factory=SlotLayout)
    deployment: Deployment = field(default_factory=Deployment)
    start_asn: int | None = None
    """The slot in which the first period begins, where `reading.start_s` does not count from slot 0."""
    survey_only: bool = False
    """Learn the links and schedule nothing."""
    wired: bool = False
    """Each node is reached on its own serial port, so nothing is flooded."""

    @property
    def planned(self) -> bool:
        """Whether the controller plans all radio time."""
        return self.layout.planned

    @cached_property
    def lease_slots(self) -> int:
        return self.layout.slots(
            self.control.lease_s or min(max(10 * self.reading.period_s, 600), MAX_LEASE_S)
        )

    @property
    def survey_period_slots(self) -> int | None:
        period_s = self.control.surveys_every_s(self.planned, self.scheduling.objective)
        return None if period_s is None else self.layout.slots(period_s)

    def with_period(self, period_s: float) -> "Config":
        return replace(self, reading=self.reading.model_copy(update={"period_s": period_s}))

    def beats_in(self, cycle_s: float) -> int:
        """How many beats a cycle needs to keep the clocks together.

        With a guard time of 2,200 us and clocks within 10 ppm, two can part by 1,100 us in 55 s.
        That calls for 3 beats a minute.
        """
        parting_us_per_s = 2 * self.deployment.drift_ppm
        gap_s = self.layout.guard_us / 2 / parting_us_per_s / BEATS_IN_GUARD if parting_us_per_s else math.inf
        return min(math.ceil(cycle_s / min(gap_s, LONGEST_BEAT_GAP_S)), 255)

    @property
    def required_dbm(self) -> float:
        """What the link between a host and its carrier's node must reach."""
        if premises := self.deployment.premises:
            return premises.link_floor_dbm(self.carrier)
        return self.carrier.required_dbm(self.radio.tx_power_dbm)

    def scheduling_for(self, nodes: Iterable[str], tags: Iterable[str]) -> SchedulingSettings:
        """`scheduling`, less what it says of nodes and tags that are not there now."""
        settings, nodes, tags = self.scheduling, set(nodes), set(tags)
        return settings.model_copy(
            update={
                "costs": {node: cost for node, cost in settings.costs.items() if node in nodes},
                "barred": tuple(node for node in settings.barred if node in nodes),
                "urgent": tuple(tag for tag in settings.urgent if tag in tags),
            }
        )

    def plan(self, num_tags: int = 0) -> Plan:
        """`num_tags` matters only to readings that follow RPL's routes."""
        reading, slots = self.reading, self.layout.slots
        spread = spread_s(reading, num_tags)
        return Plan(
            start=slots(reading.start_s) if self.start_asn is None else self.start_asn,
            period=slots(reading.period_s),
            lane=self.layout.reads,
            attempts=2 if reading.retries is None else reading.retries + 1,
            channel=self.carrier.channel,
            virtual=int(reading.virtual),
            floor_dbm=min(max(math.floor(self.required_dbm + 0.5), -128), 127),
            pause=reading.pause_periods,
            spread=slots(spread),
            hold=slots(min(spread / 4, reading.period_s / 30, 5)),
            retry=slots(self.control.resend_s or _resend_s(reading, num_tags, spread)),
            reply_offset=self.carrier.reply_offset,
        )

    def require_fit(self, plan: Plan, length: int) -> None:
        """Refuse a schedule of `length` slots that cannot fit the period."""
        if length > cells.positions(plan):
            frames = math.ceil(length * plan.attempts / plan.lane.count) + 1
            raise SettingError(
                "tags.period_s",
                f"{self.reading.period_s:g} s has room for {cells.positions(plan)} slots of reads with "
                f"{plan.attempts - 1} retries each, and the schedule needs {length}; use at least "
                f"{self.layout.seconds(frames * plan.lane.frame):g} s, or fewer tags or retries",
            )
