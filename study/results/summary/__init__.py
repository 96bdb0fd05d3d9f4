"""From a back end's record to the figures and tables of a run. Each section has a module of its own."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ....control.record import Record
from ....control.trace import EVENTS
from ....scheduler import Result
from ....scheduler.solver import ignored_preference, label_of
from ....sim.account.draw import radio_energy_uj
from ...scenario import Scenario
from .. import Run
from ..folder import FORMAT
from ..table_writer import TableWriter
from .depletion import first_losses
from .energy import Batteries, energy_section, other_tag_model
from .network import neighbours_table, network_section, nodes_table, traffic_columns, walls_table
from .schedule import schedule_section, tagalong_schedule
from .tags import tags_section, tags_table, with_chosen_hosts


def summarise(
    scenario: Scenario, record: Record, simulate_s: float = 0.0, tables: TableWriter | None = None
) -> Run:
    """Account for `record`, whichever back end made it, and for the rows that `tables` was given.

    Two further schedules are made for comparison. Their CPU time is the timing's `baselines_s`.
    """
    schedule = record.schedule or Result(label_of(scenario.scheduler), ())
    if not scenario.scheduling.costs:
        # The planner makes carriers on mains cheap by costs of its own, which the user did not ask for.
        unasked = ignored_preference(schedule.scheduler, "costs")
        schedule = replace(schedule, notes=tuple(note for note in schedule.notes if note != unasked))
    record = with_chosen_hosts(record, schedule)
    started_s = time.process_time()
    tagalong, other_model = tagalong_schedule(scenario, record, schedule), other_tag_model(scenario, record)
    baselines_s = time.process_time() - started_s
    energy_uj = radio_energy_uj(record.radio_us, record.network.radio, record.network.frame_power_dbm)
    batteries = Batteries(scenario, record)
    tables = tables or TableWriter()
    long_tables = tables.finish()
    nodes = nodes_table(batteries, record, schedule, energy_uj).assign(**traffic_columns(record, tables))
    summary = {
        "format": FORMAT,
        "basis": record.basis,
        "energy": batteries.totals()
        | energy_section(scenario, record, schedule, energy_uj.sum(axis=0), other_model),
        "lifetime": batteries.lifetime_section(nodes),
        "seed": scenario.seed,
        "duration_s": record.duration_s,
        "schedule": schedule_section(schedule, tagalong),
        "tags": tags_section(record, schedule, scenario.carrier) | tables.reading_figures(),
        "network": network_section(record, nodes) | tables.packet_latencies.figures("latency"),
        "events": {event: tables.events[event] for event in EVENTS} | tables.events,
        "warnings": [*record.warnings, *schedule.notes],
        "notes": [*record.network.notes, *record.tags.notes],
    }
    for section, figures in record.details.items():
        summary[section] = summary.get(section, {}) | figures
    if "battery" in summary:
        summary["battery"] |= first_losses(record, scenario.tags.period_s, long_tables)
    return Run(
        scenario.name,
        scenario.model_dump(mode="json"),
        _plain(summary),
        {"schedule_s": record.schedule_s, "simulate_s": simulate_s, "baselines_s": baselines_s},
        schedule,
        nodes,
        tags_table(record, schedule),
        neighbours_table(scenario, record),
        pd.DataFrame(record.timeline or {"time_s": []}),
        _serial_table(record),
        long_tables,
        walls_table(record.network.walls) if len(record.network.walls) else None,
    )


def _serial_table(record: Record) -> pd.DataFrame | None:
    if record.serial is None:
        return None
    rows = [(line.time_s, record.network.ids[line.node], line.text) for line in record.serial]
    return pd.DataFrame(rows, columns=["time_s", "node", "line"])


def _plain(value: Any) -> Any:
    """As JSON holds it. Nine digits hide the last bits, which depend on the order in which sums are taken."""
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        return float(f"{value:.9g}") if np.isfinite(value) else None
    return value
