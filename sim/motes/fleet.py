"""The motes as processors: each is woken on the microsecond that it asks for, and has a serial port.

A mote is a copy of an image, loaded into this process. It has no thread. A tick calls it with the time, and
its code runs, in no simulated time, until it has nothing to do. One integer comes back: the low byte holds
flags for what the simulator must attend to, such as a frame or serial output, and the rest is the microsecond
at which the mote next wants to run.

Each mote's clock drifts against the root's, which is the simulation's. `turns.py` keeps the motes in order.

Around every call into an image, the mote and the time are written to memory that the parent process can read.
That is how a crash or a hang is traced to its node (`isolation.py`).
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ...common.errors import TagloomError
from ...control.record import RX, TX, Cause
from ...network import Network
from ..core.addresses import NodeIndex, address_of
from ..core.streams import stream
from ..core.timer import call_at
from ..settings import FirmwareSettings
from .image import Image
from .isolation import NOW_US, RUNNING, ProcessContext
from .turns import MoteEnvironment

SERIAL_BYTE_US = 87  # 115,200 baud, as on a Firefly
# Chosen: bytes are handed over in chunks, since each handover costs a tick.
SERIAL_CHUNK_BYTES = 48


class Mote:
    """One life of a node, from a boot until it dies or boots again."""

    __slots__ = ("alive", "boot_us", "image", "index", "input", "parent", "state", "synced")

    def __init__(self, index: NodeIndex, image: Image, boot_us: int) -> None:
        self.index, self.image, self.state = index, image, image.state
        self.alive, self.boot_us = True, boot_us
        self.input = bytearray()
        self.parent, self.synced = 0, False


class Fleet:
    """`attend` is called after a tick that raised any of the image's flags."""

    def __init__(
        self,
        env: MoteEnvironment,
        context: ProcessContext,
        network: Network,
        firmware: FirmwareSettings,
        seed: int,
        drift_ppm: float,
        attend: Callable[[Mote, int], None],
    ) -> None:
        self._env, self._network, self._firmware = env, network, firmware
        env.on_flags = lambda index, flags: attend(self.motes[index], flags)
        self._folder, self._whereabouts = context
        self._random = stream(seed, "motes")
        clocks = stream(seed, "clocks")
        drifts_ppb = [round(clocks.uniform(-1, 1) * drift_ppm * 1000) for _ in network.ids]
        self._drifts_ppb = [drift_ppb - drifts_ppb[network.roots[0]] for drift_ppb in drifts_ppb]
        self._earlier_us = np.zeros((len(network), len(Cause), 2))
        self.motes = [self._boot(index) for index in range(len(network))]

    def write(self, index: NodeIndex, data: bytes) -> None:
        """Send bytes to a mote's serial port, which takes them at its baud rate."""
        mote = self.motes[index]
        if mote.alive and data:
            if not mote.input:
                call_at(self._env, int(self._env.now), lambda: self._feed(mote))
            mote.input += data

    def kill(self, index: NodeIndex) -> None:
        mote = self.motes[index]
        mote.alive = False
        self._env.switch_off(index)
        mote.state.listening = mote.state.synced = mote.state.parent = 0

    def reboot(self, index: NodeIndex) -> None:
        self.kill(index)
        self._earlier_us[index] += _spent_us(self.motes[index])
        sleep_mode = self.motes[index].state.sleep_mode
        self.motes[index] = self._boot(index)
        self.motes[index].state.sleep_mode = sleep_mode  # its battery's life rests on its usual mode

    def radio_us(self) -> NDArray[np.float64]:
        """By node, cause and direction, as the firmware's own meters have it."""
        return self._earlier_us + [_spent_us(mote) for mote in self.motes]

    def _boot(self, index: NodeIndex) -> Mote:
        key, path = image_of(self._firmware, self._network, index)
        now_us, power_dbm = int(self._env.now), round(self._network.radio.tx_power_dbm)
        self._whereabouts[NOW_US], self._whereabouts[RUNNING] = now_us, index + 1
        mote = Mote(index, Image(path, self._folder, key), now_us)
        seed = self._random.getrandbits(32)
        status = mote.image.boot(address_of(index), seed, power_dbm, self._drifts_ppb[index], now_us)
        self._whereabouts[RUNNING] = 0
        if status:
            raise TagloomError(f"{path} could not start: its cooja_init returned {status}")
        self._env.switch_on(index, mote.image.tick_address)
        return mote

    def _feed(self, mote: Mote, sent: int = 0) -> None:
        """A chunk stays in `input` for as long as it takes on the line, so that later writes wait for it."""
        del mote.input[:sent]
        if mote.alive and (chunk := bytes(mote.input[:SERIAL_CHUNK_BYTES])):
            now_us = int(self._env.now)
            call_at(self._env, now_us + len(chunk) * SERIAL_BYTE_US, lambda: self._feed(mote, len(chunk)))
            mote.image.serial_in(chunk, len(chunk))
            self._env.wake(mote.index)


def image_of(firmware: FirmwareSettings, network: Network, index: NodeIndex) -> tuple[str, Path]:
    """The scenario's key that names a node's image, and that image."""
    if (name := network.ids[index]) in firmware.others:
        return f"firmware.others.{name}", firmware.others[name]
    return ("firmware.root", firmware.root) if index in network.roots else ("firmware.node", firmware.node)


def _spent_us(mote: Mote) -> list[list[int]]:
    return [[mote.image.radio_us(direction, cause) for direction in (TX, RX)] for cause in Cause]
