"""The plain words for each cause of lost readings, and its remedy where the run shows that one would work."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...control.planner import Blueprint
from ...control.planner.timetable import RISKS
from ...control.record import Record
from ..setup import Setup
from .limits import cell_remedy, harvest_period_s
from .witness import RECOVERY_S, Trouble
from .words import listed, rounded_up

_CHANNELS = range(11, 27)


@dataclass(frozen=True)
class Adviser:
    setup: Setup
    record: Record
    planned: bool
    blueprint: Blueprint | None
    last_start_s: float
    """As `Witness` has it."""

    def words(self, trouble: Trouble, culprits: Sequence[str]) -> str:
        """What follows "readings were lost". `culprits` are the nodes or links at fault, the worst first."""
        nodes, hosts = listed("node", culprits), listed("host", culprits)
        match trouble:
            case Trouble.DEAD_ROOTS:
                remedy = "" if self.setup.firmware else " Add another root."
                return f"while every root was off, or until the network had formed again.{remedy}"
            case Trouble.DEAD_HOST:
                return (
                    f"while their host was off, or until it had joined again ({nodes}). Move those tags to "
                    "another node."
                )
            case Trouble.DEAD_RELAY:
                return f"after a relay went off ({nodes}), until the tree was mended."
            case Trouble.DEAD_CARRIER:
                return (
                    f"after their carrier went off ({nodes}), until the schedule was mended. List a "
                    "node that may fail under scheduling.barred."
                )
            case Trouble.FADED_LINK:
                return f"after a link that they used had faded ({listed('link', culprits)})."
            case Trouble.NO_ROUTE:
                return (
                    f"because no path of living nodes led from {hosts} to a root. Add a root there, or nodes "
                    "in between."
                )
            case Trouble.LOST_TIME:
                return f"because nodes lost synchronisation.{self._against_drift()}"
            case Trouble.NOT_FORMED:
                return f"because the network had not yet formed and been given its schedule.{self._later()}"
            case Trouble.NEVER_REACHED:
                return f"because the controller had not given {hosts} a table by the end of the run."
            case Trouble.NEW_TAG:
                return "because a tag that was added had to wait for the next schedule."
            case Trouble.CELL_LIMIT:
                return (
                    f"because no cell was left for their tags at {hosts}. {cell_remedy(self.setup.problem)}"
                )
            case Trouble.NO_ROOM:
                return "because the period had no room for them after a repair. Raise tags.period_s."
            case Trouble.OUT_OF_REACH:
                return (
                    f"because no carrier can serve their tags at {hosts}. tags.csv gives each tag's reason."
                )
            case Trouble.WEAK_CARRIER:
                return f"because the carrier was too weak at {hosts}.{self._against_weak_carriers()}"
            case Trouble.OTHER_CARRIERS:
                return f"because a slot's carriers disturbed each other.{self._against_other_carriers()}"
            case Trouble.INTERFERENCE:
                return f"to interference.{self._against_interference()}"
            case Trouble.TAG_ABSENT:
                return "because their tags had moved or gone before the schedule followed."
            case Trouble.TAG_UNCHARGED:
                return f"because their tags had not harvested enough.{self._against_hunger()}"
            case Trouble.FULL_BUFFER:
                return (
                    f"because {hosts} took readings faster than they could be sent on, and ran out of room. "
                    "Raise tags.period_s."
                )
            case Trouble.LATE:
                return f"because they did not reach a root within two periods.{self._against_lateness()}"
            case Trouble.UNKNOWN:
                return f"at {hosts}, for no cause that this run shows. tags.csv counts what became of them."

    def _against_drift(self) -> str:
        tsch = self.setup.tsch
        parting_us = 2 * tsch.drift_ppm * tsch.keepalive_s
        if self.setup.firmware or self.planned or parting_us <= tsch.guard_us / 4:
            return ""
        return (
            f" Clocks within {tsch.drift_ppm:g} ppm part by up to {parting_us:,.0f} us between two "
            "keep-alives. Use tsch.schedule: planned, which sets them as often as their drift needs."
        )

    def _later(self) -> str:
        if self.record.details["tsch"]["desynchronisations"] and (remedy := self._against_drift()):
            return f" Meanwhile nodes lost synchronisation.{remedy}"
        if self.last_start_s:
            period_s = self.setup.reading.period_s
            start_s = math.ceil(self.last_start_s + period_s)
            longer = ", and duration_s with it" if start_s + period_s > self.setup.duration_s else ""
            return f" Raise tags.start_s to {start_s} s{longer}."
        last_join_s = np.nan_to_num(self.record.join_s).max()
        is_forming = not self.record.collapsed and self.record.duration_s < last_join_s + RECOVERY_S
        return " Raise duration_s." if is_forming else ""

    def _against_weak_carriers(self) -> str:
        setup = self.setup
        if not (setup.network.radio.fading_db or setup.network.trace is not None):
            return ""
        return " Links vary here, so raise scheduling.fade_margin_db where hosts have stronger neighbours."

    def _against_other_carriers(self) -> str:
        if self.record.schedule and self.record.schedule.under_margin:
            return " Use a scheduler that keeps the margin, such as gnn."
        return ""

    def _against_interference(self) -> str:
        carrier = self.setup.carrier
        jammed = {channel for source in self.setup.interference for channel in source.channels}
        if jammed.isdisjoint((carrier.channel, carrier.reply_channel)):
            return ""
        clear = [
            channel
            for channel in _CHANNELS
            if channel + carrier.reply_offset in _CHANNELS
            and jammed.isdisjoint((channel, channel + carrier.reply_offset))
        ]
        if clear:
            return f" Set carrier.channel to {clear[-1]}, which is clear, as is its reply's channel."
        return " Raise tags.retries." if all(source.duty < 1 for source in self.setup.interference) else ""

    def _against_hunger(self) -> str:
        reading = self.setup.reading
        if period_s := harvest_period_s(reading):
            return f" Raise tags.period_s to {period_s:g} s."
        if reading.harvest_uw and (charged_s := reading.read_uj / reading.harvest_uw) > reading.start_s:
            return f" Tags start empty, so raise tags.start_s to {rounded_up(charged_s):g} s."
        return ""

    def _against_lateness(self) -> str:
        if self.blueprint and self.blueprint.timetables.layout.risk > RISKS[1]:
            return " The period leaves few slots for retries, so raise tags.period_s."
        return ""
