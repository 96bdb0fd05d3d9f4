"""A run's history as results: the record that every back end gives, and tables of links and readings."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from statistics import median_high
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...control.cells import is_paused
from ...control.config import Config
from ...control.controller.store import LATE_PERIODS, ReadingOutcome, Store, periods_due
from ...control.controller.topology import Topology
from ...control.record import Cause, Packets, ReadingCounts, Record, Standing
from ...control.shedding import shed_tags
from ...control.trace import IN_FLIGHT, NetworkEvent, ReadingAges, ReadingFate
from ...network.link_table import Measurement
from ...network.model import Network, Tags
from ...wire.control import Reading
from .consumption import ReadingSpell
from .history import History, RecordedSegment
from .nodes import NodeDirectory

TIMELINE_ROWS = 200
NAMES_SHOWN = 25


def record(history: History, directory: NodeDirectory, config: Config, wanted_s: float) -> Record:
    """Of `config`, only the radio and the carrier count. The run was to last `wanted_s`."""
    segment = history.segments[-1]
    network = _network(history, directory, config)
    join_s, parents = np.full(len(network), np.nan), np.full(len(network), -1, np.int32)
    sleep_modes, standings = np.full(len(network), -1, np.int8), [Standing.DEAD] * len(network)
    for address, node in segment.nodes.items():
        row = network.index[directory.names[address]]
        if node.sleep_mode is not None:
            sleep_modes[row] = min(node.sleep_mode, np.iinfo(np.int8).max)
        if node.state != "down":
            has_route = node.parent or directory.names[address] == directory.root
            standings[row] = Standing.JOINED if has_route else Standing.SCANNING
        if node.parent is not None:
            join_s[row] = segment.layout.seconds(node.first_heard - segment.first)
        if node.parent in directory.names:
            parents[row] = network.index[directory.names[node.parent]]
    hosts = np.array([network.index[host] for host in history.hosts.values()], np.int32)
    radio_us, steady_radio_us, steady_s, untimed = _radio_times(history, directory, len(network))
    out_of_step = _out_of_step(segment, directory)
    scheduled = next((other for other in reversed(history.segments) if other.schedule), segment)
    return Record(
        basis="emulation" if history.emulated else "hardware",
        duration_s=history.elapsed_s,
        network=network,
        tags=Tags(tuple(history.hosts), hosts),
        problem=scheduled.problem,
        schedule=scheduled.schedule,
        schedule_s=history.schedule_s,
        radio_us=radio_us,
        steady_radio_us=steady_radio_us,
        steady_s=steady_s,
        join_s=join_s,
        parents=parents,
        transmissions=None,
        packets=Packets(),
        readings=_total([_readings(segment, history.hosts) for segment in history.segments]),
        timeline=_timeline(history),
        warnings=tuple(_warnings(history, directory, config, wanted_s, untimed)),
        details={
            "control": segment.control
            | {
                "surveys": sum(len(other.surveys) for other in history.segments),
                "nodes_in_step": len(directory.names) - len(out_of_step),
                "nodes_out_of_step": list(out_of_step),
            },
            "live": _details(history, directory, out_of_step),
        },
        sleep_modes=sleep_modes,
        standings=tuple(standings),
    )


def _network(history: History, directory: NodeDirectory, config: Config) -> Network:
    """The nodes, then any hosts that took no part, with the links learned."""
    ids = list(dict.fromkeys([*directory.names.values(), *history.hosts.values()]))
    topology = Topology(config)
    topology.heard = history.segments[-1].links
    network = topology.network(ids, {address: row for row, address in enumerate(directory.names)})
    roots = (network.index[directory.root],)
    return replace(network, positions_m=directory.positions(ids), roots=roots, roles=directory.roles)


def _details(history: History, directory: NodeDirectory, out_of_step: dict[str, str]) -> dict[str, Any]:
    segment = history.segments[-1]
    return {
        "complete": history.complete,
        "path": "serial" if segment.wired else "mesh",
        "root": directory.root,
        "slotframe_slots": segment.layout.frame,
        "slot_us": segment.layout.slot_us,
        "addresses": {name: f"{address:04x}" for address, name in directory.names.items()},
        "left_out": directory.left_out,
        "out_of_step": out_of_step,
        "reboots": {directory.names[a]: node.reboots for a, node in segment.nodes.items() if node.reboots},
        "root_restarts": len(history.segments) - 1,
        "damaged_frames": history.run["damaged"],
    }


def _out_of_step(segment: RecordedSegment, directory: NodeDirectory) -> dict[str, str]:
    """Stopping empties the tables, so after it only a node's silence is news."""
    now = {
        address: segment.nodes[address].state if address in segment.nodes else "silent"
        for address in directory.names
    }
    states = {
        directory.names[a]: state if state == "down" else segment.states.get(a, state)
        for a, state in now.items()
    }
    return {name: state for name, state in states.items() if state != "in step"}


def _radio_times(
    history: History, directory: NodeDirectory, nodes: int
) -> tuple[NDArray, NDArray, float, list[str]]:
    """Whole and steady radio times, the latter's length, and the nodes whose counts are incomplete."""
    segment = history.segments[-1]
    whole, steady = np.zeros((2, nodes, len(Cause), 2))
    restarted, planned = len(history.segments) > 1, segment.layout.planned
    if segment.final_from is None or (restarted and not planned):
        return whole * np.nan, steady, 0.0, []
    span, untimed = segment.end - (segment.steady_from or segment.end), []
    if planned:  # the nodes' own marks count, which lie a beat's journey apart
        spans = [slots for address in segment.nodes if (slots := segment.radio.metered(address)[1])]
        span = median_high(spans or [0])
    for row, (address, name) in enumerate(directory.names.items()):
        if address not in segment.nodes:
            continue
        whole[row], _, last = segment.radio.since(address, 0)
        metered_us, metered_slots = segment.radio.metered(address)
        if metered_slots:
            steady[row] = metered_us * span / metered_slots
        if last < segment.final_from or segment.nodes[address].reboots:
            untimed.append(name)
        elif segment.steady_from is not None and not planned:
            spent_us, first, last = segment.radio.since(address, segment.steady_from)
            steady[row] = spent_us * span / (last - first) if first < segment.end < last else 0
    return whole * np.nan if restarted else whole, steady, segment.layout.seconds(span), untimed


def _warnings(
    history: History, directory: NodeDirectory, config: Config, wanted_s: float, untimed: list[str]
) -> Iterator[str]:
    segment = history.segments[-1]
    if not history.complete:
        yield f"The run is incomplete: it ended after {history.elapsed_s:,.0f} of {wanted_s:,.0f} s."
    if len(history.segments) > 1:
        yield (
            f"The root restarted {len(history.segments) - 1} times. The time that it was off is not counted, "
            + (
                "and readings that were due while the network formed again are lost."
                if segment.tsch
                else "and reads were due again only tags.start_s later."
            )
        )
    if segment.final_from is None or len(history.segments) > 1:
        yield "The nodes' radio times were not collected for the whole run, so no energy per read is given."
    first = history.segments[0]
    if not any(other.surveys for other in history.segments):
        yield "No survey of the links was completed; raise duration_s."
    elif history.hosts and (installed := first.installed_at or min(first.asn, first.end)) > first.plan.start:
        yield (
            f"No schedule was in place for the first {first.layout.seconds(installed - first.first):,.0f} s, "
            "and reads due in that time may count as lost; raise tags.start_s."
        )
    yield from (f"{error[:1].upper()}{error[1:]}." for error in history.protocol_errors[:NAMES_SHOWN])
    if segment.tsch and segment.tsch["schedule"] == "other":
        yield "The root runs a TSCH schedule that it cannot name, so tsch.schedule may not describe it."
    powers_dbm = {
        directory.names[a]: node.power_dbm for a, node in segment.nodes.items() if node.state != "down"
    }
    lists = {
        "Left out": [f"{name} ({reason})" for name, reason in directory.left_out.items()],
        "Not on the last schedule": [
            f"{name} ({state})" for name, state in _out_of_step(segment, directory).items()
        ],
        "Not read, since tags.period_s had no room after a repair": sorted(shed_tags(segment.schedule)),
        "Heard, but not among the run's nodes": [
            f"{a:04x}" for a in sorted(history.heard - directory.names.keys())
        ],
        "Energy figures are too low by the radio time lost with": untimed,
        f"Not sending at {config.radio.tx_power_dbm:g} dBm": [
            f"{name} ({dbm} dBm)"
            for name, dbm in powers_dbm.items()
            if dbm is not None and abs(dbm - config.radio.tx_power_dbm) > 0.5
        ],
    }
    yield from (f"{label}: {_some(names)}." for label, names in lists.items() if names)
    if segment.wired:
        what = "Commands" if segment.layout.planned else "Control and readings"
        yield f"{what} used the nodes' serial ports, so no radio energy for them is counted."


def _some(names: list[str]) -> str:
    more = f" and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(names[:NAMES_SHOWN]) + more


def _readings(segment: RecordedSegment, hosts: dict[str, str]) -> ReadingCounts:
    """A store adds them up. Each is handed in at a slot that gives it the outcome that it had then."""
    plan, store = segment.plan, Store(segment.plan)
    store.grow(len(hosts), 0)
    for tag, period, value, _, outcome in _counted_readings(segment):
        arrived = int(period) + (LATE_PERIODS if outcome == ReadingOutcome.LATE else 0)
        store.add(Reading(int(tag), int(period) & 0xFFFF, int(value)), plan.start + arrived * plan.period)
    unreachable = {tag.tag for tag in segment.schedule.unreachable} if segment.schedule else ()
    return store.readings(segment.counted_until, [n for n, tag in enumerate(hosts) if tag in unreachable])


def _periods(segment: RecordedSegment) -> int:
    """How many whole periods are in the account."""
    return max(Store(segment.plan).period_at(segment.counted_until), 0)


def _total(parts: list[ReadingCounts]) -> ReadingCounts:
    due, ok, delivered, in_flight = np.sum([(p.due, p.ok, p.delivered, p.in_flight) for p in parts], axis=0)
    causes = {cause for part in parts for cause in part.lost}
    lost = {cause: np.sum([p.lost[cause] for p in parts if cause in p.lost], axis=0) for cause in causes}
    return ReadingCounts(due, ok, delivered, in_flight, lost, parts[-1].virtual)


def _segments(history: History) -> Iterator[tuple[RecordedSegment, float]]:
    """Each segment with the run's time at its slot 0."""
    before_s = 0.0
    for segment in history.segments:
        yield segment, before_s - segment.layout.seconds(segment.first)
        before_s += segment.elapsed_s


def _counted_readings(segment: RecordedSegment) -> NDArray[np.int64]:
    """The readings of whole periods. A success that came after a report of failure takes its place."""
    rows = np.array(segment.readings, np.int64).reshape(-1, 5)[::-1]
    rows = rows[rows[:, 1] < _periods(segment)]
    return rows[np.unique(rows[:, 1] << 16 | rows[:, 0], return_index=True)[1]]


_FATES = {
    ReadingOutcome.DELIVERED: "delivered",
    ReadingOutcome.LATE: "late",
    ReadingOutcome.FAILED: "read_failed",
}
"""As the summary and `tags.csv` name them. The journal has names of its own."""


def reading_rows(history: History) -> Iterator[ReadingFate]:
    """A row for each reading that was due, in order of period. Nodes do not say when they read a tag."""
    ages = ReadingAges()
    for segment, zero_s in _segments(history):
        plan, slot_s, periods = segment.plan, segment.layout.seconds(1), _periods(segment)
        # The scheduler chooses the host of a tag that has a position.
        slots = segment.schedule.slots if segment.schedule else ()
        hosts = history.hosts | {read.tag: read.host for slot in slots for read in slot.reads}
        left_out = {tag.tag for tag in segment.schedule.unreachable} if segment.schedule else ()
        rows = _counted_readings(segment)
        edges = np.searchsorted(rows[:, 1], np.arange(periods + 1))
        for period in (period for period in range(periods) if not is_paused(plan, period)):
            start_s = round(zero_s + (plan.start + period * plan.period) * slot_s, 2)
            arrived = {row[0]: row[2:] for row in rows[edges[period] : edges[period + 1]].tolist()}
            unheard = IN_FLIGHT if period == periods - 1 else "never_heard"
            for number, (tag, host) in enumerate(hosts.items()):
                if number in arrived:
                    value, asn, outcome = arrived[number]
                    value = None if outcome == ReadingOutcome.FAILED else value
                    fate = round(zero_s + asn * slot_s, 2), _FATES[outcome], value
                else:
                    fate = None, "unreachable" if tag in left_out else unheard, None
                yield ages.fate(tag, host, start_s, *fate, read_s=None)


def event_rows(history: History, directory: NodeDirectory) -> Iterator[NetworkEvent]:
    """What the controller learned, at the time at which it learned it."""
    names: dict[int | None, str] = dict(directory.names.items())
    for number, (segment, zero_s) in enumerate(_segments(history)):
        restarts = [(segment.first, directory.root, "reboot", None, None)] if number else []
        events = [
            (event.asn, names.get(event.node), event.event, names.get(event.peer), event.detail)
            for event in sorted(segment.events, key=lambda event: event.asn)
        ]
        for asn, node, event, peer, detail in (*restarts, *events):
            yield NetworkEvent(round(zero_s + segment.layout.seconds(asn), 2), node, event, peer, detail)


def _timeline(history: History) -> dict[str, list[float]]:
    """Reads by the time at which their period begins, in bins of whole periods where the run is short."""
    period_s = history.segments[-1].layout.seconds(history.segments[-1].plan.period)
    width_s = period_s * max(np.ceil(history.elapsed_s / period_s / TIMELINE_ROWS), 1)
    edges_s = np.append(np.arange(0, history.elapsed_s, width_s), history.elapsed_s)
    due, delivered = np.zeros((2, len(edges_s) - 1))
    for segment, zero_s in _segments(history):
        plan, rows = segment.plan, _counted_readings(segment)
        periods = np.arange(_periods(segment))
        begins_s = zero_s + (plan.start + periods * plan.period + 1) * segment.layout.seconds(1)
        reads = [periods_due(plan, p, p + 1) * len(history.hosts) for p in periods.tolist()]
        due += np.histogram(begins_s, edges_s, weights=np.array(reads, float))[0]
        delivered += np.histogram(begins_s[rows[rows[:, 4] == ReadingOutcome.DELIVERED, 1]], edges_s)[0]
    return {
        "time_s": edges_s[1:].tolist(),
        "reads_due": due.tolist(),
        "readings_delivered": delivered.tolist(),
    }


def link_rows(history: History, directory: NodeDirectory) -> list[Measurement]:
    """Each survey's links, with a row of silence for each that it looked for in vain and another one found.

    No channel is given: a replay has only these links, so they must stand for every channel. The RSSI is the
    carrier channel's, and the delivery ratio that of the data channels.
    """
    names, rows = directory.names, []
    surveys = [
        (round(zero_s + segment.layout.seconds(survey.asn), 2), survey)
        for segment, zero_s in _segments(history)
        for survey in segment.surveys
    ]
    ever: defaultdict[int, set[int]] = defaultdict(set)
    for _, survey in surveys:
        for dst, links in survey.rssi_dbm.items():
            ever[dst] |= links.keys() & names.keys() - {dst}
    present: set[int] = set()  # silence says nothing of a node that has not joined yet
    for time_s, survey in surveys:
        present |= survey.rssi_dbm.keys()
        for dst, links in survey.rssi_dbm.items():
            for src in sorted(ever[dst]):
                if src in links or (src in present and src not in survey.kept[dst]):
                    pdr = survey.delivery.get(dst, {}).get(src) if src in links else None
                    power_dbm = survey.powers_dbm.get(src)
                    rows.append(
                        Measurement(names[src], names[dst], links.get(src), None, pdr, time_s, power_dbm)
                    )
    # The table must name even a node that nobody heard, for the tags that it hosts.
    named = {directory.root} | {row.src for row in rows} | {row.dst for row in rows}
    unheard = [name for name in names.values() if name not in named] if rows else []
    return [Measurement(name, directory.root, None, time_s=rows[0].time_s) for name in unheard] + rows


def blocks(history: History) -> list[ReadingSpell]:
    """The blocks with reads, on the testbed's clock. The first is left out: the network was still forming."""
    found = []
    for segment in history.segments:
        plan, rows = segment.plan, _counted_readings(segment)
        if not (plan.pause and segment.clock):
            continue
        length, (asns, times_s) = plan.pause * plan.period, np.array(segment.clock).T
        reads = np.bincount(rows[rows[:, 4] != ReadingOutcome.FAILED, 1] // plan.pause)
        for number in range(2, len(reads), 2):
            start = plan.start + number * length
            if start + 1.5 * length <= min(segment.asn, segment.end):
                start_s, end_s = np.interp([start, start + length], asns, times_s)
                found.append(ReadingSpell(float(start_s), float(end_s), int(reads[number])))
    return found
