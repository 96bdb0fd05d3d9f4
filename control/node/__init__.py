"""A node's side of the loop, without I/O: messages and slot numbers in, messages and slot roles out.

This package is mirrored in C in `firmware/core`, and a test holds the two to identical answers. A node
decides little: it follows a table, and reports what it has.

A table arrives in parts (`Stage`, then `Commit`), waits as *pending* until its slot, and is then *active*
until its lease ends or another replaces it. A command counts only if its stamp is newer than the last one
obeyed and than the boot, so a late copy changes nothing. `hellos.py` says when a node speaks unasked.

On a planned network `planned.py` moves the messages. Under any other TSCH schedule they follow RPL's routes,
with `readings.py` and `flood.py`.
"""

from ...wire import control as wire
from ...wire.control import (
    Ack,
    Batch,
    Beat,
    Commit,
    Lead,
    Message,
    Query,
    Readings,
    Relay,
    Renew,
    SetPower,
    Stage,
    Survey,
)
from .. import cells
from .actions import IDLE, Action, Hop, Outgoing, Role, Route, Steering
from .cargo import MAX_CARGO
from .flood import Flood
from .hellos import LAST_HELLO_SLOTS, Hellos
from .meter import Meter
from .planned import PlannedTransport
from .readings import MAX_HOPS, HostBuffer, Merger
from .survey import MAX_LINKS, SurveyPart
from .table import MAX_CELLS, MAX_WINDOWS, Table, is_sound

__all__ = ["MAX_CELLS", "MAX_READINGS", "Action", "Hop", "Node", "Role", "Route", "Steering", "Table"]

MAX_READINGS = 128


class Node:
    """One node. After any call, send what `outbox` holds and empty it, and call `poll` at `poll_at()`.

    Args:
        address: Its 16-bit address.
        power_dbm: Its transmit power at boot.
        power_range_dbm: The least and the most that its radio can send.
        max_cells: How many reads and carriers its table holds.
        planned: Whether its network runs the planned schedule. If so, also apply `steering` after any call.
        is_root: Whether the controller is at its serial port.

    Example:
        >>> node = Node(7)
        >>> node.join(0)
        >>> node.poll(node.poll_at())
        >>> [route.name for route, hello in node.outbox]
        ['CONTROLLER', 'SERIAL']
    """

    def __init__(
        self,
        address: int,
        power_dbm: int = 0,
        power_range_dbm: tuple[int, int] = (-24, 7),
        max_cells: int = MAX_CELLS,
        *,
        planned: bool = False,
        is_root: bool = False,
    ) -> None:
        self.address, self.power_dbm, self.is_root = address, power_dbm, is_root
        self.outbox: Outgoing = []
        self.meter = Meter()
        self.sleep_mode = 0
        """The deepest power mode of its processor, which the platform sets."""
        self.synced = False
        self.must_leave = False
        """It has no route to a root. The platform leaves the network, calls `leave`, and scans."""
        self.active: Table | None = None
        self.pending: Table | None = None
        self.survey: SurveyPart | None = None
        self._planned, self._power_range_dbm, self._max_cells = planned, power_range_dbm, max_cells
        self.hellos = Hellos(address, planned)
        self._forget_network()
        self._asn = self._epoch = self._obeyed = self._staged_version = self._rpl_parent = 0
        self._staged = b""
        self._wired = self._had_parent = False

    def join(self, asn: int, time_source: int = 0) -> None:
        """TSCH has synchronised, for the first time or again, to a beacon of `time_source`."""
        if asn < self._asn:  # the network has restarted, so no slot number that we hold means anything
            self._forget_network()
        if self._boot is None:
            self._boot = self._obeyed = asn  # a command from before the boot must not come back to life
        self.synced, self.must_leave, self._asn, self._rpl_parent = True, False, asn, 0
        self._had_parent = False
        if self.transport:
            self.transport.join(time_source, asn)
        self.hellos.start(self._asn)

    def leave(self) -> None:
        """TSCH has lost synchronisation: cells and timers are suspended until `join`."""
        self.synced = self.must_leave = False
        if self.survey:
            self.survey.stop(self._asn)

    def set_parent(self, address: int, asn: int) -> None:
        """RPL has chosen a parent or, with 0, has lost its last."""
        if not self._advance(asn) or (self.transport and self.transport.table):
            return
        is_first = not self._had_parent  # the gap between hellos has grown in vain
        # Until links are measured, the controller routes by the parents that it is told.
        is_news = (
            self.transport
            and address != self._rpl_parent
            and self.hellos.due_asn is None
            and not self.pending
        )
        if address and (is_first or is_news) and not self.hellos.is_overheard:
            self.hellos.start(self._asn)
        self._rpl_parent, self._had_parent = address, self._had_parent or address != 0
        if self.transport:
            self.transport.bearings.set_rpl_parent(address, asn)

    def hear_beacon(self, sender: int, asn: int) -> bool:
        """On a planned network, a neighbour's beacon has arrived.

        Returns whether the node now follows another neighbour. If not, it has at most put its next poll off.
        """
        if not (self._advance(asn) and self.transport):
            return False
        bearings = self.transport.bearings
        guide = bearings.guide
        bearings.hear_beacon(sender, asn)
        return bearings.guide != guide

    def receive(self, data: bytes, asn: int, wired: bool = False, sender: int = 0) -> bool:
        """Take a message from the neighbour `sender` or, if `wired`, from a line on the node's own port.

        A frame from a `Role.RECEIVE` cell comes with that cell's slot number. Returns False if the message
        was dropped unread, as most copies of a flood are.
        """
        try:
            message = wire.parse(data)
        except wire.MalformedError:
            return False
        if not self._advance(asn):
            return False
        body, transport = message.body, self.transport
        if transport and sender:
            transport.bearings.hear(sender, asn)
        if isinstance(body, Relay):
            part = self.survey
            if part and self.hellos.is_overheard and sender and part.is_missed_by(message, body, asn):
                self._pass_survey_on(Hop(sender), part)
            elif transport and (inner := transport.relay(data, message, body, sender, asn)):
                self.receive(inner, asn)
        elif isinstance(body, Batch):
            if transport:
                transport.take_batch(data, message.epoch, body, asn)
        elif isinstance(body, Beat):
            if transport and transport.take_beat(data, message.stamp, body, sender, asn):
                self._obey_beat(body, message.epoch, transport)
        elif isinstance(body, Readings):
            if not transport and body.hops < MAX_HOPS:
                self.merger.add(message.epoch, body, asn)
        elif transport and isinstance(body, Survey) and message.node == wire.EVERYONE:
            return self._overhear_survey(body, message.epoch)
        elif isinstance(body, wire.Command):
            spreads = message.flood and not (wired or transport)
            if spreads and not self._flood.accept(data, message.flood, message.stamp, asn):
                return False
            if message.node in (self.address, wire.EVERYONE):
                self._obey(message, wired)
        return True

    def poll_at(self) -> int | None:
        """The slot at which `poll` next has work."""
        if not self.synced or self.must_leave:
            return None
        pending, active = self.pending, self.active
        times = {self.hellos.due_asn, self.hellos.alarm_asn, pending and pending.at, active and active.lease}
        if transport := self.transport:
            bearings = transport.bearings
            times.update(
                (
                    transport.beat_due_asn,
                    transport.child_due_asn,
                    bearings.leave_at(),
                    bearings.changes_at(self._asn),
                    self.survey and self.survey.trickle.send_at,
                )
            )
            if self.is_root and transport.table and transport.cargo.waiting:
                times.add(self._asn)
        else:
            times.update((self.buffer.due_at, self.merger.send_at, self._flood.poll_at()))
        times.discard(None)
        return min(times) if times else None  # type: ignore[type-var]

    def poll(self, asn: int) -> None:
        if not self._advance(asn):
            return
        hellos = self.hellos
        if transport := self.transport:
            if transport.poll(asn):
                hellos.start_at_once(asn)
            leave_at = transport.bearings.leave_at()
            self.must_leave = leave_at is not None and leave_at <= asn
            if self.survey and self.survey.trickle.poll(asn):
                self._pass_survey_on(Route.NEIGHBOURS, self.survey)
        if hellos.alarm_asn is not None and hellos.alarm_asn <= asn:
            self._raise_alarm()
        if hellos.take_due(asn):
            self._say_hello()
        if self._latest and self.buffer.due_at is not None and self.buffer.due_at <= asn:
            plan = self._latest.plan
            self.merger.add(self._latest.epoch, Readings(0, plan.hold, self.buffer.take(plan, asn)), asn)
        if self.merger.send_at is not None and self.merger.send_at <= asn:
            self.merger.flush()
        self.outbox += [(Route.NEIGHBOURS, data) for data in self._flood.poll(asn)]

    def steering(self) -> Steering:
        """On a planned network, how TSCH and RPL should behave from now on."""
        assert self.transport, "only a planned network's nodes steer"
        return self.transport.bearings.steering(self._asn)

    def action(self, asn: int) -> Action:
        """The node's role in slot `asn`: a tag cell first, then a survey's, then a window."""
        if not self._advance(asn):
            return IDLE
        action = self.active.tag_action(asn) if self.active else IDLE
        if action is not IDLE:
            return IDLE if self.finished == (action.period, action.position) else action
        if self.survey and (action := self.survey.action(asn)) is not IDLE:
            return action
        return self.transport.action(asn) if self.transport else IDLE

    def finish_read(self, action: Action, value: int | None, asn: int) -> None:
        """Record the tag's answer, or None. For a virtual tag, `value` is the carrier's strength in dBm."""
        if not self._advance(asn) or self._latest is None:
            return
        plan = self._latest.plan
        if value is None or value == wire.FAILED or (plan.virtual and value < plan.floor_dbm):
            if action.attempt + 1 < plan.attempts:
                return
            value = wire.FAILED
        self.finished = action.period, action.position
        reading = wire.Reading(action.tag, action.period & 0xFFFF, value)
        if self.transport:
            self.transport.cargo.add(reading, own=True)
        else:
            self.buffer.add(reading, plan, asn)

    def finish_unasked(self, action: Action) -> None:
        """A carrier heard no request. If that was a retry, the hosts are done, and it senses no more."""
        if action.attempt:
            self.finished = action.period, action.position

    def frame(self, action: Action, asn: int) -> bytes:
        """The payload to send in a `Role.SEND` or `Role.BROADCAST` cell."""
        assert self.transport
        return self.transport.frame(action, asn)

    def sent(self, action: Action, acknowledged: bool, asn: int) -> None:
        """How the attempt in the `Role.SEND` cell of slot `asn` went."""
        assert self.transport
        self.transport.sent(action, acknowledged, asn)

    def probe(self, asn: int) -> bytes:
        """The payload to send in a `Role.PROBE` cell."""
        return wire.emit(Message(self.address, self._epoch, asn, wire.Probe(self._survey_number)))

    def hear(self, address: int, rssi_dbm: int, hopped: bool = False) -> None:
        """A probe of node `address` arrived in a `Role.LISTEN` cell, whose `hops` is `hopped`."""
        if self.survey:
            self.survey.hear(address, rssi_dbm, hopped)

    def install(self, table: Table) -> None:
        """Make `table` the one that runs from `table.at`, as a commit does."""
        self.pending = table
        self._advance(self._asn)

    def _forget_network(self) -> None:
        self.active = self.pending = self.survey = None
        self.buffer, self.merger = HostBuffer(self.address, MAX_READINGS), Merger(self._send_readings)
        self.transport = PlannedTransport(self.address, self.is_root, self.outbox) if self._planned else None
        self._flood = Flood(self.address)
        self._boot: int | None = None
        self._latest: Table | None = None  # the last to be active, under which the held readings were taken
        self.finished: tuple[int, int] | None = None
        """The period and the position of the read that needs no more attempts."""
        self.hellos.alarm_asn = None

    def _advance(self, asn: int) -> bool:
        """Start and end tables as their slots come. Says whether the node is synchronised."""
        if not self.synced:
            return False
        self._asn = asn
        if (table := self.pending) and table.at <= asn:
            if self._latest and self._latest.epoch != table.epoch:
                self._drop_readings()
            self.pending, self._latest = None, table
            self._run(table if table.digest else None)
        if self.active and self.active.lease <= asn:
            self._run(None)
            self.hellos.start(self._asn)
        return True

    def _run(self, table: Table | None) -> None:
        self.active, self.hellos.is_overheard = table, False
        self.hellos.watch_lease(table.lease if table else 0, self._asn)
        if self.transport:
            self.transport.follow(table if table and table.timetable else None, self._asn)
            self._rpl_parent = self.transport.bearings.rpl_parent

    def _drop_readings(self) -> None:
        self.finished = None
        self.buffer.clear()
        if self.transport:
            self.transport.cargo.clear()

    def _obey(self, message: Message, wired: bool) -> None:
        body, mine = message.body, message.node == self.address
        fresh = self._follow(message.epoch) and mine and message.stamp > self._obeyed
        if isinstance(body, Lead):
            if fresh:
                self._stage(body)
            return
        if fresh:
            self._obeyed, self._wired = message.stamp, wired
            self._end_hellos(brings_table=isinstance(body, Stage | Commit))
        if isinstance(body, Query):
            if message.flood and not mine:
                self.hellos.start(self._asn)  # a roll call: everyone answering at once would jam the mesh
            else:
                self._answer(body, wired)
        elif isinstance(body, Ack):
            if self._latest and self._latest.epoch == message.epoch:
                self.buffer.acknowledge(body, self._latest.plan, self._asn)
        elif isinstance(body, Renew):
            self._renew(body.lease, body.withheld, message.epoch)
        elif fresh and isinstance(body, Survey):
            self._begin_survey(body)
        elif fresh and isinstance(body, SetPower):
            self.power_dbm = min(max(body.power_dbm, self._power_range_dbm[0]), self._power_range_dbm[1])
        elif fresh and isinstance(body, Stage | Commit) and self._stage(body) and isinstance(body, Commit):
            self._commit(body)
        if mine and not isinstance(body, Query | Ack):
            self._answer(Query(wire.WANT_STATUS, 0), wired)

    def _obey_beat(self, beat: Beat, epoch: int, transport: PlannedTransport) -> None:
        self._follow(epoch)
        self._renew(beat.lease, beat.withheld, epoch)
        self.meter.mark(bool(beat.flags & wire.BeatFlag.METERING), self._asn)
        if self._latest and self._latest.epoch == epoch:
            transport.cargo.acknowledge(beat)

    def _follow(self, epoch: int) -> bool:
        """Adopt `epoch` if it is newer, and say whether it is now ours. Epoch 0 only ever asks."""
        if wire.is_newer(epoch, self._epoch):
            if self._epoch:
                self.hellos.start(self._asn)
            self._epoch, self._staged = epoch, b""
        return epoch == self._epoch != 0

    def _stage(self, part: Lead | Stage | Commit) -> bool:
        follows = part.version == self._staged_version and part.offset <= len(self._staged)
        staged = self._staged[: part.offset] + part.part
        if (part.offset and not follows) or len(staged) > wire.table_bytes(self._max_cells, MAX_WINDOWS):
            return False
        # The pending table's bytes lie where these go, since a node has room for two tables.
        self._staged_version, self._staged, self.pending = part.version, staged, None
        return True

    def _commit(self, commit: Commit) -> None:
        staged, self._staged = self._staged, b""
        if staged:
            try:
                content = wire.parse_table(staged)
            except wire.MalformedError:
                return
            if not is_sound(content, self._max_cells) or bool(content.timetable) != self._planned:
                return
        elif self._latest:  # the empty table keeps the plan, by which the held readings are still sent
            content = wire.TableContent(self._latest.plan, None, ())
        else:
            return
        self.install(
            Table(self._epoch, commit.version, commit.at, commit.lease, *content, wire.digest(staged))
        )

    def _renew(self, lease: int, withheld: bytes, epoch: int) -> None:
        if wire.has_folded_bit(withheld, self.address):
            return
        for table in (self.active, self.pending):
            if table and table.epoch == epoch and lease > table.lease:
                table.lease = lease
                self.hellos.watch_lease(self.active.lease if self.active else 0, self._asn)

    def _begin_survey(self, survey: Survey) -> None:
        sound = cells.lane_is_sound(survey.lane, 1) and survey.turns and 11 <= survey.channel <= 26
        if sound and survey.number != self._survey_number:
            self.survey = SurveyPart(self.address, survey, self._asn)
            self.hellos.is_overheard = self._planned and self._asn < survey.quiet_until

    def _pass_survey_on(self, to: Route | Hop, part: SurveyPart) -> None:
        message = Message(wire.EVERYONE, self._epoch, self._asn, part.survey._replace(turn=0))
        self.outbox.append((to, wire.emit(message)))

    def _overhear_survey(self, survey: Survey, epoch: int) -> bool:
        """Join a broadcast survey, if the node has had neither a survey nor a table. Says whether it has."""
        if self.survey and self._survey_number == survey.number:
            self.survey.trickle.hear(self._asn)
        if self.survey or self._latest or self.pending or not (survey.quiet_until and self._follow(epoch)):
            return False
        self._begin_survey(survey._replace(turn=cells.drawn_turn(self.address)))
        if self.hellos.is_overheard and self.transport:
            self.transport.take_command()
            self.hellos.due_asn = None
            self.hellos.await_table(self._asn)
        return True

    @property
    def _survey_number(self) -> int:
        return self.survey.survey.number if self.survey else 0

    def _answer(self, query: Query, wired: bool) -> None:
        bodies: list[wire.Body] = []
        if query.want & wire.WANT_STATUS or (query.pages and self.survey is None):
            bodies.append(self._status())
        if query.want & wire.WANT_RADIO_TIME:
            bodies += self.meter.since_boot(self._boot or 0)
        if query.want & wire.WANT_METERED_TIME:
            bodies += self.meter.metered(self._asn)
        if query.pages and self.survey:
            self.survey.stop(self._asn)
            page_links = wire.PLANNED_PAGE_LINKS if self.transport else wire.ROUTED_PAGE_LINKS
            bodies += self.survey.reports(query.pages, page_links)
        for data in map(self._emit, bodies):
            if self.transport and not wired:
                self.transport.send_up(data, self._asn)
            else:
                self.outbox.append((Route.SERIAL if wired else Route.CONTROLLER, data))

    def _status(self) -> wire.Status:
        active, pending, transport = self.active, self.pending, self.transport
        flags = self.is_root * wire.StatusFlag.ROOT
        if transport:
            flags |= transport.parent_silent * wire.StatusFlag.PARENT_SILENT
            flags |= transport.child_silent * wire.StatusFlag.CHILD_SILENT
        return wire.Status(
            protocol=wire.PROTOCOL,
            flags=flags,
            obeyed=self._obeyed,
            boot=self._boot or 0,
            parent=transport.bearings.way_up(self._asn) if transport else self._rpl_parent,
            table_epoch=active.epoch if active else 0,
            version=active.version if active else 0,
            digest=active.digest if active else 0,
            lease=max(active.lease if active else 0, pending.lease if pending else 0),
            pending_digest=(pending.digest or wire.EMPTYING) if pending else 0,
            staged_version=self._staged_version,
            staged=len(self._staged),
            max_cells=self._max_cells,
            max_links=MAX_LINKS,
            max_readings=MAX_CARGO if transport else MAX_READINGS,
            max_windows=MAX_WINDOWS if transport else 0,
            survey=self._survey_number,
            power_dbm=self.power_dbm,
            sleep_mode=self.sleep_mode,
            dropped=(self.buffer.dropped + (transport.cargo.dropped if transport else 0)) & 0xFFFF,
        )

    def _raise_alarm(self) -> None:
        hellos, asn = self.hellos, self._asn
        if hellos.is_overheard and self.survey:
            self.survey.stop(asn)  # no report has named it, and its knocks need the survey's slots
        # The answer must be back before the lease ends, however short that is.
        hellos.start(asn, (self.active.lease - asn) // 2 + 1 if self.active else LAST_HELLO_SLOTS)
        hellos.alarm_asn = None

    def _end_hellos(self, brings_table: bool) -> None:
        """A command has come. If by a parent that RPL has since left, its answer may well be lost."""
        transport = self.transport
        if transport and self.active is None:
            self.hellos.await_table(self._asn)
        if transport and transport.bearings.is_misrouted and not (brings_table or self.hellos.is_overheard):
            return
        self.hellos.due_asn = None
        if transport:
            transport.take_command()

    def _say_hello(self) -> None:
        hello = self._emit(self._status())
        if self.transport:
            self.transport.say_hello(hello, self._asn)
        else:
            self.outbox.append((Route.CONTROLLER, hello))
        self.outbox.append((Route.SERIAL, hello))

    def _emit(self, body: wire.Body) -> bytes:
        return wire.emit(Message(self.address, self._epoch, self._asn, body))

    def _send_readings(self, epoch: int, frame: Readings) -> None:
        data = wire.emit(Message(self.address, epoch, self._asn, frame))
        self.outbox.append((Route.SERIAL if self._wired else Route.PARENT, data))
