"""What the loop adds to a network's record: its figures, and a warning for each cause of lost readings."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ...control.controller import Controller
from ...control.controller.oracle import Oracle
from ...control.record import ReadingCounts, Record, Standing
from ...scheduler import Result
from ..setup import Setup
from .advice import Adviser
from .witness import Finding, Trouble, Witness

# Chosen.
LOST_SHARE = 0.005
"""A run that loses more of its readings says why. Every loss is counted, however small."""
MOST_CAUSES = 3

_HOST_REASONS = {Standing.DEAD: "its host is dead", Standing.SCANNING: "its host has no route to a root"}


def with_readings(
    record: Record,
    setup: Setup,
    controller: Controller | Oracle,
    readings: ReadingCounts,
    witness: Witness,
    figures: dict[str, Any],
) -> Record:
    """A network's record with its tags. `figures` are the back end's own counts."""
    joined_s = record.join_s[np.isfinite(record.join_s)]
    control = {
        "mode": controller.config.control.mode,
        **controller.details(),
        "formed_s": round(float(joined_s.max()), 2) if len(joined_s) else None,
        "first_plan_s": witness.first_plan_s,
        **figures,
    }
    record = replace(
        record,
        tags=controller.tag_registry.tags(record.network.index, removed_too=True),
        problem=controller.problem,
        schedule=controller.schedule and _with_true_reasons(controller.schedule, record),
        readings=readings,
        details=record.details | {"control": control},
    )
    if controller.protocol_error:
        # Such nodes cannot be commanded, which would otherwise look like a network that is slow to form.
        return replace(
            record, warnings=(*record.warnings, f"The controller found that {controller.protocol_error}.")
        )
    adviser = Adviser(setup, record, controller.config.planned, controller.blueprint, witness.last_start_s)
    warnings = [
        *_unscheduled(record),
        *_shrunken(record),
        *_losses(witness.findings(), int(readings.due.sum()), adviser),
    ]
    return replace(record, warnings=(*record.warnings, *warnings))


def _with_true_reasons(schedule: Result, record: Record) -> Result:
    """To the scheduler a host that has dropped out is only one that no carrier reaches."""
    standings = dict(zip(record.network.ids, record.standings or (), strict=False))
    unreachable = tuple(
        tag._replace(reason=_HOST_REASONS.get(standings.get(tag.host, Standing.JOINED), tag.reason))
        for tag in schedule.unreachable
    )
    return replace(schedule, unreachable=unreachable)


def _unscheduled(record: Record) -> list[str]:
    return [] if record.schedule else ["The run ended before the controller had made a schedule."]


def _shrunken(record: Record) -> list[str]:
    """The schedule that a run reports is its last, which after a failure is not the one that mostly ran."""
    left_out = {tag.tag for tag in record.schedule.unreachable} if record.schedule else set()
    count = sum(
        tag in left_out and ok > 0 for tag, ok in zip(record.tags.ids, record.readings.ok, strict=True)
    )
    if not count:
        return []
    return [
        f"The schedule and its energy per tag are those at the end of the run. They leave out {count:,} of "
        f"{len(record.tags):,} tags that were read earlier. tags.csv gives each tag's reason."
    ]


def _losses(findings: Mapping[Finding, int], due: int, adviser: Adviser) -> list[str]:
    """The chief cause, and the next ones that would each be worth a warning alone."""
    culprits: defaultdict[Trouble, Counter[str]] = defaultdict(Counter)
    for (trouble, culprit), count in findings.items():
        culprits[trouble][culprit] += count
    lost = Counter({trouble: counts.total() for trouble, counts in culprits.items()})
    if lost.total() <= LOST_SHARE * due:
        return []
    return [
        f"{count:,} of {due:,} readings were lost "
        + adviser.words(trouble, [name for name, _ in culprits[trouble].most_common() if name])
        for rank, (trouble, count) in enumerate(lost.most_common(MOST_CAUSES))
        if rank == 0 or count > LOST_SHARE * due
    ]
