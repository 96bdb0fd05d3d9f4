from dataclasses import replace
from types import SimpleNamespace

import pytest

from tagloom.sim.pcap import Capture
from tagloom.sim.run import simulate
from tagloom.study.run import prepare, run
from tagloom.study.scenario import load_scenario
from tagloom.wire.pcap import PcapWriter

LINE = {
    "duration_s": 420,
    "network": {"grid": {"columns": 7, "rows": 1}},
    "radio": {"pdr": 0.9},
    "scheduler": "greedy",
}
TAP_BYTES = 20


@pytest.mark.parametrize(
    ("settings", "protocols"),
    [
        ({"tags": {"count": 9, "start_s": 300}}, {"icmpv6", "udp"}),
        (
            {
                "tsch": {"schedule": "msf"},
                "rpl": {"profile": "lite"},
                "traffic": [{"payload_bytes": 300}, {"direction": "peer"}, {"direction": "broadcast"}],
            },
            {"6top", "icmpv6", "udp", "ipv6.routing"},
        ),
        ({"tsch": {"schedule": "orchestra"}, "traffic": {"direction": "down"}}, {"icmpv6", "udp"}),
    ],
)
def test_tshark_finds_no_fault_and_the_simulated_lengths(settings, protocols, tmp_path, tshark):
    setup, lengths = prepare(load_scenario(LINE | settings)), []
    with (tmp_path / "run.pcap").open("wb") as file:
        capture = Capture(PcapWriter(file).write, setup)

        def observe(sent):
            lengths.append(sent.frame.air_us // 32 - 6)

        simulate(replace(setup, tracers=[capture, SimpleNamespace(on_frame=observe)]))
        capture.flush()
    fields = ("frame.time_epoch", "wpan.frame_type", "frame.len", "frame.protocols", "wpan.6top_type")
    rows = tshark(tmp_path / "run.pcap", *fields)
    assert [float(row[0]) for row in rows] == sorted(float(row[0]) for row in rows)
    assert [int(row[2]) - TAP_BYTES for row in rows if int(row[1], 16) != 2] == lengths
    assert protocols <= {name for row in rows for name in [*row[3].split(":"), row[4] and "6top"]}


def test_capturing_changes_no_result(tmp_path):
    scenario = LINE | {"traffic": {}}
    assert run(scenario, pcap=tmp_path / "run.pcap").summary == run(scenario).summary
    assert (tmp_path / "run.pcap").stat().st_size > 10_000


def test_a_6p_response_shows_the_error_after_a_reboot(tmp_path, tshark):
    """A rebooted node has forgotten its sequence numbers. RFC 8480 gives RC_ERR_SEQNUM the code 6."""
    busy = {"tsch": {"schedule": "uplink"}, "traffic": {"period_s": 1, "start_s": 200}, "duration_s": 900}
    run(LINE | busy | {"events": [{"at_s": 400, "action": "reboot", "node": 2}]}, pcap=tmp_path / "run.pcap")
    rows = tshark(tmp_path / "run.pcap", "wpan.6top_type", "wpan.6top_code")
    assert {int(code, 0) for kind, code in rows if kind and int(kind, 0) == 1} == {0, 6}


def test_a_6p_request_shows_how_many_cells_it_asks_for(tmp_path, tshark):
    busy = {"tsch": {"schedule": "uplink"}, "traffic": {"period_s": 1, "start_s": 400}}
    run(LINE | busy, pcap=tmp_path / "run.pcap")
    counts = {row[0] for row in tshark(tmp_path / "run.pcap", "wpan.6top_num_cells") if row[0]}
    assert max(int(count, 0) for count in counts) >= 3
