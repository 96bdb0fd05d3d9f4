"""Messages as bytes and as text lines: a header, a body and a CRC-32, in network byte order."""

import base64
import re
import struct
import zlib
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from .messages import (
    MAX_BYTES,
    PROTOCOL,
    Ack,
    Batch,
    Beat,
    Body,
    Clock,
    Commit,
    Heard,
    Lead,
    Message,
    Probe,
    Query,
    RadioTime,
    Reading,
    Readings,
    Relay,
    Renew,
    Report,
    SetPower,
    SlotRange,
    Stage,
    Status,
    Survey,
    TagValue,
)

LINE_PREFIX = "TL1:"
_HEADER, _CHECK = struct.Struct("!BHHI"), struct.Struct("!I")
OVERHEAD_BYTES = _HEADER.size + _CHECK.size
RELAY_BYTES = 3
"""What a `Relay` adds to its message, besides two bytes for each hop of its route."""
_CAUSES, _TIME_BYTES = 8, 6
_RELEASED_CLOCK_BYTES = 9
_new: Any = tuple.__new__  # makes a named tuple without a call to its constructor


class MalformedError(ValueError):
    """Bytes or a line that are no message. Receivers count them and go on."""


class OtherProtocolError(MalformedError):
    """A whole message from firmware that speaks another version of the protocol."""


class _Tail(NamedTuple):
    """How the fields of varying length at the end of a body are written and read."""

    fields: int
    pack: Callable[..., bytes]
    unpack: Callable[[bytes], list[Any]]


def _no_tail(data: bytes) -> list[Any]:
    if data:
        raise MalformedError(f"{len(data)} bytes follow the last field")
    return []


def _list_of(kind: Any, layout: str) -> _Tail:
    item = struct.Struct(layout)

    def unpack(data: bytes) -> list[Any]:
        if len(data) % item.size:
            raise MalformedError(f"a list cannot be {len(data)} bytes long")
        return [tuple(map(kind._make, item.iter_unpack(data)))]

    return _Tail(1, lambda items: b"".join([item.pack(*values) for values in items]), unpack)


def _unpack_times(data: bytes) -> list[Any]:
    if len(data) != _CAUSES * _TIME_BYTES:
        raise MalformedError(f"radio times cannot be {len(data)} bytes long")
    return [tuple(int.from_bytes(data[at : at + _TIME_BYTES]) for at in range(0, len(data), _TIME_BYTES))]


def _split(data: bytes, item_bytes: int) -> tuple[bytes, bytes]:
    """A list that begins with its number of items, and what follows it."""
    if not data or (end := 1 + item_bytes * data[0]) > len(data):
        raise MalformedError("a list is longer than its message")
    return data[1:end], data[end:]


def _unpack_route(data: bytes) -> list[Any]:
    route, inner = _split(data, 2)
    return [struct.unpack(f"!{len(route) // 2}H", route), inner]


_NOTHING = _Tail(0, lambda: b"", _no_tail)
_BYTES = _Tail(1, bytes, lambda data: [data])
_TIMES = _Tail(1, lambda times: b"".join(us.to_bytes(_TIME_BYTES) for us in times), _unpack_times)
_TWO_BITMAPS = _Tail(2, lambda a, b: bytes([len(a)]) + a + b, lambda data: list(_split(data, 1)))
_ROUTE = _Tail(
    2, lambda route, inner: struct.pack(f"!B{len(route)}H", len(route), *route) + inner, _unpack_route
)


class _Format(NamedTuple):
    kind: int
    fixed: struct.Struct
    tail: _Tail = _NOTHING


_FORMATS: dict[type, _Format] = {
    Query: _Format(1, struct.Struct("!BH")),
    SetPower: _Format(2, struct.Struct("!b")),
    Survey: _Format(3, struct.Struct("!HIHBBBHHI")),
    Stage: _Format(4, struct.Struct("!HH"), _BYTES),
    Commit: _Format(5, struct.Struct("!HHII"), _BYTES),
    Renew: _Format(6, struct.Struct("!I"), _BYTES),
    Ack: _Format(7, struct.Struct("!HH"), _BYTES),
    Beat: _Format(8, struct.Struct("!IIBH"), _TWO_BITMAPS),
    Lead: _Format(9, struct.Struct("!HH"), _BYTES),
    Status: _Format(16, struct.Struct("!BBIIHHHIIIHHBBBBHbBH")),
    Report: _Format(17, struct.Struct("!HBBBBIH"), _list_of(Heard, "!HBB")),
    Readings: _Format(18, struct.Struct("!BH"), _list_of(Reading, "!HHh")),
    RadioTime: _Format(19, struct.Struct("!IB"), _TIMES),
    Probe: _Format(20, struct.Struct("!H")),
    Clock: _Format(21, struct.Struct("!IHBHBH"), _BYTES),
    Batch: _Format(22, struct.Struct("!BH"), _list_of(TagValue, "!Hh")),
    Relay: _Format(31, struct.Struct("!B"), _ROUTE),
}
_TYPES = {form.kind: kind for kind, form in _FORMATS.items()}
_RELAY_KIND = bytes([_FORMATS[Relay].kind])
_LINE = re.compile(re.escape(LINE_PREFIX) + r"((?:[A-Za-z0-9+/=]{4})+)\s*$")


def flat(values: Iterable[Any]) -> list[int]:
    """The numbers in nested tuples, in order."""
    return [x for value in values for x in (flat(value) if isinstance(value, tuple) else (value,))]


def _pack_body(body: Body) -> bytes:
    form = _FORMATS[type(body)]
    fixed = len(body) - form.tail.fields
    fields = flat(body[:fixed]) if isinstance(body, Survey) else body[:fixed]  # its lane is a tuple
    return form.fixed.pack(*fields) + form.tail.pack(*body[fixed:])


def body_bytes(body: Body) -> int:
    """How long `body` is on the wire, even if that is too long for one message."""
    return len(_pack_body(body))


def _sealed(data: bytes) -> bytes:
    return data + _CHECK.pack(zlib.crc32(data))


def emit(message: Message) -> bytes:
    first = message.flood << 5 | _FORMATS[type(message.body)].kind
    data = _sealed(_HEADER.pack(first, message.node, message.epoch, message.stamp) + _pack_body(message.body))
    if len(data) > MAX_BYTES:
        raise ValueError(f"{message.body} does not fit {MAX_BYTES} bytes")
    return data


@lru_cache(maxsize=64)  # in a simulation, hundreds of nodes hear the same flood or beat
def parse(data: bytes) -> Message:
    """Raises `MalformedError` unless `data` is exactly one message."""
    if not OVERHEAD_BYTES <= len(data) <= MAX_BYTES:
        raise MalformedError(f"a message cannot be {len(data)} bytes long")
    if zlib.crc32(data[: -_CHECK.size]) != int.from_bytes(data[-_CHECK.size :]):
        raise MalformedError("the checksum is wrong")
    first, node, epoch, stamp = _HEADER.unpack_from(data)
    if (kind := _TYPES.get(first & 31)) is None:
        raise MalformedError(f"there is no message of kind {first & 31}")
    rest = data[_HEADER.size : -_CHECK.size]
    if kind is Relay and rest:  # most messages are, and this way is twice as fast
        return _new(
            Message, (node, epoch, stamp, _new(Relay, (rest[0], *_unpack_route(rest[1:]))), first >> 5)
        )
    form = _FORMATS[kind]
    _check_protocol(kind, node, rest)
    if len(rest) < form.fixed.size:
        raise MalformedError(f"a {kind.__name__} needs {form.fixed.size} bytes, not {len(rest)}")
    values: list[Any] = list(form.fixed.unpack_from(rest))
    if kind is Survey:
        values[2:5] = [SlotRange(*values[2:5])]
    return Message(node, epoch, stamp, kind(*values, *form.tail.unpack(rest[form.fixed.size :])), first >> 5)


def _check_protocol(kind: type, node: int, body: bytes) -> None:
    """A status begins with its protocol's version. A clock has none, but version 1's is shorter."""
    if kind is Status and body and body[0] != PROTOCOL:
        version = body[0]
    elif kind is Clock and len(body) == _RELEASED_CLOCK_BYTES:
        version = 1
    else:
        return
    raise OtherProtocolError(
        f"node {node:04x} speaks version {version} of tagloom's protocol, and this is version {PROTOCOL}; "
        "flash every node with images built from this release's firmware"
    )


def relayed(data: bytes, hops: int = 0, route: tuple[int, ...] = ()) -> bytes:
    """The message `data` inside a `Relay`."""
    _, node, epoch, stamp = _HEADER.unpack_from(data)
    return emit(Message(node, epoch, stamp, Relay(hops, route, data[:1] + data[_HEADER.size : -_CHECK.size])))


def passed_on(relay: bytes, hops: int, addresses_taken: int) -> bytes:
    """A `Relay`'s bytes with another count of `hops`, and so many addresses taken off its route."""
    count_at = _HEADER.size + 1
    rest = relay[count_at + 1 + 2 * addresses_taken : -_CHECK.size]
    return _sealed(
        _RELAY_KIND + relay[1 : _HEADER.size] + bytes((hops, relay[count_at] - addresses_taken)) + rest
    )


def unwrapped(message: Message, relay: Relay) -> bytes:
    """The message that `relay`, the body of `message`, carries. It is still to be parsed."""
    return _sealed(_HEADER.pack(relay.inner[0], message.node, message.epoch, message.stamp) + relay.inner[1:])


def body_type(data: bytes) -> type | None:
    """What kind of message `data`, or a relay's `inner`, claims to be, unchecked."""
    return _TYPES.get(data[0] & 31) if data else None


def to_line(data: bytes) -> str:
    """A message as at most 128 characters, without the newline. There is never a semicolon among them."""
    return LINE_PREFIX + base64.b64encode(data).decode()


def from_line(line: str) -> bytes | None:
    """The bytes at the end of `line`, still to be parsed; None for log text and for a damaged line."""
    found = _LINE.search(line[-4 * MAX_BYTES :])
    try:
        return base64.b64decode(found[1], validate=True) if found else None
    except ValueError:
        return None
