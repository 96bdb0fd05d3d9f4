"""A node's life in the network: power, scanning, synchronisation and leaving.

    dead       no power                  `boot`: scanning, or running if it is a root
    scanning   looks for a beacon        a beacon: running
    running    has cells, and runs RPL   `leave`: scanning

`kill` ends any state. A node that stops running loses its queues, cells, parent and routes.
"""

from ...control.record import Cause
from ..core.addresses import NodeIndex
from ..core.packet import NOBODY
from ..schedules.cells import longest_clear_run
from ..tsch.timekeeping import resync, take_time
from .layers import Junction

_OTHER_NETWORK_US = 5000
"""A restarted root's slots begin this far from the old network's, so the two do not hear each other."""


class Association(Junction):
    """It is TSCH's `BeaconEvents`."""

    def boot(self, node: NodeIndex) -> None:
        states, layers = self._states, self._layers
        states.dead &= ~(1 << node)
        if node in states.roots:
            self._set_root_clock(node)
            states.join_us.setdefault(node, int(self._env.now))
            layers.routers[node].version = max(layers.routers[root].version for root in states.roots)
            self._associate(node, None)
        else:
            self._scan(node)

    def kill(self, node: NodeIndex) -> None:
        self._stop(node, "node_down")
        self._states.dead |= 1 << node
        self._layers.tsch.scanning[node] = False
        self._layers.tsch.time.set_rate(node, Cause.IDLE, 0.0, int(self._env.now))

    def desynchronise(self, node: NodeIndex) -> None:
        self._states.counts["desynchronisations"] += 1
        self.leave(node, "desynchronised")

    def leave(self, node: NodeIndex, why: str) -> None:
        source = self._layers.tsch.clocks.time_sources[node]
        self._trace.note(node, "leave", None if source == NOBODY else source, why)
        self._stop(node, "desynchronised")
        self._scan(node)
        self._application.changed(node, "left")

    def scan_channel(self, node: NodeIndex) -> int:
        return self._layers.syncs[node].scan_channel()

    def beacon_received(self, node: NodeIndex, sender: NodeIndex, now_us: int) -> None:
        if self._states.running[node]:
            self._application.beacon(node, sender)  # which may make the sender the time source
            take_time(self._layers.tsch.clocks, node, sender, now_us)
        else:
            resync(self._layers.tsch.clocks, node, sender, now_us)
            self._states.origin_asn[node] = self._states.origin_asn[sender]
            self._associate(node, sender)

    def _scan(self, node: NodeIndex) -> None:
        self._layers.tsch.scanning[node] = True
        self._layers.tsch.time.set_rate(node, Cause.SCANNING, 1.0, int(self._env.now))

    def _associate(self, node: NodeIndex, time_source: int | None) -> None:
        states, layers = self._states, self._layers
        layers.tsch.scanning[node] = False
        states.running[node] = True
        states.associated_us[node] = int(self._env.now)
        states.sync_us.setdefault(node, int(self._env.now))
        self._trace.note(node, "sync", time_source)
        layers.schedule.changed.add(node)
        layers.schedule.joined(node)
        if time_source is not None:
            layers.follow(node, time_source)
        layers.refresh(node)
        layers.syncs[node].start()
        layers.routers[node].start()
        self._application.changed(node, "synced")

    def _stop(self, node: NodeIndex, reason: str) -> None:
        states, layers = self._states, self._layers
        if not states.running[node]:
            return
        states.running[node] = False
        layers.follow(node, NOBODY)
        layers.syncs[node].stop()
        layers.routers[node].stop()
        states.set_parent(node, None)
        states.steered[node] = False
        layers.routes.forget(node)
        layers.schedule.left(node)
        for slotframe in layers.schedule.slotframes:
            slotframe.clear(node)
        layers.tsch.queues.clear(layers.tsch.nodes[node], reason)

    def _set_root_clock(self, root: NodeIndex) -> None:
        """A root takes the time of another that runs. Without one it starts a new network at slot 0."""
        states, clocks, now_us = self._states, self._layers.tsch.clocks, int(self._env.now)
        other = next((index for index in sorted(states.roots) if states.running[index]), None)
        if other is not None:
            resync(clocks, root, other, now_us)
            states.origin_asn[root] = states.origin_asn[other]
        elif root in states.join_us:
            error_us = (
                max(clocks.error_us(node, now_us) for node in range(len(states.running))) + _OTHER_NETWORK_US
            )
            clocks.offsets_us[root] += error_us - clocks.error_us(root, now_us)
            # Slotframes run on the run's own count of slots, so the new count keeps the kept slots in place.
            asn = now_us // self._layers.settings.slot_us
            states.origin_asn[root] = asn - asn % longest_clear_run(self._layers.schedule.kept)[0]
