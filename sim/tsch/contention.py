"""One channel in one slot: which listener decodes which frame.

The reception rule (`Medium.lock_on`) compares the powers of all signals at a listener, and is too slow to
apply to every listener of every frame. `begin` finds, from the senders' sets of reached nodes, those that two
or more signals reach. That leaves three kinds of listener:

- One signal, and neither fading nor outside interference: the link's delivery draw alone decides.
- Several signals where all links are equally strong, as on a unit disk. Beside two others a frame is lost
  without a draw. Beside one its chance is small and known, and the draw mostly settles the matter.
- The rest: the listener locks on to one frame, which is kept for the other frames of the slot.

A broadcast in a dense network has hundreds of contested listeners. The first such frame of a slot has the
rule applied to all listeners at once (`Medium.crowd`), and the slot's other frames look their fate up there.
"""

from ...wire.sizes import ACK_BYTES, PHY_BYTES
from ..core.addresses import NodeIndex
from ..core.nodesets import NodeSet, members
from ..environment.channel_links import Link
from ..environment.crowd import CROWD_FROM, Crowd
from ..environment.medium import Medium, Outsider
from .state import MacState, Queue

_ACK_AIR_BYTES = PHY_BYTES + ACK_BYTES


class Contention:
    """Sorts listeners by set operations, and applies the reception rule only where it can go either way."""

    __slots__ = (
        "_crowd",
        "_locks",
        "_medium",
        "_outsiders",
        "_random",
        "_senders",
        "_time_us",
        "_undecodable",
        "_undisturbed",
        "channel",
        "channel_links",
        "contested",
    )

    def __init__(self, medium: Medium, channel: int) -> None:
        self.channel = channel
        self.channel_links = medium.links_on(channel)
        self.contested: NodeSet = 0
        """The set of nodes at which there is more than one signal."""
        self._undecodable: NodeSet = 0
        """Those of them that cannot decode anything."""
        self._undisturbed = not medium.fading_db
        """Whether a frame that is alone arrives by its link's draw and nothing else."""
        self._medium = medium
        self._time_us = 0
        self._random = medium.link_draw
        self._senders = 0
        self._outsiders: list[Outsider] = []
        self._locks: dict[int, tuple[int, Link, float, float] | None] = {}
        self._crowd: Crowd | None = None

    def begin(self, group: list[Queue], tones: NodeSet, time_us: int) -> None:
        """Start a slot in which the queues of `group` send, beside the carriers of the set `tones`."""
        medium, reach = self._medium, self.channel_links.reach
        senders = once = twice = thrice = 0
        for queue in group:
            node = queue.node
            reached = reach[node.index]
            if again := once & reached:
                thrice |= twice & reached
                twice |= again
            once |= reached
            senders |= node.bit
        if tones:
            senders |= tones
            for emitter in members(tones):
                twice |= once & reach[emitter]
        self._undecodable = thrice if thrice and medium.three_always_collide(self.channel_links) else 0
        if medium.outsiders:
            self._outsiders = medium.active(self.channel, time_us)
            self._undisturbed = not (self._outsiders or medium.fading_db)
            for source in self._outsiders:
                twice |= source.hearers
        self._senders, self.contested, self._time_us = senders, twice, time_us
        if self._locks or self._crowd:
            self._locks, self._crowd = {}, None

    def decode(self, sender: MacState, listener: MacState, air_bytes: int) -> float | None:
        """The RSSI at which `listener` receives the frame of `sender`, or None if it does not."""
        if self._undisturbed and not self.contested & listener.bit:
            link = self.channel_links.links[sender.index].get(listener.index)
            if link and self._random() < (link.chance(air_bytes) if link.frailty else link.pdr):
                return link.rssi_dbm
        elif not self._undecodable & listener.bit:
            return self._contend(sender.index, listener.index, air_bytes)
        return None

    def decoders(self, sender: MacState, listeners: NodeSet, air_bytes: int) -> list[tuple[NodeIndex, float]]:
        """Those of `listeners` that receive the frame of `sender`, each with its RSSI."""
        listeners &= self.channel_links.reach[sender.index]
        if not listeners:
            return []
        if self._crowd or (listeners.bit_count() >= CROWD_FROM and not self._medium.fading_db):
            return self._gather(sender).decoders(sender.index, listeners, air_bytes)
        contested = listeners & self.contested if self._undisturbed else listeners
        links, random, found = self.channel_links.links[sender.index], self._random, []
        for index in members(listeners ^ contested):
            link = links[index]
            if random() < (link.chance(air_bytes) if link.frailty else link.pdr):
                found.append((index, link.rssi_dbm))
        if contested:
            for index in members(contested & ~self._undecodable):
                if (rssi_dbm := self._contend(sender.index, index, air_bytes)) is not None:
                    found.append((index, rssi_dbm))
        return found

    def acknowledges(self, receiver: MacState, sender: MacState) -> bool:
        """Whether an acknowledgement gets back. It meets fading and outside interference, but no frame."""
        if self._undisturbed:
            link = self.channel_links.links[receiver.index].get(sender.index)
            if link is None:
                return False
            return self._random() < (link.chance(_ACK_AIR_BYTES) if link.frailty else link.pdr)
        outside_mw = self._outside_mw(sender.index)
        heard = self._medium.receive(
            sender.index, receiver.bit, self.channel, self._time_us, outside_mw, _ACK_AIR_BYTES
        )
        return heard is not None

    def _contend(self, sender: NodeIndex, listener: NodeIndex, air_bytes: int) -> float | None:
        medium, draw = self._medium, self._random()
        if self._undisturbed and draw >= medium.best_chance_beside(self.channel_links, air_bytes):
            return None
        if self._crowd:
            locked = self._crowd.lock_of(listener)
        elif listener in self._locks:
            locked = self._locks[listener]
        else:
            locked = self._locks[listener] = medium.lock_on(
                listener, self._senders, self.channel, self._time_us
            )
        if not locked or locked[0] != sender:
            return None
        _, link, power_mw, others_mw = locked
        if self._outsiders:
            others_mw += self._outside_mw(listener)
        return link.rssi_dbm if medium.arrives(link, power_mw, others_mw, air_bytes, draw) else None

    def _gather(self, sender: MacState) -> Crowd:
        """The slot's crowd, in which those that have locked on to a frame already keep it."""
        if not self._senders:  # there was no `begin`, so the frame is alone
            return self._medium.crowd([sender.index], self.channel, self._time_us)
        if self._crowd is None:
            self._crowd = self._medium.crowd(members(self._senders), self.channel, self._time_us)
            for listener, locked in self._locks.items():
                if locked:
                    self._crowd.keep(listener, locked[0], *locked[2:])
        return self._crowd

    def _outside_mw(self, listener: NodeIndex) -> float:
        return sum(source.power_mw for source in self._outsiders if source.hearers >> listener & 1)
