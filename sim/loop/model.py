"""The model as a back end: one whole run on modelled nodes, with the control loop if there are tags."""

from dataclasses import replace

from ...common.errors import InputError, SettingError
from ...control.record import Record
from ...wire.control import FRAME_READINGS
from ..account.radio_period import RadioPeriod
from ..backend import FrameWriter, collecting_seldom
from ..losses.limits import check_tags
from ..pcap import Capture
from ..schedules import find_schedule
from ..settings import Event
from ..setup import Setup
from .driver import ModelDriver
from .foresight import Foresight
from .oracle_driver import OracleDriver, OracleWorld
from .receive_cells import trace_receive_cells
from .world import World, build_mesh

_MODES = {"in-band": (World, ModelDriver), "oracle": (OracleWorld, OracleDriver)}


class ModelRun:
    """Building it checks the setup. The controller and its scheduler wait for the first `advance`."""

    @collecting_seldom()
    def __init__(self, setup: Setup, capture: FrameWriter | None) -> None:
        self._capture = capture and Capture(capture, setup)
        if self._capture:
            setup = replace(setup, tracers=(*setup.tracers, self._capture))
        world_class, self._driver_class = _MODES[setup.control.mode]
        self._world = world_class(setup) if setup.has_tags else None
        if not setup.has_tags and find_schedule(setup.tsch.schedule).steered:
            raise SettingError(
                "tsch.schedule", "`planned` follows the reading of tags; add tags, or name another"
            )
        self._driver: ModelDriver | None = None
        self.mesh = self._world.mesh if self._world else build_mesh(setup)
        RadioPeriod(self.mesh.trace, self.mesh.radio_us, setup.battery_nodes, setup.last_period_s)
        trace_receive_cells(self.mesh)
        if self._world:
            for warning in check_tags(setup, self._world.layout):
                self.mesh.warn(warning)
        self.foresight = Foresight(self._world) if self._world and self._world.layout.planned else None
        if self.foresight:
            for warning in self.foresight.warnings():
                self.mesh.warn(warning)
        elif self._world:
            period_s = setup.reading.period_s
            self.mesh.check_load(len(setup.tags) / FRAME_READINGS / period_s, period_s, "tags.period_s")

    @property
    def warnings(self) -> list[str]:
        return list(self.mesh.warnings)

    @collecting_seldom()
    def advance(self, until_us: int) -> None:
        if self._world and self._driver is None:
            self._driver = self._driver_class(self._world)
        if until_us > self.mesh.env.now:
            self.mesh.env.run(until=until_us)

    def inject(self, event: Event) -> None:
        """Let an event happen now. Raises `InputError` if it cannot."""
        if self._driver:
            self._driver.fast_forward.disturb()
        if event.tag is None:
            self.mesh.inject(event)
        elif self._world:
            self._world.inject_tag_event(event)
        else:
            raise InputError("this network reads no tags; give the scenario at least one")

    def finish(self) -> Record:
        if self._capture:
            self._capture.flush()
        self.mesh.stack.packet_log.finish()
        if self._driver is None:
            return self.mesh.record()
        world = self._driver.world
        figures = {
            "read_attempts": world.cells.attempts,
            "carriers_emitted": world.cells.carriers,
            "spoiled_by_other_version": world.cells.spoiled_by_other_version,
        }
        return self._driver.with_readings(self.mesh.record(), figures)
