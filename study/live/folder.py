"""A live run's folder: its journal, the session that writes it, and the results that follow from it."""

import time
from dataclasses import asdict, dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from ...bridge import JOURNAL_NAME
from ...bridge.io.driver import BEGUN, DivergedError, Recorder, replay
from ...bridge.journal import account
from ...bridge.journal.consumption import estimate_energy
from ...bridge.journal.file import Journal, damaged, read_journal
from ...bridge.journal.history import SCHEDULE, TAGS, History
from ...bridge.journal.nodes import NodeDirectory
from ...bridge.session import Session, SessionConfig
from ...bridge.session.framing import LineFraming, SlipFraming
from ...common.errors import InputError, SettingError, TagloomError
from ...control.config import Config, Deployment
from ...network.link_table import write_link_table
from ...network.model import Links, Network, Tags
from ...network.settings import build_tags
from ...scheduler import Problem, Result, solve
from ...sim.setup import Setup
from ...wire.control import PROTOCOL
from ...wire.oml import read_oml
from ..lifetime import SLEEPING_SCHEDULE, Supply
from ..results import Run
from ..results.summary import summarise
from ..results.table_writer import TableWriter
from ..run import prepare
from ..scenario import Scenario, load_scenario
from .premises import PREMISES, on_premises, plain_premises
from .tsch import tsch_as_run

REQUESTED, UNMETERED = "ordered", "unmetered"
LINKS_NAME, CONSUMPTION_NAME = "links.csv", "consumption"


@dataclass(frozen=True)
class RunRequest:
    """What the user asked for: the journal's first entry."""

    tagloom: str
    name: str
    survey_only: bool
    scenario: dict[str, Any]
    protocol: int = 1
    """That of the nodes. Journals of protocol 1 do not name it."""

    @classmethod
    def of(cls, scenario: Scenario, survey_only: bool) -> "RunRequest":
        return cls(version("tagloom"), scenario.name, survey_only, scenario.model_dump(mode="json"), PROTOCOL)

    def continues(self, earlier: "RunRequest") -> bool:
        """A board may come back on another port, and the host's patience changes nothing on the nodes."""
        own, other = (
            (
                request.survey_only,
                request.scenario | {"live": request.scenario["live"] | {"port": 0, "silence_s": 0}},
            )
            for request in (self, earlier)
        )
        return own == other

    def for_results(self) -> Scenario:
        """As much of the scenario as results need. It names no file, and no setting of the controller."""
        kept = {key: self.scenario[key] for key in ("seed", "duration_s", "radio", "carrier", "battery")}
        kept["tags"] = {key: self.scenario["tags"][key] for key in ("period_s", "pause_periods")}
        if self.scenario["tsch"]["schedule"] == SLEEPING_SCHEDULE:  # for nodes that report no sleep mode
            kept["tsch"] = {"schedule": SLEEPING_SCHEDULE}
        scenario = load_scenario(kept | {"live": {"port": "the journal"}})
        return scenario.model_copy(update={"scheduler": self.scenario["scheduler"]})


class LiveRun:
    """A session for a scenario, brought to where the journal ends."""

    def __init__(
        self,
        scenario: Scenario,
        request: RunRequest,
        journal: Journal,
        directory: NodeDirectory | None = None,
        sure: bool = True,
    ) -> None:
        """`directory` lists the nodes or, unless `sure`, those of an emulation of the scenario."""
        self.scenario, self.request, self.recorder = scenario, request, Recorder(journal)
        live = scenario.live
        begun = self.recorder.take(BEGUN, lambda: {"lineup": directory and directory.to_dict(), "sure": sure})
        directory = begun["lineup"] and NodeDirectory.from_dict(begun["lineup"])
        wired = bool(live.iotlab and live.iotlab.path == "serial")
        sections = scenario.tags, scenario.control, scenario.carrier, scenario.scheduling, scenario.radio
        config = Config(*sections, survey_only=request.survey_only, wired=wired)
        roll_call_s, stated = None if begun["sure"] else live.roll_call_s, partial(deployment, scenario)
        settings = SessionConfig(config, scenario.duration_s, directory, roll_call_s, stated)
        framing = LineFraming(directory, wired) if directory and live.iotlab else SlipFraming()
        self.session = Session(settings, framing, self._place_tags, self._solve, self.recorder.note)
        try:
            replay(self.session, self.recorder)
        except DivergedError as error:
            why = f"this tagloom does not act as its journal says ({error})"
            raise cannot_go_on(journal.path.parent, request, why) from None

    def _place_tags(self, directory: NodeDirectory) -> dict[str, str]:
        stated = None if self.request.survey_only else _with_premises(self.scenario, directory)
        if stated and (premises := stated.deployment.premises):
            self.recorder.take(PREMISES, lambda: plain_premises(premises))
        return self.recorder.take(
            TAGS, lambda: {} if self.request.survey_only else place_tags(self.scenario, directory)
        )

    def _solve(self, problem: Problem, previous: Result | None) -> Result:
        def decide() -> dict[str, Any]:
            started_s = time.process_time()
            result = solve(problem, self.scenario.scheduler, self.scenario.seed, previous)
            if result.under_margin and not self.scenario.live.allow_under_margin:
                raise SettingError(
                    "scheduler",
                    f"{result.under_margin} of {result.scheduler}'s reads miss the interference margin; "
                    "use gnn, or set live.allow_under_margin",
                )
            return {"cpu_s": time.process_time() - started_s, "schedule": result.to_dict()}

        return Result.from_dict(self.recorder.take(SCHEDULE, decide)["schedule"])


def cannot_go_on(folder: Path, request: RunRequest, why: str) -> InputError:
    """`request` is the one in the folder's journal."""
    testbed = (
        ". Its experiment was left as it is: attach with live.iotlab.experiment, or end it with "
        "`iotlab-experiment stop`"
    )
    return InputError(
        f"the run in {folder} cannot go on, since {why}. Its journal is kept: `tagloom report {folder} "
        f"--rebuild` gives its results so far. Go on with tagloom {request.tagloom}, which began it, or give "
        f"another --out for a new run that takes over the nodes"
        + ("" if request.protocol == PROTOCOL else " once they are flashed with this release's images")
        + (testbed if request.scenario["live"]["iotlab"] else "")
    )


def place_tags(scenario: Scenario, directory: NodeDirectory) -> dict[str, str]:
    """Each tag's host. A table may name hosts that were left out, whose tags then count as unreachable."""
    if stated := _with_premises(scenario, directory):
        return stated.hosts
    present = tuple(directory.names.values())
    deployment(scenario, directory)  # a wrong id must not wait until the run is over
    hosts = _unlinked(scenario, directory, (*present, *directory.left_out) if scenario.tags.file else present)
    tags = build_tags(scenario.tags, hosts, scenario.seed)
    return {tag: hosts.ids[host] for tag, host in zip(tags.ids, tags.hosts, strict=True)}


def deployment(scenario: Scenario, directory: NodeDirectory) -> Deployment:
    """What a simulation of these nodes would tell its controller."""
    if stated := _with_premises(scenario, directory):
        return stated.deployment
    network = _unlinked(scenario, directory, tuple(directory.names.values()))
    no_tags, stored_mwh = Tags((), np.zeros(0, np.int32)), Supply.of(network, scenario).stored_mwh.tolist()
    setup = Setup(network, no_tags, tsch=scenario.tsch, traffic=scenario.traffic, battery_mwh=stored_mwh)
    return setup.deployment


def _with_premises(scenario: Scenario, directory: NodeDirectory) -> Setup | None:
    """The scenario's own setup, if the nodes are its network's, and their roles or the tags' places count."""
    if scenario.network is None or scenario.live.iotlab:
        return None
    setup = prepare(scenario)
    is_theirs = set(directory.names.values()) <= set(setup.network.ids)
    return setup if is_theirs and setup.deployment.premises else None


def _unlinked(scenario: Scenario, directory: NodeDirectory, ids: tuple[str, ...]) -> Network:
    none = np.zeros(0, np.int32)
    links = Links(none, none, np.zeros(0, np.int8), np.zeros(0), np.zeros(0))
    roots = (ids.index(directory.root),) if directory.root in ids else ()
    return Network(ids, links, directory.positions(ids), radio=scenario.radio, roots=roots)


def rebuild(folder: Path | str) -> Run:
    """Write a live run's results from its journal, however the run ended. Nothing is contacted.

    A run gets its own results this way too.

    Args:
        folder: A live run's folder, with its `journal.jsonl`.

    Returns:
        The run, which is saved in `folder` already.

    Raises:
        InputError: The journal is missing or damaged.
        TagloomError: The run ended before any node took part.

    Example:
        With an emulated live run in the folder `rehearsal`:

        >>> rebuild("rehearsal").summary["basis"]
        'emulation'
    """
    folder = Path(folder)
    request, history, premises, unmetered = _read(folder / JOURNAL_NAME)
    if request is None or (directory := history.directory) is None or not history.segments:
        raise TagloomError(f"the run in {folder} ended before any node took part, so it has no results")
    tsch = tsch_as_run(request.scenario["tsch"], history.segments[-1])
    request = replace(request, scenario=request.scenario | {"tsch": tsch})
    scenario = request.for_results()
    config = Config(carrier=scenario.carrier, radio=scenario.radio)
    record = account.record(history, directory, config, scenario.duration_s)
    if premises:
        record = on_premises(record, premises)
    live = record.details["live"] | {"survey_only": request.survey_only}
    record = replace(record, details=record.details | {"live": live})
    paths = {path.stem.replace("_", "-"): path for path in (folder / CONSUMPTION_NAME).glob("m3_*.oml")}
    missing = tuple(name for name in directory.names.values() if name not in paths)
    if paths:
        samples = ((name, read_oml(paths[name])) for name in directory.names.values() if name in paths)
        measured = estimate_energy(samples, account.blocks(history))
        energy = {"measured": asdict(replace(measured, left_out=measured.left_out + missing))}
        record = replace(record, details=record.details | {"energy": energy})
    if missing:  # or they have been copied by hand since
        record = replace(record, warnings=(*record.warnings, *unmetered))
    tables = TableWriter(record.readings.virtual)
    for reading in account.reading_rows(history):
        tables.on_reading(reading)
    for event in account.event_rows(history, directory):
        tables.on_event(event)
    run = replace(summarise(scenario, record, tables=tables), name=request.name, scenario=request.scenario)
    with run.saving(folder) as staging:
        write_link_table(staging / LINKS_NAME, account.link_rows(history, directory))
    return run


def _read(path: Path) -> tuple[RunRequest | None, History, dict[str, Any], list[str]]:
    """The request, what came of it, the premises, and any warning that no consumption files arrived."""
    if not path.is_file():
        raise InputError(f"there is no {path}; give the folder of a live run")
    request, history, premises, unmetered = None, History(), {}, []
    for number, entry in enumerate(read_journal(path), 2):
        try:
            if entry.kind == REQUESTED:
                request = RunRequest(**entry.value)
            elif entry.kind == PREMISES:
                premises = dict(entry.value)
            elif entry.kind == UNMETERED:
                unmetered.append(str(entry.value))
            else:
                history.add(entry.kind, entry.value)
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
            raise damaged(path, number) from None
    return request, history, premises, unmetered
