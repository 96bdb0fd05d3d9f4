"""What one simulation is given."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median

from ..common.errors import SettingError
from ..control.cells import SlotLayout
from ..control.config import Config, Deployment
from ..control.node import MAX_CELLS
from ..control.settings import ControlSettings, ReadingSettings
from ..network.model import Network, Tags
from ..network.premises import Premises
from ..radio.tag import CarrierSettings
from ..scheduler import Problem, SchedulingSettings
from .environment.traffic import declared_frames_per_s
from .settings import (
    Event,
    FirmwareSettings,
    Interferer,
    Mobility,
    RplSettings,
    Traffic,
    TschSettings,
    listed_flows,
)

REPAIR_PERIODS, REPAIR_S = 7, 420.0
"""Chosen: by the later of these, a repair is over and the network is asleep again."""


@dataclass(frozen=True, eq=False)
class Setup:
    """A network, its tags, and a scenario's sections. The same setup always gives the same record.

    Only `network` and `tags` are needed. Every other field has the meaning and the default of the scenario's
    key of that name, except that `reading` holds the timing from the scenario's `tags` section. What does not
    suit the network, such as an event for an unknown node, is refused by `simulate`.

    Example:
        network = grid_network(3, 3, 30)
        setup = Setup(network, random_tags(network, 12, 1), duration_s=1200, scheduler="greedy")
    """

    network: Network
    tags: Tags
    seed: int = 1
    duration_s: float = 3600.0
    scheduler: str = "gnn"
    carrier: CarrierSettings = field(default_factory=CarrierSettings)
    scheduling: SchedulingSettings = field(default_factory=SchedulingSettings)
    tsch: TschSettings = field(default_factory=TschSettings)
    rpl: RplSettings = field(default_factory=RplSettings)
    traffic: Traffic = None
    reading: ReadingSettings = field(default_factory=ReadingSettings)
    control: ControlSettings = field(default_factory=ControlSettings)
    events: tuple[Event, ...] = ()
    interference: tuple[Interferer, ...] = ()
    tracers: Sequence[object] = ()
    """Objects with a method `on_POINT` for each trace point that they subscribe to."""
    firmware: FirmwareSettings | None = None
    """Images to run as motes, in place of the modelled nodes."""
    battery_mwh: Sequence[float] | None = None
    """Each node's stored energy, infinite on mains. By default roots are on mains, and all others alike."""
    resting_mw: Sequence[float] | None = None
    """Each node's sleep and self-discharge. With this and `battery_mwh`, batteries run down."""
    mobility: Mobility = None
    floor_m: tuple[float, float] | None = None
    """The scenario's `floor.size_m`, within which nodes walk."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "reading", self.reading.for_duration(self.duration_s))
        object.__setattr__(self, "tsch", self.tsch.for_tags(self.has_tags))
        for key, flow in listed_flows(self.traffic).items():
            if flow.direction == "broadcast" and self.tsch.schedule == "planned":
                raise SettingError(
                    f"{key}.direction",
                    "the sleeping nodes of `planned` hear no broadcasts; set another tsch.schedule",
                )

    def config(self, layout: SlotLayout) -> Config:
        sections = self.reading, self.control, self.carrier, self.scheduling, self.network.radio
        return Config(*sections, layout, self.deployment)

    @property
    def deployment(self) -> Deployment:
        """What a user would tell the controller about the nodes."""
        network = self.network
        stored_mwh = self.battery_mwh or [
            math.inf if i in network.roots else 1.0 for i in range(len(network))
        ]
        usual_mwh = median([mwh for mwh in stored_mwh if mwh < math.inf] or [1.0])
        traffic = dict(zip(network.ids, declared_frames_per_s(network, self.traffic), strict=True))
        return Deployment(
            dict(zip(network.ids, stored_mwh, strict=True)),
            usual_mwh,
            traffic,
            self.tsch.drift_ppm,
            Premises.of(network, self.tags),
        )

    @cached_property
    def problem(self) -> Problem:
        """What a controller would schedule if it knew the first links. An oracle's tables have no limit."""
        scheduling = self.scheduling
        if self.control.mode != "oracle":
            most_cells = min(scheduling.max_cells or MAX_CELLS, MAX_CELLS)
            scheduling = scheduling.model_copy(update={"max_cells": most_cells})
        return Problem.from_network(self.network, self.tags, self.carrier, scheduling)

    @property
    def hosts(self) -> dict[str, str]:
        """Each tag's host at the start, by name."""
        return {tag: self.network.ids[host] for tag, host in zip(self.tags.ids, self.tags.hosts, strict=True)}

    @property
    def has_tags(self) -> bool:
        """Whether there is a tag at any time of the run, and so a control loop."""
        return len(self.tags) > 0 or any(event.tag is not None for event in self.events)

    @property
    def last_period_s(self) -> tuple[float, float]:
        """The start and end of the last whole period of reads or, if there is none, of the last minute."""
        reading = self.reading
        periods = math.floor((self.duration_s - reading.start_s) / reading.period_s)
        if not self.has_tags or periods < 1:
            return max(self.duration_s - 60, 0), self.duration_s
        while reading.pause_periods and (periods - 1) // reading.pause_periods % 2:
            periods -= 1
        end_s = reading.start_s + periods * reading.period_s
        return end_s - reading.period_s, end_s

    @property
    def battery_nodes(self) -> list[int]:
        if self.battery_mwh is None:
            return [node for node in range(len(self.network)) if node not in self.network.roots]
        return [node for node, mwh in enumerate(self.battery_mwh) if mwh < math.inf]

    @property
    def steady_from_s(self) -> float:
        """When the steady state begins: halfway or, with tags, at the start of a period near that.

        A lone event is no part of a network's everyday life. So the steady state begins only after the
        repair of one, if that leaves it a quarter of the run.
        """
        reading, from_s = self.reading, self.duration_s / 2
        repair_s = max(REPAIR_PERIODS * reading.period_s, REPAIR_S)
        repaired_s = [event.at_s + repair_s for event in self.events if from_s < event.at_s + repair_s]
        if self.has_tags and len(repaired_s) == 1 and repaired_s[0] <= 0.75 * self.duration_s:
            from_s = repaired_s[0]
        periods = math.floor(max(from_s - reading.start_s, 0) / reading.period_s)
        begins_s = reading.start_s + periods * reading.period_s
        return begins_s if self.has_tags and 0 < begins_s < self.duration_s else from_s
