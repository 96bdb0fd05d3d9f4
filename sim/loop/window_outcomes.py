"""What can come of one radio's slot in a window, and what that costs."""

from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from ...common.kernels import helper
from ...control.record import Cause
from ...radio.timing import ACK_WAIT_US
from ...wire import control as wire
from ...wire import sizes
from ..core.streams import DRAWS_PER_KEY
from ..mesh import Mesh
from ..mesh.udp import link_local_frames
from ..tsch.slot_operation import Count
from ..tsch.slots import Tsch

ACK_AIR_BYTES = sizes.PHY_BYTES + sizes.ACK_BYTES + sizes.SECURITY_BYTES
_ACK_US = sizes.BYTE_US * ACK_AIR_BYTES


class SlotOutcome(IntEnum):
    """Code compares them, so their order matters."""

    # Of a listener. The first two count as idle listening.
    SILENCE = 0
    OVERHEARD = 1  # it stayed on for a frame that was not for it, or that it could not decode
    GOT_BROADCAST = 2
    GOT_UNICAST = 3
    # Of a sender. From the second on they are named as the members of TSCH's `Count`.
    BROADCAST = 4
    ACKNOWLEDGED = 5
    ACK_LOST = 6
    LINK_LOST = 7
    NOT_LISTENING = 8


_COUNTS = {outcome.value: Count[outcome.name] for outcome in SlotOutcome if outcome > SlotOutcome.BROADCAST}


class Price(NamedTuple):
    """Radio time. A sender transmits for the frame's length besides, and a listener that has one receives."""

    tx_us: int
    rx_us: int
    tx_us_per_byte: int = 0
    rx_us_per_byte: int = 0


def prices(mesh: Mesh) -> list[Price]:
    """By `SlotOutcome`. On average a frame begins halfway through the wait for it, and so does its answer."""
    startup = mesh.startup
    heard = Price(0, startup.rx_us + mesh.tsch_settings.guard_us // 2, rx_us_per_byte=sizes.BYTE_US)
    sent = Price(startup.tx_us, 0, tx_us_per_byte=sizes.BYTE_US)
    unanswered = sent._replace(rx_us=startup.rx_us + ACK_WAIT_US)
    by_outcome = {
        SlotOutcome.SILENCE: Price(0, mesh.stack.tsch.idle_us),
        SlotOutcome.OVERHEARD: heard,
        SlotOutcome.GOT_BROADCAST: heard,
        SlotOutcome.GOT_UNICAST: heard._replace(tx_us=startup.tx_us + _ACK_US),
        SlotOutcome.BROADCAST: sent,
        SlotOutcome.ACKNOWLEDGED: sent._replace(rx_us=startup.rx_us + ACK_WAIT_US // 2 + _ACK_US),
    }
    return [by_outcome.get(outcome, unanswered) for outcome in SlotOutcome]


@helper
def radio_us(price: Sequence[int], air_bytes: int) -> tuple[int, int]:
    """The time of sending and of receiving, by a `Price` or a row of the same."""
    return price[0] + price[2] * air_bytes, price[1] + price[3] * air_bytes


@helper
def draw_key(first_key: int, nodes: int, node: int, asn: int) -> int:
    """For the draws of one radio in one slot."""
    return first_key + (asn * nodes + node) * DRAWS_PER_KEY


def count(tsch: Tsch, outcome: int, times: int) -> None:
    """Add a unicast's outcome to TSCH's counts. Any other is not counted there."""
    if outcome in _COUNTS:
        tsch.counts[_COUNTS[outcome]] += times


def cause_of(data: bytes) -> Cause:
    """What a message's radio time is put down to."""
    forwards = wire.body_type(data) in (wire.Readings, wire.Ack, wire.Batch, wire.Beat)
    return Cause.FORWARDING if forwards else Cause.CONTROL


class FrameFacts(NamedTuple):
    """What follows from a frame's bytes."""

    frame_bytes: int
    air_bytes: int
    cause: Cause


def payload_of(data: bytes, is_unicast: bool) -> FrameFacts:
    return _payload(data[:1], len(data), is_unicast)


@lru_cache(maxsize=1024)
def _payload(opening: bytes, length: int, is_unicast: bool) -> FrameFacts:
    """`opening` is as much of the message as shows its kind."""
    frame_bytes = (link_local_frames if is_unicast else sizes.udp_broadcast_frames)(length)[0]
    return FrameFacts(frame_bytes, sizes.PHY_BYTES + frame_bytes + sizes.SECURITY_BYTES, cause_of(opening))
