"""Each warning names the cause that the run was given, and the loss goes when its advice is followed."""

import re

import pytest

from tagloom.control.controller import Controller
from tagloom.study.run import run as run_scenario
from tagloom.wire import control as wire

LINE = {"grid": {"columns": 4, "rows": 1, "pitch_m": 40}, "roots": [1]}
ORACLE = {"mode": "oracle"}


def lost(record):
    return sum(counts.sum() for counts in record.readings.lost.values())


def diagnosis(record):
    """The one warning about lost readings, which must account for all of them."""
    (warning,) = [warning for warning in record.warnings if "readings were lost" in warning]
    assert warning.startswith(f"{lost(record):,} of {record.readings.due.sum():,} readings were lost ")
    return warning


def advised(key, warning):
    return float(re.search(rf"{key} to ([\d.]*\d)", warning)[1])


def dies(node, at_s=910):
    return [{"at_s": at_s, "action": "die", "node": node}]


def test_a_dead_host(run, linked):
    sections = linked([(1, 2), (1, 3)], [2, 3])
    record = run(**sections, events=dies(3))
    assert re.search(r"their host was off.*\(node 3\)\. Move those tags", diagnosis(record))
    moved = {"at_s": 800, "action": "move-tag", "tag": "t1", "node": 2}
    assert "host was off" not in str(run(**sections, events=[moved, *dies(3)]).warnings)


def test_the_table_of_tags_says_that_a_host_is_dead_or_cut_off(linked):
    sections = linked([(1, 2), (1, 3), (3, 4)], [2, 3, 4], start_s=600)
    result = run_scenario({**sections, "scheduler": "greedy", "duration_s": 1800, "events": dies(3)})
    reasons = result.tags["reason"].fillna("").tolist()
    assert reasons == ["", "its host is dead", "its host has no route to a root"]


@pytest.mark.parametrize("schedule", ["planned", "uplink"])
def test_a_dead_carrier(run, linked, schedule):
    # Host 2 has a link to the root, which is too weak for a carrier, and to 3 and 4.
    sections = linked([(1, 2, -80), (1, 3), (1, 4), (2, 3), (2, 4)], [2]) | {"tsch": {"schedule": schedule}}
    (carrier,) = run(**sections, duration_s=720).schedule.slots[0].carriers
    warning = diagnosis(run(**sections, events=dies(carrier)))
    assert re.search(rf"their carrier went off \(node {carrier}\).* scheduling.barred", warning)
    assert lost(run(**sections, events=dies(carrier), scheduling={"barred": [carrier]})) == 0


def test_a_dead_relay_is_named_and_nothing_is_advised(run, linked):
    sections = linked([(1, 2), (1, 3), (2, 4, -80), (3, 4, -80), (4, 5)], [4], period_s=10)
    before = run(**sections, duration_s=720)
    relay = before.network.ids[before.parents[before.network.index["4"]]]
    warning = diagnosis(run(**sections, events=dies(relay)))
    assert warning.endswith(f"after a relay went off (node {relay}), until the tree was mended.")


def test_a_faded_link(run, linked):
    sections = linked([(1, 2), (1, 3), (2, 3)], [2])
    record = run(**sections, events=[{"at_s": 910, "action": "fade", "node": 1, "peer": 2, "loss_db": 100}])
    assert diagnosis(record).endswith("had faded (link 2-1).")


@pytest.mark.parametrize("schedule", ["planned", "uplink"])
def test_no_route(run, linked, schedule):
    edges, more = [(1, 2), (2, 3), (3, 4), (4, 5)], {"events": dies(2), "tsch": {"schedule": schedule}}
    warning = diagnosis(run(**linked(edges, [4]), **more))
    assert "no path of living nodes led from host 4 to a root. Add a root there" in warning
    assert lost(run(**linked(edges, [4], roots=(1, 5)), **more)) == 0


def test_a_dead_root(run, linked):
    edges = [(1, 2), (2, 3), (3, 4)]
    warning = diagnosis(run(**linked(edges, [3]), events=dies(1)))
    assert re.search("every root was off.* Add another root", warning)
    assert lost(run(**linked(edges, [3], roots=(1, 4)), events=dies(1))) == 0


@pytest.mark.parametrize("schedule", ["planned", "uplink"])
def test_a_network_that_has_not_formed(run, schedule):
    sections = {"network": LINE, "tsch": {"schedule": schedule}}
    record = run(**sections, tags={"start_s": 0})
    warning, control = diagnosis(record), record.details["control"]
    assert "had not yet formed" in warning
    assert 0 < max(record.join_s) == pytest.approx(control["formed_s"], abs=0.01)
    assert 0 < control["first_plan_s"] <= control["first_read_s"]
    assert control["first_read_s"] < control["first_plan_s"] + 61
    assert lost(run(**sections, tags={"start_s": advised("tags.start_s", warning)})) == 0


def test_a_run_that_ends_before_the_first_schedule(run):
    record = run(network=LINE, duration_s=40, tags={"start_s": 0, "period_s": 20})
    assert diagnosis(record).endswith("Raise duration_s.")
    assert record.details["control"]["first_plan_s"] is None


def test_lost_time(run):
    record = run(tsch={"schedule": "minimal", "drift_ppm": 100})
    advice = " ".join(warning for warning in record.warnings if "readings were lost" in warning)
    assert re.search("lost synchronisation.* 12,000 us.* tsch.schedule: planned", advice)
    assert "tags.start_s" not in advice
    assert lost(run(tsch={"schedule": "planned", "drift_ppm": 100})) == 0


def test_a_weak_carrier_among_varying_links(run, linked):
    # The root is on mains, so it emits for host 2 as long as it may, although node 3 is far stronger there.
    sections = linked([(1, 2, -74), (1, 3), (2, 3)], [2] * 5, retries=0)
    sections |= {"radio": {"fading_db": 3}, "control": ORACLE}
    assert re.search("too weak at host 2.* raise scheduling.fade_margin_db", diagnosis(run(**sections)))
    assert lost(run(**sections, scheduling={"fade_margin_db": 10})) == 0


def test_a_cell_limit(run, linked):
    edges = [(1, 2), (1, 3), (2, 4), (3, 5), (1, 4), (1, 5)]
    warning = diagnosis(run(**linked(edges, [2] * 140)))
    assert re.search("no cell was left .* host 2. A node holds 128 .* spread the tags", warning)
    assert lost(run(**linked(edges, [2] * 70 + [3] * 70))) == 0


def test_a_full_buffer(run, linked):
    edges, more = [(1, 2), (2, 3)], {"tsch": {"schedule": "msf"}, "duration_s": 900}
    warnings = run(**linked(edges, [3] * 120, period_s=20), **more).warnings
    assert re.search("host 3 .* ran out of room. Raise tags.period_s", str(warnings))
    assert lost(run(**linked(edges, [3] * 120, period_s=60), **more)) == 0


@pytest.mark.parametrize("channels", [[24], [23, 24, 25, 26]])
def test_interference(run, linked, channels):
    sections = linked([(1, 2)], [2]) | {"control": ORACLE}
    sections |= {"interference": [{"channels": channels, "power_dbm": -50}]}
    channel = int(advised("carrier.channel", diagnosis(run(**sections))))
    assert lost(run(**sections, carrier={"channel": channel})) == 0


def test_carriers_that_disturb_each_other(run, linked):
    sections = linked([(1, 2, -72), (3, 4, -72), (1, 3, -76), (2, 4, -76)], [2, 3])
    sections |= {"control": ORACLE}
    assert diagnosis(run(**sections, scheduler="tagalong")).endswith("such as gnn.")
    assert lost(run(**sections, scheduler="gnn")) == 0


def test_tags_that_harvest_too_little(run, linked):
    record = run(**linked([(1, 2)], [2], harvest_uw=0.1, storage_uj=10))
    period_s = advised("tags.period_s", diagnosis(record))
    assert 100 <= period_s == advised("tags.period_s", record.warnings[0]) <= 110
    assert run(**linked([(1, 2)], [2], harvest_uw=0.1, storage_uj=10, period_s=period_s)).warnings == ()


def test_tags_that_start_empty(run, linked):
    def starting(start_s):
        return run(**linked([(1, 2)], [2], harvest_uw=0.05, period_s=240, start_s=start_s), control=ORACLE)

    start_s = advised("tags.start_s", diagnosis(starting(100)))
    assert start_s == 10 / 0.05
    assert lost(starting(start_s)) == 0


def test_a_host_that_never_joins_is_not_taken_for_a_late_start(run, linked):
    jammer = {"channels": list(range(11, 27)), "power_dbm": -30, "nodes": [3]}
    record = run(**linked([(1, 2), (1, 3)], [2, 3]), interference=[jammer])
    assert diagnosis(record).endswith("had not given host 3 a table by the end of the run.")


def test_a_tag_that_is_added_is_not_taken_for_a_late_start(run, linked):
    record = run(
        **linked([(1, 2)], [2]), events=[{"at_s": 899, "action": "add-tag", "tag": "new", "node": 2}]
    )
    assert diagnosis(record).endswith("a tag that was added had to wait for the next schedule.")


def test_a_node_of_another_protocol_is_named_in_place_of_any_advice(run, monkeypatch):
    receive = Controller.receive

    def as_version_1(controller, data, asn):
        message = wire.parse(data)
        if isinstance(message.body, wire.Status):
            data = wire.emit(message._replace(body=message.body._replace(protocol=1)))
        receive(controller, data, asn)

    monkeypatch.setattr(Controller, "receive", as_version_1)
    (warning,) = run(network=LINE, duration_s=720).warnings
    assert re.search(r"node 000\d speaks version 1 .* flash every node", warning)


@pytest.mark.parametrize(
    ("schedule", "mode"), [("planned", "in-band"), ("planned", "oracle"), ("uplink", "in-band")]
)
def test_a_repair_that_outgrows_the_period_reads_what_fits(run, linked, schedule, mode):
    added = [{"at_s": 320, "action": "add-tag", "tag": f"new{i}", "node": 2} for i in range(60)]
    sections = linked([(1, 2), (1, 3), (2, 3)], [2, 3], period_s=2, start_s=300)
    record = run(
        **sections, events=added, duration_s=440, tsch={"schedule": schedule}, control={"mode": mode}
    )
    shed = record.schedule.unreachable
    assert {tag.reason for tag in shed} == {"the period had no room for it after a repair"}
    assert record.schedule.num_reads == 62 - len(shed) > 10
    delivered = dict(zip(record.tags.ids, record.readings.delivered, strict=True))
    assert all(delivered[read.tag] > 20 for slot in record.schedule.slots for read in slot.reads)
    chief, *_ = (warning for warning in record.warnings if "readings were lost" in warning)
    assert chief.endswith("because the period had no room for them after a repair. Raise tags.period_s.")
