"""A journal outlives the controller that wrote it."""

import gzip
import json
import shutil
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest

from tagloom.bridge.journal.file import Journal
from tagloom.common.errors import InputError
from tagloom.control.controller import Controller
from tagloom.control.controller.topology import Topology
from tagloom.scheduler import solve
from tagloom.study.live import live, rebuild

from .test_live import SMALL, KilledError, kill_after, serving

STORED = Path(__file__).with_name("journal-1")
"""Made by `emulate` and `live` in format 1. Never make it again: a later format adds a folder."""


def contents(folder):
    """Each file's bytes, less the one figure that a rebuild measures anew."""
    files = _files(folder)
    return files | {"timing.json": json.loads(files["timing.json"]) | {"baselines_s": None}}


def _files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def doubt_every_link(topology, findings, update=Topology.update):
    def weaker(found):
        return found._replace(rssi_dbm={src: dbm - 3 for src, dbm in found.rssi_dbm.items()})

    update(topology, {dst: weaker(found) for dst, found in findings.items()})


@pytest.fixture(
    params=[
        {"control.controller.surveyor.LAP_SLOTS": 300, "control.controller.ROLL_CALLS": 5},
        {"control.controller.heartbeat.LEADS_S": (3.0, 2.0), "control.config.SPREAD_S_PER_TAG": 1},
        {
            "control.controller.store.LATE_PERIODS": 1,
            "bridge.journal.account.LATE_PERIODS": 1,
            "bridge.session.segment.NOTE_EVERY_S": 5,
        },
        {"bridge.session.SOUNDING_CLOCKS": 30},
        {"control.controller.Controller.poll": lambda *_: []},
        {"control.controller.topology.Topology.update": doubt_every_link},
    ],
    ids=["timing", "plan", "lateness", "start", "mute", "links"],
)
def another_release(request, monkeypatch):
    for name, value in request.param.items():
        monkeypatch.setattr(f"tagloom.{name}", value)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A killed run and the same run taken to its end, each with results, and the latter's last session."""
    folder, seen = tmp_path_factory.mktemp("runs"), []
    with serving(folder / "root"):
        with pytest.raises(KilledError):
            live(SMALL, folder / "whole", port=str(folder / "root"), watch=kill_after(295))
        rebuild(shutil.copytree(folder / "whole", folder / "killed"))
        run = live(SMALL, folder / "whole", port=str(folder / "root"), watch=seen.append)
    return folder, run, seen[-1]


def test_the_facts_are_all_that_the_controller_knew(runs):
    _, run, session = runs
    segment = session.segments[-1]
    controller, summary = segment.controller, run.summary
    assert run.schedule == controller.schedule
    assert summary["schedule"]["tagalong_carriers"] == solve(controller.problem, "tagalong").carriers
    assert (
        run.tags["readings_delivered"].tolist()
        == controller.readings(segment.end).delivered.tolist()
        == [6] * 8
    )
    assert summary["control"] == controller.details()


@pytest.mark.parametrize("name", ["killed", "whole"])
def test_another_controller_rebuilds_the_same_folder(runs, another_release, tmp_path, name):
    shutil.copy(runs[0] / name / "journal.jsonl", tmp_path)
    rebuild(tmp_path)
    assert contents(tmp_path) == contents(runs[0] / name)


def test_another_controller_does_not_go_on_and_changes_nothing(runs, another_release, tmp_path):
    out = shutil.copytree(runs[0] / "killed", tmp_path / "out")
    with serving(tmp_path / "root") as root, pytest.raises(InputError, match=r"cannot go on.*tagloom report"):
        live(SMALL, out, port=str(tmp_path / "root"))
    assert root.world.mesh.asn == 0
    assert contents(out) == contents(runs[0] / "killed")


def test_a_release_with_other_defaults_leaves_the_journal_alone(runs, monkeypatch, tmp_path):
    out = shutil.copytree(runs[0] / "killed", tmp_path / "out")
    monkeypatch.setattr("tagloom.study.live.folder.version", lambda _: "99")
    with pytest.raises(InputError, match="cannot go on"):
        live(SMALL | {"control": {"tries": 7}}, out, port="loop://")
    assert contents(out) == contents(runs[0] / "killed")


@pytest.mark.parametrize("kind", ["readings", "schedule", "adopted"])
def test_a_kill_within_a_step_loses_nothing(runs, monkeypatch, tmp_path, kind):
    """The journal has the bytes, and not yet what followed from them."""
    append, port = Journal.append, tmp_path / "root"

    def die(journal, entry, *arguments, **options):
        if entry == kind:
            raise KilledError
        append(journal, entry, *arguments, **options)

    with serving(port):
        with monkeypatch.context() as patch:
            patch.setattr(Journal, "append", die)
            with pytest.raises(KilledError):
                live(SMALL, tmp_path / "out", port=str(port))
        assert rebuild(tmp_path / "out").summary["control"]["surveys"] == 1
        summary = live(SMALL, tmp_path / "out", port=str(port)).summary
    assert (summary["tags"]["readings_delivered"], summary["warnings"]) == (
        8 * 6,
        runs[1].summary["warnings"],
    )


def test_a_fact_that_makes_no_sense_is_named(tmp_path):
    with closing(Journal(tmp_path / "journal.jsonl")) as journal:
        journal.append("leg", {"first": 0})
    with pytest.raises(InputError, match="line 2 is damaged"):
        rebuild(tmp_path)


def within(expected, found):
    """`found`, less the figures that later releases have added."""
    if isinstance(expected, dict) and expected:
        return {key: within(value, found[key]) for key, value in expected.items()}
    return pytest.approx(found, rel=1e-6) if isinstance(found, float) else found


def test_a_killed_run_of_the_released_protocol_is_refused_and_kept(tmp_path):
    lines = gzip.decompress((STORED / "journal.jsonl.gz").read_bytes()).splitlines(keepends=True)
    (tmp_path / "journal.jsonl").write_bytes(killed := b"".join(lines[: len(lines) * 3 // 4]))
    with pytest.raises(InputError, match=r"cannot go on, since it speaks version 1 .* flashed"):
        live(SMALL, tmp_path, port="loop://")
    assert (tmp_path / "journal.jsonl").read_bytes() == killed
    assert not rebuild(tmp_path).summary["live"]["complete"]


def test_the_stored_journal_of_format_1_opens_whole(monkeypatch, tmp_path):
    (tmp_path / "journal.jsonl").write_bytes(gzip.decompress((STORED / "journal.jsonl.gz").read_bytes()))
    monkeypatch.delattr(Controller, "__init__")
    monkeypatch.delattr(Topology, "update")
    summary = rebuild(tmp_path).summary
    for name in ("summary.json", "schedule.json"):
        expected = json.loads((STORED / name).read_text())
        expected.pop("lifetime", None)  # worked out anew, for the mode 0 in which those nodes really slept
        if "network" in expected:
            expected["network"]["joined"] -= 1  # node 6 died, and only those joined at the end count
        assert expected == within(expected, json.loads((tmp_path / name).read_text()))
    for name in ("readings.csv", "links.csv", "nodes.csv", "tags.csv"):
        expected = pd.read_csv(STORED / name).drop(columns=["sleep_mw", "lifetime_days"], errors="ignore")
        found = pd.read_csv(tmp_path / name)[expected.columns]
        if name == "readings.csv":  # which then had no rows for readings that never arrived
            assert len(found) == summary["tags"]["reads_due"]
            assert (found["outcome"] == "unreachable").sum() == summary["tags"]["lost"]["unreachable"]
            assert (found["outcome"] == "read_failed").sum() == summary["tags"]["lost"]["read_failed"] == 28
            expected = expected.replace({"outcome": {"failed": "read_failed"}})
            found = found.dropna(subset="arrived_s").reset_index(drop=True)
        pd.testing.assert_frame_equal(found, expected, check_dtype=name != "readings.csv")
    assert set(pd.read_csv(tmp_path / "nodes.csv")["sleep_mode"]) == {0}
    events = pd.read_csv(tmp_path / "events.csv")
    assert events["time_s"].is_monotonic_increasing
    assert events.query("event == 'presumed-down'")["node"].tolist() == [6]
    assert (events["event"] == "survey").sum() == summary["control"]["surveys"]
    assert "the controller took node 6 for down" in (tmp_path / "report.html").read_text()
