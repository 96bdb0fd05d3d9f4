"""Running a scenario against real or emulated nodes."""

import logging
import math
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from ...bridge import JOURNAL_NAME
from ...bridge.io.driver import BEGUN, ENDED, drive
from ...bridge.io.line import Line
from ...bridge.journal.file import DEPLOYED, SUBMITTING, Journal, read_journal
from ...bridge.journal.history import EMULATED, TAGS
from ...bridge.journal.nodes import NodeDirectory
from ...bridge.port import open_port
from ...bridge.session import Session
from ...bridge.session.segment import MAX_WAIT_S
from ...bridge.settings import IotlabSettings
from ...common.errors import InputError, SettingError, TagloomError
from ...control.settings import ROUTED_SURVEY_PERIOD_S
from ...scheduler import find_scheduler
from ..results import Run, check_destination, fresh_folder
from ..scenario import Scenario, ScenarioSource, load_scenario
from .folder import (
    CONSUMPTION_NAME,
    LINKS_NAME,
    REQUESTED,
    UNMETERED,
    LiveRun,
    RunRequest,
    cannot_go_on,
    place_tags,
    rebuild,
)

__all__ = ["live", "plan", "rebuild"]

log = logging.getLogger(__name__)

SETUP_S = 600.0
"""Booked beyond the run and its winding up, for flashing and attaching."""
PAUSE_PERIODS = 2

Watch = Callable[[Session], None]


def live(
    scenario: ScenarioSource,
    out: Path | str | None = None,
    *,
    port: str | None = None,
    survey_only: bool = False,
    watch: Watch = lambda session: None,
) -> Run:
    """Run the loop on nodes and write the result folder `out`. A killed run that is there goes on.

    Args:
        scenario: A `Scenario`, a file, a bundled scenario's name, or the file's keys as a dictionary.
        out: The result folder. By default a new one under `results/`.
        port: The root's serial port or a pyserial URL, in place of `live.port`.
        survey_only: Collect the links, and read no tags.
        watch: Is shown the session a few times a second.

    Returns:
        The run, which is saved already.

    Raises:
        InputError: The scenario, a file that it names, or an argument is wrong. Or `out` holds another run on
            hardware.
        TagloomError: The nodes or the testbed failed. The journal is kept.

    Example:
        >>> import threading
        >>> from tagloom.study.emulate import emulate
        >>> pair = {"duration_s": 120, "network": {"grid": {"columns": 2, "rows": 1}}}
        >>> stop = threading.Event()
        >>> root = threading.Thread(target=lambda: emulate(pair, "root", speed=1000, stop=stop))
        >>> root.start()
        >>> try:
        ...     surveyed = live(pair, "survey", port="root", survey_only=True)
        ... finally:
        ...     stop.set()
        ...     root.join()
        >>> surveyed.summary["basis"]
        'emulation'
    """
    scenario = _for_live(scenario, port, survey_only)
    folder = Path(out or fresh_folder(scenario.name))
    request, iotlab = RunRequest.of(scenario, survey_only), scenario.live.iotlab
    with scenario.locating():
        directory = _check(scenario, survey_only)
        _check_folder(folder, [scenario.source, *scenario.files])
        if iotlab:
            return _on_testbed(scenario, iotlab, request, folder, watch)
        with (
            closing(open_port(str(scenario.live.port), scenario.live.baud)) as line,
            _journal(folder, request) as (journal, request, _),
        ):
            _drive(LiveRun(scenario, request, journal, directory, bool(scenario.live.addresses)), line, watch)
            return rebuild(folder)


def plan(scenario: ScenarioSource, *, port: str | None = None, survey_only: bool = False) -> list[str]:
    """What `live` would do, after the same checks of files. Nothing is opened or contacted.

    Args:
        scenario: A `Scenario`, a file, a bundled scenario's name, or the file's keys as a dictionary.
        port: The root's serial port or a pyserial URL, in place of `live.port`.
        survey_only: Collect the links, and read no tags.

    Returns:
        The steps, as sentences.

    Raises:
        InputError: The scenario, a file that it names, or an argument is wrong.

    Example:
        >>> plan("firefly-desk", port="/dev/ttyUSB0")[0]
        'Open /dev/ttyUSB0 at ... baud, and use ...'
    """
    scenario = _for_live(scenario, port, survey_only)
    with scenario.locating():
        directory = _check(scenario, survey_only, images_needed=False)
    settings, tags = scenario.live, scenario.tags
    if settings.iotlab:
        lines = _testbed_plan(settings.iotlab, _minutes(scenario))
    else:
        known = (
            f"the {len(directory.names)} nodes of live.addresses"
            if directory and settings.addresses
            else None
        )
        lines = [
            f"Open {settings.port} at {settings.baud:,} baud, and use {known or 'the nodes found there'}."
        ]
    every_s = scenario.control.survey_period_s
    lines.append(
        f"For {scenario.duration_s:,.0f} s: send at {scenario.radio.tx_power_dbm:g} dBm, and survey channel "
        f"{scenario.carrier.channel} {f'every {every_s:,.0f} s' if every_s else 'first, and as needed'}."
    )
    if not survey_only:
        what = "check for each tag's carrier" if tags.virtual else "read each tag"
        lines.append(
            f"Schedule with {scenario.scheduler}, and from {tags.start_s:,.0f} s "
            f"{what} every {tags.period_s:g} s"
            + (f", in alternate blocks of {tags.pause_periods} periods." if tags.pause_periods else ".")
        )
    return lines


def _for_live(source: ScenarioSource, port: str | None, survey_only: bool) -> Scenario:
    """The scenario with what its place implies: a testbed has m3 boards and no tags."""
    scenario = load_scenario(source)
    changes: dict[str, Any] = {"live.port": port} if port else {}
    if iotlab := scenario.live.iotlab:
        changes |= {"radio.board": "m3", "tags.virtual": True}
        if iotlab.consumption and not survey_only:
            changes["tags.pause_periods"] = scenario.tags.pause_periods or PAUSE_PERIODS
        if port:  # a rehearsal against `emulate`
            changes["live.iotlab"] = None
    if survey_only and scenario.control.survey_period_s is None:
        changes["control.survey_period_s"] = ROUTED_SURVEY_PERIOD_S
    return load_scenario(scenario, changes)


def _check(scenario: Scenario, survey_only: bool, images_needed: bool = True) -> NodeDirectory | None:
    """Refuse what would fail later, and return the nodes expected behind a serial port."""
    if scenario.control.mode == "oracle":
        raise SettingError("control.mode", "nobody knows the true links of real nodes; use in-band")
    if not survey_only:
        find_scheduler(scenario.scheduler)
    if iotlab := scenario.live.iotlab:
        if not (find_spec("iotlabcli") and find_spec("elftools")):
            raise InputError("IoT-LAB needs its client; install it with pip install 'tagloom[iotlab]'")
        from ...bridge.iotlab.image import check_images

        check_images(iotlab, images_needed)
        if iotlab.nodes and not scenario.tags.file:
            place_tags(scenario, NodeDirectory(dict(enumerate(iotlab.nodes)), iotlab.nodes[0]))
        return None
    if not scenario.live.port:
        raise InputError(
            "say where the root is: give --port or live.port; `tagloom ports` lists this machine's"
        )
    directory = _expected(scenario)
    if directory:
        place_tags(scenario, directory)
    return directory


def _check_folder(folder: Path, inputs: list[Path]) -> None:
    check_destination(folder, "hardware", inputs)
    path = folder / LINKS_NAME
    if path.exists() and (path.resolve() in inputs or not (folder / JOURNAL_NAME).exists()):
        raise InputError(f"{path} would be overwritten; choose another folder")


def _expected(scenario: Scenario) -> NodeDirectory | None:
    addresses = {name: int(digits, 16) for name, digits in scenario.live.addresses.items()}
    network = scenario.build()[0] if scenario.network else None
    if addresses and (network is None or addresses.keys().isdisjoint(network.index)):
        # Boards with names of their own; a `network` is then only for rehearsals.
        return NodeDirectory({a: name for name, a in addresses.items()}, next(iter(addresses)))
    if network is None:
        return None
    if strangers := [name for name in addresses if name not in network.index]:
        raise SettingError(
            "live.addresses", f"{strangers[0]!r} is no node of the network; use its ids for all, or for none"
        )
    addresses = addresses or {name: i + 1 for i, name in enumerate(network.ids)}  # as emulated nodes have
    places = (
        () if network.positions_m is None else zip(network.ids, network.positions_m.tolist(), strict=True)
    )
    return NodeDirectory(
        {addresses[name]: name for name in network.ids if name in addresses},
        network.ids[network.roots[0]],
        {name: (x, y, z) for name, (x, y, z) in places if not np.isnan(x)},
        {name: "has no entry in live.addresses" for name in network.ids if name not in addresses},
        dict(network.roles),
    )


@contextmanager
def _journal(folder: Path, request: RunRequest) -> Iterator[tuple[Journal, RunRequest, bool]]:
    """The folder's journal, the request in it, and whether a session has begun.

    The journal is one to go on with, or a new one in place of any that can be made again.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with closing(Journal(folder / JOURNAL_NAME)) as journal:
        has = {entry.kind: entry.value for entry in read_journal(journal.path)}
        earlier = RunRequest(**has[REQUESTED]) if REQUESTED in has else None
        # A run that failed before any node took part would only fail again in the replay.
        if earlier and ENDED not in has and has.keys() & {TAGS, SUBMITTING, DEPLOYED}:
            if earlier.protocol != request.protocol:
                why = f"it speaks version {earlier.protocol} of the protocol, and this is {request.protocol}"
                raise cannot_go_on(folder, earlier, why)
            if request.continues(earlier):
                yield journal, earlier, BEGUN in has
                return
            if earlier.tagloom != request.tagloom and has.keys() & {TAGS, SUBMITTING}:
                raise cannot_go_on(folder, earlier, "its settings, defaults included, are not those of now")
        if EMULATED not in has and has.keys() & {TAGS, SUBMITTING}:
            what = "a finished run" if ENDED in has else "a run of another scenario"
            raise InputError(f"{folder} holds {what} on hardware, for `tagloom report`; give another --out")
        journal.clear()
        journal.append(REQUESTED, asdict(request))
        yield journal, request, False


def _drive(run: LiveRun, line: Line, watch: Watch) -> None:
    journal, session = run.recorder.journal, run.session
    folder = journal.path.parent
    if session.segments:
        log.info("going on with the run in %s from %s s", folder, f"{session.elapsed_s:,.0f}")
    else:
        log.info("writing %s; should this be killed, run it again with --out %s", journal.path, folder)
    try:
        drive(session, line, run.recorder, run.scenario.live.silence_s, watch)
    except BaseException:
        if session.segments:
            log.warning("the journal is kept: `tagloom report %s --rebuild` gives the results so far", folder)
        raise
    journal.append(ENDED, True)


def _minutes(scenario: Scenario) -> int:
    return math.ceil((scenario.duration_s + SETUP_S + 2 * MAX_WAIT_S) / 60)


def _on_testbed(
    scenario: Scenario, settings: IotlabSettings, request: RunRequest, folder: Path, watch: Watch
) -> Run:
    from ...bridge.iotlab.testbed import open_experiment

    with _journal(folder, request) as (journal, request, begun):
        # Replayed first: a run that cannot go on must not cost the booking, which an error would end.
        run = LiveRun(scenario, request, journal) if begun else None
        with open_experiment(settings, journal, _minutes(scenario)) as experiment:
            _drive(run or LiveRun(scenario, request, journal, experiment.directory), experiment.line, watch)
        if settings.consumption:
            try:
                experiment.download_consumption(folder / CONSUMPTION_NAME)
            except TagloomError as error:
                remedy = f"copy them from ~/.iot-lab/{experiment.number}/consumption on the front end"
                journal.append(UNMETERED, f"No energy was measured, since {error}; {remedy}.")
        return rebuild(folder)


def _testbed_plan(settings: IotlabSettings, minutes: int) -> list[str]:
    nodes = f"{settings.count} m3 nodes" if settings.count else "the m3 nodes"
    nodes += f" among {', '.join(settings.nodes)}" if settings.nodes else ""
    nodes += f" within {settings.region.model_dump(exclude_none=True)}" if settings.region else ""
    if settings.experiment:
        lines = [
            f"Attach to {nodes} of experiment {settings.experiment} at {settings.site}, and leave it running."
        ]
    else:
        spares = f" and {settings.spares} spares" if settings.count else ""
        lines = [f"Book {nodes}{spares} at {settings.site} for {minutes} minutes, and stop as soon as done."]
    if settings.node_image:
        root = settings.root or "a central node"
        lines.append(f"Flash {settings.root_image} to {root}, and {settings.node_image} to the others.")
    elif not settings.experiment:
        lines.append("Flashing needs live.iotlab.node_image and root_image, which are not set yet.")
    path = "the mesh" if settings.path == "mesh" else "each node's serial port"
    lines.append(f"Reach the serial aggregator by ssh; commands use {path}.")
    if settings.consumption:
        lines.append("Add the profile tagloom_power to the account, and download each node's consumption.")
    return lines
