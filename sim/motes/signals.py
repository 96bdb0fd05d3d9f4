"""The motes' signals on the medium, with edges to the microsecond.

A frame is decided at its two ends:

1. At its start, once every mote has had its turn at that microsecond, each listener on the channel locks on
   to the strongest frame that begins, and its link's delivery draw is made.
2. At its end, the listener gets the bytes if it is still locked on to that frame, the draw succeeded, and the
   frame survives the peak of everything else that overlapped it. Otherwise it gets a failed reception.

An unmodulated carrier is a signal without a frame, which lasts until it is switched off. Each channel
remembers its signals for the length of the longest frame, which is as far back as step 2 can look.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import cast

from simpy import Event, Timeout

from ...radio.reception import chance_alone, peak_mw
from ...wire.sizes import BYTE_US, FCS_BYTES, MAX_FRAME_BYTES, PHY_BYTES
from ..environment.channel_links import AUDIBLE_PDR, Link
from ..environment.medium import Medium
from .fleet import Fleet, Mote
from .turns import MoteEnvironment

STILL_ON = 2**62


def frame_us(length: int) -> int:
    """From the end of the start-of-frame delimiter, where a mote's frame begins, to the checksum's end."""
    return BYTE_US * (1 + length + FCS_BYTES)


_MEMORY_US = frame_us(MAX_FRAME_BYTES)


@dataclass(slots=True, eq=False)
class Signal:
    sender: Mote
    channel: int
    start_us: int
    end_us: int
    frame: bytes | None
    """None for an unmodulated carrier."""
    links: dict[int, Link]
    """What each node receives of it, with this signal's power and fading."""
    receivers: list[tuple[Mote, bool]] = field(default_factory=list)
    """Who has locked on to the frame, and whether their link's draw delivers it."""

    @property
    def air_bytes(self) -> int:
        return PHY_BYTES + len(self.frame or b"") + FCS_BYTES


class Signals:
    def __init__(self, env: MoteEnvironment, medium: Medium, fleet: Fleet) -> None:
        self._env, self._medium, self._fleet = env, medium, fleet
        self._power_dbm = round(medium.network.radio.tx_power_dbm)
        self._signals: defaultdict[int, list[Signal]] = defaultdict(list)
        self._carriers: dict[Mote, Signal] = {}
        self._starting: list[Signal] = []
        self._locks: dict[Mote, Signal] = {}
        self.on_frame_end: Callable[[Signal], None] = lambda signal: None
        self.longest_carrier_us = 0

    def send(self, mote: Mote, frame: bytes) -> None:
        now_us = int(self._env.now)
        signal = self._add(mote, now_us + frame_us(len(frame)), frame)
        if not self._starting:  # receivers choose once every mote has had its turn at this instant
            Timeout(self._env, 0).callbacks.append(self._lock_on)
        self._starting.append(signal)
        Timeout(self._env, signal.end_us - now_us, signal).callbacks.append(self._end)

    def set_carrier(self, mote: Mote, on: bool) -> None:
        if signal := self._carriers.pop(mote, None):
            signal.end_us = int(self._env.now)
            self.longest_carrier_us = max(self.longest_carrier_us, signal.end_us - signal.start_us)
        if on:
            self._carriers[mote] = self._add(mote, STILL_ON, None)

    def during(self, listener: int, channel: int, start_us: int, end_us: int) -> list[Signal]:
        """The signals that reach `listener` at some time in a span that has just ended, or is now."""
        return [
            signal
            for signal in self._signals[channel]
            if signal.start_us < end_us and signal.end_us > start_us and listener in signal.links
        ]

    def peak_mw(
        self, signals: list[Signal], listener: int, channel: int, start_us: int, end_us: int
    ) -> float:
        """The most that `signals` and the transmitters outside the network bring `listener` in a span."""
        edges = [(signal.start_us, signal.end_us, signal.links[listener].power_mw) for signal in signals]
        outside_mw = self._medium.outside_mw(listener, channel, start_us) if self._medium.outsiders else 0.0
        return outside_mw + (peak_mw(edges, start_us, end_us) if edges else 0.0)

    def _add(self, mote: Mote, end_us: int, frame: bytes | None) -> Signal:
        now_us, channel = int(self._env.now), mote.state.channel
        signal = Signal(mote, channel, now_us, end_us, frame, self._links(mote, channel))
        recent = [other for other in self._signals[channel] if other.end_us > now_us - _MEMORY_US]
        self._signals[channel] = [*recent, signal]
        return signal

    def _links(self, mote: Mote, channel: int) -> dict[int, Link]:
        medium, weaker_db = self._medium, self._power_dbm - mote.state.power_dbm
        links = dict(medium.heard_by(mote.index, channel))
        for listener, link in links.items() if weaker_db or medium.fading_db else ():
            loss_db = weaker_db + medium.fading_loss_db(mote.index, listener, channel, int(self._env.now))
            links[listener] = medium.faded(link, loss_db)
        return links

    def _lock_on(self, _: Event) -> None:
        """Each listener follows the strongest of the frames that begin together, and is deaf to others."""
        starting, self._starting = self._starting, []
        motes = self._fleet.motes
        strongest: dict[int, Signal] = {}
        for signal in starting:
            for index, link in signal.links.items():
                if motes[index].state.listening != signal.channel:
                    continue
                power_mw = link.power_mw
                if (
                    len(starting) > 1
                    and len(self.during(index, signal.channel, signal.start_us, signal.end_us)) > 1
                ):
                    power_mw = self._medium.strayed_mw(power_mw)
                    signal.links[index] = Link(power_mw, link.pdr, link.rssi_dbm, link.frailty)
                if index not in strongest or power_mw > strongest[index].links[index].power_mw:
                    strongest[index] = signal
        for index, signal in strongest.items():
            mote, link = motes[index], signal.links[index]
            chance = chance_alone(link.pdr, link.frailty, signal.air_bytes)
            if signal.frame and signal.frame[0] & 7 == 2:  # the frame type of an acknowledgement
                chance *= self._medium.answer_gain(index, signal.sender.index, signal.channel)
            delivered = self._medium.link_draw() < chance
            if delivered or link.pdr >= AUDIBLE_PDR:
                signal.receivers.append((mote, delivered))
                self._locks[mote] = signal
                mote.image.frame_begins(round(link.rssi_dbm), signal.start_us)
                self._env.wake(mote.index)

    def _end(self, event: Event) -> None:
        signal = cast(Signal, event.value)
        sender, frame = signal.sender, signal.frame or b""
        for mote, delivered in signal.receivers:
            if mote.alive and self._locks[mote] is signal:
                whole = delivered and sender.alive and self._stands_out(signal, mote.index)
                mote.image.frame_ends(frame, len(frame) if whole else 0)
                self._env.wake(mote.index)
        if sender.alive:
            self.on_frame_end(signal)
            sender.image.sent()
            self._env.wake(sender.index)

    def _stands_out(self, signal: Signal, listener: int) -> bool:
        if len(self._signals[signal.channel]) == 1 and not self._medium.outsiders:
            return True
        span = listener, signal.channel, signal.start_us, signal.end_us
        others = [other for other in self.during(*span) if other is not signal]
        others_mw = self.peak_mw(others, *span)
        chance = self._medium.receiver.chance_beside(
            signal.links[listener].power_mw, others_mw, signal.air_bytes
        )
        return chance == 1 or self._medium.link_draw() < chance
