"""Many nodes' wake-ups, with one event for each slot that has any.

Nothing is taken out of a slot's list. When the slot comes, the keys whose appointment has since moved are
passed over. An appointment for a slot that has begun is put off to the next, but one for the very instant of
the slot being run has that slot run again.
"""

from collections.abc import Callable
from functools import partial

from ..mesh import Mesh


class Calendar:
    """Each key has one appointment. `run(keys, asn)` books the next."""

    def __init__(self, mesh: Mesh, run: Callable[[list[int], int], None]) -> None:
        self._mesh, self._run = mesh, run
        self._booked: dict[int, int] = {}
        self._keys: dict[int, list[int]] = {}

    def book(self, key: int, asn: int | None) -> None:
        """Unless it has an earlier one."""
        if asn is not None and asn < self._booked.get(key, asn + 1):
            self.move(key, asn)

    def move(self, key: int, asn: int | None) -> None:
        """In place of the one that it has, if any."""
        if asn is None:
            self._booked.pop(key, None)
        elif asn != self._booked.get(key):
            mesh = self._mesh
            self._booked[key] = asn = max(asn, -(-int(mesh.env.now) // mesh.slot_us))
            if asn not in self._keys:
                self._keys[asn] = []
                mesh.at(asn * mesh.slot_us, partial(self._open, asn))
            self._keys[asn].append(key)

    def _open(self, asn: int) -> None:
        keys = [key for key in dict.fromkeys(self._keys.pop(asn)) if self._booked.get(key) == asn]
        for key in keys:
            del self._booked[key]
        if keys:
            self._run(keys, asn)
