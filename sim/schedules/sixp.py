"""6P (RFC 8480): two-step transactions by which a node gets dedicated cells from its parent.

A child has at most one request open. It offers some of its free slots, and the parent grants those that are
free at its end too. The parent listens in a cell from the moment it answers; the child sends in it once the
answer arrives.

    child     request, with its sequence number    open, until an answer or the timeout
    parent    the number is as expected            grants, moves or deletes cells; the number rises
              the number is not                    clears all the child's cells, and says so
    child     an answer                            takes the cells; its number rises
              an answer that reports the mismatch  clears its cells, and starts from 0

So a lost answer or a reboot leaves the two ends at odds only until the next request. A child that changes
parent sends CLEAR, and a parent takes back the cells of a child that has long been silent.

`Need` and the recall of spare cells are additions for the `uplink` schedule. MSF uses neither.

Of the RFC there are only two-step ADD, DELETE, RELOCATE and CLEAR, with the draft's subtype 201 in place of
1. The RFC installs a cell once the answer is acknowledged, and mends an error with a separate CLEAR. Here no
transaction is refused as busy or locked, an error repeats its request's sequence number, and a timeout leaves
that number as it was.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

from ...wire.frames import SixpCommand, SixpReturn
from ...wire.sizes import sixp_bytes
from ..core.packet import Kind, Need, Packet, Sixp
from ..core.timer import SECOND_US, Timer
from .cells import Cell, Slotframe
from .view import MeshView, SixpService

# These four are chosen for `uplink`; RFC 8480 leaves them to the scheduling function.
MAX_CELLS_AT_ONCE = 8
_RESERVED_SHARE = 0.8
"""The share of a parent's slots that optional requests cannot take."""
_RECALL_GAP_US = 30 * SECOND_US
_SILENT_CHILD_US = 2100 * SECOND_US
"""Longer than the gap between two DAOs, by default."""
_CELL = "slot {}, channel offset {}"


def _next_sequence(sequence: int) -> int:
    """RFC 8480, 3.4.6: after 255 comes 1, since 0 means that a node has just started."""
    return sequence % 255 + 1


@dataclass(slots=True)
class _Grant:
    """What a parent holds for one child."""

    sequence: int = 0
    cells: set[Cell] = field(default_factory=set)


@dataclass(slots=True)
class Side:
    """One node's state."""

    timeout: Timer
    sweep: Timer
    parent: int | None = None
    sending: dict[int, int] = field(default_factory=dict)
    """The channel offset of each slot in which it sends to the parent."""
    sequence: int = 0
    request: Sixp | None = None
    next_recall_us: int = 0
    grants: dict[int, _Grant] = field(default_factory=dict)


class Negotiator:
    """Runs the transactions of all nodes. `ended(node, refused)` follows each of a node's requests.

    A request that times out counts as refused.
    """

    def __init__(
        self,
        mesh: MeshView,
        mac: SixpService,
        slotframe: Slotframe,
        barred: Callable[[int], tuple[int, ...]],
        ended: Callable[[int, bool], None],
        timeout_us: int,
        candidates: int,
    ) -> None:
        self.sides = [
            Side(Timer(mesh.env, partial(self._time_out, node)), Timer(mesh.env, partial(self._sweep, node)))
            for node in range(len(mesh.network))
        ]
        self.transactions = 0
        self._mesh = mesh
        self._mac = mac
        self._slotframe = slotframe
        self._barred = barred
        self._ended = ended
        self._timeout_us = timeout_us
        self._candidates = candidates
        self._silent_us = max(_SILENT_CHILD_US, int(mesh.rpl_settings.route_lifetime_s * SECOND_US))

    def change_parent(self, node: int, parent: int | None) -> None:
        """Give up the cells to the old parent, and tell it so."""
        side = self.sides[node]
        if side.parent is not None and (side.sending or side.request):
            self._send(node, side.parent, Sixp(SixpCommand.CLEAR, side.sequence))
        side.parent, side.sequence, side.request = parent, 0, None
        side.sending.clear()
        side.timeout.stop()

    def forget(self, node: int) -> None:
        side = self.sides[node]
        side.parent = None
        self.change_parent(node, None)
        side.grants.clear()
        side.sweep.stop()

    def request(
        self, node: int, wanted: int, released: tuple[int, ...] = (), need: Need = Need.PLANNED
    ) -> None:
        """Ask the parent for `wanted` new cells, and to take back the slots `released`."""
        side, random = self.sides[node], self._mesh.random
        assert side.parent is not None
        free = list(self._free(node, side.parent)) if wanted else []
        slots = random.sample(free, min(len(free), self._candidates))
        candidates = tuple((slot, random.randrange(self._slotframe.channels)) for slot in slots)
        if wanted and not candidates:
            self._ended(node, True)
            return
        command = SixpCommand.DELETE if not wanted else SixpCommand.RELOCATE if released else SixpCommand.ADD
        wanted = min(wanted, len(candidates))  # RFC 8480, 3.3.1: a shorter list would be an error
        old = tuple((slot, side.sending[slot]) for slot in released)
        side.request = Sixp(command, side.sequence, candidates, wanted, old, need)
        side.timeout.start(self._timeout_us)
        self.transactions += 1
        self._send(node, side.parent, side.request)

    def received(self, node: int, sender: int, message: Sixp) -> None:
        side = self.sides[node]
        if message.command is not None:
            self._send(node, sender, self._answer(node, sender, message))
            return
        # An error that nobody waits for answers a request that timed out, and has cleared the cells too.
        awaited = (
            message.sequence == side.sequence if side.request else message.code is not SixpReturn.SUCCESS
        )
        if awaited and not message.answers_clear and sender == side.parent:
            self._conclude(node, message)

    def _answer(self, node: int, child: int, request: Sixp) -> Sixp:
        side = self.sides[node]
        grant = side.grants.setdefault(child, _Grant())
        if request.command is SixpCommand.CLEAR:
            self._clear(node, child)
            return Sixp(None, request.sequence, answers_clear=True)
        if request.sequence != grant.sequence or not grant.cells.issuperset(request.released):
            # One end has missed a message or has rebooted (RFC 8480, 3.4.6.2). Both start over.
            in_sequence = request.sequence == grant.sequence
            self._clear(node, child)
            return Sixp(
                None, request.sequence, code=SixpReturn.ERR_CELLLIST if in_sequence else SixpReturn.ERR_SEQNUM
            )
        grant.sequence = _next_sequence(grant.sequence)
        free = set(self._free(node, child))
        if request.need is Need.OPTIONAL and len(free) < _RESERVED_SHARE * self._slotframe.length:
            free.clear()
        granted = tuple(cell for cell in request.cells if cell[0] in free)[: request.wanted]
        if request.need is Need.PRESSING and len(granted) < request.wanted:
            self._recall(node, child)
        if granted or not request.wanted:
            for cell in request.released:
                grant.cells.remove(cell)
                self._take_back(node, child, cell)
        for cell in granted:
            grant.cells.add(cell)
            self._slotframe.listen(node, *cell)
            self._mesh.trace.note(child, "add-cell", node, _CELL.format(*cell))
        if not side.sweep.running:
            side.sweep.start(self._silent_us)
        return Sixp(None, request.sequence, granted if request.wanted else request.released)

    def _recall(self, node: int, needy: int) -> None:
        """Ask the other children for the cells that they can spare."""
        side, now_us = self.sides[node], int(self._mesh.env.now)
        if now_us >= side.next_recall_us:
            side.next_recall_us = now_us + _RECALL_GAP_US
            for child, grant in list(side.grants.items()):
                if child != needy and len(grant.cells) > 1:
                    self._send(node, child, Sixp(SixpCommand.DELETE, -1))

    def _conclude(self, node: int, response: Sixp) -> None:
        side = self.sides[node]
        request, side.request = side.request, None
        side.timeout.stop()
        succeeded = response.code is SixpReturn.SUCCESS
        if request is None or not succeeded:
            side.sequence = 0
            side.sending.clear()
        else:
            side.sequence = _next_sequence(side.sequence)
            if response.cells:
                for slot, _ in request.released:
                    del side.sending[slot]
            if request.wanted:
                side.sending.update(response.cells)
        self._ended(node, succeeded and not response.cells)

    def _free(self, node: int, peer: int) -> Iterator[int]:
        """The slots that `node` does not use, and has not offered in a request that is still open."""
        side = self.sides[node]
        used = {*side.sending, *self._slotframe.cells.get(node, ()), *self._barred(node), *self._barred(peer)}
        if side.request:
            used.update(slot for slot, _ in side.request.cells)
        return (slot for slot in range(self._slotframe.length) if slot not in used)

    def _clear(self, node: int, child: int) -> None:
        for cell in self.sides[node].grants.pop(child).cells:
            self._take_back(node, child, cell)

    def _take_back(self, node: int, child: int, cell: Cell) -> None:
        self._slotframe.unlisten(node, *cell)
        self._mesh.trace.note(child, "remove-cell", node, _CELL.format(*cell))

    def _sweep(self, node: int) -> None:
        """Take back the cells of children that have gone without a word."""
        side, limit_us = self.sides[node], self._mesh.env.now - self._silent_us
        for child in [child for child in side.grants if self._mac.last_heard_us(node, child) <= limit_us]:
            self._clear(node, child)
        self._mac.refresh(node)
        if side.grants:
            side.sweep.start(self._silent_us / 4)

    def _time_out(self, node: int) -> None:
        self.sides[node].request = None
        self._ended(node, True)

    def _send(self, node: int, neighbour: int, message: Sixp) -> None:
        length = sixp_bytes(message.command, len(message.cells) + len(message.released))
        self._mac.send(node, neighbour, Packet(Kind.SIXP, node, neighbour, message, (length,)))
