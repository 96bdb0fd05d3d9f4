"""One slot of the whole network, in compiled code.

1. Senders. Each queue that booked the slot sends, unless its radio is reserved. Where a node has several, the
   lane's priority decides, and the others book their next cell.
2. Channel by channel, the senders' signals at those who listen there, and the one that each of them follows.
3. Frames. Each is decoded or not, a unicast is acknowledged or backs off, clocks are set, and radio time is
   charged.

Nothing here calls the layers above. What they must learn is written down as `News`, which Python reads when
the slot is over. A unicast that did not arrive and has attempts left books its next cell at once, and Python
need not hear of it, unless its lane has a `report`. The queue of any other frame is left without a booking,
since only Python knows what else waits in it.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...common.boxes import Box
from ...common.kernels import Floats, Ints, compiled, helper
from ...control.record import Cause
from ...wire.sizes import ACK_BYTES, PHY_BYTES
from ..core.nodesets import NO_MEMBER, is_member, next_member
from ..core.packet import BEACON, BROADCAST
from ..core.streams import draw_at, next_key
from ..environment.air import Air, ack_chance, add_signal, clear, decodes, is_contested, links_from, lock_on
from ..environment.channel_links import AUDIBLE_PDR, LISTENER, PDR, RSSI_DBM, SENDER
from ..environment.compiled_rule import NO_ROW
from .bookings import EARLIEST, Bookings, QueueHead, back_off, book, take_earliest
from .radio_time import Tariff, charge_answer, charge_hearer, charge_sender, skip_cell
from .timekeeping import Timekeeping, ahead_us, take_time

MISSED, UNACKNOWLEDGED, ACKNOWLEDGED, SENT_TO_ALL, HEARD, SCANNED, REBOOKED = range(7)
"""The kinds of `News`."""
REMEMBERED_SLOTS = 8
"""Chosen: a tag read asks about its own two slots, just after them."""
_DEAF = -1
_ACK_AIR_BYTES = PHY_BYTES + ACK_BYTES
_IDLE = Cause.IDLE.value

helper(next_member)


class Count(IntEnum):
    """A unicast attempt is acknowledged, or has exactly one of the four causes of failure that follow."""

    ACKNOWLEDGED = 0
    NOT_LISTENING = 1
    """The receiver was sending, in another cell, reserved, out of step, or gone."""
    COLLIDED = 2
    """Not decoded, with another signal at the receiver."""
    LINK_LOST = 3
    ACK_LOST = 4
    OUT_OF_STEP = 5
    """Those of `NOT_LISTENING` in which the receiver listened, but the two clocks were too far apart."""
    DUPLICATES = 6
    """Received again after a lost acknowledgement, and filtered."""
    YIELDED = 7
    """Cells given up, or sent in to no avail, because a radio was reserved."""


class News:
    """What happened to one frame, or to one of a broadcast's listeners. The kinds:

    MISSED           a unicast did not arrive
    UNACKNOWLEDGED   it arrived, and its acknowledgement was lost
    ACKNOWLEDGED     both arrived
    SENT_TO_ALL      a broadcast or a beacon was sent; the news about its listeners follows
    HEARD            a listener decoded that
    SCANNED          one that scans decoded that beacon, if it was on the beacon's channel
    REBOOKED         for tracers alone: a unicast did not arrive, and has booked its next attempt
    """

    kind: int
    about: int
    """The number of the frame's queue, or the listener."""
    count: int
    """The attempts of a unicast so far, or how much news there is about a broadcast's listeners."""
    rssi_dbm: float
    """Where something was decoded."""
    is_last: bool
    """Whether a unicast has had its last attempt."""


class Radio:
    """One node, as the slot operation sees it."""

    scanning: bool
    """It looks for a beacon."""
    seeking: bool
    """It is steered and has no RPL parent, and so has a use for anyone's beacon."""
    sending: bool
    queue: int
    """Of the last frame that it sent: the queue's number, the channel, and the range of its signals."""
    channel: int
    first_signal: int
    end_signal: int
    received_asn: int
    """The last slot in which it received a unicast."""


class SlotState(NamedTuple):
    air: Air
    bookings: Bookings
    clocks: Timekeeping
    radios: list[Radio]
    hopping: Ints
    slotframes: Ints
    """The length of each, and its first row in `receive_cells`."""
    receive_cells: NDArray[np.uint8]
    """`ReceiveCells.table`."""
    present_rows: Ints
    """Of `receive_cells`, for each slotframe."""
    reserved: NDArray[np.uint8]
    """Packed sets: as in `Reservations.by_slot`, for one slot."""
    tariff: Tariff
    spent_us: Floats
    """`RadioMeter.spent_us`."""
    counts: Ints
    """By `Count`."""
    frames_by_cause: Ints
    recent: Ints
    """For each of the last `REMEMBERED_SLOTS`, the slot's number and how many nodes sent in it."""
    senders: Ints
    """For each of those slots, each sender and its channel."""
    news: list[News]
    retries: int
    half_guard_us: int
    follows_beacons: bool
    """Whether a node has a use for its time source's beacons."""


class _Slot(NamedTuple):
    asn: int
    now_us: int
    has_reservations: bool
    """Whether `SlotState.reserved` applies."""
    is_traced: bool
    """Then every frame is news."""


@compiled
def boxed_state(state: SlotState) -> Box[SlotState]:
    return Box(state)


@compiled
def play_slot(box: Box[SlotState], now_us: int, has_reservations: bool, is_traced: bool) -> int:
    """Play a slot before which none is booked, and return how much news there is."""
    state = box.contents
    return _play_slot(state, _Slot(now_us // state.bookings.slot_us, now_us, has_reservations, is_traced))


@compiled
def skip_reserved_cells(box: Box[SlotState], asn: int) -> None:
    """Those in the last row of `reserved` do not listen in this slot."""
    _skip_reserved_cells(box.contents, asn)


@helper
def _skip_reserved_cells(state: SlotState, asn: int) -> None:
    _turn_to(state, asn)
    node = next_member(state.reserved[-1], 0)
    while node != NO_MEMBER:
        if _receive_offset(state, node) != _DEAF:
            skip_cell(state.tariff, state.spent_us, node)
        node = next_member(state.reserved[-1], node + 1)


@helper
def _play_slot(state: SlotState, slot: _Slot) -> int:
    _turn_to(state, slot.asn)
    place, count = slot.asn % REMEMBERED_SLOTS, _choose_senders(state, slot)
    state.recent[place, 0], state.recent[place, 1] = slot.asn, count
    senders, num_news, played = state.senders[place, :count], 0, 0
    for at in range(len(senders)):
        channel = senders[at, 1]
        if not played >> channel & 1:
            played |= 1 << channel
            num_news = _play_channel(state, slot, senders[at:], num_news)
    for at in range(len(senders)):
        state.radios[senders[at, 0]].sending = False
    return num_news


@helper
def _turn_to(state: SlotState, asn: int) -> None:
    for slotframe in range(len(state.slotframes)):
        state.present_rows[slotframe] = state.slotframes[slotframe, 1] + asn % state.slotframes[slotframe, 0]


@helper
def _choose_senders(state: SlotState, slot: _Slot) -> int:
    """Enter those that send in this slot in `senders`, and return how many they are."""
    bookings, senders, count = state.bookings, state.senders[slot.asn % REMEMBERED_SLOTS], 0
    while bookings.calendar[EARLIEST] == slot.now_us:
        number = take_earliest(bookings.calendar)
        node = bookings.queues[number].node
        radio = state.radios[node]
        if _is_reserved(state, slot, node):
            state.counts[Count.YIELDED] += 1
        elif not radio.sending:
            radio.sending, radio.queue, senders[count, 0] = True, number, node
            count += 1
            continue
        elif _precedence(bookings, number) < _precedence(bookings, radio.queue):
            radio.queue, number = number, radio.queue
        book(bookings, number, slot.now_us)
    for at in range(count):
        channel = _channel_at(state, slot, _queue_of(state, senders[at, 0]).channel_offset)
        state.radios[senders[at, 0]].channel = senders[at, 1] = channel
    return count


@helper
def _precedence(bookings: Bookings, number: int) -> tuple[float, int]:
    """The lowest sends. In one slotframe a beacon goes before a broadcast, and that before a unicast."""
    queue = bookings.queues[number]
    order = 0 if queue.neighbour == BEACON else 1 if queue.neighbour == BROADCAST else 2
    return bookings.lanes.rows[queue.cell_lane].priority, order


@helper
def _play_channel(state: SlotState, slot: _Slot, senders: Ints, num_news: int) -> int:
    """Play the frames on the channel of the first of `senders`. Returns the new `num_news`."""
    channel, offset = senders[0, 1], _queue_of(state, senders[0, 0]).channel_offset
    num_signals = _add_carriers(state, slot, offset) if slot.has_reservations else 0
    for at in range(len(senders)):
        if senders[at, 1] == channel:
            radio = state.radios[senders[at, 0]]
            radio.first_signal = num_signals
            radio.end_signal = num_signals = _add_signals(state, slot, senders[at, 0], offset, num_signals)
    lock_on(state.air, num_signals, channel, slot.now_us)
    for at in range(len(senders)):
        if senders[at, 1] == channel:
            node = senders[at, 0]
            queue = _queue_of(state, node)
            queue.attempts += 1
            state.frames_by_cause[queue.cause] += 1
            if _receive_offset(state, node) != _DEAF:
                skip_cell(state.tariff, state.spent_us, node)
            if queue.neighbour < 0:
                num_news = _broadcast(state, slot, queue, num_news)
            else:
                num_news = _unicast(state, slot, queue, channel, num_news)
    _charge_hearers(state, slot, num_signals)
    clear(state.air, num_signals)
    return num_news


@helper
def _add_carriers(state: SlotState, slot: _Slot, offset: int) -> int:
    emitting, num_signals = state.reserved[(slot.asn + offset) % len(state.hopping)], 0
    node = next_member(emitting, 0)
    while node != NO_MEMBER:
        num_signals = _add_signals(state, slot, node, offset, num_signals)
        node = next_member(emitting, node + 1)
    return num_signals


@helper
def _add_signals(state: SlotState, slot: _Slot, sender: int, offset: int, num_signals: int) -> int:
    """At those who scan, or listen on this channel offset. Returns the new `num_signals`."""
    channel = _channel_at(state, slot, offset)
    for link in range(*links_from(state.air, sender, channel)):
        listener = int(state.air.links[link, LISTENER])
        if state.radios[listener].scanning or _listens(state, slot, listener, offset):
            add_signal(state.air, num_signals, link, channel, slot.now_us)
            num_signals += 1
    return num_signals


@helper
def _broadcast(state: SlotState, slot: _Slot, queue: QueueHead, num_news: int) -> int:
    air, node, radio, first_news = state.air, queue.node, state.radios[queue.node], num_news
    charge_sender(state.tariff, state.spent_us, node, queue.cause, queue.air_bytes, 0)
    for signal in range(radio.first_signal, radio.end_signal):
        listener, rssi_dbm = int(air.signals[signal, LISTENER]), air.signals[signal, RSSI_DBM]
        if state.radios[listener].scanning:
            if queue.neighbour == BEACON and decodes(air, signal, queue.air_bytes):
                num_news += 1
                _tell(state.news[num_news], SCANNED, listener, 0, rssi_dbm)
            continue
        is_wanted = queue.neighbour != BEACON or _wants_beacon(state, listener, node)
        if is_wanted and _in_step(state, slot, node, listener) and decodes(air, signal, queue.air_bytes):
            if queue.neighbour != BEACON:  # a beacon may yet change the time source
                take_time(state.clocks, listener, node, slot.now_us)
            num_news += 1
            _tell(state.news[num_news], HEARD, listener, 0, rssi_dbm)
    _tell(state.news[first_news], SENT_TO_ALL, radio.queue, num_news - first_news, 0.0)
    queue.attempts = 0
    return num_news + 1


@helper
def _unicast(state: SlotState, slot: _Slot, queue: QueueHead, channel: int, num_news: int) -> int:
    air, node, receiver, radio = state.air, queue.node, queue.neighbour, state.radios[queue.node]
    tariff, addressed = state.tariff, NO_ROW
    for signal in range(radio.first_signal, radio.end_signal):
        if air.signals[signal, LISTENER] == receiver:
            addressed = signal
    outcome, rssi_dbm = MISSED, 0.0
    if _reaches(state, slot, queue, addressed, channel):
        outcome, rssi_dbm = UNACKNOWLEDGED, air.signals[addressed, RSSI_DBM]
        state.radios[receiver].received_asn = slot.asn
        charge_hearer(tariff, state.spent_us, receiver, queue.cause, queue.air_bytes)
        charge_answer(tariff, state.spent_us, receiver, queue.cause)
        take_time(state.clocks, receiver, node, slot.now_us)
        if draw_at(next_key(air.draws)) < ack_chance(
            air, receiver, node, channel, slot.now_us, _ACK_AIR_BYTES
        ):
            outcome = ACKNOWLEDGED
            take_time(state.clocks, node, receiver, slot.now_us)
        state.counts[Count.ACKNOWLEDGED if outcome == ACKNOWLEDGED else Count.ACK_LOST] += 1
    wait_us = tariff.answered_us if outcome == ACKNOWLEDGED else tariff.unanswered_us
    charge_sender(tariff, state.spent_us, node, queue.cause, queue.air_bytes, wait_us)
    return _conclude(state, slot, radio.queue, outcome, rssi_dbm, num_news)


@helper
def _reaches(state: SlotState, slot: _Slot, queue: QueueHead, signal: int, channel: int) -> bool:
    """Whether a unicast arrives, as `signal` or without a link. If it does not, the cause is counted."""
    receiver, counts = queue.neighbour, state.counts
    if not _listens(state, slot, receiver, queue.channel_offset):
        counts[Count.NOT_LISTENING] += 1
        counts[Count.YIELDED] += _is_reserved(state, slot, receiver)
    elif not _in_step(state, slot, queue.node, receiver):
        counts[Count.NOT_LISTENING] += 1
        counts[Count.OUT_OF_STEP] += 1
    elif signal != NO_ROW and decodes(state.air, signal, queue.air_bytes):
        return True
    else:
        counts[Count.COLLIDED if is_contested(state.air, receiver, channel) else Count.LINK_LOST] += 1
    return False


@helper
def _conclude(
    state: SlotState, slot: _Slot, number: int, outcome: int, rssi_dbm: float, num_news: int
) -> int:
    """End a unicast attempt."""
    bookings, queue = state.bookings, state.bookings.queues[number]
    if outcome == ACKNOWLEDGED:
        queue.failures = 0
    else:
        back_off(bookings, queue)
    is_last = outcome == ACKNOWLEDGED or queue.attempts > state.retries
    if outcome == MISSED and not (is_last or bookings.lanes.rows[queue.cell_lane].has_report):
        book(bookings, number, slot.now_us)
        if not slot.is_traced:
            return num_news
        outcome = REBOOKED
    _tell(state.news[num_news], outcome, number, queue.attempts, rssi_dbm)
    state.news[num_news].is_last = is_last
    if is_last:
        queue.attempts = 0
    return num_news + 1


@helper
def _charge_hearers(state: SlotState, slot: _Slot, num_signals: int) -> None:
    """All but the receivers of unicasts. To hear one that is for another node counts as idle listening."""
    air = state.air
    for signal in range(num_signals):
        listener = int(air.signals[signal, LISTENER])
        radio = state.radios[listener]
        if air.locks[listener].last != signal or radio.scanning or radio.received_asn == slot.asn:
            continue
        heard = _stays_for(state, listener)
        if heard != NO_ROW:
            queue = _queue_of(state, int(air.signals[heard, SENDER]))
            cause = queue.cause if queue.neighbour < 0 else _IDLE
            charge_hearer(state.tariff, state.spent_us, listener, cause, queue.air_bytes)


@helper
def _stays_for(state: SlotState, listener: int) -> int:
    """The signal to whose end a listener stays on: the one that it follows, or else any audible one."""
    lock = state.air.locks[listener]
    if _is_audible_frame(state, lock.signal):
        return lock.signal
    signal = lock.last
    while signal != NO_ROW and not _is_audible_frame(state, signal):
        signal = state.air.tails[signal]
    return signal


@helper
def _is_audible_frame(state: SlotState, signal: int) -> bool:
    row = state.air.signals[signal]
    return row[PDR] >= AUDIBLE_PDR and state.radios[int(row[SENDER])].sending


@helper
def _wants_beacon(state: SlotState, listener: int, sender: int) -> bool:
    follows = state.follows_beacons and state.clocks.time_sources[listener] == sender
    return follows or state.radios[listener].seeking


@helper
def _listens(state: SlotState, slot: _Slot, node: int, offset: int) -> bool:
    is_free = not (state.radios[node].sending or _is_reserved(state, slot, node))
    return is_free and _receive_offset(state, node) == offset


@helper
def _receive_offset(state: SlotState, node: int) -> int:
    """The channel offset of the node's receive cell in the earliest slotframe that has one, or `_DEAF`."""
    for row in state.present_rows:
        if state.receive_cells[row, node]:
            return state.receive_cells[row, node] - 1
    return _DEAF


@helper
def _is_reserved(state: SlotState, slot: _Slot, node: int) -> bool:
    return slot.has_reservations and is_member(state.reserved[-1], node)


@helper
def _in_step(state: SlotState, slot: _Slot, node: int, other: int) -> bool:
    clocks = state.clocks
    return abs(ahead_us(clocks.offsets_us, clocks.drifts, node, other, slot.now_us)) <= state.half_guard_us


@helper
def _channel_at(state: SlotState, slot: _Slot, offset: int) -> int:
    return state.hopping[(slot.asn + offset) % len(state.hopping)]


@helper
def _queue_of(state: SlotState, sender: int) -> QueueHead:
    return state.bookings.queues[state.radios[sender].queue]


@helper
def _tell(news: News, kind: int, about: int, count: int, rssi_dbm: float) -> None:
    news.kind, news.about, news.count, news.rssi_dbm = kind, about, count, rssi_dbm
