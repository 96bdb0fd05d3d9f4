"""What MSF and the uplink schedule share: a shared cell at each node, and dedicated cells to its parent.

Each node has a number of cells that it wants. `_pursue` compares that with the cells that it has and makes
one 6P request: to move a bad cell, to add cells, or to delete some. It runs again when the request ends, so
the node converges one transaction at a time. After a refusal it pauses, twice as long each time.

A subclass decides the number: `_resize` is called after each window of 100 cells with the share that was
used. The window is a timer of that length, so that unused cells need no visit.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

from ..core.packet import Need, Sixp
from ..core.timer import SECOND_US, Timer
from .base import Schedule
from .cells import Lane, Slotframe
from .sixp import MAX_CELLS_AT_ONCE, Negotiator
from .view import MeshView, SixpService

_WINDOW_CELLS = 100
"""RFC 9033's MAX_NUM_CELLS: use is judged each time that so many cells have passed."""
# Chosen: pauses grow from 4 s to 17 minutes.
_FIRST_PAUSE_US = 4 * SECOND_US
_MOST_DOUBLINGS = 8
_SETTLING_US = 120 * SECOND_US
"""Parents change often while a network forms, and 6P would crowd out the DAOs."""


class Demand:
    """One node's use of its dedicated cells."""

    def __init__(self, window: Timer, pause: Timer, lull: Timer) -> None:
        self.wanted = 1
        self.used = 0
        """Attempts in this window."""
        self.window = window
        self.pause = pause
        """Runs while the node may not ask, after a refusal."""
        self.lull = lull
        """Runs while it does not ask for a cell that it can do without."""
        self.refusals = 0
        self.outcomes: dict[int, list[int]] = {}
        """Counts for each slot, from which the schedule tells a cell that collides."""
        self.bad_slot: int | None = None


class Negotiated(Schedule, ABC):
    """Keeps asking each node's parent until the node has the cells that its `Demand` wants."""

    def __init__(self, mesh: MeshView) -> None:
        super().__init__(mesh)
        actions = (self._end_window, self._pursue, self._pursue)
        self._demands = [
            Demand(*(Timer(mesh.env, partial(action, node)) for action in actions))
            for node in range(len(mesh.network))
        ]

    def _negotiate_in(
        self, slotframe: Slotframe, barred: Callable[[int], tuple[int, ...]], timeout_us: int, candidates: int
    ) -> None:
        self._dedicated = slotframe
        self._terms = barred, timeout_us, candidates

    def start(self, mac: SixpService) -> None:
        barred, timeout_us, candidates = self._terms
        self._negotiator = Negotiator(
            self.mesh, mac, self._dedicated, barred, self._ended, timeout_us, candidates
        )

    @abstractmethod
    def _resize(self, node: int, cells: int, used_share: float) -> int:
        """How many cells a node wants, after a window in which it used this share of its `cells`."""

    @abstractmethod
    def _judge(self, demand: Demand, slot: int, acknowledged: bool) -> None:
        """Note an attempt in a dedicated cell, and set `demand.bad_slot` if a cell should move."""

    @abstractmethod
    def _dedicated_lane(self, node: int, parent: int, cells: dict[int, int]) -> Lane: ...

    def _need(self, node: int) -> Need:
        return Need.PLANNED

    def lane(self, node: int, neighbour: int) -> Lane | None:
        side = self._negotiator.sides[node]
        if neighbour == side.parent and side.sending:
            return self._dedicated_lane(node, neighbour, side.sending)
        return self.sixp_lane(node, neighbour)

    def left(self, node: int) -> None:
        self._negotiator.forget(node)
        self._start_over(node)
        self._demands[node].wanted = 1

    def parent_changed(self, node: int, old: int | None, new: int | None) -> None:
        self._negotiator.change_parent(node, new)
        self._start_over(node)
        self._demands[node].lull.start(_SETTLING_US * self.mesh.random.random())
        self._pursue(node)

    def sixp_received(self, node: int, sender: int, message: Sixp) -> None:
        self._negotiator.received(node, sender, message)

    def figures(self) -> dict[str, int]:
        cells = sum(len(side.sending) for side in self._negotiator.sides)
        return {"dedicated_cells": cells, "sixp_transactions": self._negotiator.transactions}

    def _start_over(self, node: int) -> None:
        demand = self._demands[node]
        demand.window.stop()
        demand.pause.stop()
        demand.outcomes.clear()
        demand.bad_slot, demand.refusals = None, 0

    def _pursue(self, node: int) -> None:
        """Make the next request, if one is needed and may be made."""
        side, demand = self._negotiator.sides[node], self._demands[node]
        if side.parent is None or side.request or demand.pause.running:
            return
        lacking = demand.wanted - len(side.sending)
        if demand.bad_slot in side.sending:
            self._negotiator.request(node, 1, (demand.bad_slot,))
        elif lacking > 0:
            need = self._need(node)
            if not (need is Need.OPTIONAL and demand.lull.running):
                self._negotiator.request(node, min(lacking, MAX_CELLS_AT_ONCE), need=need)
        elif lacking < 0:
            self._negotiator.request(node, 0, tuple(side.sending)[-min(-lacking, MAX_CELLS_AT_ONCE) :])
        demand.bad_slot = None

    def _ended(self, node: int, refused: bool) -> None:
        demand, sending = self._demands[node], self._negotiator.sides[node].sending
        demand.outcomes = {slot: counts for slot, counts in demand.outcomes.items() if slot in sending}
        self._open_window(node)
        if refused and self._need(node) is Need.OPTIONAL and not sending:
            demand.lull.start((_FIRST_PAUSE_US << _MOST_DOUBLINGS) * (1 + self.mesh.random.random()) / 2)
        elif refused:
            pause_us = _FIRST_PAUSE_US << min(demand.refusals, _MOST_DOUBLINGS)
            demand.pause.start(pause_us * (1 + self.mesh.random.random()) / 2)
        demand.refusals = demand.refusals + 1 if refused else 0
        self._pursue(node)

    def _open_window(self, node: int) -> None:
        demand, cells = self._demands[node], len(self._negotiator.sides[node].sending)
        demand.used = 0
        if cells:
            demand.window.start(_WINDOW_CELLS * self._dedicated.length * self.settings.slot_us / cells)
        else:
            demand.window.stop()

    def _end_window(self, node: int) -> None:
        demand, cells = self._demands[node], len(self._negotiator.sides[node].sending)
        demand.wanted = max(1, self._resize(node, cells, demand.used / _WINDOW_CELLS))
        self._open_window(node)
        self._pursue(node)

    def _report(self, node: int, slot: int, acknowledged: bool) -> None:
        demand = self._demands[node]
        demand.used += 1
        self._judge(demand, slot, acknowledged)
        if demand.bad_slot is not None:
            self._pursue(node)
