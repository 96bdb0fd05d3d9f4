"""What a board draws, in three parts that add up: its radio, its processor and its sleep."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

BoardName = Literal["firefly", "m3"]


@dataclass(frozen=True)
class ProcessorTime:
    """How long the processor is awake, from the two things that every back end knows: radio time and time."""

    awake_per_radio_time: Mapping[str, tuple[float, float]]
    """For each cause of radio time: microseconds awake for each microsecond of sending, and of listening."""
    awake_per_metered_time: Mapping[str, tuple[float, float]]
    """The same for the radio time that a real board counts, which includes turning the radio on."""
    timers_share: float
    """The share of all time for which it is awake apart from that, for its timers."""


def _factors(
    carrier: tuple[float, float], reading: float, frames: tuple[float, float], idle: float
) -> dict[str, tuple[float, float]]:
    by_frames = dict.fromkeys(("forwarding", "control", "network", "traffic"), frames)
    # Scanning was not measured. The processor is taken to be awake throughout.
    return {
        "carrier": carrier,
        "reading": (reading, reading),
        "idle": (idle, idle),
        "scanning": (1, 1),
    } | by_frames


# Fitted to the Firefly node image on an emulated CC2538, under the planned schedule; no board has confirmed
# it. Microseconds for each kind of cell, with an assumed 436 us to wake from power mode 2:
#
#   cell                     awake   radio on, in the image   radio on, in the model (sending + listening)
#   listening in vain        3,895    2,438                        0 + 2,450
#   read                     7,345    4,074                    2,900 + 1,000
#   carrier                 18,510   16,430                   15,750 +   128
#   sensing, not asked       2,018      322                        0 +   128
#   beacon sent              4,663    2,200                    1,760 +     0
#   broadcast sent           4,984    2,515                    2,110 +     0
#   broadcast received       6,344    3,151                        0 + 3,270
#   unicast sent             7,138    4,202              about 2,300 + 1,250
#   unicast received         8,555    4,818                about 990 + 3,460
FIREFLY_PROCESSOR_TIME = ProcessorTime(
    awake_per_radio_time=_factors(carrier=(1.047, 15.8), reading=1.88, frames=(2.2, 1.88), idle=1.59),
    awake_per_metered_time=_factors(carrier=(1.024, 6.27), reading=1.80, frames=(1.85, 1.85), idle=1.60),
    timers_share=94e-6,  # 8.9 wake-ups a minute without a cell, of 634 us each
)


@dataclass(frozen=True)
class Board:
    """A board's draw. The radio and the processor add theirs to `sleep_mw`, less `included_sleep_mw`."""

    name: str
    tx_levels_dbm: tuple[float, ...]
    tx_levels_mw: tuple[float, ...]
    rx_mw: float
    cpu_mw: float
    """The processor awake, with the radio off."""
    cpu_beside_radio_mw: float
    """What the processor adds while the radio is on, whose figures include the clocks that both need."""
    sleep_mw: tuple[float, ...]
    """The board with nothing to do, in each power mode from 0. The last is the deepest."""
    power_range_dbm: tuple[float, float]
    included_sleep_mw: float = 0.0
    """How much of the draw at rest the radio's and the processor's figures hold already, at most."""
    processor_time: ProcessorTime = FIREFLY_PROCESSOR_TIME

    def tx_mw(self, tx_power_dbm: ArrayLike) -> NDArray[np.float64]:
        """Draw while sending: linear in dBm between the known levels, and flat beyond them."""
        return np.asarray(np.interp(np.asarray(tx_power_dbm, float), self.tx_levels_dbm, self.tx_levels_mw))


BOARDS: dict[str, Board] = {
    # The CC2538 at 3 V.
    "firefly": Board(
        "firefly",
        # Nominal currents: 24 mA at 0 dBm, 34 mA at +7 dBm (the thesis's 102 mW), and 24 mA listening.
        # The lower levels are derived: the line through those two points is 64.5 mW for the synthesiser and
        # the clocks, and 7.48 mW more for each mW that is radiated.
        tx_levels_dbm=(-24.0, -15.0, -7.0, -3.0, 0.0, 7.0),
        tx_levels_mw=(64.6, 64.8, 66.0, 68.3, 72.0, 102.0),
        rx_mw=72.0,
        # Measured on an OpenMote for imec-idlab/TSCH-energy-model: 13.97 mA with the radio off, and 31.14 mA
        # against 27.18 mA while listening.
        cpu_mw=41.9,
        cpu_beside_radio_mw=11.9,
        # Mode 0: about 5 mA, an OpenMote on a scope (contiki-os/contiki, issue 997); the study above
        # found twice that. Modes 1 and 2: 0.6 mA and 1.3 uA in TI's list of features, for the chip alone.
        sleep_mw=(15.0, 1.8, 0.0039),
        power_range_dbm=(-24.0, 7.0),
        included_sleep_mw=15.0,  # the currents above are the whole chip's, with all that runs in mode 0
    ),
    # Measured on IoT-LAB by F. Kauer (2018): idle 123.9 mW, listening 165.3, sending 148.0 to 169.5. These
    # are whole boards, so the processor is in them already.
    "m3": Board(
        "m3",
        tx_levels_dbm=(-17.0, 3.0),
        tx_levels_mw=(24.1, 45.6),
        rx_mw=41.4,
        cpu_mw=0.0,
        cpu_beside_radio_mw=0.0,
        sleep_mw=(123.9,),
        power_range_dbm=(-17.0, 3.0),
    ),
}
