"""Giving transfers their slots and channel offsets: first fit, with sets of slots as the bits of integers."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ..slots import CHANNEL_OFFSETS
from .links import LinkTable
from .transfers import Transfer

KEPT_SHARE = 0.8
"""A window stays as it is while it has this much of the slots that it should have."""
_CROWDED, _EVERYONE = -1, -2
"""In place of the address of the node whose neighbours a group is."""


class Booking(NamedTuple):
    start: int
    slots: int
    channel_offset: int
    receivers: tuple[int, ...]

    @property
    def end(self) -> int:
        return self.start + self.slots

    @property
    def bits(self) -> int:
        return (1 << self.slots) - 1 << self.start


Bookings = dict[tuple[int, int], Booking]
"""By sender, and by the number of its transfer."""


class SlotMap:
    """Which slots each radio is busy in, and on which channel offset.

    Args:
        links: Who may disturb whom.
        channels: The length of the hopping sequence.
        closed: The slots that no transfer may take.
        fixed_offsets: The channel offset of each node that must receive on one alone.
    """

    def __init__(
        self, links: LinkTable, channels: int, closed: int, fixed_offsets: Mapping[int, int]
    ) -> None:
        self._closed, self._fixed_offsets = closed, fixed_offsets
        self._offsets = range(min(channels, CHANNEL_OFFSETS))
        self._busy: defaultdict[int, int] = defaultdict(int)
        self._on_air = [_Air(links) for _ in self._offsets]

    def book(self, transfers: list[Transfer], previous: Bookings, slack: int) -> Bookings:
        """Book each transfer after those that it waits for, `slack` slots later if that leaves it a choice.

        Previous bookings that still do are taken first, so that a new window goes round them.
        """
        bookings: Bookings = {}
        for transfer in transfers:
            old = previous.get((transfer.sender, transfer.number))
            if old and self._still_does(transfer, kept := old._replace(receivers=transfer.receivers)):
                self._toggle(transfer.sender, kept)
                bookings[transfer.sender, transfer.number] = kept
        for transfer in transfers:
            key = transfer.sender, transfer.number
            ready = max((bookings[before.sender, before.number].end for before in transfer.after), default=0)
            if key in bookings and bookings[key].start >= ready:
                continue
            if key in bookings:
                self._toggle(transfer.sender, bookings[key])
            bookings[key] = self._first_fit(
                transfer, ready + (slack if transfer.after and not previous else 0)
            )
            self._toggle(transfer.sender, bookings[key])
        return bookings

    def _still_does(self, transfer: Transfer, booking: Booking) -> bool:
        long_enough = booking.slots >= KEPT_SHARE * transfer.slots
        allowed = booking.channel_offset in self._allowed_offsets(transfer)
        return (
            long_enough and allowed and not booking.bits & self._taken(transfer, [booking.channel_offset])[0]
        )

    def _first_fit(self, transfer: Transfer, earliest: int) -> Booking:
        offsets = self._allowed_offsets(transfer)
        taken = self._taken(transfer, offsets)
        start, offset = min(
            (_first_gap(bits, earliest, transfer.slots), o) for o, bits in zip(offsets, taken, strict=True)
        )
        return Booking(start, transfer.slots, offset, transfer.receivers)

    def _allowed_offsets(self, transfer: Transfer) -> list[int]:
        fixed = self._fixed_offsets.get(transfer.receivers[0])
        return list(self._offsets) if fixed is None else [fixed % len(self._offsets)]

    def _taken(self, transfer: Transfer, offsets: list[int]) -> list[int]:
        """For each offset, the slots in which one of the transfer's radios, or one near them, is busy."""
        radios = (transfer.sender, *transfer.receivers)
        busy = self._closed | _union(self._busy[radio] for radio in radios)
        return [busy | self._on_air[offset].around(radios) for offset in offsets]

    def _toggle(self, sender: int, booking: Booking) -> None:
        bits = booking.bits
        for radio in (sender, *booking.receivers):
            self._busy[radio] ^= bits
            self._on_air[booking.channel_offset].toggle(radio, bits)


class _Air:
    """The slots in which radios use one channel offset.

    Their union is kept for each *group*: a node's neighbours, the crowded nodes, and all nodes. A new booking
    adds to the unions, and one that is taken back has them made again when they are next needed.
    """

    def __init__(self, links: LinkTable) -> None:
        self._links = links
        self._own: defaultdict[int, int] = defaultdict(int)
        self._unions: defaultdict[int, int] = defaultdict(int)
        self._stale: set[int] = set()

    def around(self, radios: tuple[int, ...]) -> int:
        """Of the nodes that may disturb these radios, or be disturbed by them."""
        links = self._links
        groups = (_CROWDED, *radios) if links.crowded.isdisjoint(radios) else (_EVERYONE,)
        for group in self._stale.intersection(groups):
            nodes = (
                links.neighbours[group] if group > 0 else links.crowded if group == _CROWDED else self._own
            )
            self._unions[group] = _union([self._own[node] for node in nodes])
            self._stale.remove(group)
        return _union(map(self._unions.__getitem__, groups))

    def toggle(self, radio: int, bits: int) -> None:
        links, unions = self._links, self._unions
        groups = (_EVERYONE, *([_CROWDED] if radio in links.crowded else []), *links.neighbours[radio])
        self._own[radio] ^= bits
        if self._own[radio] & bits:
            for group in groups:
                unions[group] |= bits
        else:
            self._stale.update(groups)


def _union(sets: Iterable[int]) -> int:
    bits = 0
    for more in sets:
        bits |= more
    return bits


def _first_gap(taken: int, earliest: int, length: int) -> int:
    """The first slot from `earliest` on at which `length` slots in a row are not in `taken`."""
    blocked, covered = taken >> earliest, 1  # a start is blocked by a taken slot among the next `covered`
    while covered < length:
        step = min(covered, length - covered)
        blocked, covered = blocked | blocked >> step, covered + step
    return earliest + (~blocked & blocked + 1).bit_length() - 1
