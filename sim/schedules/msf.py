"""The 6TiSCH Minimal Scheduling Function (RFC 9033).

It departs from these sections of the RFC:

- 2, 4.3: a node joins on its first beacon and not after several, and paces its own as under other schedules.
- 3: 6P messages always go in the autonomous cells, even to a parent that has negotiated ones. The 16 channel
  offsets fold on to `tsch.channels`, which has four by default.
- 4.4, 4.5, 4.7: there is no secure join, the objective is the scenario's and not OF0, and a node sends
  beacons and DIOs before it has its first negotiated cell.
- 5.1: cells are negotiated only towards the parent, so traffic down has just the autonomous cells. The count
  of 100 cells starts again after each transaction.
- 5.2: a node clears its old parent's cells as it asks the new one for as many, and not afterwards.
- 5.3: cells are compared for relocation whenever one's counts are halved, and not every minute.
- 12: a refused node asks again after a growing wait, without quarantine. The cells of a child that is silent
  for 35 minutes are freed.
"""

from functools import partial

from ...common.errors import SettingError
from .cells import Cell, Lane
from .negotiated import Demand, Negotiated
from .view import MeshView

# RFC 9033: LIM_NUMCELLSUSED_HIGH and _LOW, the least size of a CellList, MAX_NUMTX and RELOCATE_PDRTHRES.
_USED_HIGH, _USED_LOW = 0.75, 0.25
_CANDIDATES = 5
_MAX_NUMTX = 256
_RELOCATE_PDR_GAP = 0.5


def sax(number: int, size: int) -> int:
    """The SAX hash of RFC 9033, appendix A, over the long address of the node with this number."""
    value = 0
    for byte in (2 << 56 | number % 2**56).to_bytes(8):
        value = (value ^ (value + (value >> 1) + byte)) % size
    return value


class Msf(Negotiated):
    def __init__(self, mesh: MeshView) -> None:
        super().__init__(mesh)
        settings = self.settings
        length = settings.slotframe_slots or 101
        if length < 4:
            raise SettingError("tsch.slotframe_slots", f"MSF has no room in {length} slots; use 4 or more")
        self._autonomous = self.slotframe(length)
        self._cells: list[Cell] = [(1 + sax(number, length - 1), sax(number, 16)) for number in self.numbers]
        self.kept = ((length, frozenset({0})),)
        # RFC 9033, 9: time for every retry at the longest backoff.
        timeout_slots = max(2, (2**settings.max_backoff_exponent - 1) * settings.retries) * length
        self._negotiate_in(
            self.slotframe(length),
            lambda node: (0, self._cells[node][0]),
            timeout_slots * settings.slot_us,
            _CANDIDATES,
        )

    def joined(self, node: int) -> None:
        self._autonomous.listen(node, 0, 0)
        self._autonomous.listen(node, *self._cells[node])

    def sixp_lane(self, node: int, neighbour: int) -> Lane:
        return self._autonomous.lane([(0, 0) if neighbour < 0 else self._cells[neighbour]])

    def capacity(self, neighbours: int, upward: bool) -> float:
        if not upward:
            return min(1.0, neighbours / self._autonomous.length)
        return 1 - 1 / self._dedicated.length

    def _dedicated_lane(self, node: int, parent: int, cells: dict[int, int]) -> Lane:
        return self._dedicated.lane(cells.items(), shared=False, report=partial(self._report, node))

    def _resize(self, node: int, cells: int, used_share: float) -> int:
        return cells + (used_share > _USED_HIGH) - (used_share < _USED_LOW)

    def _judge(self, demand: Demand, slot: int, acknowledged: bool) -> None:
        """RFC 9033, 5.3: once its counts have been halved, a cell far worse than the best one moves."""
        counts = demand.outcomes.setdefault(slot, [0, 0, False])
        counts[0] += 1
        counts[1] += acknowledged
        if counts[0] == _MAX_NUMTX:
            counts[:] = counts[0] // 2, counts[1] // 2, True
            ratios = {key: acks / sent for key, (sent, acks, halved) in demand.outcomes.items() if halved}
            if max(ratios.values()) - min(ratios.values()) > _RELOCATE_PDR_GAP:
                demand.bad_slot = min(ratios, key=ratios.__getitem__)
