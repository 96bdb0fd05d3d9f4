"""One channel in one slot, in compiled code: which listener decodes which frame.

A *signal* is one sender's frame or carrier at one listener. Whoever plays a slot takes four steps:

1. `add_signal` for each link from a sender to a listener. The signals are numbered as they are added.
2. `lock_on`, after which each listener follows one of its signals.
3. `decodes` for each signal that matters, and `ack_chance` for the answers.
4. `clear`.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...common.boxes import Box
from ...common.kernels import Flags, Floats, Ints, compiled, helper
from ...radio.reception import answer_gain, chance_alone, faded, faded_pdr
from ..core.nodesets import is_member
from ..core.streams import draw_at, key_of, next_key
from .channel_links import COLUMNS, FRAILTY, LISTENER, PDR, POWER_MW, RSSI_DBM, SENDER
from .compiled_rule import NO_ROW, CompiledRule, arrives, chance_of, follow

for _shared in (answer_gain, faded, faded_pdr, is_member, key_of, next_key):
    helper(_shared)


class Lock:
    """What reaches one listener."""

    last: int
    """The signal that was added last, from which `Air.tails` leads to the others, or `NO_ROW`."""
    signal: int
    """The one that it follows."""
    power_mw: float
    others_mw: float
    """Of all other signals, and of transmitters outside the network."""


class Air(NamedTuple):
    """The medium, as `Medium.air` gives it."""

    rule: CompiledRule
    links: Floats
    """`LinkRows.table`."""
    spans: Ints
    """`LinkRows.spans`, which has one channel if all are alike."""
    fading_db: float
    fading_key: int
    half_delivery_dbm: float
    outsiders_mw: Floats
    """By `Outsider` and node."""
    outsiders_on: Flags
    """By `Outsider` and channel, at present."""
    key: int
    draws: Ints
    """For `next_key`. They start anew from `key` in each slot, so a slot passed over changes no other."""
    signals: Floats
    """Rows like those of `links`, with their fading. There is room for all links, and a row to spare."""
    tails: Ints
    locks: list[Lock]


@helper
def place_of(air: Air, channel: int) -> int:
    """The channel's place in `Air.spans`."""
    return channel if len(air.spans) > 1 else 0


@helper
def links_from(air: Air, sender: int, channel: int) -> tuple[int, int]:
    """The first of the sender's links, and the one after its last."""
    place = place_of(air, channel)
    return air.spans[place, sender, 0], air.spans[place, sender, 1]


@helper
def add_signal(air: Air, signal: int, link: int, channel: int, time_us: int) -> None:
    _send_over(air, signal, link, channel, time_us)
    lock = air.locks[int(air.links[link, LISTENER])]
    air.tails[signal], lock.last = lock.last, signal


@helper
def lock_on(air: Air, num_signals: int, channel: int, time_us: int) -> None:
    """From here on, the draws are those of this channel and time."""
    air.draws[0] = key_of(air.key, channel, time_us >> 32, time_us)
    for signal in range(num_signals):
        listener = int(air.signals[signal, LISTENER])
        lock = air.locks[listener]
        if lock.last == signal:
            lock.signal, lock.power_mw, others_mw, air.draws[0] = follow(
                air.rule, air.signals, air.tails, signal, air.draws[0]
            )
            lock.others_mw = others_mw + _outside_mw(air, listener, channel)


@helper
def decodes(air: Air, signal: int, air_bytes: int) -> bool:
    """Whether a signal's listener receives it, as a frame of this length."""
    lock = air.locks[int(air.signals[signal, LISTENER])]
    return lock.signal == signal and arrives(
        air.rule, air.signals[signal], lock.power_mw, lock.others_mw, air_bytes, next_key(air.draws)
    )


@helper
def is_contested(air: Air, listener: int, channel: int) -> bool:
    """Whether there are several signals at `listener`, or an outside transmitter."""
    last = air.locks[listener].last
    return (last != NO_ROW and air.tails[last] != NO_ROW) or _outside_mw(air, listener, channel) > 0


@helper
def ack_chance(air: Air, receiver: int, sender: int, channel: int, time_us: int, air_bytes: int) -> float:
    """Of the answer to a frame that has arrived. It meets fading and outside interference, but no frame."""
    back = _link_between(air, receiver, sender, channel)
    if back == NO_ROW:
        return 0.0
    spare = len(air.signals) - 1
    _send_over(air, spare, back, channel, time_us)
    answer, outside_mw = air.signals[spare], _outside_mw(air, sender, channel)
    chance = chance_of(air.rule, answer, answer[POWER_MW], outside_mw, air_bytes)
    there = _link_between(air, sender, receiver, channel) if len(air.rule.strays) else NO_ROW
    if there == NO_ROW:
        return chance
    return chance * answer_gain(
        chance_alone(air.links[there, PDR], air.links[there, FRAILTY], 0),
        chance_alone(air.links[back, PDR], air.links[back, FRAILTY], 0),
    )


@helper
def clear(air: Air, num_signals: int) -> None:
    for signal in range(num_signals):
        air.locks[int(air.signals[signal, LISTENER])].last = NO_ROW


@helper
def _send_over(air: Air, signal: int, link: int, channel: int, time_us: int) -> None:
    row = air.signals[signal]
    for column in range(COLUMNS):
        row[column] = air.links[link, column]
    if air.fading_db:
        loss_db = air.fading_db * _normal_at(
            air.fading_key, int(row[SENDER]), int(row[LISTENER]), channel, time_us
        )
        row[POWER_MW], row[PDR], row[RSSI_DBM], row[FRAILTY] = faded(
            row[POWER_MW], row[PDR], row[RSSI_DBM], loss_db, air.half_delivery_dbm
        )


@helper
def _normal_at(key: int, sender: int, listener: int, channel: int, time_us: int) -> float:
    """A standard normal draw that is a function of the arguments, by Box and Muller's method."""
    first = key_of(key, sender, listener, channel) + 2 * time_us
    return math.sqrt(-2 * math.log(1 - draw_at(first))) * math.cos(2 * math.pi * draw_at(first + 1))


@helper
def _outside_mw(air: Air, node: int, channel: int) -> float:
    power_mw = 0.0
    for outsider in range(len(air.outsiders_mw)):
        if air.outsiders_on[outsider, channel]:
            power_mw += air.outsiders_mw[outsider, node]
    return power_mw


@helper
def _link_between(air: Air, sender: int, listener: int, channel: int) -> int:
    """By bisection. `NO_ROW` if there is none."""
    low, high = links_from(air, sender, channel)
    while low < high:
        middle = (low + high) // 2
        if air.links[middle, LISTENER] == listener:
            return middle
        low, high = (middle + 1, high) if air.links[middle, LISTENER] < listener else (low, middle)
    return NO_ROW


@compiled
def boxed_air(air: Air) -> Box[Air]:
    return Box(air)


@compiled
def fading_draw(key: int, sender: int, listener: int, channel: int, time_us: int) -> float:
    """A signal's fading, in standard deviations, for callers in Python."""
    return _normal_at(key, sender, listener, channel, time_us)


@compiled
def boxed_ack_chance(
    box: Box[Air], receiver: int, sender: int, channel: int, time_us: int, size: int
) -> float:
    """`ack_chance`, for callers in Python."""
    return ack_chance(box.contents, receiver, sender, channel, time_us, size)


@compiled
def receptions(
    air: Air, senders: Ints, listeners: NDArray[np.uint8], channel: int, time_us: int, air_bytes: int
) -> tuple[Ints, Ints, Floats]:
    """All four steps, for frames of one length: who receives one, from whom, and at what RSSI."""
    num_signals = 0
    for sender in senders:
        for link in range(*links_from(air, sender, channel)):
            if is_member(listeners, int(air.links[link, LISTENER])):
                add_signal(air, num_signals, link, channel, time_us)
                num_signals += 1
    lock_on(air, num_signals, channel, time_us)
    receivers, heard, rssi_dbm = (
        np.empty(num_signals, np.int64),
        np.empty(num_signals, np.int64),
        np.empty(num_signals),
    )
    found = 0
    for signal in range(num_signals):
        if decodes(air, signal, air_bytes):
            row = air.signals[signal]
            receivers[found], heard[found], rssi_dbm[found] = row[LISTENER], row[SENDER], row[RSSI_DBM]
            found += 1
    clear(air, num_signals)
    return receivers[:found], heard[:found], rssi_dbm[:found]
