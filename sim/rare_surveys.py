"""Counting, in a sleeping network's steady power, surveys that are rarer than its steady state is long.

A survey wakes every node for minutes, which costs as much as hours of sleep. If the steady state is shorter
than `control.survey_period_s`, it holds either no survey or too large a share of one. So its radio time is
mixed from two runs: one without regular surveys, and one with a survey in the steady state. With a steady
state of 1,800 s and a survey every six hours, the second has a weight of 1/12.
"""

from collections.abc import Callable
from dataclasses import replace

from ..common.limits import MAX_DURATION_S
from ..control.record import Record
from .setup import Setup


def with_rare_surveys(record: Record, setup: Setup, simulate: Callable[[Setup], Record]) -> Record:
    """`record` is what `simulate` gave for `setup`. Only its steady radio time changes."""
    sleeps = setup.has_tags and setup.tsch.schedule == "planned" and setup.control.mode != "oracle"
    period_s = setup.control.surveys_every_s(planned=True, objective=setup.scheduling.objective)
    if not sleeps or period_s is None or period_s <= record.steady_s:
        return record

    def surveyed_every(every_s: float) -> Record:
        control = setup.control.model_copy(update={"survey_period_s": every_s})
        return simulate(replace(setup, control=control, tracers=()))

    never_us = (record if period_s >= setup.duration_s else surveyed_every(MAX_DURATION_S)).steady_radio_us
    once_us = surveyed_every(max(setup.steady_from_s, setup.duration_s / 2)).steady_radio_us
    return replace(record, steady_radio_us=never_us + (once_us - never_us) * record.steady_s / period_s)
