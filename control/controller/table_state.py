"""Which tables one node may be running.

No commit reaches a node for certain, and no answer reaches the controller for certain. The invariant is
that `possible` holds every table that the node can be running, now or later without another command. The
installer gives no new read a position that any such table uses otherwise.

    Event                                    What is possible afterwards
    a status, newer than the last push       the table that it names, and the one that it says is pending
    the slot of that pending table passes    the pending one alone
    a part of a table is sent                all that was possible before, and with a commit the new table
    the longest lease granted ends           nothing

The node is *in step* when its own status shows the table that it should run, if only as the pending one.
"""

from ...wire import control as wire
from ...wire.control import Cell, Commit, Stage, Status

_STAGE_BYTES, _COMMIT_BYTES = 4, 12
"""The fields before a table's bytes."""
_MISALIGNED = -1
"""In place of a cell's tag: it overlaps the position, and is part of no read there."""


class TableState:
    def __init__(self) -> None:
        self.data = b""
        """The table that the node should run."""
        self.cells: tuple[Cell, ...] = ()
        self.digest = 0
        self.version = 0
        """That of the change of schedule that last touched its table."""
        self.lease_end_asn = 0
        """The last slot in which the node may still be running a table.

        It may never have heard of this lease.
        """
        self.running_asn = 0
        """Since when it has been running its table, as far as its status shows."""
        self._status: Status | None = None
        self._cells_by_digest: dict[int, tuple[tuple[Cell, ...], int]] = {}  # with their attempts
        self._pushed_stamp = 0
        self._pushed_digest: int | None = None
        self._possible_while_unanswered: set[int] = set()
        self._latest_start: dict[int, int] = {}  # by pending digest, the latest slot in which it may start

    def assign(self, data: bytes, cells: tuple[Cell, ...], attempts: int, version: int, asn: int) -> None:
        possible, self.digest = self.possible(asn), wire.digest(data)
        known = {digest: own for digest, own in self._cells_by_digest.items() if digest in possible}
        self._cells_by_digest = known | {self.digest: (cells, attempts)}
        self.data, self.cells, self.version = data, cells, version

    def take_status(self, status: Status, stamp: int) -> None:
        before, self._status = self._status, status
        self.grant_lease(status.lease)
        if before is None or (before.pending_digest or before.digest) != (
            status.pending_digest or status.digest
        ):
            self.running_asn = max(stamp, self._latest_start.get(status.pending_digest, 0))

    def grant_lease(self, end_asn: int) -> None:
        if end_asn > self.lease_end_asn:
            self.lease_end_asn = end_asn

    def possible(self, asn: int) -> set[int]:
        """The digests of the tables that it may be running now, or later without another command."""
        status = self._status
        if status is None or asn >= self.lease_end_asn:
            return set()
        if status.obeyed < self._pushed_stamp:
            digests = self._possible_while_unanswered
        elif asn >= self._latest_start.get(status.pending_digest, asn + 1):
            digests = {status.pending_digest}
        else:
            digests = {status.digest, status.pending_digest}
        return digests - {0, wire.EMPTYING}

    def live_cells(self, attempts: int, asn: int) -> list[Cell]:
        """The cells that it may be running, at the positions of a plan with `attempts` at each read."""
        live = []
        for digest in self.possible(asn) & self._cells_by_digest.keys():
            cells, own_attempts = self._cells_by_digest[digest]
            if own_attempts == attempts:
                live += cells
                continue
            for position, _ in cells:
                first, last = position * own_attempts, (position + 1) * own_attempts - 1
                live += [Cell(at, _MISALIGNED) for at in range(first // attempts, last // attempts + 1)]
        return live

    def is_foreign(self, asn: int) -> bool:
        """Whether it may be running a table that this controller cannot name."""
        return not self.possible(asn) <= self._cells_by_digest.keys()

    def in_step(self, epoch: int, asn: int) -> bool:
        status = self._status
        if not self.data and not self.possible(asn):
            return True
        if status is None or status.obeyed < self._pushed_stamp or asn >= self.lease_end_asn:
            return False
        if status.pending_digest:
            is_ours = status.pending_digest == (self.digest or wire.EMPTYING)
            return is_ours and status.pending_digest in self._latest_start
        return status.digest == self.digest and status.table_epoch == epoch

    def only_commit_is_left(self, room: int) -> bool:
        return len(self.data) - self._staged_bytes <= room - _COMMIT_BYTES

    @property
    def _staged_bytes(self) -> int:
        """How much of its table it has confirmed."""
        status = self._status
        is_ours = status and self.digest == self._pushed_digest and status.staged_version == self.version
        return min(status.staged, len(self.data)) if status and is_ours else 0

    def push(
        self, at: int, lease: int, stamp: int, room: int, asn: int, empty: bool = False
    ) -> Stage | Commit:
        """The next part of its table, or of an empty one, in a body of `room` bytes."""
        data, digest = (b"", 0) if empty else (self.data, self.digest)
        offset = 0 if empty else self._staged_bytes
        self._possible_while_unanswered = self.possible(asn)
        self._pushed_digest, self._pushed_stamp = digest, stamp
        if len(data) - offset > room - _COMMIT_BYTES:
            self._latest_start = {}  # staging cancels whatever was pending
            return Stage(self.version, offset, data[offset : offset + room - _STAGE_BYTES])
        self._possible_while_unanswered.add(digest)
        pending = digest or wire.EMPTYING
        self._latest_start = {pending: max(at, self._latest_start.get(pending, 0))}
        self.grant_lease(lease)
        return Commit(self.version, offset, at, lease, data[offset:])
