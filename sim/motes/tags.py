"""Tags beside real motes. A tag answers by what is on the air, whatever the motes believe."""

import struct
from collections.abc import Callable

from ...control.node import Role
from ..core.addresses import NodeIndex
from ..core.timer import call_at
from ..environment.tag_physics import ReadFailure, TagPhysics, sensor_value, strength_dbm
from .fleet import Mote
from .signals import Signal, Signals, frame_us
from .turns import MoteEnvironment

CELL_FRAME = b"\x41\x88"
"""The frame control field of the tag protocol: data, with short addresses."""
_HEADER_BYTES = 9
_INTERROGATION, _REPLY = b"\x42\x01", b"\x42\x03"
_REPLY_DBM = -70  # motes do not use it, and the threshold model has no figure for it


class SimulatedTags:
    def __init__(
        self, env: MoteEnvironment, signals: Signals, physics: TagPhysics, reply_offset: int
    ) -> None:
        self._reply_offset = reply_offset
        self._env, self._signals, self.physics = env, signals, physics
        signals.on_frame_end = self._hear
        self.on_read: Callable[[NodeIndex, int, ReadFailure | None], None] = lambda host, tag, failure: None
        self.on_sense: Callable[[NodeIndex, int, int], None] = lambda host, tag, strength_dbm: None
        """A host has measured the carrier in a virtual tag's cell."""
        self.attempts = self.spoiled_by_other_version = 0

    def sense(self, mote: Mote) -> None:
        state, now_us = mote.state, int(self._env.now)
        span = mote.index, state.channel, now_us, now_us + 1
        state.energy_dbm = strength_dbm(self._signals.peak_mw(self._signals.during(*span), *span))
        if state.role == Role.READ:
            self.attempts += 1
            self.on_sense(mote.index, state.tag, state.energy_dbm)

    def _hear(self, signal: Signal) -> None:
        frame, host = signal.frame or b"", signal.sender
        if not frame.startswith(CELL_FRAME) or frame[_HEADER_BYTES:-2] != _INTERROGATION:
            return
        tag, period = int.from_bytes(frame[-2:]), host.state.period
        self.attempts += 1
        failure = self._judge(host, tag, signal.channel, signal.start_us, signal.end_us)
        if failure := failure or self.physics.interrogate(tag, host.index, signal.start_us / 1e6):
            self.on_read(host.index, tag, failure)
            return
        reply = frame[:_HEADER_BYTES] + _REPLY + struct.pack("!Hh", tag, sensor_value(tag, period))
        start_us = signal.start_us + host.state.slot_us
        call_at(self._env, start_us, lambda: self._reply(host, signal.channel, reply, tag))

    def _reply(self, host: Mote, channel: int, reply: bytes, tag: int) -> None:
        """A reply is too weak to reach, or to disturb, any node but the tag's host."""
        start_us = int(self._env.now)
        end_us = start_us + frame_us(len(reply))

        def end() -> None:
            if host.alive:
                failure = self._judge(host, tag, channel, start_us, end_us)
                self.on_read(host.index, tag, failure)
                host.image.frame_ends(reply, 0 if failure else len(reply))
                self._env.wake(host.index)

        if host.state.listening != channel:  # it has locked on to some other frame
            self.on_read(host.index, tag, ReadFailure.INTERFERENCE)
            return
        host.image.frame_begins(_REPLY_DBM, start_us)
        self._env.wake(host.index)
        call_at(self._env, end_us, end)

    def _judge(
        self, host: Mote, tag: int, reply_channel: int, start_us: int, end_us: int
    ) -> ReadFailure | None:
        signals, index = self._signals, host.index
        span = index, reply_channel - self._reply_offset, start_us, end_us
        heard = signals.during(*span)
        carriers = [s for s in heard if s.frame is None and s.start_us <= start_us and s.end_us >= end_us]
        # Other hosts' interrogations are left out, as in the model: a tag is centimetres from its own.
        reply_span = index, reply_channel, start_us, end_us
        frames = [s for s in signals.during(*reply_span) if not (s.frame or b"").startswith(CELL_FRAME)]
        failure = self.physics.judge(
            tag,
            index,
            start_us / 1e6,
            [(signal.sender.index, signal.links[index].power_mw) for signal in carriers],
            signals.peak_mw([signal for signal in heard if signal not in carriers], *span),
            signals.peak_mw(frames, *reply_span),
        )
        if failure is ReadFailure.OTHER_CARRIERS:
            self.spoiled_by_other_version += any(_table(signal.sender) != _table(host) for signal in carriers)
        return failure


def _table(mote: Mote) -> tuple[int, int]:
    return mote.state.table_epoch, mote.state.table_version
