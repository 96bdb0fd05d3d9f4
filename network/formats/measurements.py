"""From rows of measurements, in any order and with repeats, to a network and its trace."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from ...common.settings import Section
from ...radio.propagation import Floats, after_gain
from ...radio.settings import RadioSettings
from ..model import ALL_CHANNELS, Links, Network, Trace


class TraceSettings(Section):
    """How measurements that have a time are replayed."""

    replay: bool = True
    """False gives a network that never changes, with each link's mean over time."""
    start_up: Literal["first-value", "first-round", "as-measured"] = "first-value"
    """What holds at time zero: each link's first value, the rows before the first repeat, or what is due."""
    expiry_s: float | None = Field(default=None, gt=0, le=1e12)  # its microseconds fit 64 bits
    """A link that is not measured again for this long is gone. By default a value holds until the next."""
    offset_s: float = Field(default=0.0, ge=0)
    """Start this far into the trace."""


class MeasurementSettings(Section):
    """What a file of measured links does not say about itself."""

    measured_at_dbm: float = Field(default=0.0, ge=-60, le=40)
    """The transmit power at which the links were measured, for rows that do not give their own."""
    symmetric: bool = False
    """A link that is listed in one direction only holds in both."""
    trace: TraceSettings = TraceSettings()
    """How measurements that have a time are replayed."""


AS_LISTED = MeasurementSettings()


def at_power(links: Links, measured_at_dbm: Floats | float, radio: RadioSettings) -> Links:
    """Move links to the radio's transmit power, and give those without a delivery ratio the curve's."""
    rssi_dbm, pdr = after_gain(links.rssi_dbm, links.pdr, radio.tx_power_dbm - measured_at_dbm, radio)
    return replace(links, rssi_dbm=rssi_dbm, pdr=pdr)


@dataclass(frozen=True)
class _Rows:
    links: Links
    time_s: Floats

    def take(self, rows: NDArray[np.intp] | NDArray[np.bool_]) -> "_Rows":
        return _Rows(self.links.take(rows), self.time_s[rows])

    def plus(self, links: Links, time_s: Floats) -> "_Rows":
        return _Rows(Links.join([self.links, links]), np.concatenate([self.time_s, time_s]))

    def by_link(self) -> "_Rows":
        """In order of link and then of time. Rows that tie keep their order."""
        return self.take(np.lexsort((self.time_s, _keys(self.links))))


def measured_network(
    ids: tuple[str, ...],
    links: Links,
    time_s: Floats | None,
    radio: RadioSettings,
    settings: MeasurementSettings,
) -> Network:
    """The network of these rows, which are at the radio's power and have -inf where nothing was heard."""
    notes = []
    timed = time_s is not None and settings.trace.replay
    rows = _Rows(links, time_s - time_s.min() if timed and time_s is not None else np.zeros(len(links)))
    if (loops := links.src == links.dst).any():
        notes.append(f"{loops.sum():,} rows from a node to itself are left out")
        rows = rows.take(~loops)
    merged = _merge_repeats(rows.by_link())
    if repeats := len(rows.links) - len(merged.links):
        notes.append(f"{repeats:,} rows repeat a link, and are averaged with it (RSSI in dB)")
    rows = _mirror(merged) if settings.symmetric else merged
    trace = None
    if rows.time_s.any():
        rows = _replay(_spell_out_channels(rows), settings.trace)
        notes.append(_trace_note(rows.time_s.max(), settings.trace))
        later = np.flatnonzero(rows.time_s > 0)
        changes = rows.take(later[np.argsort(rows.time_s[later], kind="stable")])
        trace = Trace(changes.time_s, changes.links) if len(later) else None
        rows = rows.take(rows.time_s <= 0)
    links = _without_silence(rows.links)
    notes += _coverage_notes(links)
    return Network(
        ids, links, trace=trace, radio=radio.model_copy(update={"model": None}), notes=tuple(notes)
    )


def _pairs(src: NDArray[np.int32], dst: NDArray[np.int32]) -> NDArray[np.int64]:
    return src.astype(np.int64) << 24 | dst


def _keys(links: Links) -> NDArray[np.int64]:
    return _pairs(links.src, links.dst) << 8 | links.channel


def _among(keys: NDArray[np.int64], ascending: NDArray[np.int64]) -> NDArray[np.bool_]:
    """As `np.isin`, which takes ten times as long since it cannot know that the rows are in order."""
    return np.searchsorted(ascending, keys) < np.searchsorted(ascending, keys, side="right")


def _starts(values: NDArray[np.int64] | Floats) -> NDArray[np.bool_]:
    """True where a run of equal values begins."""
    return np.diff(values, prepend=-1) != 0


def _merge_repeats(rows: _Rows) -> _Rows:
    """Average the rows of one link at one time. A row that heard nothing lowers delivery and not RSSI."""
    first = _starts(_keys(rows.links)) | _starts(rows.time_s)
    if first.all():
        return rows
    group, heard = np.cumsum(first) - 1, np.isfinite(rows.links.rssi_dbm)
    times_heard = np.bincount(group, heard)
    total_dbm = np.bincount(group, np.where(heard, rows.links.rssi_dbm, 0.0))
    rssi_dbm = np.where(times_heard > 0, total_dbm / np.maximum(times_heard, 1), -np.inf)
    pdr = np.bincount(group, rows.links.pdr) / np.bincount(group)
    return _Rows(replace(rows.links.take(first), rssi_dbm=rssi_dbm, pdr=pdr), rows.time_s[first])


def _mirror(rows: _Rows) -> _Rows:
    back = replace(rows.links, src=rows.links.dst, dst=rows.links.src)
    unlisted = ~_among(_pairs(back.src, back.dst), _pairs(rows.links.src, rows.links.dst))
    return rows.plus(back.take(unlisted), rows.time_s[unlisted]).by_link()


def _spell_out_channels(rows: _Rows) -> _Rows:
    """Copy each row for all channels to the channels on which its pair has rows, which would else hide it."""
    common, own = (rows.take((rows.links.channel == ALL_CHANNELS) == side) for side in (True, False))
    if not len(common.links) or not len(own.links):
        return rows
    for channel in np.unique(own.links.channel):
        copies = replace(common.links, channel=np.full(len(common.links), channel))
        hidden = _among(_keys(copies), _keys(own.links))
        rows = rows.plus(copies.take(hidden), common.time_s[hidden])
    rows = rows.by_link()
    return rows.take(_starts(_keys(rows.links)) | _starts(rows.time_s))


def _replay(rows: _Rows, settings: TraceSettings) -> _Rows:
    """Apply start-up, expiry and the offset. Each link keeps at most one row at or before time zero."""
    first = _starts(_keys(rows.links))
    early = first & (settings.start_up != "as-measured")
    if settings.start_up == "first-round":
        early &= rows.time_s < rows.time_s[~first].min(initial=np.inf)
    played = _Rows(rows.links, np.where(early, 0.0, rows.time_s))
    if settings.expiry_s is not None:
        expires_s = rows.time_s + settings.expiry_s
        next_s = np.where(np.roll(first, -1), np.inf, np.roll(rows.time_s, -1))
        lapsed = (expires_s < next_s) & np.isfinite(rows.links.rssi_dbm)
        count = np.count_nonzero(lapsed)
        gone = replace(rows.links.take(lapsed), rssi_dbm=np.full(count, -np.inf), pdr=np.zeros(count))
        played = played.plus(gone, expires_s[lapsed]).by_link()
    time_s = np.maximum(played.time_s - settings.offset_s, 0.0)
    superseded = np.roll(~_starts(_keys(played.links)) & (time_s == 0), -1)
    return _Rows(played.links, time_s).take(~superseded)


def _trace_note(length_s: float, settings: TraceSettings) -> str:
    start = {
        "first-value": "each link starts at its first measured value",
        "first-round": "the rows before the first repeat hold from the start",
        "as-measured": "a link appears when it is first measured",
    }[settings.start_up]
    held = (
        "until the link's next row" if settings.expiry_s is None else f"for at most {settings.expiry_s:g} s"
    )
    return f"the trace lasts {length_s:,.0f} s; {start}, and a value holds {held} (network.trace)"


def _without_silence(links: Links) -> Links:
    """Drop the rows that heard nothing, except where one overrides its pair's row for all channels."""
    heard = np.isfinite(links.rssi_dbm)
    if heard.all():
        return links
    pairs = _pairs(links.src, links.dst)
    return links.take(heard | _among(pairs, pairs[heard & (links.channel == ALL_CHANNELS)]))


def _coverage_notes(links: Links) -> list[str]:
    notes = []
    channels = np.flatnonzero(np.bincount(links.channel))
    if 0 < len(channels) < 16 and ALL_CHANNELS not in channels:
        notes.append(
            f"only channels {', '.join(map(str, channels))} are measured and nothing is heard on the others; "
            "choose carrier.channel and tsch.channels among them"
        )
    links = links.take(_starts(_pairs(links.src, links.dst)))
    one_way = np.count_nonzero(~_among(_pairs(links.dst, links.src), _pairs(links.src, links.dst)))
    if one_way and one_way == len(links):
        notes.append(
            "every link is listed in one direction only, so none can carry a carrier; "
            "list both directions, or use --symmetric (in a scenario, network.symmetric: true)"
        )
    elif one_way:
        notes.append(
            f"{one_way:,} of {len(links):,} directed links are one-way: they disturb, but cannot serve"
        )
        if 2 * one_way > len(links):
            notes[-1] += (
                "; if each pair is listed once, use --symmetric (in a scenario, network.symmetric: true)"
            )
    return notes
