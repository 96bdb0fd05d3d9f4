"""The two ways in which control messages cross a byte line, without I/O. Damage is counted and dropped.

Each counts the damage in what it reads. Where the line is bad it sends every message several times.
"""

import logging
from abc import ABC, abstractmethod
from dataclasses import dataclass

from ...wire import aggregator, control, slip
from ...wire.control import EVERYONE, UDP_PORT, Clock, Message
from ..journal.nodes import NodeDirectory

log = logging.getLogger(__name__)

HOST_IP = "fd00::1"
EMULATION_NOTICE = "tagloom emulation"
"""An emulator prints this now and then, so that its results never pass for those of hardware."""
# Tuned, not derived, and tried on emulated lines only.
FRAMES_REMEMBERED, LOSS_BORNE, MAX_COPIES = 64, 0.05, 6


@dataclass(frozen=True)
class ReceivedMessage:
    message: Message
    data: bytes
    time_s: float | None = None
    """Seconds since 1970 by the testbed's clock, which also dates its power samples."""


class Framing(ABC):
    """Measures the line as it reads, and repeats what it sends where the line is bad.

    The protocol takes a node for dead after a few unanswered commands, which a noisy cable must not cause.
    """

    def __init__(self) -> None:
        self.damaged = 0
        self.notices = 0
        """How often an emulator has announced itself."""
        self.other_protocol: list[tuple[bool, str]] = []
        """For each message of another protocol, whether it is a root's clock, and what to tell the user."""
        self._damaged_share = 0.0

    @abstractmethod
    def feed(self, data: bytes) -> list[ReceivedMessage]: ...

    def emit(self, address: int, data: bytes) -> bytes:
        """The bytes that take a message to a node or to `EVERYONE`; none if no way there is known yet."""
        return self._frame(address, data) * self.copies

    @property
    def emulated(self) -> bool:
        return self.notices > 0

    @property
    def noisy(self) -> bool:
        return self.copies > 1

    @property
    def copies(self) -> int:
        return next((n for n in range(1, MAX_COPIES) if self._damaged_share**n <= LOSS_BORNE), MAX_COPIES)

    @abstractmethod
    def _frame(self, address: int, data: bytes) -> bytes: ...

    def _count(self, damaged: bool) -> None:
        self.damaged += damaged
        self._damaged_share += (damaged - self._damaged_share) / FRAMES_REMEMBERED

    def _take_text(self, node: str, text: str) -> None:
        self.notices += EMULATION_NOTICE in text
        log.debug("%s: %r", node, text)

    def _take_message(self, data: bytes) -> Message | None:
        try:
            return node_message(data)
        except control.OtherProtocolError as error:
            self.other_protocol.append((control.body_type(data) is Clock, str(error)))
            return None


def node_message(data: bytes) -> Message | None:
    """The message in `data`, if it is a whole one and comes from a node. Raises `OtherProtocolError`."""
    try:
        message = control.parse(data)
    except control.OtherProtocolError:
        raise
    except control.MalformedError:
        return None
    return None if isinstance(message.body, control.Command) else message  # a line may echo


class SlipFraming(Framing):
    """IPv6/UDP in SLIP to a root, which routes it on. A node's IPv6 address is learned from its packets."""

    def __init__(self) -> None:
        from ...wire import ipv6

        super().__init__()
        self._ipv6 = ipv6
        self._decoder = slip.Decoder()
        self._ips: dict[int, str] = {}
        self._guesses: dict[int, str] = {}  # from damaged packets; a node greets too seldom to wait for more

    def feed(self, data: bytes) -> list[ReceivedMessage]:
        arrivals = []
        for frame in self._decoder.feed(data):
            if frame.isascii():  # no packet is: every address begins with fd or fe
                self._take_text("root", frame.decode().strip())
                continue
            datagram = self._ipv6.parse(frame)
            self._count(datagram is None)
            # Most of a packet is headers. Damage there leaves the message whole, as its own CRC-32 shows.
            payload = datagram.payload if datagram else frame[self._ipv6.PAYLOAD_OFFSET :]
            if message := self._take_message(payload):
                arrivals.append(ReceivedMessage(message, payload))
                if datagram:
                    self._ips[message.node] = datagram.src
                    if isinstance(message.body, Clock):
                        self._ips[EVERYONE] = datagram.src
                else:
                    self._guesses[message.node] = self._ipv6.stated_source(frame)
        return arrivals

    def _frame(self, address: int, data: bytes) -> bytes:
        if (ip := self._ips.get(address) or self._guesses.get(address)) is None:
            return b""
        return slip.emit(self._ipv6.emit(self._ipv6.Datagram(HOST_IP, ip, UDP_PORT, UDP_PORT, data)))


class LineFraming(Framing):
    """Text lines through IoT-LAB's aggregator: to the root or, if `wired`, to each node's own port."""

    def __init__(self, directory: NodeDirectory, wired: bool) -> None:
        super().__init__()
        self._reader = aggregator.Reader()
        self._ports, self._root, self._wired = directory.names, directory.root, wired
        # Nodes also greet on their own ports, which says nothing of whether the mesh reaches them.
        self._heeded = set(directory.names.values()) if wired else {directory.root}
        self._speaking: set[str] = set()

    def take_speaking(self) -> set[int]:
        """The addresses of the nodes whose ports have said anything since the last call."""
        speaking, self._speaking = self._speaking, set()
        return {address for address, port in self._ports.items() if port in speaking}

    def feed(self, data: bytes) -> list[ReceivedMessage]:
        arrivals = []
        for line in self._reader.feed(data):
            self._speaking.add(line.node)
            if control.LINE_PREFIX not in line.text:
                self._take_text(line.node, line.text)
            elif line.node in self._heeded:
                payload = control.from_line(line.text) or b""
                message = self._take_message(payload)
                self._count(message is None)
                if message and (line.node == self._root or not isinstance(message.body, Clock)):
                    arrivals.append(ReceivedMessage(message, payload, line.time_s))
        return arrivals

    def _frame(self, address: int, data: bytes) -> bytes:
        if not self._wired or control.body_type(data) is control.Beat:
            ports = [self._root]
        elif address == EVERYONE:
            ports = self._ports.values()
        else:
            ports = [self._ports[address]] if address in self._ports else []
        line = control.to_line(data)
        return b"".join(aggregator.emit(port, line) for port in ports)
