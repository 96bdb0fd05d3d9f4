"""Drawing the windows of one cycle of a network at rest, in compiled code.

This is `WindowCells` and the little that a node at rest does in a window, without the nodes:

* A child sends the readings that wait, a batch in each slot, until the last batch is acknowledged.
* Its parent listens until that batch has arrived or, if it gathers, throughout.
* A parent sends the beat in each slot of its window, and a child listens until it has that.

The script ends early with the first window that fails, since a node then does more than this.
"""

from typing import NamedTuple

import numpy as np

from ....common.kernels import Floats, Ints, helper, kernel
from ....control import slots
from ....control.node.cargo import MAX_CARGO
from ....control.record import Cause
from ....wire import control as wire
from ....wire.control import BATCH_READINGS, WindowKind
from ...core.addresses import NodeIndex
from ...core.streams import draw_at
from ...environment.air import place_of
from ...environment.channel_links import AUDIBLE_PDR, LISTENER, PDR, SENDER
from ...environment.compiled_rule import NO_ROW, CompiledRule, arrives, follow
from ...tsch.timekeeping import ahead_us
from ..window_outcomes import ACK_AIR_BYTES, SlotOutcome, draw_key, payload_of, prices, radio_us
from ..world import World
from .entries import COLUMNS, enter

_NODE, _KIND, _FIRST, _END, _CHANNEL_OFFSET = range(5)
"""The columns of `WindowSetup.windows`. The first slot and the end count a cycle's planned slots."""
_SEND, _RECEIVE, _GATHER = int(WindowKind.SEND), int(WindowKind.RECEIVE), int(WindowKind.GATHER)
_SEND_BEAT, _HEAR_BEAT = int(WindowKind.SEND_BEAT), int(WindowKind.HEAR_BEAT)
_IDLE, _FORWARDING = int(Cause.IDLE), int(Cause.FORWARDING)
_BEAT = -1
"""In place of the number of readings in a frame."""
PLAIN_BEAT = wire.Beat(lease=0, awake_until=0, flags=0, period=0, withheld=b"", missing=b"")
"""A network at rest gets none but this, with another lease and period."""


class WindowSetup(NamedTuple):
    """What does not change from cycle to cycle. Nodes are indices, and channels go by their places in the
    hopping sequence."""

    windows: Ints
    """In order of their first slots, and then of their nodes."""
    planned_asns: Ints
    """Of a cycle's planned slots, counted from the first."""
    parents: Ints
    """-1 for a root."""
    drifts: Floats
    links: Floats
    """A copy of `Air.links`."""
    link_spans: Ints
    """By channel and sender: the first of its rows, and the one after the last."""
    ack_chances: Floats
    """By channel and child."""
    air_bytes: Ints
    """By the number of readings in a frame."""
    prices: Ints
    rule: CompiledRule
    key: int
    slot_us: int
    half_guard_us: int
    most_entries: int
    most_batches: int


class DrawnWindows(NamedTuple):
    entries: Ints
    """In order of time. In each slot the listeners come first."""
    batches: Ints
    """A row for each that reaches a root: the slot, the child, `more`, the number of tags, and the tags."""
    failed_asn: int | None
    """The slot before which the script ends early."""
    offsets_us: Floats
    """Of the clocks, at the end."""
    beat_asns: Ints
    """The slot in which each node got the last beat."""


def window_setup(world: World, resting: list[NodeIndex]) -> WindowSetup:
    """These nodes are at rest, and no other node is within their reach."""
    mesh, medium, windows = world.mesh, world.mesh.medium, []
    parents = np.array([-1 if parent is None else parent for parent in mesh.stack.parents])
    for index in resting:
        table = world.nodes[index].active
        assert table
        windows += [(index, w.kind, w.start, w.start + w.length, w.channel_offset) for w in table.windows]
    windows.sort(key=lambda window: (window[_FIRST], window[_NODE]))
    planned = range(max([window[_END] for window in windows], default=0))

    hopping, air = mesh.stack.schedule.hopping, medium.air(int(mesh.env.now))
    ack_chances = np.zeros((len(hopping), len(parents)))
    for place, channel in enumerate(hopping):
        links = medium.links_on(channel)
        for child, parent in enumerate(parents.tolist()):
            if parent >= 0 and (back := links.links[parent].get(child)):
                ack_chances[place, child] = back.chance(ACK_AIR_BYTES) * medium.answer_gain(
                    child, parent, channel
                )

    def air_bytes(body: wire.Body) -> int:
        return payload_of(wire.emit(wire.Message(0, 0, 0, body)), isinstance(body, wire.Batch)).air_bytes

    batches = [wire.Batch(0, 0, (wire.TagValue(0, 0),) * size) for size in range(BATCH_READINGS + 1)]
    return WindowSetup(
        np.array(windows, np.int64).reshape(-1, 5),
        np.array([slots.planned_asn(0, index) - slots.planned_asn(0, 0) for index in planned], np.int64),
        parents,
        world.clocks.drifts,
        air.links.copy(),
        np.array([air.spans[place_of(air, channel)] for channel in hopping]),
        ack_chances,
        np.array([air_bytes(body) for body in (*batches, PLAIN_BEAT)]),
        np.array(prices(mesh)),
        air.rule,
        world.windows.key,
        mesh.slot_us,
        world.clocks.half_guard_us,
        sum(end - first for _, _, first, end, _ in windows),
        sum(end - first for node, _, first, end, _ in windows if parents[node] < 0),
    )


class _CycleState(NamedTuple):
    """What changes while a cycle is drawn."""

    entries: Ints
    batches: Ints
    totals: Ints
    """By `_ENTRIES`, `_BATCHES` and `_OVERFLOWS`."""
    offsets_us: Floats
    nodes: Ints
    """A row for each node, with the columns below."""
    waiting: Ints
    """By node, the tags of the readings that wait, in order of arrival."""
    heads: Ints
    tails: Ints
    open_windows: Ints
    """In order of their nodes."""
    is_served: Ints
    """By window: whether it has done what the other end needs. A child may not know, and go on sending."""
    is_over: Ints


_ENTRIES, _BATCHES, _OVERFLOWS = range(3)
_WAITING, _BEAT_ASN, _CHANNEL, _FRAME, _ARRIVED = range(5)
"""How many readings wait, and when the last beat came. In the slot that is being drawn: the channel on which
the node listens or -1, the number of readings in its frame or `_BEAT`, and whether the parent got that
frame."""


def draw_windows(setup: WindowSetup, first_asn: int, offsets_us: Floats, reads: Ints) -> DrawnWindows:
    """`first_asn` is the cycle's first planned slot, and `reads` has a host and a tag in each row."""
    nodes, windows = len(setup.parents), len(setup.windows)
    state = _CycleState(
        np.empty((setup.most_entries, COLUMNS), np.int64),
        np.empty((setup.most_batches, 4 + BATCH_READINGS), np.int64),
        np.zeros(3, np.int64),
        offsets_us.copy(),
        np.empty((nodes, 5), np.int64),
        np.empty((nodes, MAX_CARGO), np.int64),
        np.empty(nodes, np.int64),
        np.empty(len(setup.links), np.int64),
        *np.zeros((3, windows), np.int64),
    )
    failed_asn = _draw(setup, state, first_asn, reads)
    entries, batches = (
        state.entries[: state.totals[_ENTRIES]],
        state.batches[: state.totals[_BATCHES]],
    )
    return DrawnWindows(entries, batches, failed_asn or None, state.offsets_us, state.nodes[:, _BEAT_ASN])


@kernel
def _draw(setup: WindowSetup, state: _CycleState, first_asn: int, reads: Ints) -> int:
    """Returns the slot after the one in which something failed, or 0."""
    for node in range(len(state.nodes)):
        state.nodes[node, _WAITING], state.nodes[node, _CHANNEL], state.heads[node] = 0, -1, NO_ROW
    for at in range(len(reads)):
        _hold(state, reads[at, 0], reads[at, 1])
    windows, open_windows = setup.windows, state.open_windows
    num_open = opened = index = 0
    while num_open or opened < len(windows):
        index = index + 1 if num_open else windows[opened, _FIRST]
        while opened < len(windows) and windows[opened, _FIRST] == index:
            at = num_open
            while at and windows[open_windows[at - 1], _NODE] > windows[opened, _NODE]:
                open_windows[at], at = open_windows[at - 1], at - 1
            open_windows[at], num_open, opened = opened, num_open + 1, opened + 1
        asn = first_asn + setup.planned_asns[index]
        _draw_slot(setup, state, open_windows[:num_open], asn)

        still_open, has_failed = 0, state.totals[_OVERFLOWS] > 0
        for window in open_windows[:num_open]:
            state.nodes[windows[window, _NODE], _CHANNEL] = -1
            if index + 1 < windows[window, _END] and not state.is_over[window]:
                open_windows[still_open], still_open = window, still_open + 1
            elif windows[window, _KIND] not in (_GATHER, _SEND_BEAT):
                has_failed |= not state.is_served[window]
        if has_failed:
            return asn + 1
        num_open = still_open
    return 0


@helper
def _draw_slot(setup: WindowSetup, state: _CycleState, open_windows: Ints, asn: int) -> None:
    windows, nodes, channels = setup.windows, state.nodes, len(setup.link_spans)
    for window in open_windows:
        if windows[window, _KIND] not in (_SEND, _SEND_BEAT):
            nodes[windows[window, _NODE], _CHANNEL] = (asn + windows[window, _CHANNEL_OFFSET]) % channels
    for window in open_windows:
        node, kind = windows[window, _NODE], windows[window, _KIND]
        if nodes[node, _CHANNEL] < 0:
            _transmit(setup, state, node, kind, (asn + windows[window, _CHANNEL_OFFSET]) % channels)
    for window in open_windows:
        node, kind = windows[window, _NODE], windows[window, _KIND]
        sender = _listen(setup, state, node, asn) if nodes[node, _CHANNEL] >= 0 else -1
        if sender >= 0 and _take(setup, state, node, kind, sender, asn):
            state.is_served[window] = state.is_over[window] = True
    for window in open_windows:
        node, kind = windows[window, _NODE], windows[window, _KIND]
        if kind == _SEND_BEAT:
            _enter(setup, state, asn, node, SlotOutcome.BROADCAST.value, _BEAT, -1)
        elif kind == _SEND:
            is_last = nodes[node, _FRAME] == nodes[node, _WAITING]
            state.is_served[window] |= is_last and nodes[node, _ARRIVED] > 0
            channel = (asn + windows[window, _CHANNEL_OFFSET]) % channels
            state.is_over[window] = _conclude(setup, state, node, channel, asn) and is_last


@helper
def _transmit(setup: WindowSetup, state: _CycleState, node: int, kind: int, channel: int) -> None:
    """Put a frame on the air: chain it to each listener on its channel that it reaches."""
    state.nodes[node, _FRAME] = min(state.nodes[node, _WAITING], BATCH_READINGS) if kind == _SEND else _BEAT
    state.nodes[node, _ARRIVED] = 0
    for row in range(setup.link_spans[channel, node, 0], setup.link_spans[channel, node, 1]):
        listener = int(setup.links[row, LISTENER])
        if state.nodes[listener, _CHANNEL] == channel:
            state.tails[row], state.heads[listener] = state.heads[listener], row


@helper
def _listen(setup: WindowSetup, state: _CycleState, node: int, asn: int) -> int:
    """Draw a listener's slot, and return the sender whose frame it gets, or -1."""
    head, state.heads[node] = state.heads[node], NO_ROW
    outcome, frame, sender = SlotOutcome.SILENCE.value, 0, -1
    if head != NO_ROW:
        rule, links = setup.rule, setup.links
        row, power_mw, others_mw, key = follow(rule, links, state.tails, head, _key_of(setup, node, asn))
        heard = int(links[row, SENDER])
        if _agree(setup, state, node, heard, asn):
            frame = state.nodes[heard, _FRAME]
            is_for_it = frame == _BEAT or setup.parents[heard] == node
            if is_for_it and arrives(rule, links[row], power_mw, others_mw, setup.air_bytes[frame], key):
                outcome = SlotOutcome.GOT_BROADCAST.value if frame == _BEAT else SlotOutcome.GOT_UNICAST.value
                sender = heard
            elif links[row, PDR] >= AUDIBLE_PDR:
                outcome = SlotOutcome.OVERHEARD.value
    _enter(setup, state, asn, node, outcome, frame, sender)
    return sender


@helper
def _take(setup: WindowSetup, state: _CycleState, node: int, kind: int, sender: int, asn: int) -> bool:
    """Take in the frame of `sender`, and say whether that ends the listener's window."""
    size = state.nodes[sender, _FRAME]
    if size == _BEAT:
        if sender != setup.parents[node]:
            return False
        state.nodes[node, _BEAT_ASN] = asn
        _take_time(setup, state, node, asn)
        return kind == _HEAR_BEAT
    state.nodes[sender, _ARRIVED], more = 1, int(state.nodes[sender, _WAITING] > size)
    if setup.parents[node] < 0:
        batch = state.batches[state.totals[_BATCHES]]
        batch[0], batch[1], batch[2], batch[3] = asn, sender, more, size
        for at in range(size):
            batch[4 + at] = state.waiting[sender, at]
        state.totals[_BATCHES] += 1
    else:
        for at in range(size):
            _hold(state, node, state.waiting[sender, at])
    return kind == _RECEIVE and not more


@helper
def _conclude(setup: WindowSetup, state: _CycleState, node: int, channel: int, asn: int) -> bool:
    """End a child's attempt, and say whether it was acknowledged."""
    parent, size = setup.parents[node], state.nodes[node, _FRAME]
    if not state.nodes[node, _ARRIVED]:
        was_heard = state.nodes[parent, _CHANNEL] >= 0 and _agree(setup, state, node, parent, asn)
        outcome = SlotOutcome.LINK_LOST.value if was_heard else SlotOutcome.NOT_LISTENING.value
    elif draw_at(_key_of(setup, node, asn)) < setup.ack_chances[channel, node]:
        outcome = SlotOutcome.ACKNOWLEDGED.value
        _take_time(setup, state, node, asn)
        state.nodes[node, _WAITING] -= size
        for at in range(state.nodes[node, _WAITING]):
            state.waiting[node, at] = state.waiting[node, at + size]
    else:
        outcome = SlotOutcome.ACK_LOST.value
    _enter(setup, state, asn, node, outcome, size, parent)
    return outcome == SlotOutcome.ACKNOWLEDGED.value


@helper
def _hold(state: _CycleState, node: int, tag: int) -> None:
    """As `Cargo.add`: a copy of a waiting reading is dropped."""
    held = state.nodes[node, _WAITING]
    for at in range(held):
        if state.waiting[node, at] == tag:
            return
    if held == MAX_CARGO:
        state.totals[_OVERFLOWS] = 1
    else:
        state.waiting[node, held], state.nodes[node, _WAITING] = tag, held + 1


@helper
def _enter(
    setup: WindowSetup, state: _CycleState, asn: int, node: int, outcome: int, frame: int, peer: int
) -> None:
    cause = _IDLE if outcome <= SlotOutcome.OVERHEARD.value else _FORWARDING
    tx_us, rx_us = radio_us(setup.prices[outcome], setup.air_bytes[frame])
    enter(
        state.entries[state.totals[_ENTRIES]],
        asn * setup.slot_us,
        node,
        cause,
        tx_us,
        rx_us,
        outcome,
        peer,
    )
    state.totals[_ENTRIES] += 1


@helper
def _key_of(setup: WindowSetup, node: int, asn: int) -> int:
    return draw_key(setup.key, len(setup.parents), node, asn)


@helper
def _agree(setup: WindowSetup, state: _CycleState, node: int, other: int, asn: int) -> bool:
    return (
        abs(ahead_us(state.offsets_us, setup.drifts, node, other, asn * setup.slot_us)) <= setup.half_guard_us
    )


@helper
def _take_time(setup: WindowSetup, state: _CycleState, node: int, asn: int) -> None:
    parent = setup.parents[node]
    drift = setup.drifts[parent] - setup.drifts[node]
    state.offsets_us[node] = state.offsets_us[parent] + drift * (asn * setup.slot_us)
