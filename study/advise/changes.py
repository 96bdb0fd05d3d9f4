"""The changes that advice tries: a further root, a node on mains, or another setting."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...common.plugins import Choice
from ...radio.propagation import Floats
from ...scheduler import PUBLISHED
from ...sim.run import Setup
from ..lifetime import Supply
from ..scenario import Scenario
from .estimate import Observation, days_with_mains, days_with_root
from .goal import Goal, with_period

MAINS_CARRIER_COST = 0.01
"""What a carrier costs the scheduler at a mains-powered node, against 1 elsewhere."""
_WORTH_MOVING = 1.005  # carriers are moved only where the estimate gains this much by it
# Chosen: steps that are large enough to show above the spread over seeds.
LONGER_PERIODS, QUIETER_DB, RARE_SURVEY_S = (2, 5, 10), 7, 6 * 3600
LONGEST_TRIED_PERIOD_S = 3600


@dataclass(frozen=True, eq=False)
class Change:
    kind: str
    """`root`, `mains`, `setting`, or `period` for reading less often."""
    where: str
    """The node, or the setting with its value."""
    overrides: dict[str, Any]
    estimate_days: float = np.nan
    on_air: bool = True
    """False where the nodes behave as before, so that the simulations so far hold."""


def place_changes(
    scenario: Scenario, setup: Setup, supply: Supply, before: Sequence[Observation], top: int
) -> Iterator[Change]:
    """Mains power and a root, each at the `top` nodes by estimate."""
    network, planned = setup.network, setup.tsch.schedule == "planned"

    def best(days: Floats, allowed: Any) -> list[int]:
        """Among equals, the nodes whose own batteries run out first."""
        order = np.lexsort((np.mean([seen.days(supply) for seen in before], axis=0), -days))
        return order[(allowed & ~np.isnan(days))[order]][:top].tolist()

    plain, moved = (
        np.mean([days_with_mains(seen, supply, move) for seen in before], axis=0) for move in (False, True)
    )
    moves = (moved > plain * _WORTH_MOVING) & (Choice.parse(scenario.scheduler).name not in PUBLISHED)
    days = moved if planned else np.where(moves, moved, plain)
    for node in best(days, np.isfinite(supply.stored_mwh)):
        name = network.ids[node]
        overrides: dict[str, Any] = {"battery.mains": [*scenario.battery.mains, name]}
        if moves[node] and not planned:  # the planner gives a mains node more work by itself
            overrides["scheduling.costs"] = {**scenario.scheduling.costs, name: MAINS_CARRIER_COST}
        yield Change("mains", name, overrides, days[node], planned or bool(moves[node]))

    tags = np.bincount(setup.tags.hosts, minlength=len(network)).astype(float)
    estimates = [days_with_root(network, tags, seen, supply, scenario.battery.mains_roots) for seen in before]
    days = np.asarray(pd.DataFrame(estimates).mean())
    if planned and scenario.battery.mains_roots:  # a root takes over carriers as any mains node does
        days = np.maximum(days, moved)
    for node in best(days, True):
        overrides = {"network.roots": [network.ids[root] for root in (*network.roots, node)]}
        if scenario.network and scenario.network.sample:
            # Named roots would steer the sample, and so change the nodes.
            overrides |= {"network.nodes": list(network.ids), "network.sample": None}
        yield Change("root", network.ids[node], overrides, days[node])


def setting_changes(scenario: Scenario, setup: Setup, goal: Goal) -> Iterator[Change]:
    """Settings that may bring the goal closer. None of them takes anything from what the goal asks for."""
    tried: list[tuple[str, Any]] = []
    power_dbm, (_, most_dbm) = scenario.radio.tx_power_dbm, scenario.radio.hardware.power_range_dbm
    if setup.has_tags and setup.tsch.schedule != "planned":
        plain = {"tsch.schedule": "planned", "tsch.slotframe_slots": None, "tsch.orchestra": {}}
        given = {key: value for key, value in plain.items() if key[5:] in scenario.tsch.model_fields_set}
        yield Change("setting", "tsch.schedule=planned", given | {"tsch.schedule": "planned"})
    elif not setup.has_tags:
        tried += [("tsch.schedule", name) for name in ("orchestra", "msf") if _may_switch(scenario, name)]
    if setup.has_tags and Choice.parse(scenario.scheduler).name in PUBLISHED | {"greedy"}:
        tried.append(("scheduler", "gnn"))
    if power_dbm < most_dbm <= power_dbm + 2 * QUIETER_DB:
        tried.append(("radio.tx_power_dbm", most_dbm))
    if goal.life_days and power_dbm > 0:
        tried.append(("radio.tx_power_dbm", max(power_dbm - QUIETER_DB, 0)))
    surveys_s = scenario.control.survey_period_s or (np.inf if setup.tsch.schedule == "planned" else 0)
    if goal.life_days and setup.has_tags and surveys_s < RARE_SURVEY_S:
        tried.append(("control.survey_period_s", RARE_SURVEY_S))
    if goal.period_s and scenario.tags.retries != 0:
        tried.append(("tags.retries", 0))
    for key, value in tried:
        yield Change(
            "setting", f"{key}={value:g}" if isinstance(value, float) else f"{key}={value}", {key: value}
        )
    if setup.has_tags and goal.life_days:
        longest_s = goal.period_s or LONGEST_TRIED_PERIOD_S
        for period_s in sorted({min(scenario.tags.period_s * times, longest_s) for times in LONGER_PERIODS}):
            if period_s > scenario.tags.period_s:
                kind = "setting" if goal.period_s else "period"
                yield Change(kind, f"tags.period_s={period_s:g}", with_period(scenario, period_s))


def _may_switch(scenario: Scenario, schedule: str) -> bool:
    tuned = scenario.tsch.model_fields_set & {"slotframe_slots", "orchestra"}
    return scenario.tsch.schedule != schedule and not tuned
