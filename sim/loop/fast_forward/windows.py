"""Drawing the windows of one cycle of a network at rest, in compiled code.

This is `WindowCells` and the little that a node at rest does in a window, without the nodes:

* A child sends the readings that wait, a batch in each slot, until the last batch is acknowledged.
* Its parent listens until that batch has arrived or, if it gathers, throughout.
* A parent sends the beat in each slot of its window, and a child listens until it has that.

The script ends early with the first window that fails, since a node then does more than this.
"""

from typing import NamedTuple

import numpy as np

from ....common.kernels import helper, kernel
from ....control import slots
from ....control.node.cargo import MAX_CARGO
from ....control.record import Cause
from ....wire import control as wire
from ....wire.control import BATCH_READINGS, WindowKind
from ...core.addresses import NodeIndex
from ...core.streams import DRAWS_PER_KEY, draw_at
from ...environment.channel_links import AUDIBLE_PDR, LISTENER, PDR, SENDER
from ...environment.compiled_rule import NO_ROW, Floats, Ints, Rule, arrives, follow
from ..window_outcomes import ACK_AIR_BYTES, Outcome, payload_of, prices
from ..world import World
from .entries import COLUMNS, enter

_NODE, _KIND, _FIRST, _END, _CHANNEL_OFFSET = range(5)
"""The columns of `Sleepers.windows`. The first slot and the end count a cycle's planned slots."""
_SEND, _RECEIVE, _GATHER = int(WindowKind.SEND), int(WindowKind.RECEIVE), int(WindowKind.GATHER)
_SEND_BEAT, _HEAR_BEAT = int(WindowKind.SEND_BEAT), int(WindowKind.HEAR_BEAT)
_IDLE, _FORWARDING = int(Cause.IDLE), int(Cause.FORWARDING)
_BEAT = -1
"""In place of the number of readings in a frame."""
PLAIN_BEAT = wire.Beat(lease=0, awake_until=0, flags=0, period=0, withheld=b"", missing=b"")
"""A network at rest gets none but this, with another lease and period."""


class Sleepers(NamedTuple):
    """What does not change from cycle to cycle. Nodes are indices, and a *hop* is a place in the hopping
    sequence."""

    windows: Ints
    """In order of their first slots, and then of their nodes."""
    planned_asns: Ints
    """Of a cycle's planned slots, counted from the first."""
    parents: Ints
    """-1 for a root."""
    drifts: Floats
    links: Floats
    """The rows of `ChannelLinks.table` of all senders."""
    link_spans: Ints
    """By hop and sender: the first of its rows, and the one after the last."""
    ack_chances: Floats
    """By hop and child."""
    air_bytes: Ints
    """By the number of readings in a frame."""
    prices: Ints
    rule: Rule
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


def sleepers_of(world: World, sleeping: list[NodeIndex]) -> Sleepers:
    """These nodes are at rest, and no other node is within their reach."""
    mesh, medium, windows = world.mesh, world.mesh.medium, []
    parents = np.array([-1 if parent is None else parent for parent in mesh.stack.parents])
    for index in sleeping:
        table = world.nodes[index].active
        assert table
        windows += [(index, w.kind, w.start, w.start + w.length, w.channel_offset) for w in table.windows]
    windows.sort(key=lambda window: (window[_FIRST], window[_NODE]))
    planned = range(max([window[_END] for window in windows], default=0))

    hopping = mesh.stack.schedule.hopping
    ack_chances = np.zeros((len(hopping), len(parents)))
    tables, spans, rows = [], {}, 0  # most networks have one set of links for all channels
    for hop, channel in enumerate(hopping):
        links = medium.links_on(channel)
        if links not in spans:
            spans[links] = np.zeros((len(parents), 2), np.int64)
            for index in sleeping:
                tables.append(links.table(index))
                spans[links][index] = rows, (rows := rows + len(tables[-1]))
        for child, parent in enumerate(parents.tolist()):
            if parent >= 0 and (back := links.links[parent].get(child)):
                ack_chances[hop, child] = back.chance(ACK_AIR_BYTES) * medium.answer_gain(
                    child, parent, channel
                )

    def air_bytes(body: wire.Body) -> int:
        return payload_of(wire.emit(wire.Message(0, 0, 0, body)), isinstance(body, wire.Batch)).air_bytes

    batches = [wire.Batch(0, 0, (wire.TagValue(0, 0),) * size) for size in range(BATCH_READINGS + 1)]
    return Sleepers(
        np.array(windows, np.int64).reshape(-1, 5),
        np.array([slots.planned_asn(0, index) - slots.planned_asn(0, 0) for index in planned], np.int64),
        parents,
        world.clocks.drifts,
        np.concatenate(tables),
        np.array([spans[medium.links_on(channel)] for channel in hopping]),
        ack_chances,
        np.array([air_bytes(body) for body in (*batches, PLAIN_BEAT)]),
        np.array(prices(mesh)),
        medium.rule,
        world.windows.key,
        mesh.slot_us,
        world.clocks.half_guard_us,
        sum(end - first for _, _, first, end, _ in windows),
        sum(end - first for node, _, first, end, _ in windows if parents[node] < 0),
    )


class _Cycle(NamedTuple):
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
_WAITING, _BEAT_ASN, _HOP, _FRAME, _ARRIVED = range(5)
"""How many readings wait, and when the last beat came. In the slot that is being drawn: the hop on which the
node listens or -1, the number of readings in its frame or `_BEAT`, and whether the parent got that frame."""


def draw_windows(sleepers: Sleepers, first_asn: int, offsets_us: Floats, reads: Ints) -> DrawnWindows:
    """`first_asn` is the cycle's first planned slot, and `reads` has a host and a tag in each row."""
    nodes, windows = len(sleepers.parents), len(sleepers.windows)
    cycle = _Cycle(
        np.empty((sleepers.most_entries, COLUMNS), np.int64),
        np.empty((sleepers.most_batches, 4 + BATCH_READINGS), np.int64),
        np.zeros(3, np.int64),
        offsets_us.copy(),
        np.empty((nodes, 5), np.int64),
        np.empty((nodes, MAX_CARGO), np.int64),
        np.empty(nodes, np.int64),
        np.empty(len(sleepers.links), np.int64),
        *np.zeros((3, windows), np.int64),
    )
    failed_asn = _draw(sleepers, cycle, first_asn, reads)
    entries, batches = cycle.entries[: cycle.totals[_ENTRIES]], cycle.batches[: cycle.totals[_BATCHES]]
    return DrawnWindows(entries, batches, failed_asn or None, cycle.offsets_us, cycle.nodes[:, _BEAT_ASN])


@kernel
def _draw(sleepers: Sleepers, cycle: _Cycle, first_asn: int, reads: Ints) -> int:
    """Returns the slot after the one in which something failed, or 0."""
    for node in range(len(cycle.nodes)):
        cycle.nodes[node, _WAITING], cycle.nodes[node, _HOP], cycle.heads[node] = 0, -1, NO_ROW
    for at in range(len(reads)):
        _hold(cycle, reads[at, 0], reads[at, 1])
    windows, open_windows = sleepers.windows, cycle.open_windows
    num_open = opened = index = 0
    while num_open or opened < len(windows):
        index = index + 1 if num_open else windows[opened, _FIRST]
        while opened < len(windows) and windows[opened, _FIRST] == index:
            at = num_open
            while at and windows[open_windows[at - 1], _NODE] > windows[opened, _NODE]:
                open_windows[at], at = open_windows[at - 1], at - 1
            open_windows[at], num_open, opened = opened, num_open + 1, opened + 1
        asn = first_asn + sleepers.planned_asns[index]
        _draw_slot(sleepers, cycle, open_windows[:num_open], asn)

        still_open, has_failed = 0, cycle.totals[_OVERFLOWS] > 0
        for window in open_windows[:num_open]:
            cycle.nodes[windows[window, _NODE], _HOP] = -1
            if index + 1 < windows[window, _END] and not cycle.is_over[window]:
                open_windows[still_open], still_open = window, still_open + 1
            elif windows[window, _KIND] not in (_GATHER, _SEND_BEAT):
                has_failed |= not cycle.is_served[window]
        if has_failed:
            return asn + 1
        num_open = still_open
    return 0


@helper
def _draw_slot(sleepers: Sleepers, cycle: _Cycle, open_windows: Ints, asn: int) -> None:
    windows, nodes, hops = sleepers.windows, cycle.nodes, len(sleepers.link_spans)
    for window in open_windows:
        if windows[window, _KIND] not in (_SEND, _SEND_BEAT):
            nodes[windows[window, _NODE], _HOP] = (asn + windows[window, _CHANNEL_OFFSET]) % hops
    for window in open_windows:
        node, kind = windows[window, _NODE], windows[window, _KIND]
        if nodes[node, _HOP] < 0:
            _transmit(sleepers, cycle, node, kind, (asn + windows[window, _CHANNEL_OFFSET]) % hops)
    for window in open_windows:
        node, kind = windows[window, _NODE], windows[window, _KIND]
        sender = _listen(sleepers, cycle, node, asn) if nodes[node, _HOP] >= 0 else -1
        if sender >= 0 and _take(sleepers, cycle, node, kind, sender, asn):
            cycle.is_served[window] = cycle.is_over[window] = True
    for window in open_windows:
        node, kind = windows[window, _NODE], windows[window, _KIND]
        if kind == _SEND_BEAT:
            _enter(sleepers, cycle, asn, node, Outcome.BROADCAST.value, _BEAT, -1)
        elif kind == _SEND:
            is_last = nodes[node, _FRAME] == nodes[node, _WAITING]
            cycle.is_served[window] |= is_last and nodes[node, _ARRIVED] > 0
            hop = (asn + windows[window, _CHANNEL_OFFSET]) % hops
            cycle.is_over[window] = _conclude(sleepers, cycle, node, hop, asn) and is_last


@helper
def _transmit(sleepers: Sleepers, cycle: _Cycle, node: int, kind: int, hop: int) -> None:
    """Put a frame on the air: chain it to each listener on its channel that it reaches."""
    cycle.nodes[node, _FRAME] = min(cycle.nodes[node, _WAITING], BATCH_READINGS) if kind == _SEND else _BEAT
    cycle.nodes[node, _ARRIVED] = 0
    for row in range(sleepers.link_spans[hop, node, 0], sleepers.link_spans[hop, node, 1]):
        listener = int(sleepers.links[row, LISTENER])
        if cycle.nodes[listener, _HOP] == hop:
            cycle.tails[row], cycle.heads[listener] = cycle.heads[listener], row


@helper
def _listen(sleepers: Sleepers, cycle: _Cycle, node: int, asn: int) -> int:
    """Draw a listener's slot, and return the sender whose frame it gets, or -1."""
    head, cycle.heads[node] = cycle.heads[node], NO_ROW
    outcome, frame, sender = Outcome.SILENCE.value, 0, -1
    if head != NO_ROW:
        rule, links = sleepers.rule, sleepers.links
        row, power_mw, others_mw, key = follow(rule, links, cycle.tails, head, _key_of(sleepers, node, asn))
        heard = int(links[row, SENDER])
        if _agree(sleepers, cycle, node, heard, asn):
            frame = cycle.nodes[heard, _FRAME]
            is_for_it = frame == _BEAT or sleepers.parents[heard] == node
            if is_for_it and arrives(rule, links[row], power_mw, others_mw, sleepers.air_bytes[frame], key):
                outcome = Outcome.GOT_BROADCAST.value if frame == _BEAT else Outcome.GOT_UNICAST.value
                sender = heard
            elif links[row, PDR] >= AUDIBLE_PDR:
                outcome = Outcome.OVERHEARD.value
    _enter(sleepers, cycle, asn, node, outcome, frame, sender)
    return sender


@helper
def _take(sleepers: Sleepers, cycle: _Cycle, node: int, kind: int, sender: int, asn: int) -> bool:
    """Take in the frame of `sender`, and say whether that ends the listener's window."""
    size = cycle.nodes[sender, _FRAME]
    if size == _BEAT:
        if sender != sleepers.parents[node]:
            return False
        cycle.nodes[node, _BEAT_ASN] = asn
        _take_time(sleepers, cycle, node, asn)
        return kind == _HEAR_BEAT
    cycle.nodes[sender, _ARRIVED], more = 1, int(cycle.nodes[sender, _WAITING] > size)
    if sleepers.parents[node] < 0:
        batch = cycle.batches[cycle.totals[_BATCHES]]
        batch[0], batch[1], batch[2], batch[3] = asn, sender, more, size
        for at in range(size):
            batch[4 + at] = cycle.waiting[sender, at]
        cycle.totals[_BATCHES] += 1
    else:
        for at in range(size):
            _hold(cycle, node, cycle.waiting[sender, at])
    return kind == _RECEIVE and not more


@helper
def _conclude(sleepers: Sleepers, cycle: _Cycle, node: int, hop: int, asn: int) -> bool:
    """End a child's attempt, and say whether it was acknowledged."""
    parent, size = sleepers.parents[node], cycle.nodes[node, _FRAME]
    if not cycle.nodes[node, _ARRIVED]:
        was_heard = cycle.nodes[parent, _HOP] >= 0 and _agree(sleepers, cycle, node, parent, asn)
        outcome = Outcome.LINK_LOST.value if was_heard else Outcome.NOT_LISTENING.value
    elif draw_at(_key_of(sleepers, node, asn)) < sleepers.ack_chances[hop, node]:
        outcome = Outcome.ACKNOWLEDGED.value
        _take_time(sleepers, cycle, node, asn)
        cycle.nodes[node, _WAITING] -= size
        for at in range(cycle.nodes[node, _WAITING]):
            cycle.waiting[node, at] = cycle.waiting[node, at + size]
    else:
        outcome = Outcome.ACK_LOST.value
    _enter(sleepers, cycle, asn, node, outcome, size, parent)
    return outcome == Outcome.ACKNOWLEDGED.value


@helper
def _hold(cycle: _Cycle, node: int, tag: int) -> None:
    """As `Cargo.add`: a copy of a waiting reading is dropped."""
    held = cycle.nodes[node, _WAITING]
    for at in range(held):
        if cycle.waiting[node, at] == tag:
            return
    if held == MAX_CARGO:
        cycle.totals[_OVERFLOWS] = 1
    else:
        cycle.waiting[node, held], cycle.nodes[node, _WAITING] = tag, held + 1


@helper
def _enter(
    sleepers: Sleepers, cycle: _Cycle, asn: int, node: int, outcome: int, frame: int, peer: int
) -> None:
    price, air_bytes = sleepers.prices[outcome], sleepers.air_bytes[frame]
    cause = _IDLE if outcome <= Outcome.OVERHEARD.value else _FORWARDING
    tx_us, rx_us = price[0] + price[2] * air_bytes, price[1] + price[3] * air_bytes
    enter(
        cycle.entries[cycle.totals[_ENTRIES]],
        asn * sleepers.slot_us,
        node,
        cause,
        tx_us,
        rx_us,
        outcome,
        peer,
    )
    cycle.totals[_ENTRIES] += 1


@helper
def _key_of(sleepers: Sleepers, node: int, asn: int) -> int:
    return sleepers.key + (asn * len(sleepers.parents) + node) * DRAWS_PER_KEY


@helper
def _agree(sleepers: Sleepers, cycle: _Cycle, node: int, other: int, asn: int) -> bool:
    drift = sleepers.drifts[node] - sleepers.drifts[other]
    ahead_us = cycle.offsets_us[node] - cycle.offsets_us[other] + drift * (asn * sleepers.slot_us)
    return abs(ahead_us) <= sleepers.half_guard_us


@helper
def _take_time(sleepers: Sleepers, cycle: _Cycle, node: int, asn: int) -> None:
    parent = sleepers.parents[node]
    drift = sleepers.drifts[parent] - sleepers.drifts[node]
    cycle.offsets_us[node] = cycle.offsets_us[parent] + drift * (asn * sleepers.slot_us)
