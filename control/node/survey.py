"""A node's part in one survey of the links: its probes, what it heard of the others', and its report.

Survey cells are counted from slot 0, in laps of `turns`. A node takes part from the lap after it is told
until it is asked for its report, and the report names those laps. So the controller knows for each pair of
nodes how many probes could have been heard, and silence between two that shared no lap says nothing.

A large network's first survey is *broadcast*: it spreads from node to node as they join, and each draws its
own turn. A node that hears of it early says no hello, since its neighbours' reports will name it. If it says
one because it has missed the broadcast, the neighbour that gets the hello answers with the survey.
"""

from collections.abc import Callable
from dataclasses import dataclass
from heapq import heappush, heapreplace

from ...wire import control as wire
from ...wire.control import NOT_ON_CARRIER_CHANNEL, Heard, Message, Relay, Report, Status, Survey
from .. import cells
from .actions import IDLE, Action, Role
from .flood import MessageTrickle

MAX_LINKS = 128
MAX_LAPS = 500
"""So that no count passes one byte: every other lap is on the data channels."""
FIRST_INTERVAL_SLOTS, INTERVALS = 64, 5
"""Trickle's, for a broadcast survey. Tuned to keep up with joining, which takes 2 s a hop."""
_WEAKEST_DB = 127


@dataclass(slots=True)
class _Neighbour:
    loss_db: int = 0
    """The sum over its probes on the carrier's channel, each in decibels below 0 dBm."""
    carrier_probes: int = 0
    data_probes: int = 0

    @property
    def mean_half_db(self) -> int:
        return (2 * self.loss_db + self.carrier_probes // 2) // self.carrier_probes

    def reported(self, address: int) -> Heard:
        loss = self.mean_half_db if self.carrier_probes else NOT_ON_CARRIER_CHANNEL
        return Heard(address, loss, self.data_probes)


class SurveyPart:
    def __init__(self, address: int, survey: Survey, asn: int) -> None:
        self.survey = survey
        self.first_lap = cells.survey_lap(survey, asn) + 1
        self.end_lap = max(
            min(cells.survey_lap(survey, survey.end), self.first_lap + MAX_LAPS), self.first_lap
        )
        """The lap after its last."""
        self.on_stop: Callable[[], object] = lambda: None
        """Called before any report. A simulation that tallies probes in bulk hands them over then."""
        self._mixed_address, self.end_asn = cells.mix(address), self._start_of(self.end_lap)
        self.trickle = MessageTrickle(
            address, survey.number, asn, FIRST_INTERVAL_SLOTS, INTERVALS * bool(survey.quiet_until)
        )
        """When to pass a broadcast survey on."""
        self._heard: dict[int, _Neighbour] = {}
        self._full = False
        self._worths: list[tuple[int, int, int]] = []  # a heap of the entries' `_worth`, as first heard
        self._deviation_half_db = self._deviations = 0

    def stop(self, asn: int) -> None:
        self.on_stop()
        self.end_lap = max(min(self.end_lap, cells.survey_lap(self.survey, asn)), self.first_lap)
        self.end_asn = self._start_of(self.end_lap)

    def is_missed_by(self, message: Message, relay: Relay, asn: int) -> bool:
        """Whether `relay` has the hello of a neighbour that has had no command, and may still be quiet."""
        if relay.hops != 1 or asn >= self.survey.quiet_until or wire.body_type(relay.inner) is not Status:
            return False
        try:
            status = wire.parse(wire.unwrapped(message, relay)).body
        except wire.MalformedError:
            return False
        return isinstance(status, Status) and status.obeyed == status.boot and not status.survey

    def action(self, asn: int) -> Action:
        survey = self.survey
        if asn >= self.end_asn:
            return IDLE
        cell = cells.cell_at(survey.lane, 1, 0, asn)
        lap, turn = divmod(cell, survey.turns)
        if lap < self.first_lap or cells.cell_asn(survey.lane, 1, 0, cell) != asn:
            return IDLE
        role = Role.PROBE if turn == cells.probe_turn(survey, lap) else Role.LISTEN
        offset = cells.probe_channel_offset(lap)
        return Action(role, survey.channel) if offset is None else Action(role, offset, hops=True)

    def hear(self, address: int, rssi_dbm: int, on_data_channel: bool, times: int = 1) -> None:
        """A probe has arrived, or so many `times` the same."""
        loss_db = min(max(-rssi_dbm, 0), _WEAKEST_DB)
        neighbour = self._heard.get(address) or self._admit(address, loss_db)
        if neighbour is None:
            return
        if on_data_channel:
            neighbour.data_probes = min(neighbour.data_probes + times, 255)
            return
        left = min(times, 255 - neighbour.carrier_probes)
        while left:
            # Probes at the mean so far leave it where it is, and so can be taken together.
            taken = left if neighbour.loss_db == loss_db * neighbour.carrier_probes > 0 else 1
            if neighbour.carrier_probes and self._deviations < 0xFFFF:
                self._deviation_half_db += abs(2 * loss_db - neighbour.mean_half_db)
                self._deviations = min(self._deviations + taken, 0xFFFF)
            neighbour.loss_db += taken * loss_db
            neighbour.carrier_probes += taken
            left -= taken

    def reports(self, wanted: int, page_links: int) -> list[Report]:
        """The pages whose bits are set in `wanted`, in order of address. An empty table has one page.

        A table that has overflowed gives its better half. In such a crowd more links would add little, and
        the reports of all its nodes must pass one root.
        """
        kept = sorted(self._worths)[MAX_LINKS // 2 :] if self._full else self._worths
        neighbours = [(address, self._heard[address]) for address in sorted([worth[2] for worth in kept])]
        pages = max(-(-len(neighbours) // page_links), 1)
        spread = min(4 * self._deviation_half_db // max(self._deviations, 1), 255)
        figures = pages, int(self._full), spread, self.first_lap, self.end_lap - self.first_lap

        def links_of(page: int) -> tuple[Heard, ...]:
            return tuple(n.reported(address) for address, n in neighbours[page * page_links :][:page_links])

        return [
            Report(self.survey.number, page, *figures, links_of(page))
            for page in range(pages)
            if wanted >> page & 1
        ]

    def _start_of(self, lap: int) -> int:
        return cells.cell_asn(self.survey.lane, 1, 0, lap * self.survey.turns)

    def _admit(self, address: int, loss_db: int) -> _Neighbour | None:
        """Make an entry for a new neighbour. A full table keeps those of the most worth."""
        if len(self._heard) < MAX_LINKS:
            heappush(self._worths, self._worth(address, loss_db))
        else:
            self._full = True
            if -loss_db < self._worths[0][0] or (worth := self._worth(address, loss_db)) < self._worths[0]:
                return None
            del self._heard[heapreplace(self._worths, worth)[2]]
        return self._heard.setdefault(address, _Neighbour())

    def _worth(self, address: int, loss_db: int) -> tuple[int, int, int]:
        """Strength first. Both ends of a link break ties alike, so that they keep the same links."""
        return -loss_db, cells.mix(cells.mix(address) + self._mixed_address), address
