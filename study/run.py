"""Running a scenario in simulation."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ..common.errors import InputError
from ..common.files import replacing
from ..common.workers import Progress
from ..sim.perfetto import OPENING, PerfettoWriter
from ..sim.run import Setup, simulate
from ..wire.pcap import PcapWriter
from .lifetime import Supply
from .results import Run
from .results.summary import summarise
from .results.table_writer import TableWriter
from .scenario import Scenario, ScenarioSource, load_scenario


def run(
    scenario: ScenarioSource,
    *,
    pcap: Path | str | None = None,
    progress: Progress | None = None,
    tracers: Iterable[object] = (),
    trace: Path | str | None = None,
    trace_window_s: tuple[float, float] | None = None,
) -> Run:
    """Simulate a scenario.

    Args:
        scenario: A `Scenario`, a file, a bundled scenario's name, or the file's keys as a dictionary.
        pcap: A `.pcap` file for every frame. Nothing but this and `trace` is written.
        progress: Is told `(done, total)`, in simulated seconds.
        tracers: Objects with a method `on_POINT` for each trace point that they subscribe to, such as
            `on_packet`, `on_reading`, `on_event` or `on_frame`.
        trace: A `.json` file for a window of the run, slot by slot, which Perfetto opens.
        trace_window_s: The window's start and end. By default it is the last whole period.

    Returns:
        The `summary`, the `schedule` and the tables, with `save`.

    Raises:
        InputError: The scenario, a file that it names, or an argument is wrong.
        TagloomError: A scheduler, a plug-in or a firmware image failed.

    Example:
        >>> small = {"network": {"grid": {"columns": 2, "rows": 2}}, "tags": {"per_node": 1}}
        >>> run(small).summary["tags"]["count"]
        4
    """
    scenario = load_scenario(scenario)
    with scenario.locating():
        tables = TableWriter(scenario.tags.virtual)
        setup = replace(prepare(scenario), tracers=(tables, *tracers))
        tell = progress and (lambda simulated_s: progress(simulated_s, setup.duration_s))
        started_s = _cpu_s()
        with _trace_file(trace, trace_window_s, setup) as traced, _capture_file(pcap) as writer:
            record = simulate(traced, tell, writer and writer.write)
        return summarise(scenario, record, _cpu_s() - started_s - record.schedule_s, tables)


def prepare(scenario: Scenario) -> Setup:
    """Read the scenario's files and build what a simulation starts from."""
    network, tags = scenario.build()
    supply = Supply.of(network, scenario)
    resting_mw = supply.sleep_mw + supply.self_discharge_mw
    return Setup(
        network=replace(network, sleep_mw=supply.sleep_mw),
        tags=tags,
        seed=scenario.seed,
        duration_s=scenario.duration_s,
        scheduler=scenario.scheduler,
        carrier=scenario.carrier,
        scheduling=scenario.scheduling,
        tsch=scenario.tsch,
        rpl=scenario.rpl,
        traffic=scenario.traffic,
        reading=scenario.tags,
        control=scenario.control,
        events=scenario.events,
        interference=scenario.interference,
        mobility=scenario.mobility,
        floor_m=scenario.floor.size_m,
        firmware=scenario.firmware,
        battery_mwh=supply.stored_mwh.tolist(),
        resting_mw=resting_mw.tolist() if scenario.battery.runs_down else None,
    )


def _cpu_s() -> float:
    """With that of finished child processes, in which firmware motes run."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


@contextmanager
def _capture_file(path: Path | str | None) -> Iterator[PcapWriter | None]:
    if path is None:
        yield None
        return
    path = Path(path)
    if path.is_dir() or (path.exists() and path.suffix != ".pcap"):
        raise InputError(f"{path} exists and is not a capture; name a .pcap file")
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial, partial.open("wb") as file:
        yield PcapWriter(file)


@contextmanager
def _trace_file(
    path: Path | str | None, window_s: tuple[float, float] | None, setup: Setup
) -> Iterator[Setup]:
    """Yield `setup` with a tracer that writes the file, if one is wanted."""
    if path is None:
        if window_s:
            raise InputError("a trace's window was given, but no file for the trace; name one")
        yield setup
        return
    path, window_s = Path(path), window_s or setup.last_period_s
    if setup.firmware:
        raise InputError("motes cannot be traced slot by slot; write a capture of their frames instead")
    if window_s[0] >= setup.duration_s:
        raise InputError(
            f"the trace starts at {window_s[0]:g} s, but the run ends at {setup.duration_s:g} s; lower it"
        )
    if path.exists() and not _is_trace(path):
        raise InputError(f"{path} exists and is not a trace; name another file")
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as partial, partial.open("w", encoding="utf-8") as file:
        writer = PerfettoWriter(file, setup, window_s)
        yield replace(setup, tracers=(*setup.tracers, writer))
        writer.finish()


def _is_trace(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(OPENING)) in (b"", OPENING.encode())
