"""Whether a tag answers, from the power on the air alone. Modelled nodes and firmware motes share it."""

import math
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from ...control.cells import mix
from ...control.settings import ReadingSettings
from ...network.legs import Legs, amplifier_db, link_floor_dbm
from ...network.model import Network, Tags
from ...radio.reception import linear
from ...radio.tag import CarrierSettings
from ..settings import Event

# Chosen, and the same in the firmware.
REQUEST_BELOW_DB = 10.0
"""A carrier node answers a request this far below the weakest link that serves."""
# Chosen: what a radio reports when it senses nothing.
NOISE_DBM = -110
_SLACK = 1 - 1e-9  # a link exactly at a limit passes, as it does for the scheduler


class ReadFailure(StrEnum):
    NO_CARRIER = "no_carrier"  # none was on, or none strong enough
    CLOCK_ERROR = "clock_error"  # the carrier's node listened for the request at another time
    OTHER_CARRIERS = "other_carriers"
    INTERFERENCE = "interference"  # frames, or a transmitter outside the network
    TAG_ABSENT = "tag_absent"
    TAG_UNCHARGED = "tag_uncharged"


def sensor_value(tag: int, period: int) -> int:
    """What a simulated tag answers: arbitrary, but repeatable, so that a stored reading can be checked."""
    return mix(tag << 16 ^ period) & 0x7FFF


def strength_dbm(power_mw: float) -> int:
    """A power as a radio reports it."""
    return max(round(10 * math.log10(power_mw)), NOISE_DBM) if power_mw > 0 else NOISE_DBM


class _Need(NamedTuple):
    """What one host needs in order to read one tag."""

    carrier_mw: float
    by_budget: bool
    reply_share: float
    """The reply in the host's receiver over the carrier at the tag."""
    steps: dict[int, float]
    """By carrier's node, as far as asked: the carrier at the tag over that node's frames at the host."""


class TagPhysics:
    """Tags go by their numbers, and nodes by their indices. Times must not go back."""

    def __init__(
        self,
        network: Network,
        tags: Tags,
        carrier: CarrierSettings,
        reading: ReadingSettings,
        events: Iterable[Event] = (),
    ) -> None:
        self.places: dict[int, int | None] = dict(enumerate(tags.hosts.tolist()))
        """The node that each tag is beside now, or None once it is removed.

        Not used while it has a position.
        """
        self._reading, self._carrier, self._network = reading, carrier, network
        # One more row, without a position, stands for every tag that is simply beside its host.
        legs = Legs.of(network, tags, carrier)
        self._legs, self._beside = (
            replace(legs, tags_m=np.vstack([legs.tags_m, np.full(3, np.nan)])),
            len(tags),
        )
        self._positioned = {tags.ids[tag]: tag for tag in np.flatnonzero(tags.positioned).tolist()}
        self._rows = {tag: tag for tag in self._positioned.values()}
        self._amplifier_db = amplifier_db(network, carrier)
        self._steps_beside = dict(enumerate((10 ** (self._amplifier_db / 10)).tolist()))
        self._request_mw = linear(link_floor_dbm(network, tags, carrier) - REQUEST_BELOW_DB)
        self._margin = None if carrier.margin_db is None else linear(carrier.margin_db) * _SLACK
        self._capture = linear(network.radio.capture_db)
        self._needs: dict[tuple[int, float], _Need] = {}
        self._stored: dict[int, tuple[float, float]] = {}  # tag: microjoules, and when
        moves = (event for event in events if event.tag in self._positioned)
        self._moves = deque(sorted(moves, key=lambda event: event.at_s))

    def move_nodes(self, moves: Mapping[int, Sequence[float]]) -> None:
        """A node that moves leaves the tags with positions behind, and takes the others along."""
        for node, to_m in moves.items():
            self._legs.nodes_m[node, : len(to_m)] = to_m
        if self._positioned:
            self._needs.clear()

    def displace(self, tag: str) -> None:
        """A tag that is moved or removed no longer has a position of its own."""
        self._rows.pop(self._positioned.get(tag, -1), None)

    def is_asked(self, requests_mw: float) -> bool:
        """Whether a carrier node that senses this much emits. It cannot tell whose request it hears."""
        return requests_mw >= self._request_mw

    def at_host_mw(self, heard: Iterable[tuple[int, float]]) -> float:
        """All carriers together as a host measures them. `heard` is as for `judge`."""
        return sum(power_mw * linear(self._amplifier_db[node]) for node, power_mw in heard)

    def judge(
        self,
        tag: int,
        host: int,
        time_s: float,
        heard: Sequence[tuple[int, float]],
        noise_mw: float = 0.0,
        reply_noise_mw: float = 0.0,
    ) -> ReadFailure | None:
        """Why the signals on the air spoil a read, if they do.

        `heard` has each node that emits, with the power that a frame of that node would have at the host now.
        `noise_mw` is what else the host gets on the carrier's channel, and `reply_noise_mw` on the reply's.
        """
        self._follow_moves(time_s)
        need = self._need(self._rows.get(tag, self._beside), host, [node for node, _ in heard])
        carriers_mw = [power_mw * need.steps[node] for node, power_mw in heard]
        best = max(carriers_mw, default=0.0)
        if best < need.carrier_mw:
            return ReadFailure.NO_CARRIER
        if self._margin is None:
            if sum(power >= need.carrier_mw for power in carriers_mw) > 1:
                return ReadFailure.OTHER_CARRIERS
        elif best < self._margin * (sum(carriers_mw) - best):
            return ReadFailure.OTHER_CARRIERS
        if need.by_budget:
            # Carriers are tones a few kHz apart, so within a frame they all meet the best in opposite phase.
            best = max(2 * math.sqrt(best) - sum(map(math.sqrt, carriers_mw)), 0.0) ** 2
            if best < need.carrier_mw:
                return ReadFailure.OTHER_CARRIERS
        if best < self._capture * noise_mw or best * need.reply_share < self._capture * reply_noise_mw:
            return ReadFailure.INTERFERENCE
        return None

    def _need(self, row: int, host: int, carriers: list[int]) -> _Need:
        legs = self._legs
        # Beside its host a tag has no geometry, so all hosts of one power need the same.
        key = row, (legs.host_power_dbm.item(host) if row == self._beside else host)
        if (need := self._needs.get(key)) is None:
            hosts, rows = np.array([host]), np.array([row])
            by_budget = bool(legs.by_budget(rows)[0])
            # The threshold model has no reply power, so there the carrier stands in for the reply.
            reply_db = self._carrier.reply_loss_db(legs.host_leg_db(hosts, rows)[0]) if by_budget else 0.0
            carrier_mw = linear(float(legs.needed_dbm(hosts, rows)[0])) * _SLACK
            steps = self._steps_beside if row == self._beside else {}
            need = self._needs[key] = _Need(carrier_mw, by_budget, linear(-float(reply_db)), steps)
        if new := [node for node in carriers if node not in need.steps]:
            step_db = legs.step_db(np.array(new), np.full(len(new), host), np.full(len(new), row))
            need.steps.update(
                zip(new, (10 ** ((step_db + self._amplifier_db[new]) / 10)).tolist(), strict=True)
            )
        return need

    def _follow_moves(self, time_s: float) -> None:
        while self._moves and self._moves[0].at_s <= time_s:
            self.displace(str(self._moves.popleft().tag))

    def interrogate(self, tag: int, host: int, time_s: float) -> ReadFailure | None:
        """Why a tag under a clean carrier does not answer `host`, if so. An answer spends its energy."""
        self._follow_moves(time_s)
        if tag not in self._rows and self.places.get(tag) != host:
            return ReadFailure.TAG_ABSENT
        reading = self._reading
        if reading.harvest_uw is None:
            return None
        stored_uj, since_s = self._stored.get(tag, (0.0, 0.0))
        stored_uj = min(stored_uj + reading.harvest_uw * (time_s - since_s), reading.storage_uj)
        if stored_uj < reading.read_uj:
            return ReadFailure.TAG_UNCHARGED
        self._stored[tag] = stored_uj - reading.read_uj, time_s
        return None
