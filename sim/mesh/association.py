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
from ..tsch.state import MacState
from .layers import Junction

_OTHER_NETWORK_US = 5000
"""A restarted root's slots begin this far from the old network's, so the two do not hear each other."""


class Association(Junction):
    """It is TSCH's `BeaconEvents`."""

    def boot(self, node: NodeIndex) -> None:
        states, layers = self._states, self._layers
        states.dead &= ~(1 << node)
        if node in states.roots:
            self._set_root_clock(layers.tsch.nodes[node])
            states.join_us.setdefault(node, int(self._env.now))
            layers.routers[node].version = max(layers.routers[root].version for root in states.roots)
            self._associate(layers.tsch.nodes[node], None)
        else:
            self._scan(node)

    def kill(self, node: NodeIndex) -> None:
        self._stop(node, "node_down")
        self._states.dead |= 1 << node
        self._layers.tsch.scanning &= ~(1 << node)
        self._layers.tsch.time.set_rate(node, Cause.IDLE, 0.0, int(self._env.now))

    def desynchronise(self, node: NodeIndex) -> None:
        self._states.counts["desynchronisations"] += 1
        self.leave(node, "desynchronised")

    def leave(self, node: NodeIndex, why: str) -> None:
        source = self._layers.tsch.nodes[node].time_source
        self._trace.note(node, "leave", None if source == NOBODY else source, why)
        self._stop(node, "desynchronised")
        self._scan(node)
        self._application.changed(node, "left")

    def scan_channel(self, node: NodeIndex) -> int:
        return self._layers.syncs[node].scan_channel()

    def beacon_received(self, node: MacState, sender: MacState, now_us: int) -> None:
        if self._states.running[node.index]:
            self._application.beacon(node.index, sender.index)  # which may make the sender the time source
            if node.time_source == sender.index:
                node.resync(sender, now_us)
                node.silent_since_us = now_us
        else:
            node.resync(sender, now_us)
            self._states.origin_asn[node.index] = self._states.origin_asn[sender.index]
            self._associate(node, sender.index)

    def _scan(self, node: NodeIndex) -> None:
        self._layers.tsch.scanning |= 1 << node
        self._layers.tsch.time.set_rate(node, Cause.SCANNING, 1.0, int(self._env.now))

    def _associate(self, node: MacState, time_source: int | None) -> None:
        states, layers, index = self._states, self._layers, node.index
        layers.tsch.scanning &= ~node.bit
        states.running[index] = True
        states.associated_us[index] = int(self._env.now)
        states.sync_us.setdefault(index, int(self._env.now))
        self._trace.note(index, "sync", time_source)
        layers.schedule.changed.add(index)
        layers.schedule.joined(index)
        if time_source is not None:
            layers.follow(node, time_source)
        layers.refresh(index)
        layers.syncs[index].start()
        layers.routers[index].start()
        self._application.changed(index, "synced")

    def _stop(self, index: NodeIndex, reason: str) -> None:
        states, layers = self._states, self._layers
        if not states.running[index]:
            return
        states.running[index] = False
        layers.follow(layers.tsch.nodes[index], NOBODY)
        layers.syncs[index].stop()
        layers.routers[index].stop()
        states.set_parent(index, None)
        states.steered[index] = False
        layers.routes.forget(index)
        layers.schedule.left(index)
        for slotframe in layers.schedule.slotframes:
            slotframe.clear(index)
        layers.tsch.queues.clear(layers.tsch.nodes[index], reason)

    def _set_root_clock(self, root: MacState) -> None:
        """A root takes the time of another that runs. Without one it starts a new network at slot 0."""
        states, tsch, now_us = self._states, self._layers.tsch, int(self._env.now)
        other = next((index for index in sorted(states.roots) if states.running[index]), None)
        if other is not None:
            root.resync(tsch.nodes[other], now_us)
            states.origin_asn[root.index] = states.origin_asn[other]
        elif root.index in states.join_us:
            error_us = max(node.clock_error_us(now_us) for node in tsch.nodes) + _OTHER_NETWORK_US
            tsch.offsets_us[root.index] += error_us - root.clock_error_us(now_us)
            tsch.clocks_differ = True
            # Slotframes run on the run's own count of slots, so the new count keeps the kept slots in place.
            asn = now_us // self._layers.settings.slot_us
            states.origin_asn[root.index] = asn - asn % longest_clear_run(self._layers.schedule.kept)[0]
