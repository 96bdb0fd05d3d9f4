"""What each node is asked next, and which of its messages answers that.

A node is asked one thing at a time, in this order: its status if it is down or has given none, then its
transmit power, its table, its part in a survey, its status, and its radio time.
"""

from ...wire import control as wire
from ...wire.control import METERED, Command, Query, Report, SetPower, Status
from .commands import CommandQueue, Courier
from .failures import FailureDetector
from .installer import Installer
from .node_state import NodeRecord
from .surveyor import Surveyor

GREETING = Query(wire.WANT_STATUS, 0)


class Dialogue:
    def __init__(
        self,
        commands: CommandQueue,
        courier: Courier,
        installer: Installer,
        surveyor: Surveyor,
        failures: FailureDetector,
    ) -> None:
        self._commands, self._courier, self._installer = commands, courier, installer
        self._surveyor, self._failures = surveyor, failures

    def serve(self, asn: int) -> None:
        """Send the commands that can go now."""
        self._commands.serve(asn, lambda node, stamp: self._next_command(node, stamp, asn))

    def is_busy(self, asn: int) -> bool:
        """Whether any node owes an answer, or is still to be asked something."""
        self._commands.weed(lambda node: self._has_command(node, asn))
        return self._commands.busy

    def take_status(self, node: NodeRecord, status: Status, asn: int) -> bool:
        """Take it as the answer to the last command or to an earlier try. Says if it is a hello instead."""
        command, state = self._commands.question(node), node.commands
        awaited = (command is not None or state.misses > 0) and status.obeyed >= state.first_try_asn
        has_obeyed = status.obeyed != status.boot  # until its first command, a node gives its boot's slot
        if awaited and has_obeyed:
            self._commands.progressed(node, status.obeyed, asn)
        if command is None:
            return not awaited
        wants_more = isinstance(command, Query) and (
            command.want > wire.WANT_STATUS or self._lacks_pages(node, command)
        )
        if status.obeyed >= state.stamp and not wants_more:
            if isinstance(command, SetPower) and command.power_dbm == state.wants_power_dbm:
                self._commands.got_power(node)
            self._answered(node, asn)
        return False

    def take_report(self, node: NodeRecord, report: Report, asn: int) -> None:
        self._surveyor.take_report(node.address, report, asn)
        command = self._commands.question(node)
        if isinstance(command, Query) and command.pages:
            self._commands.forgive(node)
            if not self._lacks_pages(node, command):
                self._answered(node, asn)
                self._commands.wake(node, urgent=bool(self._surveyor.missing(node.address)))

    def take_radio_time(self, node: NodeRecord, report: wire.RadioTime, asn: int) -> None:
        self._commands.got_time(node, report.direction)
        command = self._commands.question(node)
        asked = command.want & ~wire.WANT_STATUS if isinstance(command, Query) else 0
        if asked and not asked & _wanted_times(node.commands.wants_times):
            self._answered(node, asn)

    def _lacks_pages(self, node: NodeRecord, query: Query) -> bool:
        return any(query.pages >> page & 1 for page in self._surveyor.missing(node.address))

    def _answered(self, node: NodeRecord, asn: int) -> None:
        for relay in self._courier.last_relays(node):
            self._failures.hear(relay, node.commands.stamp)
        self._failures.acquit(node, asn)  # whatever the answer was
        self._commands.answered(node, asn)

    def _has_command(self, node: NodeRecord, asn: int) -> bool:
        state = node.commands
        if not node.up:
            return state.wants_status
        if (
            node.status is None
            or state.wants_status
            or state.wants_times
            or state.wants_power_dbm is not None
        ):
            return True
        return self._installer.has_command(node, asn) or self._surveyor.command(node) is not None

    def _next_command(self, node: NodeRecord, stamp: int, asn: int) -> Command | None:
        state = node.commands
        if not self._has_command(node, asn):
            return None
        if not node.up:
            return GREETING
        if node.status is None:
            return self._surveyor.command(node) or GREETING
        if state.wants_power_dbm is not None:
            return SetPower(state.wants_power_dbm)
        if (command := self._installer.command(node, stamp, asn)) is not None:
            return command
        if (command := self._surveyor.command(node)) is not None:
            return command  # any command ends a node's hellos, and any answer shows that it is up
        if state.wants_status:
            return GREETING
        # One kind at a time, since each takes two frames.
        want = _wanted_times(state.wants_times)
        return Query(want & wire.WANT_RADIO_TIME or want, 0) if want else None


def _wanted_times(directions: set[int]) -> int:
    """As a query's `want`."""
    since_boot, metered = any(way < METERED for way in directions), any(way >= METERED for way in directions)
    return since_boot * wire.WANT_RADIO_TIME | metered * wire.WANT_METERED_TIME
