"""Slots in which radios are kept from their TSCH cells, to read tags or to survey links."""

from ..core.nodesets import NodeSet

_PRUNE_FROM = 1024  # chosen; it affects only speed


class Reservations:
    def __init__(self, hopping: tuple[int, ...]) -> None:
        self.by_slot: dict[int, list[NodeSet]] = {}
        """For each channel of `hopping` the set of nodes that emit a carrier, and last the set of all."""
        self._places = {channel: place for place, channel in enumerate(hopping)}
        self._prune_at = _PRUNE_FROM

    def add(self, radios: NodeSet, asn: int, emitting_on: int | None) -> NodeSet:
        """Hold the set `radios` in one slot, and return those that were not held yet."""
        sets = self.by_slot.setdefault(asn, [0] * (len(self._places) + 1))
        if emitting_on in self._places:
            sets[self._places[emitting_on]] |= radios
        newcomers = radios & ~sets[-1]
        sets[-1] |= radios
        return newcomers

    def prune(self, asn: int) -> None:
        """Forget the slots before `asn`, once there are enough to make that worth the work."""
        if len(self.by_slot) > self._prune_at:
            self.by_slot = {slot: sets for slot, sets in self.by_slot.items() if slot >= asn}
            self._prune_at = _PRUNE_FROM + 2 * len(self.by_slot)
