"""Tables of measured links: `src,dst,rssi_dbm`, and optionally channel, delivery ratio, time and power.

Doubtful values are judged so:

- A positive RSSI is refused: it may lack its sign, or be a path loss or a register's value. So is a table
  without an RSSI column, if another column may be the RSSI.
- An RSSI of 0, or a missing one beside a ratio above 0, is unknown, and the row is left out. Missing
  otherwise, or 0 beside a ratio of 0, it means that nothing was heard.
- Ratios are percent by the heading, a `%` sign, or a value above 1.5. A column that could be either is
  refused. Ratios from 100% to 150% count as 100%.
- Repeated rows are averaged, RSSI in dB. A row that heard nothing lowers only the ratio. A row for one
  channel overrides one for all, and a row from a node to itself is left out.
- RSSI moves by the scenario's power less that of the measurement. A measured ratio is then scaled as the
  logistic curve changes between the two.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..common.limits import MAX_NODES, check_limit
from ..common.spreadsheet import write_csv
from ..radio.propagation import Floats
from ..radio.settings import RadioSettings
from .formats.measurements import MeasurementSettings, at_power, measured_network
from .formats.source import Source
from .formats.table import Column, InputTable, find_header, read_table, spelling
from .ids import loosely, without_decimals
from .model import ALL_CHANNELS, Links, Network


def _suffixed(names: str, suffixes: str) -> list[str]:
    return [name + suffix for name in names.split() for suffix in ["", *suffixes.split()]]


LINK_COLUMNS = {
    "src": _suffixed("src source from sender transmitter tx origin", "_id _node id"),
    "dst": _suffixed("dst dest destination to receiver target rx listener recipient", "_id _node id"),
    "rssi": [
        "rssi_dbm",
        *_suffixed(
            "rssi mean_rssi avg_rssi average_rssi rssi_mean rssi_avg rss median_rssi rssi_median rx_power "
            "signal signal_strength",
            "_dbm dbm",
        ),
    ],
    "channel": ["channel", "channels", "chan", "ch"],
    "pdr": _suffixed(
        "pdr prr delivery_ratio mean_pdr delivery avg_pdr packet_delivery_ratio packet_reception_ratio "
        "success_rate",
        "_percent _pct",
    ),
    "time": [*_suffixed("time timestamp t", "_s _ms"), "datetime", "date_time", "seconds", "date"],
    "power": _suffixed("tx_power txpower", "_dbm"),
}
REQUIRED = ("src", "dst", "rssi")
WEAKEST_RSSI_DBM = -150
LARGEST_FRACTION = 1.5
"""Duplicate frames take a measured ratio a little over 1. A column that goes beyond this is in percent."""
# Chosen: a link this far above the half-way point delivers nearly all, so a ratio this low is suspect.
_STRONG_DB, _SUSPECT_PDR = 10, 0.1
_LATEST_UNIX_S = 1e11
_SERIAL_DAYS = (36_526, 73_051)  # the years 2000 to 2100, as a spreadsheet stores dates


class Measurement(NamedTuple):
    """One row of a link table: `dst` heard `src` at this RSSI. None leaves a cell empty."""

    src: str
    dst: str
    rssi_dbm: float | None
    channel: int | None = None
    pdr: float | None = None
    time_s: float | None = None
    tx_power_dbm: float | None = None


def write_link_table(path: Path | str, rows: Iterable[Measurement]) -> None:
    """Write a table that `read_network` reads back. Optional columns that no row fills are left out.

    Args:
        path: The CSV file, which is replaced whole. A name in .gz is compressed.
        rows: The measurements.

    Raises:
        OSError: The file cannot be written.

    Example:
        >>> write_link_table("written.csv", [Measurement("a", "b", -60.0)])
        >>> Path("written.csv").read_text().split()
        ['src,dst,rssi_dbm', 'a,b,-60.0']
    """
    import pandas as pd

    table = pd.DataFrame(list(rows), columns=list(Measurement._fields)).astype({"channel": "Int64"})
    unused = [name for name in Measurement._field_defaults if table[name].isna().to_numpy().all()]
    write_csv(table.drop(columns=unused), Path(path))


def network_of_table(
    table: InputTable, radio: RadioSettings, settings: MeasurementSettings, ids: Sequence[str] | None = None
) -> Network:
    """The network of a table with `LINK_COLUMNS`. Its nodes are `ids`, or else all that the table names."""
    if not len(table):
        raise table.source.error("there are no links; add some, each with src, dst and rssi_dbm")
    notes = list(table.notes)
    if "rssi" not in table:
        table = _with_assumed_rssi(table, radio, notes)
    src, dst = table.ids("src"), table.ids("dst")
    if not ids:
        src, dst = _respelled(table, src, dst, notes)
    ids = ids or sorted({*src.texts, *dst.texts}, key=natural_order)
    check_limit(f"nodes in {table.source.name}", len(ids), MAX_NODES)
    index = {name: i for i, name in enumerate(ids)}
    for key, column in (("src", src), ("dst", dst)):
        table.refuse(
            key, column.spread([text not in index for text in column.texts]), "is no node; declare it"
        )
    senders, listeners = (c.spread(np.array([index[t] for t in c.texts], np.int32)) for c in (src, dst))
    pdr = _delivery(table, notes) if "pdr" in table else np.full(len(table), np.nan)
    rssi_dbm = _rssi(table, pdr, notes)
    if (
        0 < np.nan_to_num(pdr).max() <= _SUSPECT_PDR
        and (rssi_dbm > radio.half_delivery_dbm + _STRONG_DB).any()
    ):
        notes.append(
            f"no link delivers over {100 * np.nanmax(pdr):.2g}% despite a strong RSSI; check that "
            f"{table.columns['pdr'].heading} is no loss rate, and was not divided by 100 once too often"
        )
    links = Links(senders, listeners, np.zeros(len(table), np.int8), rssi_dbm, pdr)
    links = at_power(links, _power(table, settings.measured_at_dbm), radio)
    rows, channels = _channels(table)
    known = ~np.isnan(rssi_dbm[rows])
    if not np.isfinite(rssi_dbm).any():
        raise table.source.error("no row has an RSSI; give each link's RSSI in dBm, such as -70")
    links = replace(links.take(rows[known]), channel=channels[known])
    time_s = _times(table)[rows[known]] if "time" in table else None
    network = measured_network(tuple(ids), links, time_s, radio, settings)
    return replace(network, notes=(*notes, *network.notes))


def read_link_table(source: Source) -> InputTable:
    """RSSI may be missing only where no column could be it under another name."""
    header = find_header(source, LINK_COLUMNS, ("src", "dst"))
    if header is None or find_header(source, LINK_COLUMNS, REQUIRED):
        return read_table(source, LINK_COLUMNS, REQUIRED)
    known = {name for names in LINK_COLUMNS.values() for name in names}
    others = [spelling(heading) for heading in header.headings if spelling(heading) not in {"", *known}]
    has_ratio = find_header(source, LINK_COLUMNS, ("src", "dst", "pdr")) is not None
    doubtful = any(re.search("rss|db|signal|power|strength|gain", name) or not has_ratio for name in others)
    return read_table(source, LINK_COLUMNS, REQUIRED if doubtful else ("src", "dst"))


def _with_assumed_rssi(table: InputTable, radio: RadioSettings, notes: list[str]) -> InputTable:
    everywhere = np.zeros(len(table), np.int32)
    assumed = {
        key: Column(f"radio.{key}", [repr(value)], everywhere)
        for key, value in (("rssi", radio.rssi_dbm), ("pdr", radio.pdr))
    }
    notes.append(f"the links have no rssi_dbm, so each gets radio.rssi_dbm, {radio.rssi_dbm:g} dBm")
    return replace(table, columns=assumed | table.columns)


def _respelled(table: InputTable, src: Column, dst: Column, notes: list[str]) -> tuple[Column, Column]:
    """Join `2.0` to `2`.

    Refuse `007` beside `7` where each keeps to its own column, as after a spreadsheet.
    """
    names = {*src.texts, *dst.texts}
    plain = {name: whole for name in names if (whole := without_decimals(name)) != name and whole in names}
    if plain:
        first = min(plain, key=natural_order)
        notes.append(f"ids such as {first} and {plain[first]} are taken for one node, {plain[first]}")
        # A column that holds some numbers with decimals holds all of them that way.
        src, dst = (replace(c, texts=[without_decimals(text) for text in c.texts]) for c in (src, dst))
    senders, listeners = set(src.texts), set(dst.texts)
    only_sending = {loosely(name): name for name in sorted(senders - listeners)}
    for name in sorted(listeners - senders):
        if twin := only_sending.get(loosely(name)):
            remedy = "spell each id one way, or tell them apart by more than that"
            table.refuse("dst", dst.equals(name), f"only ever listens, and {twin!r} only sends; {remedy}")
    return src, dst


def natural_order(name: str) -> tuple[list[tuple[int, str]], str]:
    """m3-2 before m3-10. Any fixed order would do: it makes a network independent of its rows' order."""
    parts = re.split(r"([0-9]+)", name)
    return [(len(part) * (i % 2), part) for i, part in enumerate(parts)], name


def _rssi(table: InputTable, pdr: Floats, notes: list[str]) -> Floats:
    """RSSI in dBm: -inf where nothing was heard, and NaN where the row does not tell."""
    rssi_dbm = table.numbers("rssi", "dbm")
    remedy = "received power is negative: add the sign, or convert a path loss or a register's value to dBm"
    table.refuse("rssi", rssi_dbm > 0, f"is positive; {remedy}")
    too_weak = rssi_dbm < WEAKEST_RSSI_DBM
    table.refuse("rssi", too_weak, "is below what a radio hears; use dBm, or an empty cell for nothing heard")
    blank = np.isnan(rssi_dbm)
    silent = (blank & np.isnan(pdr)) | ((blank | (rssi_dbm == 0)) & (pdr == 0))
    unknown = (blank | (rssi_dbm == 0)) & ~silent
    if silent.any():
        notes.append(f"{silent.sum():,} rows without an RSSI are taken to say that nothing was heard")
    if unknown.any():
        first = f"{table.unit} {table.places[unknown.argmax()]}"
        notes.append(f"{unknown.sum():,} rows whose RSSI is 0 or unknown are left out, the first at {first}")
    pdr[silent] = 0.0
    return np.where(silent, -np.inf, np.where(unknown, np.nan, rssi_dbm))


def _delivery(table: InputTable, notes: list[str]) -> Floats:
    """Delivery ratios from 0 to 1, and NaN where there is none."""
    column, values = table.columns["pdr"], table.numbers("pdr", "%")
    table.refuse(
        "pdr", (values < 0) | (values > 100 * LARGEST_FRACTION), "is no ratio; use 0 to 1, or percent"
    )
    marked = column.where("%")
    bare = np.where(marked, np.nan, values)
    percent = bool((bare > LARGEST_FRACTION).any())
    if spelling(column.heading).endswith(("_percent", "_pct")):
        doubt = "looks like a fraction, as do all the others; call the column pdr, or write percent"
        table.refuse("pdr", (bare > 0) & (not percent), doubt)
    elif percent:
        doubt = (
            f"may be a fraction, but the column goes up to {np.nanmax(bare):g}; "
            "use 0 to 1 throughout, or call the column pdr_percent"
        )
        table.refuse("pdr", (bare > 0) & (bare <= 1), doubt)
        notes.append(f"{column.heading} goes up to {np.nanmax(bare):g}, so it is read as percent")
    values = np.where(marked | percent, values / 100, values)
    if over := np.count_nonzero(values > 1):
        notes.append(f"{over:,} delivery ratios are above 100%, and count as 100%")
    return np.minimum(values, 1.0)


def _power(table: InputTable, default_dbm: float) -> Floats | float:
    if "power" not in table:
        return default_dbm
    power_dbm = table.numbers("power", "dbm")
    table.refuse("power", (power_dbm < -60) | (power_dbm > 40), "is no transmit power; give it in dBm")
    return np.where(np.isnan(power_dbm), default_dbm, power_dbm)


def _channels(table: InputTable) -> tuple[NDArray[np.intp], NDArray[np.int8]]:
    """Each row's number once for each channel that it names, and those channels."""
    if "channel" not in table:
        return np.arange(len(table)), np.full(len(table), ALL_CHANNELS, np.int8)
    column = table.columns["channel"]
    lists = [_channel_list(text) for text in column.texts]
    counts = np.array([len(channels) for channels in lists])
    remedy = "use 11 to 26 (add 11 to an index from 0), or an empty cell for all channels"
    table.refuse("channel", column.spread(counts == 0), f"is no 2.4 GHz channel of 802.15.4; {remedy}")
    padded = np.array([channels + [-1] * (counts.max() - len(channels)) for channels in lists], np.int8)
    channels = column.spread(padded)
    rows, places = np.nonzero(channels >= 0)
    return rows, channels[rows, places]


def _channel_list(text: str) -> list[int]:
    """The channels of `11`, `11.0` or k7's `[11;12]`, and none if any is wrong."""
    if text.lower() in ("", "-1", "\u22121", "-1.0", "all", "none", "nan", "na", "n/a", "[]"):
        return [ALL_CHANNELS]
    found = [re.fullmatch(r" *(1[1-9]|2[0-6])([.,]0*)? *", part) for part in text.strip("[]").split(";")]
    return sorted({int(match[1]) for match in found if match}) if all(found) else []


def _times(table: InputTable) -> Floats:
    """Seconds, from numbers or from ISO 8601 dates."""
    column = table.columns["time"]
    table.refuse("time", ~column.filled, "is empty; give each row a time")
    if not any(re.search(r":|\d[-/]\d|\.\d+\.", text) for text in column.texts):
        in_ms = spelling(column.heading).endswith("_ms")
        time_s = table.numbers("time", "ms" if in_ms else "s", large=True) / (1000 if in_ms else 1)
        table.refuse("time", ~(abs(time_s) < _LATEST_UNIX_S), "is no time in seconds; for ms, say time_ms")
        if not spelling(column.heading).endswith(("_s", "_ms", "seconds")):
            days = bool(np.all((time_s > _SERIAL_DAYS[0]) & (time_s < _SERIAL_DAYS[1])))
            doubt = "may be a spreadsheet's count of days; write ISO dates, or call the column time_s"
            table.refuse("time", np.full(len(table), days), doubt)
        return time_s
    moments = [_moment(text) for text in column.texts]
    unread = column.spread([moment is None for moment in moments])
    table.refuse("time", unread, "is no ISO date and time; write 2024-03-31 14:05:00, or seconds")
    dates = [moment for moment in moments if moment]
    zoned = column.spread([date.tzinfo is not None for date in dates])
    table.refuse("time", zoned != zoned[0], "differs from the first row; give all a time zone, or none")
    dates = [date.replace(tzinfo=date.tzinfo or UTC) for date in dates]
    return column.spread([(date - dates[0]).total_seconds() for date in dates])


def _moment(text: str) -> datetime | None:
    try:
        return datetime.fromisoformat(text.replace("/", "-"))
    except ValueError:
        return None
