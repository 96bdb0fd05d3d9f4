"""Which change lengthens the network's life most, or reaches a goal.

1. The scenario is simulated with `--seeds` seeds (5), on one set of nodes, links and tags.
2. Places are estimated from those runs. On mains, a node outlives the rest and may take over its neighbours'
   carriers. As a root, it draws the nodes that are nearer to it in ETX, and each node's draw follows the load
   of its subtree. The 300 nodes with the most load are tried as roots. Under `planned`, a mains node also
   takes over relaying, a root counts at least as much as mains there, and a place counts by what it does for
   all weak batteries.
3. The `--top` places of each kind (3) are simulated with the same seeds, and ranked by their mean gain.
"""

import json
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ...common.errors import InputError, SettingError, TagloomError
from ...common.limits import check_limit
from ...common.workers import Progress, WorkerFailure, in_process_if_alone
from ...control.record import Cause
from ...sim.run import Setup, simulate
from ..lifetime import Supply
from ..results.summary.tags import link_budget_caveat
from ..run import prepare
from ..scenario import Scenario, ScenarioSource, load_scenario
from ..scenario.sections import MAX_RUNS
from .changes import Change, place_changes, setting_changes
from .estimate import Observation
from .goal import ENOUGH_DELIVERED, Goal
from .results import LEAST_GAIN_PERCENT, MOST_DELIVERY_LOST_PERCENT, Advice, rank

MOST_STEPS = 3
"""Chosen: how many changes are combined before a goal counts as out of reach."""


@dataclass(frozen=True, eq=False)
class _Variant:
    """The scenario with some changes, and its simulations."""

    changes: tuple[Change, ...]
    overrides: dict[str, Any]
    scenario: Scenario
    setup: Setup
    supply: Supply
    seen: Sequence[Observation] = ()

    @classmethod
    def of(
        cls, scenario: Scenario, overrides: dict[str, Any], changes: tuple[Change, ...] = ()
    ) -> "_Variant":
        changed = load_scenario(scenario, overrides)
        setup = prepare(changed)
        return cls(changes, overrides, changed, setup, Supply.of(setup.network, changed))

    @property
    def days(self) -> np.ndarray:
        """The first battery's life with each seed."""
        return np.array([np.nan if seen.refusal else seen.days(self.supply).min() for seen in self.seen])

    @property
    def delivered(self) -> float:
        return float(np.mean([seen.delivered for seen in self.seen]))


def advise(
    scenario: ScenarioSource,
    *,
    goals: str | Iterable[str] = (),
    top: int = 3,
    seeds: int = 5,
    workers: int | None = 1,
    progress: Progress | None = None,
) -> Advice:
    """Rank changes by how much longer the first battery lasts with them, or find those that reach a goal.

    Every node is estimated as a root and on mains. The `top` of each kind are then simulated with the same
    `seeds` as the unchanged network, on the same nodes, links and tags. For a goal, settings are tried too,
    and up to three changes are combined.

    Args:
        scenario: A `Scenario`, a file, a bundled scenario's name, or the file's keys as a dictionary.
        goals: Such as `last 5 years` or `read every 10 s`. All must be met at once.
        top: How many places of each kind to simulate.
        seeds: Simulations of each change; at least 2.
        workers: How many processes work at once. None gives one for each core.
        progress: Is told `(done, total)`, in simulations.

    Returns:
        The `ranking`, with `verdict()`, `best` and `save`.

    Raises:
        InputError: The scenario, a file that it names, or an argument is wrong. Or no node runs on a battery.
        TagloomError: A simulation failed.

    Example:
        >>> small = {"network": {"grid": {"columns": 2, "rows": 2}}, "tags": {"per_node": 1}}
        >>> sorted(advise(small, top=1, seeds=2).ranking["change"])
        ['mains', 'root']
    """
    if top < 1 or seeds < 2:
        raise InputError(f"top is {top} and seeds {seeds}; advice needs at least 1 place and 2 seeds")
    check_limit("runs", seeds * (2 * top + 1), MAX_RUNS)
    goal, scenario = Goal.parse([goals] if isinstance(goals, str) else goals), load_scenario(scenario)
    adviser = _Adviser(scenario, goal, top, seeds, workers, progress)
    with scenario.locating():
        base = adviser.first_variant()
    variants = adviser.toward_goal(base) if goal.words else adviser.next_variants(base)
    runs = pd.DataFrame([row for n, v in enumerate(variants) for row in adviser.rows(n, v, base)])
    settings = {"seeds": seeds, "top": top, "goal": goal.words, "scenario": scenario.model_dump(mode="json")}
    collapsed, remarks = sum(seen.collapsed for seen in base.seen), (_refusal(base), base.seen[0].caveat)
    return Advice(scenario.name, rank(runs), runs, *_weakest(base), collapsed, settings, *remarks)


class _Adviser:
    def __init__(
        self,
        scenario: Scenario,
        goal: Goal,
        top: int,
        seeds: int,
        workers: int | None,
        progress: Progress | None,
    ) -> None:
        self._scenario, self._goal, self._top, self._seeds = scenario, goal, top, seeds
        self._workers, self._progress, self._done = workers, progress, 0

    def first_variant(self) -> _Variant:
        """The scenario as it is, but for a period that the goal asks for."""
        if self._scenario.firmware:
            raise SettingError(
                "firmware", "advice tries further roots, which motes cannot have; remove the section"
            )
        base = _Variant.of(self._scenario, self._goal.overrides(self._scenario))
        if self._goal.period_s and not base.setup.has_tags:
            raise SettingError("tags", "the goal is about reading tags, and there are none; add some")
        base = self._simulated([base], later=2 * self._top * self._seeds)[0]
        if (refusal := _refusal(base)) and not (self._goal.period_s and "tags.period_s" in refusal):
            simulate(base.setup)  # here, so that the error gets its file and line
            raise InputError(refusal)
        if np.isinf(base.days).all() and not self._goal.words:
            raise InputError(
                "no node ran on a battery in the steady state; check battery.mains and duration_s"
            )
        return base

    def toward_goal(self, base: _Variant) -> list[_Variant]:
        """Try every change. While none reaches the goal, keep the one that comes closest and try again."""
        tried, current = [base], base
        for _ in range(MOST_STEPS):
            if self._reaches(current, base):
                break
            variants = self.next_variants(current)
            tried += variants
            # Reading less often gives up what the network is for, so the search goes on without it.
            kept = [variant for variant in variants if variant.changes[-1].kind != "period"]
            best = max(kept, key=lambda variant: self._closeness(variant, base), default=current)
            gain = self._closeness(best, base) - self._closeness(current, base)
            if 100 * gain < LEAST_GAIN_PERCENT:
                break
            current = best
        return tried

    def next_variants(self, current: _Variant) -> list[_Variant]:
        changes = (
            list(setting_changes(current.scenario, current.setup, self._goal)) if self._goal.words else []
        )
        seen = [seen for seen in current.seen if not seen.refusal] or [
            Observation.guessed(current.setup.network)
        ]
        changes += place_changes(current.scenario, current.setup, current.supply, seen, self._top)
        variants = [
            replace(
                _Variant.of(self._scenario, current.overrides | change.overrides, (*current.changes, change)),
                seen=() if change.on_air else current.seen,
            )
            for change in changes
        ]
        return self._simulated(variants)

    def rows(self, number: int, variant: _Variant, base: _Variant) -> list[dict[str, Any]]:
        changes = variant.changes or (Change("none", "", {}),)
        judged = {"reaches_goal": self._reaches(variant, base)} if self._goal.words else {}
        return [
            {
                "option": number,
                "change": " + ".join(change.kind for change in changes),
                "node": " + ".join(change.where for change in changes),
                "seed": base.setup.seed + offset,
                "days_before": base.days[offset],
                "days": variant.days[offset],
                "estimate_days": changes[-1].estimate_days,
                "delivered_percent_before": 100 * old.delivered,
                "delivered_percent": 100 * new.delivered,
                "settings": json.dumps(variant.overrides, ensure_ascii=False),
                **judged,
            }
            for offset, (old, new) in enumerate(zip(base.seen, variant.seen, strict=True))
        ]

    def _delivers(self, variant: _Variant, base: _Variant) -> float:
        """The share that is delivered, over what must be. A network that delivers less also spends less."""
        least = ENOUGH_DELIVERED if self._goal.period_s else base.delivered - MOST_DELIVERY_LOST_PERCENT / 100
        return 0.0 if _refusal(variant) else min(variant.delivered / max(least, 1e-9), 1.0)

    def _reaches(self, variant: _Variant, base: _Variant) -> bool:
        return self._closeness(variant, base) >= 2

    def _closeness(self, variant: _Variant, base: _Variant) -> float:
        """Up to 1 for delivery and, once that is whole, up to 1 more for the life with the worst seed."""
        if (delivers := self._delivers(variant, base)) < 1:
            return delivers
        return 1 + (min(variant.days.min() / self._goal.life_days, 1) if self._goal.life_days else 1)

    def _simulated(self, variants: list[_Variant], later: int = 0) -> list[_Variant]:
        """About `later` more simulations will follow these."""
        wanted = [variant.setup for variant in variants if not variant.seen]
        jobs = [replace(setup, seed=setup.seed + offset) for setup in wanted for offset in range(self._seeds)]
        seen, total = {}, self._done + len(jobs) + later
        with closing(in_process_if_alone(_observe, jobs, self._workers)) as results:
            for number, result in results:
                if isinstance(result, WorkerFailure):
                    raise TagloomError(
                        f"the simulation with seed {jobs[number].seed} failed: {result.message}"
                    )
                seen[number] = result
                self._done += 1
                if self._progress:
                    self._progress(self._done, total)
        found = (seen[number] for number in range(len(jobs)))
        return [replace(v, seen=v.seen or [next(found) for _ in range(self._seeds)]) for v in variants]


def _observe(setup: Setup) -> Observation:
    try:
        record = simulate(setup)
    except InputError as error:  # such as a schedule that does not fit the period
        return replace(Observation.guessed(setup.network), refusal=str(error))
    caveat = link_budget_caveat(record, record.schedule, setup.carrier) if record.schedule else None
    return replace(Observation.of(record, setup.tsch.schedule == "planned"), caveat=caveat)


def _refusal(variant: _Variant) -> str | None:
    return next((seen.refusal for seen in variant.seen if seen.refusal), None)


def _weakest(base: _Variant) -> tuple[str, dict[str, float]]:
    """The node that is most often the first to die, and its mean draw by cause in those runs."""
    firsts = [int(seen.days(base.supply).argmin()) for seen in base.seen]
    node = max(firsts, key=firsts.count)
    draw_mw = np.mean(
        [seen.radio_mw[node] for seen, n in zip(base.seen, firsts, strict=True) if n == node], axis=0
    )
    causes = {cause.name.lower(): float(draw_mw[cause]) for cause in Cause}
    return base.setup.network.ids[node], causes | {"sleep": float(base.supply.sleep_mw[node])}
