"""How a planned network's node moves messages: relays while awake, and windows and knocks while asleep.

Commands come down a route that the controller names, in the unicast cells of nodes that are awake. Other
messages go up the same way while there is a waking neighbour to take them. Otherwise they wait with the
readings, for the node's next window or for a knock.

In a window the child sends frames until its last, a `Batch` that says "no more", is acknowledged, and the
parent listens until that frame has arrived. So the slots kept for retries cost nothing unless they are
needed.
"""

from collections import deque
from contextlib import suppress

from ...wire import control as wire
from ...wire.control import Batch, Beat, Message, Relay, WindowKind
from .. import cells, slots
from .actions import IDLE, Action, Hop, Outgoing, Role, Route
from .bearings import Bearings
from .cargo import Cargo
from .readings import MAX_HOPS
from .table import Table

MAX_PARKED = 4
"""Messages that can wait for a window."""
MAX_TRAILS = 8
"""Routes that were sent ahead, each as its target and the next hop."""
SETTLING_SLOTS = 9000
"""For so long after a table starts, a silent neighbour raises no alarm: its own table may be late, which the
controller knows, and the alarms would hold that table up."""


def _as_lost(beat: bytes) -> bytes:
    message = wire.parse(beat)
    assert isinstance(message.body, Beat)
    flags = message.body.flags | wire.BeatFlag.LOST
    return wire.emit(message._replace(body=message.body._replace(flags=flags)))


class PlannedTransport:
    """The node tells it the running `table`, and takes what it puts in `outbox`."""

    def __init__(self, address: int, is_root: bool, outbox: Outgoing) -> None:
        self.bearings, self.cargo = Bearings(is_root), Cargo()
        self.table: Table | None = None
        self.beat_due_asn: int | None = None
        """The slot after the window in which the next beat should come."""
        self.parent_silent = False
        """Whether the last such window passed without any beat from the parent, not even an old one."""
        self._parent_heard = False
        self.child_due_asn: int | None = None
        """The slot after the next window of a child."""
        self.child_silent = False
        self._hello = b""  # the node's own latest, if that is among the parked messages
        self._address, self._outbox = address, outbox
        self._beat, self._beat_stamp = b"", -1  # the latest, as it is passed on
        self._parked: deque[bytes] = deque(maxlen=MAX_PARKED)
        self._trails: dict[int, int] = {}  # oldest first
        self._rest_until_asn = 0  # the end of a window that has done its work
        self._knock_from_asn = self._alarms_from_asn = 0
        self._in_flight = b""

    def follow(self, table: Table | None, asn: int) -> None:
        """Take up a table that has a timetable, or stop following one."""
        bearings, old = self.bearings, self.bearings.timetable
        if table:
            bearings.set_rpl_parent(0, asn)
        elif old:
            bearings.join(bearings.guide or old.parent, asn)
        self.table, bearings.timetable = table, table.timetable if table else None
        self._rest_until_asn, self.parent_silent, self.child_silent = 0, False, False
        self._alarms_from_asn = asn + SETTLING_SLOTS
        self._await_beat(asn)
        self._await_child(asn)

    def join(self, guide: int, asn: int) -> None:
        self.bearings.join(guide, asn)
        self.bearings.beckon(asn)
        self._parked.clear()
        self._await_beat(asn)
        self._await_child(asn)

    def send_up(self, data: bytes, asn: int) -> None:
        """Send a message of the node's own towards the controller."""
        if self.bearings.is_root:
            self._outbox.append((Route.CONTROLLER, data))
        else:
            self._pass_up(wire.relayed(data, 1), asn)

    def _pass_up(self, relay: bytes, asn: int) -> None:
        if hop := self.bearings.waking_hop(asn):
            self._outbox.append((Hop(hop), relay))
        elif relay not in self._parked:
            self._parked.append(relay)

    def say_hello(self, data: bytes, asn: int) -> None:
        """As `send_up`. A node that is not attached knocks too, since no neighbour may be awake."""
        self._forget_hello()
        if self.bearings.rpl_parent:  # the way that the hello names, and not that of the last command
            self._outbox.append((Hop(self.bearings.rpl_parent), wire.relayed(data, 1)))
        else:
            self.send_up(data, asn)
        if not self.bearings.is_root:
            self._hello = wire.relayed(data, 1)
            if not self.bearings.attached and self._hello not in self._parked:
                self._parked.append(self._hello)

    def take_command(self) -> None:
        """The controller has reached this node, so there is nothing more to call its attention to."""
        self._forget_hello()
        self.child_silent = False

    def _forget_hello(self) -> None:
        with suppress(ValueError):
            self._parked.remove(self._hello)

    def relay(self, data: bytes, message: Message, relay: Relay, sender: int, asn: int) -> bytes | None:
        """Pass on `data`, parsed as `message` and its `relay`, or return a command for this node."""
        bearings, kind = self.bearings, wire.body_type(relay.inner)
        if kind is not None and kind not in wire.COMMANDS:
            bearings.hear_answer(sender, asn)
            if bearings.is_root:
                self._outbox.append((Route.CONTROLLER, wire.unwrapped(message, relay)))
            elif relay.hops >= MAX_HOPS:
                bearings.meet_loop(asn)
            else:
                self._pass_up(wire.passed_on(data, relay.hops + 1, len(relay.route)), asn)
            return None
        bearings.hear_command(sender, asn)
        if message.node == self._address:
            return wire.unwrapped(message, relay) if relay.inner else None
        if relay.hops:
            if hop := self._trails.get(message.node):
                self._outbox.append((Hop(hop), wire.passed_on(data, relay.hops - 1, 0)))
        else:
            hop = relay.route[1] if len(relay.route) > 1 else 0
            self._remember(message.node, hop)
            if hop:
                self._outbox.append((Hop(hop), wire.passed_on(data, 0, 1)))
        return None

    def take_beat(self, data: bytes, stamp: int, beat: Beat, sender: int, asn: int) -> bool:
        """Take a beat from the parent or, at a root, from the controller. Says whether it is news."""
        bearings = self.bearings
        if not bearings.is_root:
            if bearings.timetable is None or sender != bearings.timetable.parent:
                return False
            self._rest(asn, WindowKind.HEAR_BEAT)
            self._parent_heard, self.parent_silent = True, False
            if beat.flags & wire.BeatFlag.LOST:
                self._lose_parent(asn)
                return False
        if stamp <= self._beat_stamp:
            return False
        self._beat, self._beat_stamp = data, stamp
        if not bearings.is_root:
            bearings.hear_news(beat.awake_until, asn)
            self._await_beat(max(self._rest_until_asn, asn + 1))
        return True

    def take_batch(self, data: bytes, epoch: int, batch: Batch, asn: int) -> None:
        if self.bearings.is_root:
            self._outbox.append((Route.CONTROLLER, data))  # even an empty one shows that the child is there
        elif self.table and epoch == self.table.epoch:
            for reading in batch.readings:
                self.cargo.add(reading, own=False)
        if not batch.more:
            self._rest(asn, WindowKind.RECEIVE)
            self._await_child(max(self._rest_until_asn, asn))

    def poll(self, asn: int) -> bool:
        """Hand over a root's own readings, and say whether to raise the alarm: a neighbour let a window
        pass."""
        while self.bearings.is_root and self.table and self.cargo.waiting:
            data = self._batch(self.table, asn)
            self._outbox.append((Route.CONTROLLER, data))
            self._settle(data)
        child_missed = self.child_due_asn is not None and self.child_due_asn <= asn
        if child_missed:
            self.child_silent = True
            self._await_child(asn)
        beat_missed = self.beat_due_asn is not None and self.beat_due_asn <= asn
        if beat_missed:
            self.bearings.attached, self.parent_silent = False, not self._parent_heard
            self._await_beat(asn)
            if self.parent_silent:
                self._lose_parent(asn)
        return asn >= self._alarms_from_asn and (child_missed or (beat_missed and self.parent_silent))

    def is_at_rest(self, asn: int) -> bool:
        """Whether it holds nothing, has its parent, and will only follow its windows from `asn` on."""
        bearings = self.bearings
        is_placed = self.table is not None and (bearings.attached or bearings.is_root)
        has_news = self._parked or self.parent_silent or not self.cargo.is_empty
        return is_placed and not has_news and bearings.changes_at(asn) is None

    def skip_children(self, asn: int) -> None:
        """Every child's window before `asn` has gone well, though the node was not told of its frames."""
        self._await_child(asn)

    @property
    def has_cells(self) -> bool:
        """Whether it may have a window or a knock. A forming node seldom has."""
        return bool(self.table or self._parked)

    def next_asn(self, asn: int) -> int | None:
        """The first slot from `asn` on in which `action` may have work, its own knock cell aside."""
        found = self.table and self.table.next_window(max(asn, self._rest_until_asn))
        knock_asn = self.next_knock_asn(asn)
        if not found:
            return knock_asn
        return found[1] if knock_asn is None else min(found[1], knock_asn)

    def next_knock_asn(self, asn: int) -> int | None:
        """The first slot from `asn` on in which it knocks, if it has reason to."""
        door = self._door
        return slots.next_knock_asn(door, max(asn, self._knock_from_asn)) if door else None

    def action(self, asn: int) -> Action:
        if asn % slots.FRAME_SLOTS == slots.SPARE_SLOT:
            return self._knock_action(asn)
        found = self.table and asn >= self._rest_until_asn and self.table.next_window(asn)
        if not found or found[1] != asn:
            return IDLE
        window, timetable = found[0], self.bearings.timetable
        assert timetable
        if window.kind is WindowKind.SEND:
            return Action(Role.SEND, window.channel_offset, hops=True, peer=timetable.parent)
        if window.kind is WindowKind.SEND_BEAT:
            return Action(Role.BROADCAST, window.channel_offset, hops=True) if self._beat else IDLE
        return Action(Role.RECEIVE, window.channel_offset, hops=True)

    def frame(self, action: Action, asn: int) -> bytes:
        """What to send: readings first, then parked messages, and last of all a batch that says "no more"."""
        if action.role is Role.BROADCAST:
            return self._beat if self.bearings.lost_asn is None else _as_lost(self._beat)
        knocking = asn % slots.FRAME_SLOTS == slots.SPARE_SLOT
        if self._parked and (knocking or not self.cargo.waiting):
            self._in_flight = self._parked[0]
        else:
            assert self.table
            self._in_flight = self._batch(self.table, asn)
        return self._in_flight

    def sent(self, action: Action, acknowledged: bool, asn: int) -> None:
        if asn % slots.FRAME_SLOTS == slots.SPARE_SLOT:
            self.bearings.knocked(acknowledged)
            # Two nodes that knock at one door would collide for ever if neither sat a turn out.
            waits = not acknowledged and cells.mix(cells.mix(self._address) + asn) % 2
            self._knock_from_asn = asn + 1 + waits * slots.KNOCK_FRAMES * slots.FRAME_SLOTS
        if acknowledged:
            self.bearings.hear(action.peer, asn)
            if self._settle(self._in_flight):
                self._rest(asn, WindowKind.SEND)

    @property
    def _door(self) -> int:
        """The neighbour at which to knock now, or 0.

        A hello does not wait for a window, which may be gone.
        """
        bearings = self.bearings
        if bearings.attached and bearings.timetable:
            return bearings.timetable.parent if self._hello in self._parked else 0
        return bearings.knocks_at if self._parked or (self.table and self.cargo.waiting) else 0

    def _knock_action(self, asn: int) -> Action:
        if (door := self._door) and asn >= self._knock_from_asn and slots.next_knock_asn(door, asn) == asn:
            return Action(Role.SEND, slots.knock_cell(door)[1], hops=True, peer=door)
        if slots.next_knock_asn(self._address, asn) == asn:
            return Action(Role.RECEIVE, slots.knock_cell(self._address)[1], hops=True)
        return IDLE

    def _batch(self, table: Table, asn: int) -> bytes:
        period, values = self.cargo.next_batch((asn - table.plan.start) // table.plan.period)
        more = self.cargo.waiting > len(values) or bool(self._parked)
        return wire.emit(Message(self._address, table.epoch, asn, Batch(int(more), period, values)))

    def _settle(self, data: bytes) -> bool:
        """The next hop has the frame `data`. Says whether that was the last."""
        body = wire.parse(data).body
        if isinstance(body, Batch):
            self.cargo.passed_on(body.readings)
            return not body.more
        with suppress(ValueError):  # newer messages may have pushed it out
            self._parked.remove(data)
        return False

    def _rest(self, asn: int, kind: WindowKind) -> None:
        """Skip the rest of the window that holds `asn`, if it is of this kind."""
        found = self.table and self.table.next_window(asn)
        if found and found[0].kind is kind and found[1] == asn:
            self._rest_until_asn = found[2]

    def _lose_parent(self, asn: int) -> None:
        """If nothing else has kept its clock, the node is lost. It leaves once it has told its children."""
        bearings = self.bearings
        if self.table and bearings.lost_asn is None and bearings.may_have_strayed(asn):
            found = self.table.find_window(asn, WindowKind.SEND_BEAT)
            bearings.attached, bearings.lost_asn = False, found[2] if found else asn

    def _await_beat(self, asn: int) -> None:
        found = self.table and self.table.find_window(asn, WindowKind.HEAR_BEAT)
        self.beat_due_asn, self._parent_heard = found[2] if found else None, False

    def _await_child(self, asn: int) -> None:
        found = self.table and self.table.find_window(asn, WindowKind.RECEIVE)
        self.child_due_asn = found[2] if found else None

    def _remember(self, target: int, hop: int) -> None:
        trails = self._trails
        if trails.pop(target, None) is None and len(trails) == MAX_TRAILS:
            del trails[next(iter(trails))]
        trails[target] = hop
