"""The `tags` section, and `tags.csv`: what became of the reads."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from ....control.record import Record
from ....network.legs import amplifier_db
from ....radio.tag import CarrierSettings
from ....scheduler import Result
from ....scheduler.positioned.pairs import Pairs


def with_chosen_hosts(record: Record, schedule: Result) -> Record:
    """`record` in which each tag with a position is at the host that the schedule chose for it."""
    tags, hosts = record.tags, record.tags.hosts.copy()
    chosen = {read.tag: read.host for slot in schedule.slots for read in slot.reads}
    for tag in np.flatnonzero(tags.positioned):
        hosts[tag] = record.network.index.get(chosen.get(tags.ids[tag], ""), int(hosts[tag]))
    return replace(record, tags=replace(tags, hosts=hosts))


def tags_section(record: Record, schedule: Result, carrier: CarrierSettings) -> dict[str, Any]:
    readings = record.readings
    return {
        "count": len(record.tags),
        "unreachable": len(schedule.unreachable),
        "virtual": readings.virtual,
        "reads_due": readings.due.sum(),
        "reads_ok": readings.ok.sum(),
        "readings_delivered": readings.delivered.sum(),
        "in_flight": readings.in_flight.sum(),
        "lost": {cause: counts.sum() for cause, counts in sorted(readings.lost.items()) if counts.any()},
        "link_budget_caveat": link_budget_caveat(record, schedule, carrier),
    }


def link_budget_caveat(record: Record, schedule: Result, carrier: CarrierSettings) -> str | None:
    """One sentence, if tags were read by the threshold that the link budget would not reach."""
    network, tags, scheduled = record.network, record.tags, {r.tag for s in schedule.slots for r in s.reads}
    resting = np.flatnonzero(
        np.array([tag in scheduled for tag in tags.ids], bool) & ~carrier.by_budget(tags.positioned)
    )
    if not len(resting) or (record.basis == "hardware" and not record.readings.virtual):
        return None  # real tags that answered need no model
    pairs = Pairs.of(network, tags, carrier.model_copy(update={"model": "link-budget"}))
    carriers_mw = network.power_mw(carrier.channel).multiply(
        10 ** (amplifier_db(network, carrier)[:, None] / 10)
    )
    # Tags that are beside the same host fare alike, so one of them stands for all.
    kinds = np.where(tags.positioned[resting], -1 - resting, tags.hosts[resting])
    _, first, alike = np.unique(kinds, return_index=True, return_inverse=True)
    spare_db = pairs.best_spare_db(csr_array(carriers_mw), resting[first])[alike]
    short_db = -spare_db[(spare_db < 0) & np.isfinite(spare_db)]
    if not len(short_db):
        return None
    needed_dbm = pairs.needed_dbm[np.searchsorted(pairs.tag, resting)].max()
    within_m = float(pairs.legs.paths.reach_m(network.radio.tx_power_dbm - needed_dbm))
    reached = np.count_nonzero(spare_db >= 0)
    return (
        f"This rests on the {carrier.threshold_dbm:g} dBm rule, that so weak a carrier can read a tag: its "
        f"authors' own link budget reaches {f'only {reached:,}' if reached else 'none'} of these "
        f"{len(resting):,} tags, and to reach all it needs carriers {np.ceil(short_db.max()):.0f} dB "
        f"stronger, or a carrier's node within {within_m:.2g} m of each tag."
    )


def tags_table(record: Record, schedule: Result) -> pd.DataFrame:
    readings, ids = record.readings, record.tags.ids
    cells = {read.tag: (n, read.carrier) for n, slot in enumerate(schedule.slots) for read in slot.reads}
    reasons = {tag.tag: tag.reason for tag in schedule.unreachable}
    columns = {
        "tag": ids,
        "host": [record.network.ids[host] for host in record.tags.hosts],
        "slot": pd.array([cells[tag][0] if tag in cells else None for tag in ids], "Int64"),
        "carrier": [cells[tag][1] if tag in cells else "" for tag in ids],
        "reason": ["" if tag in cells else reasons.get(tag, "removed, or never scheduled") for tag in ids],
        "reads_due": readings.due,
        "reads_ok": readings.ok,
        "readings_delivered": readings.delivered,
        "in_flight": readings.in_flight,
    }
    lost = {f"lost_{cause}": counts for cause, counts in sorted(readings.lost.items()) if counts.any()}
    places_m = record.tags.positions_m
    places = {} if places_m is None else dict(zip(("x_m", "y_m", "z_m"), places_m.T, strict=True))
    return pd.DataFrame(columns | lost | places)
