"""The schedule's receive cells, for the trace point `listen`.

The simulator skips the slots in which nothing is sent. They are visited here, only while somebody subscribes.
"""

from functools import partial

from ..core.tracing import Listening
from ..mesh import Mesh


def trace_receive_cells(mesh: Mesh) -> None:
    """Book the visits. Call this before the run starts."""
    _book(mesh, 0)


def _book(mesh: Mesh, asn: int) -> None:
    """Visit the first slot from `asn` on that any subscriber wants."""
    firsts = [
        (max(asn, -(-start_us // mesh.slot_us)), end_us)
        for start_us, end_us in mesh.trace.windows_us("listen")
    ]
    if wanted := [first for first, end_us in firsts if first * mesh.slot_us < end_us]:
        mesh.at(min(wanted) * mesh.slot_us, partial(_visit, mesh, min(wanted)))


def _visit(mesh: Mesh, asn: int) -> None:
    schedule, taken = mesh.stack.schedule, set()
    for slotframe in schedule.slotframes:  # an earlier one keeps the nodes that it has
        slot = asn % slotframe.length
        for node in sorted(set(slotframe.listeners(slot)) - taken):
            channel = schedule.hopping[(asn + slotframe.cells[node][slot][0]) % len(schedule.hopping)]
            if mesh.trace.listen:
                mesh.trace.listen(Listening(asn * mesh.slot_us, node, channel))
            taken.add(node)
    _book(mesh, asn + 1)
