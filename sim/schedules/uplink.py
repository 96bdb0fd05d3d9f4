"""Dedicated cells towards the root, sized to the load before it comes and got by 6P. It has no firmware.

Four slotframes carry, in order of priority: broadcasts; beacons; a shared cell in which each node can be
reached; and the dedicated cells. The last two share no factor with the first, so their cells drift over the
slots that tag reads take, and no link is blocked for good.

The cells that a node wants are the most of three figures: the load that it expects of itself and of the
descendants whose DAOs it has passed on, with headroom; its measured use (`_resize`); and a jump when its
queue fills (`_relieve`). A parent with no slot left for a pressed child recalls the others' spare cells.
"""

import math
from functools import partial

from ...common.errors import SettingError
from ...wire.frames import SixpCommand
from ..core.packet import BEACON, BROADCAST, Need, Sixp
from ..core.timer import SECOND_US
from .cells import Cell, Lane
from .negotiated import Demand, Negotiated
from .view import MeshView

# The constants of this module are tagloom's own, from no standard. Their sensitivity has not been measured.
_LEAST_HEADROOM, _MOST_HEADROOM = 1.4, 3.0
"""Cells for each frame expected. It covers retries, the slots that are skipped, and bursts."""
_PLANNED_SHARE = 0.4
"""Headroom shrinks where the expected load would otherwise take more of a root's slots than this."""
_USED_HIGH, _USED_LOW = 0.7, 0.35
_CANDIDATES = 20
"""Cells offered in a request: nearly a full frame, so that a busy parent finds a free one."""
_BEACON_TURNS = 23
_FAILURES_TO_MOVE = 4
_SIXP_TIMEOUT_US = 20 * SECOND_US
_GROWTH_GAP_US = 5 * SECOND_US
_KEEP_US = 150 * SECOND_US
"""Cells that a burst called for are kept this long, since bursts come again."""


def _root_cells(neighbours: int) -> int:
    """A root's shared cells. All its neighbours probe it at once as the network forms."""
    return min(6, 1 + neighbours // 25)


class Uplink(Negotiated):
    """Slot 0 of every 17 is for broadcasts and slot 1 for beacons. Unicast cells drift over the other 15."""

    channels = (15, 25, 12, 20)
    """Without 26, on which tags answer by default."""

    def __init__(self, mesh: MeshView) -> None:
        super().__init__(mesh)
        beat = self.settings.slotframe_slots or 17
        if not 4 <= beat <= 1000:
            raise SettingError("tsch.slotframe_slots", f"`uplink` cannot work with {beat}; use 4 to 1,000")
        self.kept = ((beat, frozenset({0, 1})),)
        self._broadcast = self.slotframe(beat)
        self._beacons = self.slotframe(beat * _BEACON_TURNS)
        self._shared = self.slotframe(next(prime for prime in (19, 29, 31) if beat % prime))
        audible = mesh.medium.links_on(self.hopping[0]).audible
        self._root_cells = {root: _root_cells(audible[root].bit_count()) for root in mesh.roots}
        dedicated = self.slotframe(next(prime for prime in (101, 103) if beat % prime))
        self._negotiate_in(dedicated, lambda _: (), _SIXP_TIMEOUT_US, _CANDIDATES)
        self._descendants: list[dict[int, int]] = [{} for _ in self.numbers]
        """For each node, when it last passed on a DAO of each descendant."""
        self._loads = list(mesh.uplink_load)
        """Frames a second that each node expects to send, with its descendants'."""
        slotframe_s = dedicated.length * self.settings.slot_us / SECOND_US
        per_root = max(1.0, sum(self._loads) * slotframe_s / len(mesh.roots))
        headroom = min(_MOST_HEADROOM, max(_LEAST_HEADROOM, _PLANNED_SHARE * dedicated.length / per_root))
        self._cells_per_load = headroom * slotframe_s
        self._most_cells = dedicated.length // 2
        self._pressed_us = [0] * len(self.numbers)
        self._doubt_until_us = [0.0] * len(self.numbers)
        self._peaks = [(0.0, 0.0)] * len(self.numbers)
        """The most cells that each node lately used in a slotframe, on average over a window, and when."""
        self.backlogged = self._relieve

    def joined(self, node: int) -> None:
        self._broadcast.listen(node, 0, 0)
        for cell in self._shared_cells(node):
            self._shared.listen(node, *cell)

    def left(self, node: int) -> None:
        super().left(node)
        self._descendants[node].clear()
        self._loads[node] = self.mesh.uplink_load[node]

    def sixp_lane(self, node: int, neighbour: int) -> Lane:
        if neighbour == BROADCAST:
            return self._broadcast.lane([(0, 0)])
        if neighbour == BEACON:
            return self._beacons.lane([self._beacon_cell(node)], shared=False)
        return self._shared.lane(self._shared_cells(neighbour), avoid=self.kept)

    def capacity(self, neighbours: int, upward: bool) -> float:
        clear = 1 - 2 / self._broadcast.length
        if not upward:
            return clear * min(1.0, neighbours / self._shared.length)
        return clear

    def time_source_changed(self, node: int, old: int | None, new: int) -> None:
        self._beacons.clear(node)
        self._beacons.listen(node, *self._beacon_cell(new))

    def parent_changed(self, node: int, old: int | None, new: int | None) -> None:
        self._demands[node].wanted = max(self._demands[node].wanted, self._expected_cells(node))
        super().parent_changed(node, old, new)

    def descendant_seen(self, node: int, descendant: int) -> None:
        known, demand = self._descendants[node], self._demands[node]
        if descendant not in known:
            self._loads[node] += self.mesh.uplink_load[descendant]
        known[descendant] = int(self.mesh.env.now)
        if self._expected_cells(node) > demand.wanted:
            demand.wanted = self._expected_cells(node)
            self._pursue(node)

    def sixp_received(self, node: int, sender: int, message: Sixp) -> None:
        """On a recall, go by measured use for a while: the expected load counts descendants that left."""
        if message.command is not SixpCommand.DELETE or message.released:
            super().sixp_received(node, sender, message)
        elif sender == self._negotiator.sides[node].parent:
            demand, lifetime_s = self._demands[node], self.mesh.rpl_settings.route_lifetime_s
            self._doubt_until_us[node] = self.mesh.env.now + lifetime_s * SECOND_US
            demand.wanted = min(demand.wanted, max(1, math.ceil(self._peaks[node][0] / _USED_HIGH)))
            self._pursue(node)

    def _expected_cells(self, node: int) -> int:
        if self.mesh.env.now < self._doubt_until_us[node]:
            return 1
        return min(self._most_cells, math.ceil(self._cells_per_load * self._loads[node]))

    def _relieve(self, node: int, neighbour: int, waiting: int) -> None:
        """More frames wait for the parent than a slotframe clears: ask for half as many cells again, now."""
        side, demand, now_us = self._negotiator.sides[node], self._demands[node], int(self.mesh.env.now)
        cells = len(side.sending)
        pressed = waiting > cells or 4 * waiting >= 3 * self.settings.queue_frames
        if pressed and neighbour == side.parent and now_us >= self._pressed_us[node] + _GROWTH_GAP_US:
            self._pressed_us[node] = now_us
            demand.wanted = max(demand.wanted, min(self._most_cells, max(2, cells * 3 // 2 + 1)))
            demand.pause.stop()
            self._pursue(node)

    def _need(self, node: int) -> Need:
        """A parent keeps most slots for children that need several, and recalls cells for a pressed one."""
        if self._demands[node].wanted == 1:
            return Need.OPTIONAL
        pressed = 0 < self._pressed_us[node] > self.mesh.env.now - _SIXP_TIMEOUT_US
        return Need.PRESSING if pressed else Need.PLANNED

    def _resize(self, node: int, cells: int, used_share: float) -> int:
        now_us, known = self.mesh.env.now, self._descendants[node]
        oldest_us = now_us - self.mesh.rpl_settings.route_lifetime_s * SECOND_US
        for descendant in [descendant for descendant, seen_us in known.items() if seen_us < oldest_us]:
            del known[descendant]
            self._loads[node] -= self.mesh.uplink_load[descendant]
        peak, peak_us = self._peaks[node]
        if used_share * cells >= peak or now_us > peak_us + _KEEP_US:
            self._peaks[node] = (used_share * cells, now_us)
        if used_share > _USED_HIGH:
            cells = min(self._most_cells, cells + 1 + cells // 4)
        elif (
            used_share < _USED_LOW
            and now_us >= self._pressed_us[node] + _KEEP_US
            and peak < _USED_HIGH * (cells - 1)
        ):
            cells -= 1
        return max(cells, self._expected_cells(node))

    def _judge(self, demand: Demand, slot: int, acknowledged: bool) -> None:
        failures = demand.outcomes.setdefault(slot, [0])
        failures[0] = 0 if acknowledged else failures[0] + 1
        if failures[0] >= _FAILURES_TO_MOVE:
            failures[0], demand.bad_slot = 0, slot

    def _dedicated_lane(self, node: int, parent: int, cells: dict[int, int]) -> Lane:
        at_shared_cells = (self._shared.length, frozenset(slot for slot, _ in self._shared_cells(parent)))
        return self._dedicated.lane(
            cells.items(),
            shared=False,
            avoid=(*self.kept, at_shared_cells),
            fallback=self.sixp_lane(node, parent),
            report=partial(self._report, node),
        )

    def _shared_cells(self, node: int) -> list[Cell]:
        length, count = self._shared.length, self._root_cells.get(node, 1)
        offset, slot = divmod(self.numbers[node], length)
        return [((slot + turn * length // count) % length, offset) for turn in range(count)]

    def _beacon_cell(self, node: int) -> Cell:
        offset, turn = divmod(self.numbers[node], _BEACON_TURNS)
        return turn * self._broadcast.length + 1, offset
