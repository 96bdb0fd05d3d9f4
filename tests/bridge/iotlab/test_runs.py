"""Whole live runs on the stand-in testbed."""

import logging
import os
import signal
import time
from base64 import b64encode
from contextlib import suppress

import psutil
import pytest

from tagloom.common.errors import InputError, TagloomError
from tagloom.study.live import live, rebuild

from ..released import RELEASED_CLOCK
from .standins import LOGIN, PASSWORD, host, inventory


def kill_and_wait(process):
    """A process that is still dying could swallow the next step's bytes."""
    with suppress(psutil.NoSuchProcess):
        process.kill()
        while process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.01)


def test_300_nodes_over_the_mesh_with_some_that_fail_or_fall_silent(api, site, scenario, tmp_path, caplog):
    api.nodes, api.unflashable = inventory(302, 20), {host(150)}
    silent = [7, 290]

    def fall_silent(time_s):
        for number in silent if time_s == 400 else ():
            site.world.mesh.kill(number - 1)

    site.on_step = fall_silent
    tags = {"count": 100, "start_s": 1200, "period_s": 30}
    with caplog.at_level(logging.DEBUG):
        run = live(scenario({"count": 300}, duration_s=1290, tags=tags), tmp_path / "out")
    summary = run.summary
    assert (summary["network"]["nodes"], summary["live"]["path"]) == (300, "mesh")
    assert summary["live"]["left_out"] == {"m3-150": "failed to flash"}
    assert {"m3-7", "m3-290"} <= summary["live"]["out_of_step"].keys()
    assert summary["control"]["nodes_in_step"] >= 295
    assert summary["tags"]["virtual"]
    assert summary["tags"]["readings_delivered"] >= 0.95 * summary["tags"]["reads_due"] > 0
    assert run.nodes.set_index("node").loc["m3-22", ["x_m", "y_m"]].tolist() == [3, 3]
    assert (site.lines_to, site.broadcasts) == ({summary["live"]["root"]}, [])
    assert api.state() == "Stopped"
    written = [path.read_text() for path in (*(tmp_path / "out").iterdir(), site.home / "ssh.log")]
    for secret in (
        PASSWORD,
        b64encode(PASSWORD.encode()).decode(),
        b64encode(f"{LOGIN}:{PASSWORD}".encode()).decode(),
    ):
        assert not [text for text in (*written, caplog.text) if secret in text]
    assert not [text for text in (*written[:-1], caplog.text) if LOGIN in text]


@pytest.mark.parametrize("schedule", ["planned", "minimal"])
def test_serial_ports_with_lagging_answers_a_closed_link_and_a_dropped_ssh(
    api, site, scenario, tmp_path, schedule
):
    site.wired, site.tsch = True, {"schedule": schedule}

    def trouble(time_s):
        if time_s == 60:
            for process in [
                p for p in psutil.Process().children(recursive=True) if p.name() in ("ssh", "cat")
            ]:
                kill_and_wait(process)
        if time_s == 200:
            site.mute = {"m3-12"}
        site.lag = time_s < 450

    site.on_step = trouble
    tags = {"per_node": 1, "start_s": 600, "period_s": 30}
    run = live(scenario({"nodes": "1-12", "path": "serial"}, duration_s=750, tags=tags), tmp_path / "out")
    assert run.summary["live"]["path"] == "serial"
    # Asleep, a node that has its table needs its port only for its radio time: readings cross the mesh.
    out_of_step = run.summary["live"]["out_of_step"]
    assert out_of_step == {"m3-12": "down"} or (schedule == "planned" and not out_of_step)
    assert "Energy figures are too low by the radio time lost with: m3-12." in run.summary["warnings"]
    assert (len(site.lines_to), site.broadcasts) == (12, [])
    assert (run.tags.query("host != 'm3-12'")["reads_ok"] >= 4).all()
    assert (site.home / "ssh.log").read_text().count("serial_aggregator") <= 6  # ever more seldom


def test_a_node_that_refused_the_aggregator_is_tried_again(api, site, scenario, tmp_path):
    site.wired = True

    def refuse_the_first_aggregator(time_s):
        starts = (site.home / "ssh.log").read_text().count("serial_aggregator")
        site.mute = {"m3-4"} if starts == 1 and time_s > 2 else set()

    site.on_step = refuse_the_first_aggregator
    tags = {"per_node": 1, "start_s": 360, "period_s": 30}
    run = live(scenario({"nodes": "1-4", "path": "serial"}, duration_s=420, tags=tags), tmp_path / "out")
    assert run.summary["live"]["out_of_step"] == {}
    assert run.tags["readings_delivered"].tolist() == [2] * 4
    assert (site.home / "ssh.log").read_text().count("serial_aggregator") == 2


def test_a_root_with_the_released_protocol_ends_the_booking_at_once(api, site, scenario, tmp_path):
    site.on_step = lambda time_s: setattr(site.root, "clock", lambda: RELEASED_CLOCK)
    with pytest.raises(TagloomError, match=r"speaks version 1 .* flash every node"):
        live(scenario({"nodes": "1-4"}), tmp_path / "out")
    assert api.state() == "Stopped"


def test_measured_energy_agrees_with_the_nodes_radio_time(api, site, scenario, tmp_path):
    site.meter_every_s = 5
    tags = {"per_node": 4, "start_s": 240, "period_s": 20}
    run = live(scenario({"nodes": "1-6", "consumption": True}, duration_s=900, tags=tags), tmp_path / "out")
    energy = run.summary["energy"]
    measured = energy["measured"]
    assert (measured["verdict"], measured["nodes"], measured["left_out"]) == ("measured", 6, [])
    # The meters see the reads and their forwarding, but not the control traffic that goes on regardless.
    # Forwarding is cheaper to them, since it takes the place of idle listening.
    forwarding_uj = energy["by_cause_uj"]["forwarding"] / run.summary["tags"]["reads_ok"]
    assert energy["per_read_uj"] < measured["interval_uj"][1]
    assert measured["interval_uj"][0] < energy["per_read_uj"] + forwarding_uj
    assert (
        api.profiles[0]["consumption"] | {"period": 8244, "average": 4, "power": True}
        == api.profiles[0]["consumption"]
    )
    assert [len(hosts) for command, hosts in api.commands if command == "monitoring"] == [6]
    for image in tmp_path.glob("*.iotlab"):
        image.unlink()
    assert rebuild(tmp_path / "out").summary == run.summary


def test_ctrl_c_ends_the_run_in_good_order_and_stops_the_experiment(api, site, scenario, tmp_path):
    site.on_step = lambda time_s: time_s == 330 and os.kill(os.getpid(), signal.SIGINT)
    run = live(scenario({"nodes": "1-4"}, duration_s=36_000), tmp_path / "out")
    assert not run.summary["live"]["complete"]
    assert "incomplete" in run.summary["warnings"][0]
    assert run.summary["tags"]["readings_delivered"] >= 12
    assert run.summary["tags"]["reads_ok"] == site.world.cells.attempts  # none spent energy uncounted
    site.world.advance(site.world.mesh.asn + 6000)
    assert run.summary["tags"]["reads_ok"] == site.world.cells.attempts  # and none follows
    assert api.state() == "Stopped"


def test_after_a_kill_the_same_experiment_goes_on_without_a_flash(monkeypatch, api, site, scenario, tmp_path):
    def kill(session):
        if session.elapsed_s > 60:
            raise SystemExit

    with monkeypatch.context() as patch:
        patch.setattr("tagloom.bridge.io.driver.WATCH_EVERY_S", 0)
        patch.setattr(
            "tagloom.bridge.iotlab.booking._stop", lambda *_: None
        )  # a killed process stops nothing
        with pytest.raises(SystemExit):
            live(scenario({"nodes": "1-4"}), tmp_path / "out", watch=kill)
    commands, requests = list(api.commands), list(api.requests)
    with monkeypatch.context() as patch:  # another controller must not cost the booking
        patch.setattr("tagloom.control.controller.surveyor.LAP_SLOTS", 300)
        with pytest.raises(InputError, match="experiment was left as it is"):
            live(scenario({"nodes": "1-4"}), tmp_path / "out")
    assert (api.requests, api.state()) == (requests, "Running")
    assert live(scenario({"nodes": "1-4"}), tmp_path / "out").summary["live"]["complete"]
    assert (len(api.experiments), api.commands, api.state()) == (1, commands, "Stopped")
