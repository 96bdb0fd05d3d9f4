"""One channel in one slot: which listener decodes which frame.

The reception rule (`Medium.lock_on`) compares the powers of all signals at a listener, and is too slow to
apply to every listener of every frame. So the slot's senders are intersected with those that a listener can
hear, which leaves three cases:

- One signal, and neither fading nor outside interference: the link's delivery draw alone decides.
- Several signals where all links are equally strong, as on a unit disk. The frame's chance is then small and
  has a known bound, so the draw mostly settles the matter.
- The rest: the listener locks on to one frame, which is kept for the other frames of the slot.

A broadcast in a dense network has hundreds of contested listeners. The first such frame of a slot has the
rule applied to all listeners at once (`Medium.crowd`), and the slot's other frames look their fate up there.
"""

from typing import TYPE_CHECKING

from ...wire.sizes import ACK_BYTES, PHY_BYTES
from ..core.addresses import NodeIndex
from ..core.nodesets import NodeSet, members
from ..environment.channel_links import Link
from ..environment.medium import Medium, Outsider
from .state import MacState

if TYPE_CHECKING:
    from ..environment.crowd import Crowd

_ACK_AIR_BYTES = PHY_BYTES + ACK_BYTES
_CROWD_FROM = 24
"""Tuned for speed alone: with fewer listeners, the calls to compiled code cost more than they save."""


class Contention:
    """Applies the reception rule only where it can go either way."""

    __slots__ = (
        "_crowd",
        "_draws",
        "_locks",
        "_medium",
        "_outsiders",
        "_senders",
        "_time_us",
        "_undisturbed",
        "channel",
        "channel_links",
    )

    def __init__(self, medium: Medium, channel: int) -> None:
        self.channel = channel
        self.channel_links = medium.links_on(channel)
        self._undisturbed = not medium.fading_db
        """Whether a frame that is alone arrives by its link's draw and nothing else."""
        self._medium = medium
        self._time_us = 0
        self._draws = medium.link_draws
        self._senders: NodeSet = 0
        self._outsiders: list[Outsider] = []
        self._locks: dict[int, tuple[int, Link, float, float] | None] = {}
        self._crowd: Crowd | None = None

    def begin(self, senders: NodeSet, time_us: int) -> None:
        """Start a slot in which the set `senders` send a frame or emit a carrier."""
        self._senders = senders
        self._time_us = time_us
        if self._locks or self._crowd:
            self._locks, self._crowd = {}, None
        if self._medium.outsiders:
            self._outsiders = self._medium.active(self.channel, time_us)
            self._undisturbed = not (self._outsiders or self._medium.fading_db)

    def is_contested(self, listener: NodeIndex) -> bool:
        """Whether there is more than one signal at `listener`."""
        signals = (self.channel_links.sources[listener] & self._senders).bit_count()
        return signals > 1 or bool(self._outsiders and self._outside_mw(listener))

    def decode(self, sender: MacState, listener: NodeIndex, air_bytes: int) -> float | None:
        """The RSSI at which `listener` receives the frame of `sender`, or None if it does not."""
        heard, draw = self.channel_links.sources[listener] & self._senders, self._draws.random()
        if self._undisturbed:
            if heard == sender.bit:
                link = self.channel_links.links[sender.index][listener]
                arrives = draw < (link.chance(air_bytes) if link.frailty else link.pdr)
                return link.rssi_dbm if arrives else None
            if draw >= self._medium.best_chance(self.channel_links, heard.bit_count(), air_bytes):
                return None
        locked = self._lock_of(listener)
        if not locked or locked[0] != sender.index:
            return None
        _, link, power_mw, others_mw = locked
        if self._outsiders:
            others_mw += self._outside_mw(listener)
        return link.rssi_dbm if self._medium.arrives(link, power_mw, others_mw, air_bytes, draw) else None

    def decoders(self, sender: MacState, listeners: NodeSet, air_bytes: int) -> list[tuple[NodeIndex, float]]:
        """Those of `listeners` that receive the frame of `sender`, each with its RSSI."""
        if listeners.bit_count() >= _CROWD_FROM and not self._medium.fading_db:
            receivers, _, rssi_dbm = self._gather().receptions(listeners, air_bytes, sender.index)
            return list(zip(receivers.tolist(), rssi_dbm.tolist(), strict=True))
        found = []
        while listeners:
            listener = listeners.bit_length() - 1
            listeners ^= 1 << listener
            if (rssi_dbm := self.decode(sender, listener, air_bytes)) is not None:
                found.append((listener, rssi_dbm))
        return found

    def acknowledges(self, receiver: MacState, sender: MacState) -> bool:
        """As `Medium.acknowledges`, which is asked only if the link's draw is not all."""
        medium = self._medium
        if not self._undisturbed:
            return medium.acknowledges(
                receiver.index, sender.index, self.channel, self._time_us, _ACK_AIR_BYTES
            )
        link = self.channel_links.links[receiver.index].get(sender.index)
        if link is None:
            return False
        draw, chance = self._draws.random(), link.chance(_ACK_AIR_BYTES) if link.frailty else link.pdr
        return draw < chance or draw < chance * medium.answer_gain(sender.index, receiver.index, self.channel)

    def _lock_of(self, listener: NodeIndex) -> tuple[int, Link, float, float] | None:
        if self._crowd:
            return self._crowd.lock_of(listener)
        if listener not in self._locks:
            self._locks[listener] = self._medium.lock_on(listener, self._senders, self.channel, self._time_us)
        return self._locks[listener]

    def _gather(self) -> "Crowd":
        """The slot's crowd, in which those that have locked on to a frame already keep it."""
        if self._crowd is None:
            self._crowd = self._medium.crowd(members(self._senders), self.channel, self._time_us)
            for listener, locked in self._locks.items():
                if locked:
                    self._crowd.keep(listener, locked[0], *locked[2:])
        return self._crowd

    def _outside_mw(self, listener: NodeIndex) -> float:
        return sum(source.power_mw for source in self._outsiders if source.hearers >> listener & 1)
