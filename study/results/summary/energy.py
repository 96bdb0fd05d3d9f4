"""The `energy` and `lifetime` sections, and the columns of `nodes.csv` that they rest on."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ....control.record import Cause, Record, Standing
from ....radio.propagation import Floats
from ....scheduler import Problem, Result, solve
from ...lifetime import AWAKE_MODE, FOR_READINGS, FOR_READS, HOURS_PER_DAY, SteadyDraw, Supply
from ...scenario import Scenario
from .least_energy import least_power_mw

# Chosen: a shorter steady state may hold no beacon or keep-alive of a node, or only part of its reads.
SHORTEST_STEADY_S = 120
FEWEST_STEADY_PERIODS = 2


class Batteries:
    """What a run's boards draw in the steady state, and what that means for their batteries."""

    def __init__(self, scenario: Scenario, record: Record) -> None:
        self._scenario, self._record = scenario, record
        modes = record.sleep_modes
        if modes is None and record.details.get("live", {}).get("path") == "serial":
            modes = np.full(len(record.network), AWAKE_MODE)  # each node listens to its own serial port
        self._supply = Supply.of(record.network, scenario, modes)
        network = replace(record.network, sleep_mw=self._supply.sleep_mw)
        draw = SteadyDraw.of(replace(record, network=network))
        # No part is shown as negative: what a scanning node's `cpu_mw` lacks comes off its `sleep_mw`.
        self._overlap_mw = np.fmax(-draw.cpu_mw, 0).sum(axis=1)
        self._draw = replace(draw, cpu_mw=np.maximum(draw.cpu_mw, 0))
        self._was_on = np.asarray(record.steady_radio_us.any(axis=(1, 2)))
        self.standings = _standings(record, self._was_on)
        self._dead = self.standings == Standing.DEAD
        self._paying = ~self._supply.on_mains & (self._was_on | ~self._dead)
        """The battery nodes, but for those that were dead throughout the steady state."""
        self._unknown_because = self._why_unknown()

    def columns(self) -> dict[str, Any]:
        draw, supply = self._draw, self._supply
        active_mw = draw.active_mw.sum(axis=1)
        has_life = self._paying & self._was_on & ~self._dead & (self._unknown_because is None)
        days = np.where(has_life, supply.lifetime_days(active_mw - self._overlap_mw), np.nan)
        for empty in self._record.details.get("battery", {}).get("nodes", ()):  # these need no forecast
            days[self._record.network.index[empty["node"]]] = empty["time_s"] / 3600 / HOURS_PER_DAY
        sleep_mw = np.where(self._dead & ~self._was_on, 0, supply.sleep_mw - self._overlap_mw)
        return {
            "radio_mw": draw.radio_mw.sum(axis=1),
            "cpu_mw": draw.cpu_mw.sum(axis=1),
            "sleep_mw": sleep_mw,
            "total_mw": active_mw + sleep_mw,
            "cpu_share": draw.cpu_share.sum(axis=1),
            "sleep_mode": supply.sleep_modes,
            "mains": supply.on_mains,
            "lifetime_days": days,
        }

    def totals(self) -> dict[str, Any]:
        """The figures that lead the `energy` section."""
        figures = ("total_per_reading_uj", "least_per_reading_uj", "times_least", "total_mw")
        totals: dict[str, Any] = dict.fromkeys((*figures, "by_part_mw", "by_use_mw", "least_by_part_uj"))
        if self._unknown_because is not None:
            return totals
        # A live node whose counts did not arrive is taken to draw the mean of the others.
        timed = self._paying & self._was_on
        radio_mw, cpu_mw = (
            mw[timed].mean(axis=0) * self._paying.sum() for mw in (self._draw.radio_mw, self._draw.cpu_mw)
        )
        sleep_mw = (self._supply.sleep_mw - self._overlap_mw)[self._paying].sum()
        total_mw = radio_mw.sum() + cpu_mw.sum() + sleep_mw
        totals |= {
            "total_mw": total_mw,
            "by_part_mw": {"radio": radio_mw.sum(), "cpu": cpu_mw.sum(), "sleep": sleep_mw},
            "by_use_mw": {cause.name.lower(): radio_mw[cause] + cpu_mw[cause] for cause in Cause},
        }
        each_per_s = self._readings_per_s()
        if per_s := each_per_s.sum():
            least_mw = least_power_mw(
                self._scenario, self._record, each_per_s, self._paying, self._supply.least_sleep_mw
            )
            totals |= {
                "total_per_reading_uj": 1000 * total_mw / per_s,
                "least_per_reading_uj": 1000 * sum(least_mw.values()) / per_s,
                "times_least": _ratio(total_mw, sum(least_mw.values())),
                "least_by_part_uj": {part: 1000 * mw / per_s for part, mw in least_mw.items()},
            }
        return totals

    def lifetime_section(self, nodes: pd.DataFrame) -> dict[str, Any]:
        days = nodes["lifetime_days"].to_numpy()
        known = np.isfinite(days)
        first = int(np.argmin(np.where(known, days, np.inf)))
        all_dead = "No battery node was alive at the end."
        return {
            "first_days": days[first],
            "first_node": self._record.network.ids[first] if known.any() else None,
            "median_days": np.median(days[known]) if known.any() else None,
            "steady_s": self._record.steady_s,
            "board": self._record.network.radio.hardware.name,
            "self_discharge_per_year": self._scenario.battery.self_discharge_per_year,
            "unknown_because": None if known.any() else self._unknown_because or all_dead,
        }

    def _why_unknown(self) -> str | None:
        """Why the steady draw says nothing about the batteries, if so."""
        record = self._record
        periods_s = FEWEST_STEADY_PERIODS * self._scenario.tags.period_s if len(record.tags) else 0
        needed_s = max(SHORTEST_STEADY_S, periods_s)
        if record.details.get("live", {}).get("survey_only"):
            return "A survey does not show what a network draws at work."
        if not self._paying.any():
            return "No node ran on a battery in the steady state."
        if round(record.steady_s) < needed_s:
            return (
                f"The steady state lasted {record.steady_s:,.0f} s, and must last {needed_s:,.0f} s to mean "
                "anything. Raise duration_s."
            )
        if not (self._paying & self._was_on).any():
            return "No battery node reported its radio time."
        return None

    def _readings_per_s(self) -> Floats:
        """How often each tag's reading arrives: once a period, times the share that arrived in the run."""
        record, scenario = self._record, self._scenario
        readings, timeline = record.readings, record.timeline
        steady_from_s = record.duration_s - record.steady_s
        if "readings_delivered" in timeline:
            steady_bins = np.array(timeline["time_s"]) > steady_from_s
            if not np.array(timeline["readings_delivered"])[steady_bins].any():
                return np.zeros(len(record.tags))
        removed = {e.tag for e in scenario.events if e.action == "remove-tag" and e.at_s <= steady_from_s}
        present = np.array([tag not in removed for tag in record.tags.ids], bool)
        present &= (self._was_on | ~self._dead)[record.tags.hosts]
        arrived = readings.delivered / np.maximum(readings.due - readings.in_flight, 1)
        # With pauses, every second block of periods has no reads.
        return present * arrived / (scenario.tags.period_s * (2 if scenario.tags.pause_periods else 1))


def _standings(record: Record, was_on: NDArray[np.bool_]) -> NDArray[np.object_]:
    """Each node's state at the end: the back end's word, or else what its parent and its radio show."""
    if record.standings is not None:
        return np.array([standing.value for standing in record.standings], object)
    standings = np.full(len(record.network), Standing.SCANNING.value, object)
    if was_on.any():
        standings[~was_on] = Standing.DEAD.value
    standings[[*record.network.roots, *np.flatnonzero(record.parents >= 0)]] = Standing.JOINED.value
    # A live node keeps the last parent that it reported, even once it has fallen silent.
    states = record.details.get("live", {}).get("out_of_step", {})
    silent = [record.network.index[node] for node, state in states.items() if state in ("down", "silent")]
    standings[silent] = Standing.DEAD.value
    return standings


def energy_section(
    scenario: Scenario,
    record: Record,
    schedule: Result,
    by_cause_uj: NDArray,
    other_model: dict[str, Any] | None,
) -> dict[str, Any]:
    """The partial figures, which count only some of the radio's energy, on mains nodes too."""
    readings = record.readings
    return {
        "model_per_tag_uj": schedule.energy_per_tag_uj,
        "per_read_uj": _ratio(by_cause_uj[FOR_READS].sum(), readings.ok.sum()),
        "per_delivered_uj": _ratio(by_cause_uj[FOR_READINGS].sum(), readings.delivered.sum()),
        "tag_model": record.tags.model(scenario.carrier),
        "other_tag_model": other_model,
        "by_cause_uj": {cause.name.lower(): by_cause_uj[cause] for cause in Cause},
    }


def other_tag_model(scenario: Scenario, record: Record) -> dict[str, Any] | None:
    """Eq. 5.23 under the tag model that is not in use, since the two disagree by a large factor."""
    if not len(record.tags):
        return None
    name = "link-budget" if record.tags.model(scenario.carrier) == "threshold" else "threshold"
    # The margin costs slots and never carriers, so it is left out of this figure.
    carrier = scenario.carrier.model_copy(update={"model": name, "margin_db": None})
    other = solve(Problem.from_network(record.network, record.tags, carrier), "search", scenario.seed)
    return {"name": name, "model_per_tag_uj": other.energy_per_tag_uj, "unreachable": len(other.unreachable)}


def _ratio(total: float, count: float) -> float | None:
    return total / count if count else None
