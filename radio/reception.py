"""The one rule by which a frame is received, for slot batches and for microsecond edges alike.

A listener locks on to the strongest of the frames that begin together. That frame arrives with the chance

    chance_alone(link, length) x chance_beside(signal, everything else, length)

The first factor is what noise does. It is the link's delivery ratio, which holds for a frame of 100 bytes. On
a link near the radio's sensitivity a shorter frame does better, since bits fail independently.

The second is what other signals add. It comes from the bit error rate of O-QPSK at a given ratio of signal to
interference and noise (IEEE 802.15.4-2006, E.4.1.8). Where a radio's co-channel rejection is known, from
its data sheet or from `radio.rejection_db`, interference is weighted until the curve meets that figure.

Lengths are bytes on the air, with the preamble and the checksum. Both factors are plain functions, so that
the simulator can compile them as they stand.
"""

import math
from collections.abc import Iterable, Sequence
from functools import partial

from .settings import RadioSettings

REFERENCE_BYTES = 106
"""The length for which a link's delivery ratio holds. Chosen: 100 bytes, and 6 before them on the air."""
# Data sheets give co-channel rejection as IEEE 802.15.4 gives sensitivity: 1% of 20-byte frames are lost.
_DATA_SHEET_BYTES, _DATA_SHEET_SUCCESS = 26, 0.99
_CC2538_REJECTION_DB = 3.0  # from its data sheet; we have no such figure for the m3's AT86RF231
# Derived. Above 6 dB under one frame in a million is lost, and the table has steps of 1/256 below that.
_CLEAN_SINR, _STEPS = 4, 256
_NEGLIGIBLE = 1e-3


def linear(decibels: float) -> float:
    """Milliwatts from dBm, or a ratio from dB."""
    return 10 ** (decibels / 10)


def bit_error_rate(sinr: float) -> float:
    """Of 2.4 GHz O-QPSK, at this ratio (not in dB) of the signal to interference and noise."""
    return sum((-1) ** k * math.comb(16, k) * math.exp(20 * sinr * (1 / k - 1)) for k in range(2, 17)) / 30


BYTE_LOSSES = [-8 * math.log1p(-bit_error_rate(step / _STEPS)) for step in range(_CLEAN_SINR * _STEPS + 1)]
"""A frame of n bytes arrives with the chance exp(-n x this), for each step of the ratio."""


def byte_loss(byte_losses: Sequence[float], sinr: float) -> float:
    """`byte_losses` is `BYTE_LOSSES`, or the same as an array for compiled code."""
    if sinr >= _CLEAN_SINR:
        return 0.0
    position = sinr * _STEPS
    step = int(position)
    return byte_losses[step] + (position - step) * (byte_losses[step + 1] - byte_losses[step])


def _sinr_for(success: float, air_bytes: int) -> float:
    """The least ratio at which frames of this length arrive so often."""
    allowed = -math.log(success) / air_bytes
    return next(step for step, loss in enumerate(BYTE_LOSSES) if loss <= allowed) / _STEPS


_HALF_SINR = _sinr_for(0.5, REFERENCE_BYTES)
_DATA_SHEET_SINR = _sinr_for(_DATA_SHEET_SUCCESS, _DATA_SHEET_BYTES)


def frailty(pdr: float, rssi_dbm: float, half_delivery_dbm: float) -> float:
    """The part of a link's loss that its weak signal explains, for each byte. It is 0 on a strong link.

    The rest of the loss, as on a unit disk with `pdr: 0.9`, strikes frames of any length alike.
    """
    by_noise = max(pdr, 1 / (1 + math.exp(min(half_delivery_dbm - rssi_dbm, 300))))
    return 0.0 if by_noise > 1 - _NEGLIGIBLE else -math.log(by_noise) / REFERENCE_BYTES


def chance_alone(pdr: float, link_frailty: float, air_bytes: int) -> float:
    """The chance that a frame arrives when nothing else is on its channel."""
    return pdr * math.exp(link_frailty * (REFERENCE_BYTES - air_bytes))


def chance_beside(
    receiver: tuple[float, float, Sequence[float]], power_mw: float, others_mw: float, air_bytes: int
) -> float:
    """The chance that a frame which would arrive alone also arrives beside `others_mw` in all.

    `receiver` is `Receiver.noise_mw`, `Receiver.interference_weight` and `BYTE_LOSSES`.
    """
    if not others_mw:
        return 1.0
    noise_mw, weight, byte_losses = receiver
    # A link that works below the radio's sensitivity has less noise than the settings say.
    noise_mw = min(noise_mw, power_mw / _HALF_SINR)
    beside = byte_loss(byte_losses, power_mw / (noise_mw + weight * others_mw))
    return math.exp(air_bytes * (byte_loss(byte_losses, power_mw / noise_mw) - beside)) if beside else 1.0


class Receiver:
    """A radio's noise, and how well it rejects other signals on its channel."""

    def __init__(self, radio: RadioSettings) -> None:
        self.noise_mw = linear(radio.half_delivery_dbm) / _HALF_SINR
        rejection_db = radio.rejection_db
        if rejection_db is None and radio.board == "firefly":
            rejection_db = _CC2538_REJECTION_DB
        self.interference_weight = 1.0 if rejection_db is None else linear(rejection_db) / _DATA_SHEET_SINR
        self.chance_beside = partial(chance_beside, (self.noise_mw, self.interference_weight, BYTE_LOSSES))
        """The function of that name, for this radio."""


def peak_mw(signals: Iterable[tuple[int, int, float]], start_us: int, end_us: int) -> float:
    """The highest sum of `signals`, each (start_us, end_us, power_mw), from `start_us` until `end_us`."""
    during = [signal for signal in signals if signal[0] < end_us and signal[1] > start_us]
    return max(
        (sum(mw for start, end, mw in during if start <= max(edge, start_us) < end) for edge, _, _ in during),
        default=0.0,
    )


def faded_pdr(pdr: float, rssi_dbm: float, loss_db: float, half_delivery_dbm: float) -> float:
    """A link's delivery ratio after a further loss: its own, scaled as `propagation.delivery_ratio` is."""
    below_db = half_delivery_dbm - rssi_dbm
    return min(1.0, pdr * (1 + math.exp(min(below_db, 300))) / (1 + math.exp(min(below_db + loss_db, 300))))


def faded(
    power_mw: float, pdr: float, rssi_dbm: float, loss_db: float, half_delivery_dbm: float
) -> tuple[float, float, float, float]:
    """A link's power, delivery ratio, RSSI and frailty after a further loss."""
    pdr, rssi_dbm = faded_pdr(pdr, rssi_dbm, loss_db, half_delivery_dbm), rssi_dbm - loss_db
    return power_mw / linear(loss_db), pdr, rssi_dbm, frailty(pdr, rssi_dbm, half_delivery_dbm)


def answer_gain(there: float, back: float) -> float:
    """By what factor the acknowledgement of a frame that arrived is likelier than its link says.

    This holds where links are means over channels. The loss that noise does not explain then comes from the
    channels in which the link has faded. A fade is the same both ways, and the frame has shown that there is
    none. `there` and `back` are the chances of a frame of no length.
    """
    return 1 / (max(there, back) or 1.0)
