import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest

from tagloom.cli.live_view import describe
from tagloom.common.errors import InputError, TagloomError
from tagloom.network import read_network
from tagloom.study.emulate import emulated
from tagloom.study.live import live, plan, rebuild
from tagloom.study.results import open_run
from tagloom.study.run import run as simulate
from tagloom.study.scenario import load_scenario
from tagloom.study.twin import twin, twin_scenario

from ...bridge.lockstep import lockstep
from ...bridge.released import RELEASED_CLOCK
from ...bridge.session.test_framing import packet

OFFICE = ["--set", "duration_s=720", "--set", "tags.start_s=420", "--set", "scheduler=greedy"]
SMALL = {
    "duration_s": 360,
    "network": {"grid": {"columns": 2, "rows": 2}},
    "tags": {"per_node": 2, "start_s": 240, "period_s": 20},
    "scheduler": "greedy",
}


class KilledError(Exception):
    pass


@contextmanager
def serving(port, scenario=SMALL, wrap=lambda root: root):
    """Emulate, and yield the network. `watch` sees every step."""
    with (
        emulated(load_scenario(scenario)) as root,
        lockstep(port, wrap(root)),
        patch("tagloom.bridge.io.driver.WATCH_EVERY_S", 0),
    ):
        yield root


def kill_after(elapsed_s):
    def watch(session):
        if session.elapsed_s >= elapsed_s:
            raise KilledError

    return watch


@pytest.fixture
def port(tmp_path):
    return tmp_path / "root"


@pytest.fixture(scope="module", params=["model", "firmware"])
def office(request, tmp_path_factory):
    """The folder and the output of the two commands, as a user would run them."""
    folder, command = tmp_path_factory.mktemp("office"), Path(sys.executable).with_name("tagloom")
    emulate = [command, "emulate", "office", "--port", "root", "--speed", "1e6"]
    arguments = ["live", "office", "--port", "root", "--out", "out", *OFFICE]
    if request.param == "firmware":
        if not (images := [os.environ.get(f"TAGLOOM_COOJA_{role}") for role in ("NODE", "ROOT")])[0]:
            pytest.skip("set TAGLOOM_COOJA_NODE and TAGLOOM_COOJA_ROOT to images for the cooja target")
        emulate += ["--set", f"firmware.node={images[0]}", "--set", f"firmware.root={images[1]}"]
    with subprocess.Popen(emulate, cwd=folder, stdout=subprocess.PIPE, text=True) as emulator:
        try:
            assert emulator.stdout.readline() == "root\n"
            done = subprocess.run(
                [command, *arguments], cwd=folder, capture_output=True, text=True, timeout=900
            )
        finally:
            emulator.terminate()
    assert done.returncode == 0, done.stderr
    assert (emulator.returncode, (folder / "root").is_symlink()) == (0, False)
    return folder / "out", done


def test_live_completes_against_emulate(office):
    folder, done = office
    summary = open_run(folder).summary
    assert (summary["basis"], summary["network"]["joined"], summary["warnings"]) == ("emulation", 23, [])
    assert summary["tags"]["readings_delivered"] == summary["tags"]["reads_due"] == 46 * 5
    assert len(pd.read_csv(folder / "readings.csv")) == 46 * 5
    assert "Readings delivered: 100%" in done.stdout
    assert "Nodes:" in done.stderr


def test_the_links_learned_are_the_scenarios_but_for_those_near_the_threshold(office):
    network, _ = load_scenario("office").build()

    def pairs(threshold_dbm):
        strong = network.strong_links(24, threshold_dbm)
        return {frozenset((network.ids[a], network.ids[b])) for a, b in zip(*strong.nonzero(), strict=True)}

    learned = set(map(frozenset, open_run(office[0]).neighbours.itertuples(index=False)))
    assert len(pairs(-73)) > 30
    assert pairs(-73) <= learned <= pairs(-77)


def test_the_journal_alone_gives_the_same_folder_again(office, tmp_path):
    shutil.copy(office[0] / "journal.jsonl", tmp_path)
    rebuild(tmp_path)
    for path in office[0].iterdir():
        # A rebuild makes the baselines' schedules again, and measures that anew.
        again, first = (
            re.sub(rb'"baselines_s": .*', b"", p.read_bytes()) for p in (tmp_path / path.name, path)
        )
        assert again == first, path.name


def test_the_twin_agrees_with_the_run(office, tmp_path):
    twins = twin(shutil.copytree(office[0], tmp_path / "out"))
    difference = twins.table.set_index("figure")["difference_percent"].abs()
    assert twins.twin.summary["basis"] == "simulation"
    assert twins.twin.tags[["tag", "host"]].equals(twins.live.tags[["tag", "host"]])
    assert difference["Nodes joined"] == difference["Reads due"] == 0
    assert difference["Readings delivered"] < 5
    assert difference["Energy per read, µJ"] < 15
    assert twins.report.is_file()


def test_a_survey_is_a_trace_with_transmit_powers(port, tmp_path):
    fade = {"at_s": 400, "action": "fade", "node": "1", "peer": "2", "loss_db": 12}
    late = [
        {"at_s": at_s, "action": "fade", "node": "1", "peer": "3", "loss_db": db}
        for at_s, db in ((0, 90), (400, 0))
    ]
    scenario = SMALL | {"duration_s": 800, "control": {"survey_period_s": 300}, "radio": {"tx_power_dbm": 3}}
    with serving(port, scenario | {"events": [fade, *late]}) as root:
        run = live(scenario, tmp_path / "out", port=str(port), survey_only=True)
    assert run.summary["tags"]["count"] == root.world.cells.carriers == 0
    assert run.summary["lifetime"]["first_days"] is run.summary["energy"]["total_mw"] is None
    rows = pd.read_csv(tmp_path / "out" / "links.csv", dtype={"src": str, "dst": str})
    assert set(rows["tx_power_dbm"].dropna()) == {3}
    link = rows.query("src == '2' and dst == '1'")["rssi_dbm"].dropna().tolist()
    assert (link[0], link[-1]) == (-57, -69)
    replayed = read_network(tmp_path / "out" / "links.csv")  # at the default of 0 dBm
    assert replayed.power_mw(24)[replayed.index["3"], replayed.index["1"]] == 0  # until it is first heard
    assert rows.query("src == '3' and dst == '1'")["rssi_dbm"].iloc[-1] == -57
    assert np.isclose(replayed.trace.links.rssi_dbm, -72).sum() >= 2


def test_a_killed_run_has_a_report_and_goes_on(port, tmp_path):
    out = tmp_path / "out"
    with serving(port):
        with pytest.raises(KilledError):
            live(SMALL, out, port=str(port), watch=kill_after(295))
        part = rebuild(out).summary
        seen = []
        whole = live(SMALL, out, port=str(port), watch=lambda session: seen.append(describe(session))).summary
    assert not part["live"]["complete"]
    assert part["tags"]["readings_delivered"] >= 16
    assert part["energy"]["per_read_uj"] is None  # the radio times were never fetched
    assert (whole["live"]["complete"], whole["tags"]["reads_ok"]) == (True, 8 * 6)
    assert whole["control"]["schedules"] == part["control"]["schedules"]
    assert seen[-1]["Nodes"] == "4 of 4 up"
    assert re.fullmatch(r"4\d of 48 due", seen[-1]["Readings"])


def test_a_new_run_without_the_journal_takes_over_running_nodes(port, tmp_path):
    with serving(port) as root:
        with pytest.raises(KilledError):
            live(SMALL, tmp_path / "first", port=str(port), watch=kill_after(295))
        changed = SMALL | {"scheduler": "sequential"}
        summary = live(changed, tmp_path / "second", port=str(port)).summary
    assert summary["tags"]["readings_delivered"] == 8 * 6
    assert root.world.cells.spoiled_by_other_version == 0
    # The first run's reads are not in the second one's energy.
    assert summary["energy"]["per_read_uj"] < 1.3 * summary["energy"]["model_per_tag_uj"]


def test_after_five_minutes_without_the_root_every_tag_is_soon_read_again(port, tmp_path):
    outage = [{"at_s": 500, "action": "die", "node": "1"}, {"at_s": 800, "action": "reboot", "node": "1"}]
    scenario = SMALL | {"duration_s": 1000, "events": outage}
    scenario["tags"] = SMALL["tags"] | {"start_s": 420}
    with serving(port, scenario):
        summary = live(scenario, tmp_path / "out", port=str(port)).summary
    assert (summary["live"]["root_restarts"], round(summary["duration_s"])) == (1, 1000)
    assert summary["control"]["surveys"] == 1  # the links were taken over
    # The run's clock stands still while the root is off, so it returns at about 500 s.
    again_s = pd.read_csv(tmp_path / "out" / "readings.csv").query(
        "outcome == 'delivered' and period_start_s > 500"
    )
    again_s = again_s.groupby("tag")["arrived_s"].min() - 500
    assert len(again_s) == 8
    assert again_s.max() < 420


def test_a_sleeping_run_agrees_with_a_simulation_and_wakes_nobody_to_measure(port, tmp_path):
    battery = {"mains": ["4"], "nodes": {"2": {"capacity_mah": 200}}}
    scenario = SMALL | {"duration_s": 480, "battery": battery}
    with serving(port, scenario) as root:
        real = live(scenario, tmp_path / "out", port=str(port))
        root.world.advance(root.world.mesh.asn + 6000)
    simulated = simulate(scenario)
    assert real.nodes["radio_mw"][1:].tolist() == pytest.approx(
        simulated.nodes["radio_mw"][1:].tolist(), rel=0.03
    )
    for column in ("carriers", "parent", "state", "sleep_mode"):
        assert real.nodes[column].tolist() == simulated.nodes[column].tolist()
    assert real.nodes["sleep_mode"].tolist() == [0, 2, 2, 2]
    assert real.summary["tags"]["reads_ok"] == root.world.cells.attempts == 8 * 12  # none after the end


@pytest.mark.parametrize(
    "tsch",
    [
        {"schedule": "minimal", "slotframe_slots": 9, "guard_us": 1800, "channels": [15, 20], "slot_ms": 15},
        {"schedule": "orchestra"},
    ],
)
def test_the_nodes_and_not_the_user_say_what_they_run(port, tmp_path, tsch):
    with serving(port, SMALL | {"tsch": tsch}):
        real = live(SMALL, tmp_path / "out", port=str(port))
    assert real.summary["tags"]["readings_delivered"] == 8 * 6
    assert set(real.nodes["sleep_mode"]) == {0}
    twins = twin(tmp_path / "out")
    for stored in (open_run(tmp_path / "out"), twins.twin):
        assert {key: stored.scenario["tsch"][key] for key in tsch} == tsch
    assert not [warning for warning in twins.warnings if "shared cell" in warning]


def test_a_live_run_plans_with_the_stated_roles_and_places(port, tmp_path):
    (tmp_path / "nodes.csv").write_text("id,x,y,role\na,0,0,root\nb,0.6,0,host\ne,0.6,0.6,emitter\n")
    (tmp_path / "places.csv").write_text("tag,x,y\nt1,0.6,0.1\nt2,0.5,0.1\n")
    tags = {"file": tmp_path / "places.csv", "start_s": 240, "period_s": 20}
    scenario = SMALL | {"network": {"positions": tmp_path / "nodes.csv"}, "tags": tags}
    with serving(port, scenario):
        real = live(scenario, tmp_path / "out", port=str(port))
    assert real.schedule.slots == simulate(scenario).schedule.slots
    assert real.nodes["mains"].tolist() == [True, False, True]
    assert real.summary["tags"]["readings_delivered"] == 2 * 6


def test_the_twin_has_the_delivery_ratios_that_were_measured(port, tmp_path):
    scenario = SMALL | {"radio": {"pdr": 0.7}, "control": {"survey_rounds": 24}}
    with serving(port, scenario):
        real = live(scenario, tmp_path / "out", port=str(port))
    network, _ = twin_scenario(real, tmp_path / "out").build()
    assert network.links.pdr.mean() == pytest.approx(0.7, abs=0.1)  # three standard errors


def test_a_root_with_the_released_protocol_ends_the_run_at_once(port, tmp_path):
    steps = []

    class Released:
        def __init__(self, root):
            self.step = lambda received: steps.append(received) or packet("fd00::1:1", RELEASED_CLOCK)

    with serving(port, wrap=Released), pytest.raises(TagloomError, match=r"version 1 .* flash every node"):
        live(SMALL, tmp_path / "out", port=str(port))
    assert len(steps) == 1
    with serving(port):  # flashed again
        assert live(SMALL, tmp_path / "out", port=str(port)).summary["live"]["complete"]


def test_the_twin_keeps_emitters_and_the_places_of_tags(port, tmp_path):
    (tmp_path / "nodes.csv").write_text("id,x,y,role,tx_power_dbm\ne,0,0,emitter,30\na,4,1,,\nb,5,3,,\n")
    (tmp_path / "tags.csv").write_text("tag,x,y\nflour,4.2,1\nmilk,5,3.2\n")
    kitchen = SMALL | {
        "network": {"positions": tmp_path / "nodes.csv", "roots": ["e"]},
        "radio": {"exponent": 2.4, "shadowing_db": 0},
        "tags": {"file": tmp_path / "tags.csv", "start_s": 240, "period_s": 20},
    }
    with serving(port, kitchen):
        real = live(kitchen, tmp_path / "out", port=str(port))
    assert real.summary["energy"]["tag_model"] == "link-budget"
    assert real.tags["x_m"].tolist() == [4.2, 5]
    assert "-75 dBm" not in (tmp_path / "out" / "report.html").read_text()
    simulated = twin(tmp_path / "out").twin
    assert simulated.summary["energy"]["tag_model"] == "link-budget"
    assert simulated.summary["tags"]["readings_delivered"] == 2 * 6
    assert simulated.tags["carrier"].tolist() == ["e", "e"]


def test_the_manuals_addresses_suit_the_bundled_desk():
    manual = (Path(__file__).parents[3] / "docs" / "live.md").read_text()
    addresses = re.search(r"`live\.addresses: (\{.*?\})`", manual)[1]
    desk = load_scenario("firefly-desk", [f"live.addresses={addresses}"])
    assert plan(desk)[0].endswith("the 2 nodes of live.addresses.")


def test_unknown_boards_are_found_by_a_roll_call(port, tmp_path):
    scenario = {key: value for key, value in SMALL.items() if key != "network"}
    with serving(port):
        run = live(scenario | {"live": {"roll_call_s": 120, "port": str(port)}}, tmp_path / "out")
    assert run.nodes["node"].tolist() == ["0001", "0002", "0003", "0004"]
    assert run.summary["tags"]["readings_delivered"] == 8 * 6


def test_addresses_name_the_boards(port, tmp_path):
    addresses = {"door": "0001", "desk": "0002", "shelf": "0003", "drawer": "0a90"}
    scenario = {key: value for key, value in SMALL.items() if key != "network"}
    with serving(port):
        run = live(scenario | {"live": {"addresses": addresses}}, tmp_path / "out", port=str(port))
    assert run.summary["live"]["out_of_step"] == {"drawer": "silent"}
    assert "Heard, but not among the run's nodes: 0004." in run.summary["warnings"]


def test_a_baseline_that_misses_the_margin_is_not_installed(port, tmp_path):
    office = load_scenario("office", {"scheduler": "tagalong", "carrier.margin_db": 30})
    with serving(port, office) as root, pytest.raises(InputError, match="allow_under_margin"):
        live(office, tmp_path / "out", port=str(port))
    assert not any(node.active or node.pending for node in root.world.nodes)


def test_results_from_hardware_are_never_replaced(port, tmp_path):
    class Hardware:
        def __init__(self, root):
            self.step = lambda received: root.step(received).replace(b"tagloom emulation", b"")

    short = SMALL | {"duration_s": 1}
    with serving(port, wrap=Hardware):
        assert live(short, tmp_path / "out", port=str(port)).summary["basis"] == "hardware"
        with pytest.raises(InputError, match="a finished run on hardware"):
            live(short, tmp_path / "out", port=str(port))
    assert json.loads((tmp_path / "out" / "summary.json").read_text())["basis"] == "hardware"


def test_a_table_of_links_is_never_overwritten(tmp_path):
    (tmp_path / "links.csv").write_text("src,dst,rssi_dbm\na,b,-60\nb,a,-60\n")
    with pytest.raises(InputError, match=r"links\.csv would be overwritten"):
        live(SMALL, tmp_path, port="loop://")


def test_a_board_with_other_firmware_is_diagnosed(port, tmp_path):
    class Chatter:
        def __init__(self, root):
            self.step = lambda received: b"Hello, world\n"

    with (
        serving(port, wrap=Chatter),
        pytest.raises(TagloomError, match=r"no slot number for 0\.1 s: it last sent"),
    ):
        live(SMALL | {"live": {"silence_s": 0.1}}, tmp_path / "out", port=str(port))
    with pytest.raises(TagloomError, match="before any node took part"):
        rebuild(tmp_path / "out")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({}, "give --port"),
        ({"live": {"port": "/no/such/port"}}, "cannot use the port /no/such/port"),
        ({"live": {"port": "nonsense://x"}}, "cannot use the port"),
        ({"live": {"port": "loop://", "addresses": {"1": "0001", "9": "0009"}}}, "'9' is no node"),
        ({"live": {"addresses": {"1": 10}}}, "four hex digits in quotes"),
        ({"live": {"addresses": {"1": "00aa", "2": "00AA"}}}, "2 nodes have the address 00aa"),
        ({"live": {"iotlab": {"site": "lille"}}}, "say which nodes"),
        ({"live": {"iotlab": {"site": "lille", "count": 5}}}, "need firmware"),
        ({"live": {"iotlab": {"site": "-oProxyCommand=x", "count": 5}}}, "site"),
        ({"control": {"mode": "oracle"}}, "use in-band"),
    ],
)
def test_mistakes_are_refused_before_anything_is_written(monkeypatch, tmp_path, changes, cause):
    monkeypatch.setattr("tagloom.bridge.port.APPEAR_S", 0)
    with pytest.raises(InputError, match=cause):
        live(SMALL | changes, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(("name", "first"), [("firefly-desk", "Open /dev/ttyUSB0"), ("iotlab", "Book 20 m3")])
def test_bundled_scenarios_have_a_plan(name, first):
    assert plan(name)[0].startswith(first)
