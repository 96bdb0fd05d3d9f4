"""A simulation that Python drives: advance to a time, observe, act, and go on."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..common.errors import InputError, SettingError
from ..control.record import Packets
from ..sim.core.timer import SECOND_US, microseconds
from ..sim.loop.model import ModelRun
from ..sim.rare_surveys import with_rare_surveys
from ..sim.run import simulate_once
from ..sim.settings import Event
from .results import Run
from .results.summary import summarise
from .results.table_writer import TableWriter
from .run import prepare
from .scenario import ScenarioSource, load_scenario
from .scenario.document import Document


class Simulation:
    """A scenario's run, at time zero. Advancing and observing alone give the result that `run` gives.

    Args:
        scenario: A `Scenario`, a file, a bundled scenario's name, or the file's keys as a dictionary.
        tracers: As for `run`. They see each packet, reading and event as the simulation advances.

    Raises:
        InputError: The scenario is wrong, or has `firmware`: only modelled nodes can be stepped.

    Example:
        >>> simulation = Simulation({"network": {"grid": {"columns": 3, "rows": 1}}, "duration_s": 600})
        >>> simulation.advance(300)
        >>> simulation.inject("die", node="2")
        >>> simulation.nodes()["alive"].tolist()
        [True, False, True]
        >>> simulation.finish().summary["network"]["dead"]
        1
    """

    def __init__(self, scenario: ScenarioSource, *, tracers: Iterable[object] = ()) -> None:
        self.scenario = scenario = load_scenario(scenario)
        """With the events that have been injected so far."""
        self._tables = TableWriter(scenario.tags.virtual)
        self._result: Run | None = None
        self._cpu_s, self._is_broken = 0.0, False
        with scenario.locating():
            if scenario.firmware:
                raise SettingError("firmware", "only modelled nodes can be stepped; remove it")
            self._setup = replace(prepare(scenario), tracers=(self._tables, *tracers))
            self._run = ModelRun(self._setup, None)
        self._mesh = self._run.mesh
        self.advance(0)

    @property
    def time_s(self) -> float:
        return self._mesh.env.now / SECOND_US

    @property
    def done(self) -> bool:
        """Whether the scenario's `duration_s` has been reached."""
        return self._mesh.env.now >= self._mesh.end_us

    @property
    def packets(self) -> Packets:
        """The totals of the nodes' own packets so far: `generated`, `delivered`, `in_flight` and `lost`."""
        return self._mesh.traffic.packets()

    def advance(self, to_s: float) -> None:
        """Run on to this time, or to the scenario's end if that comes first."""
        if not to_s >= self.time_s - 1 / SECOND_US:
            raise InputError(f"it is {self.time_s:g} s already, so {to_s:g} s is past; give a later time")
        if self._is_broken:
            raise InputError("this simulation failed or was interrupted within a step; start another")
        started_s, self._is_broken = time.process_time(), True
        with self.scenario.locating():
            self._run.advance(microseconds(min(to_s, self.scenario.duration_s)))
        self._cpu_s, self._is_broken = self._cpu_s + time.process_time() - started_s, False

    def nodes(self) -> pd.DataFrame:
        """The nodes now, by id.

        The columns are `alive`, `synced`, `parent`, `hops`, `rank`, `queue` (frames), `battery` (the share
        that is left), `radio_s` (how long the radio has been on), `x_m`, `y_m` and `z_m`.
        """
        mesh, ids = self._mesh, self._mesh.network.ids
        nodes, places_m = range(len(ids)), mesh.medium.positions_m
        places_m = np.full((len(ids), 3), np.nan) if places_m is None else places_m
        columns = {
            "alive": [mesh.alive(node) for node in nodes],
            "synced": [mesh.synced(node) for node in nodes],
            "parent": ["" if parent is None else ids[parent] for parent in mesh.stack.parents],
            "hops": pd.array([mesh.depth(node) for node in nodes], "Int64"),
            "rank": [mesh.rank(node) for node in nodes],
            "queue": [node.buffered for node in mesh.stack.tsch.nodes],
            "battery": mesh.batteries.shares(),
            "radio_s": mesh.radio_us().sum(axis=(1, 2)) / SECOND_US,
            **dict(zip(("x_m", "y_m", "z_m"), places_m.T, strict=True)),
        }
        return pd.DataFrame(columns, pd.Index(ids, name="node"))

    def inject(self, action: str, **fields: Any) -> None:
        """Let one of a scenario's events happen now, as in `inject("fade", node="2", peer="1", loss_db=30)`.

        Raises `InputError` for an event that a scenario could not have either. Nothing happens then.
        """
        self._check_running()
        if "at_s" in fields:
            raise InputError("an injected event happens now; advance to its time, and leave out at_s")
        values = {"at_s": self.time_s, "action": action, **fields}
        event = Document("inject", self.scenario.source.parent).with_values(values).validate(Event)
        self._run.inject(event)
        self.scenario = self.scenario.model_copy(update={"events": (*self.scenario.events, event)})

    @contextmanager
    def changing_schedule(self) -> Iterator[Any]:
        """Yields the TSCH `Schedule`. At the block's end all nodes take up its cells and lanes, for free."""
        self._check_running()
        stack = self._mesh.stack
        if stack.schedule.steered:
            raise InputError("the controller owns the planned schedule; set tsch.schedule to another")
        try:
            yield stack.schedule
        finally:
            for node in range(len(self._mesh.network)):
                stack.refresh(node)

    def finish(self) -> Run:
        """Run to the scenario's end, and return what `run` would: the summary and the tables, with `save`."""
        if self._result is None:
            self.advance(self.scenario.duration_s)
            setup = replace(self._setup, events=self.scenario.events)
            record = with_rare_surveys(self._run.finish(), setup, simulate_once)
            self._result = summarise(self.scenario, record, self._cpu_s - record.schedule_s, self._tables)
        return self._result

    def _check_running(self) -> None:
        if self.done:
            raise InputError(f"the run ended at {self.time_s:g} s; raise duration_s to act later")
