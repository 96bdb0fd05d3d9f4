"""From radio time to what a board's radio and processor draw. Lifetimes and running batteries both use it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...control.record import RX, TX, Cause
from ...network import Network
from ...radio.propagation import Floats
from ...radio.settings import RadioSettings


@dataclass(frozen=True, eq=False)
class BoardDraw:
    """Means over some time, by node and `Cause`. The board's sleep comes on top."""

    radio_mw: Floats
    cpu_mw: Floats
    """What being awake adds to the radio and the sleep. For scanning that can be negative, where the radio's
    figure includes more of the sleep than the processor adds."""
    cpu_share: Floats
    """The share of the time for which the processor is awake."""

    @classmethod
    def over(cls, network: Network, radio_us: Floats, span_us: Floats | float, metered: bool = False) -> Self:
        """The draw of nodes that had this radio time within `span_us`, which may differ by node.

        `metered` says that real boards counted the radio time.
        """
        span_us = np.reshape(span_us, (-1, 1))
        board, radio_share = network.radio.hardware, radio_us / span_us[:, :, None]
        times = board.processor_time
        by_cause = times.awake_per_metered_time if metered else times.awake_per_radio_time
        factors = np.array([by_cause[cause.name.lower()] for cause in Cause])
        awake = (radio_share * factors).sum(axis=2)
        # The timers are mostly TSCH's and RPL's. A radio that was never on belongs to a node that is off.
        awake[:, Cause.NETWORK] += times.timers_share * radio_us.any(axis=(1, 2))
        awake /= np.maximum(awake.sum(axis=1, keepdims=True), 1)  # no more than all of the time
        beside_radio = np.minimum(awake, radio_share.sum(axis=2))
        cpu_mw = beside_radio * board.cpu_beside_radio_mw + (awake - beside_radio) * board.cpu_mw
        # The sleep is charged for all of the time, so what the figures above include of it is taken out.
        cpu_mw -= awake * np.minimum(np.reshape(network.sleep_mw, (-1, 1)), board.included_sleep_mw)
        radio_uj = radio_energy_uj(radio_us, network.radio, network.frame_power_dbm)
        return cls(radio_uj * 1000 / span_us, cpu_mw, awake)

    @property
    def active_mw(self) -> Floats:
        """The radio and the processor together."""
        return self.radio_mw + self.cpu_mw


def most_active_mw(network: Network) -> float:
    """More than any board's radio and processor can draw together."""
    board = network.radio.hardware
    return max(board.rx_mw, *board.tx_levels_mw) + max(board.cpu_mw, board.cpu_beside_radio_mw)


def radio_energy_uj(radio_us: Floats, radio: RadioSettings, powers_dbm: Floats | None = None) -> Floats:
    """Energy by node and cause, from radio time by node, cause and state.

    `powers_dbm` has each node's transmit power, where that is not `radio`'s. No amplifier is counted.
    """
    board = radio.hardware
    tx_mw = board.tx_mw(radio.tx_power_dbm if powers_dbm is None else powers_dbm[:, None])
    return (radio_us[..., TX] * tx_mw + radio_us[..., RX] * board.rx_mw) / 1000
