"""How a node gets and keeps TSCH's time: scanning, beacons, keep-alives and leaving.

A node that is not synchronised listens on one channel a second, until it decodes a beacon. The beacon's
sender is its time source until RPL gives it a parent. From then on, the silence of the time source decides:

    under keepalive_s         nothing
    keepalive_s to desync_s   a keep-alive, whose acknowledgement ends the silence; repeated a few times
    halfway between the two   RPL is told, while the node can still take another parent or warn its children
    desync_s                  the node leaves, and scans again

Restarting a timer at each frame would be costly. A frame only notes its time in
`Timekeeping.silent_since_us`, and the one timer, when it fires, works out whether a limit has really been
reached.
"""

from random import Random
from typing import Protocol

from simpy import Environment

from ...wire.sizes import BEACON_BYTES, UNICAST_BYTES
from ..core.addresses import NodeIndex
from ..core.packet import BEACON, BROADCAST, NOBODY, Frame, Kind, Packet
from ..core.streams import draw_at
from ..core.timer import SECOND_US, Timer, microseconds
from ..settings import TschSettings
from .queues import Queues
from .state import MacState
from .timekeeping import Timekeeping

# Contiki-NG's TSCH_CHANNEL_SCAN_DURATION.
_SCAN_DWELL_US = SECOND_US
# Chosen.
_KEEPALIVE_TRIES = 4
"""Keep-alives that fit between the first one and leaving."""
_JITTER = 0.25
"""A gap between beacons is up to this share shorter than their period, as in Contiki-NG."""


def steered_gap_us(period_us: int, key: int, last_us: int) -> int:
    """From one beacon to the next. The draw is keyed, so that compiled code can repeat it."""
    return int(period_us * (1 - _JITTER * draw_at(key + last_us)))


class SyncEvents(Protocol):
    """What synchronisation asks of the layers above it, and tells them."""

    def dio_interval_us(self, node: NodeIndex, now_us: float) -> int | None:
        """The node's Trickle interval, which is 0 while stopped. None if it has no route to offer others."""
        ...

    def time_source_silent(self, node: NodeIndex) -> None:
        """Keep-alives have gone unanswered, and the node will soon have to leave."""

    def desynchronise(self, node: NodeIndex) -> None:
        """The time source has been silent for too long."""


class Sync:
    """One node's association with the TSCH network."""

    def __init__(
        self,
        env: Environment,
        settings: TschSettings,
        hopping: tuple[int, ...],
        node: MacState,
        clocks: Timekeeping,
        queues: Queues,
        events: SyncEvents,
        random: Random,
        beacon_key: int,
    ) -> None:
        """`beacon_key` is the node's key for `steered_gap_us`."""
        self._env = env
        self._node = node
        self._time_sources, self._silent_since_us = clocks.time_sources, clocks.silent_since_us
        self._queues = queues
        self._events = events
        self._random = random
        self._beacon = Frame(Packet(Kind.BEACON, node.index, BROADCAST, None, (BEACON_BYTES,)), 0)
        self._beacon_timer = Timer(env, self._send_beacon)
        self._silence_timer = Timer(env, self._check_silence)
        self._beacon_period_us = microseconds(settings.beacon_period_s)
        self._keepalive_us = microseconds(settings.keepalive_s)
        self._desync_us = microseconds(settings.desync_s or 2 * settings.keepalive_s)
        self._join_channels = settings.join_channels or hopping
        self._scan = (-1, 0)
        self._told_us = -1
        """The start of the last silence that was reported."""
        self.beacon_key = beacon_key
        self.steered_beacon_us = 0
        self._last_beacon_us = self.next_beacon_us = 0
        """When a steered node next queues one."""

    def scan_channel(self) -> int:
        """The channel on which the node now looks for a beacon. It is drawn only when one passes."""
        dwell = int(self._env.now) // _SCAN_DWELL_US
        if self._scan[0] != dwell:
            self._scan = (dwell, self._random.choice(self._join_channels))
        return self._scan[1]

    def start(self) -> None:
        """Begin to send beacons and, unless the node is a root, to watch the time source."""
        if self._time_sources[self._node.index] == NOBODY:
            self.resume_beacons(int(self._env.now))
        else:
            self._silent_since_us[self._node.index] = int(self._env.now)
            self.resume_beacons(int(self._env.now + self._random.random() * self._beacon_period_us))
            self._silence_timer.start(self._keepalive_us)

    def stop(self) -> None:
        self._beacon_timer.stop()
        self._silence_timer.stop()
        self.steered_beacon_us = 0

    def steer(self, beacon_us: int, keeps_alive: bool) -> None:
        """Send beacons this far apart, or none with 0. Without `keeps_alive`, silence has no effect."""
        if beacon_us and not 0 < self.steered_beacon_us <= beacon_us:
            self.resume_beacons(int(self._env.now + beacon_us * self._random.random()))
        elif not beacon_us:
            self._beacon_timer.stop()
        self.steered_beacon_us = beacon_us
        if not keeps_alive:
            self._silence_timer.stop()
        elif not self._silence_timer.running and self._time_sources[self._node.index] != NOBODY:
            self._silent_since_us[self._node.index] = int(self._env.now)
            self._silence_timer.start(self._keepalive_us)

    def pause_beacons(self) -> None:
        """Stop a steered node's beacons. One that waits for its cell becomes the next again."""
        self._beacon_timer.stop()
        gap_us = steered_gap_us(self.steered_beacon_us, self.beacon_key, self._last_beacon_us)
        if self._queues.waiting(self._node, BEACON) and self._last_beacon_us + gap_us == self.next_beacon_us:
            self._queues.flush(self._node.queues[BEACON], "paused")
            self.next_beacon_us = self._last_beacon_us

    def resume_beacons(self, next_us: int) -> None:
        """Queue the next beacon then. That time may have passed, if the beacon's cell has not."""
        self.next_beacon_us = next_us
        if next_us < self._env.now:
            self._send_beacon()
        else:
            self._beacon_timer.start(next_us - self._env.now)

    def _send_beacon(self) -> None:
        node, now_us = self._node, self._env.now
        if self.steered_beacon_us:
            self._last_beacon_us = due_us = self.next_beacon_us
            self._queues.put_beacon(node, self._beacon, due_us)
            self.resume_beacons(due_us + steered_gap_us(self.steered_beacon_us, self.beacon_key, due_us))
            return
        period_us = self._beacon_period_us
        if (interval_us := self._events.dio_interval_us(node.index, now_us)) is not None:
            self._queues.put_beacon(node, self._beacon, now_us)
            if 0 < interval_us < period_us:  # as in Contiki-NG, beacons keep pace with frequent DIOs
                period_us = interval_us
        self._beacon_timer.start(period_us * (1 - _JITTER + _JITTER * self._random.random()))

    def _check_silence(self) -> None:
        """Frames from the time source only note their time, which this looks at when a limit could be due."""
        node, queues = self._node, self._queues
        since_us = self._silent_since_us[node.index]
        silence_us = self._env.now - since_us
        if silence_us < self._keepalive_us:
            self._silence_timer.start(self._keepalive_us - silence_us)
        elif silence_us >= self._desync_us:
            self._events.desynchronise(node.index)
        else:
            if 2 * silence_us >= self._keepalive_us + self._desync_us and self._told_us < since_us:
                self._told_us = since_us
                self._events.time_source_silent(node.index)
            source = self._time_sources[node.index]
            if source != NOBODY and not queues.waiting(node, source):
                keepalive = Packet(Kind.KEEPALIVE, node.index, source, None, (UNICAST_BYTES,))
                queues.put(node, source, keepalive)
            gap_us = max(
                1, min(self._keepalive_us, (self._desync_us - self._keepalive_us) // _KEEPALIVE_TRIES)
            )
            self._silence_timer.start(min(gap_us, self._desync_us - silence_us))
