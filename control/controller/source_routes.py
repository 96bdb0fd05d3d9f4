"""Cutting a command and its route into the frames of a planned network.

Relays remember the route of each frame that they pass down, so a route is sent only once. The frames ahead of
a command carry whatever does not fit beside it: its route, and the first bytes of its part of a table.

    | route, Lead | Commit |     on most routes
    | route | Lead | Commit |    on a long one
"""

from ...wire import control as wire
from ...wire.control import Command, Commit, Lead, Message, Relay, Stage

_ADDRESS_BYTES = 2
_RELAYED_ROOM = wire.MAX_BYTES - wire.OVERHEAD_BYTES - wire.RELAY_BYTES
"""For a route and a command's body. A frame for a root itself gets no more, and so fits a line of text."""
_LEAD_BYTES = wire.body_bytes(Lead(0, 0, b""))
_SHORTEST_LEAD = wire.table_bytes(0, 0)
"""A table's head stays in one piece, since a root reads from it the parent for its own packets' routes."""


def source_routed(body: Command, route: tuple[int, ...], epoch: int, stamp: int) -> list[bytes]:
    """The frames that take a command along `route`, which begins with a root and ends with its target."""

    def frame(body: Command | Relay) -> bytes:
        data = wire.emit(Message(route[-1], epoch, stamp, body))
        return data if len(route) == 1 or isinstance(body, Relay) else wire.relayed(data, known, trail)

    frames, known = [], 0  # so many nodes know their next hop
    while True:
        trail = route[known : known + _RELAYED_ROOM // _ADDRESS_BYTES]
        room = _RELAYED_ROOM - _ADDRESS_BYTES * len(trail)
        if wire.body_bytes(body) <= room:
            return [*frames, frame(body)]
        if isinstance(body, Stage | Commit) and room >= _LEAD_BYTES + _SHORTEST_LEAD:
            part = body.part[: room - _LEAD_BYTES]
            frames.append(frame(Lead(body.version, body.offset, part)))
            body = body._replace(offset=body.offset + len(part), part=body.part[len(part) :])
        else:
            frames.append(frame(Relay(known, trail, b"")))
        known += len(trail) - 1
