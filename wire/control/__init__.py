"""The control protocol: its messages, their bytes, and the tables that they carry.

This is version 2. A message is at most 92 bytes, which fits one secured frame to a neighbour, and at most 66
along RPL's routes. Integers are big-endian. Times are absolute slot numbers, and durations are in slots.
Below, each field is followed by its bytes; `messages.py` and `table.py` say what the fields mean.

    kind and flood 1   low five bits: the kind; high three: 0, or n for a flood whose first Trickle
                       interval is 16 x 2^n slots
    address 2          a command's target (0xFFFF for all), or else the sender
    epoch 2            0 is none
    stamp 4            the sender's slot number, rising with each command to a node
    body
    CRC-32 4           zlib's, of all before

The bodies, by kind:

     1 Query      want 1 (1: status, 2: radio time, 4: metered time), pages 2 (a bit each). Sent to all,
                  it is a roll call
     2 SetPower   dBm 1, signed
     3 Survey     number 2, end 4, RANGE 4, channel 1, turns 2, the node's turn 2, quiet until 4
     4 Stage      version 2, offset 2, the bytes of a table from there
     5 Commit     version 2, offset 2, start 4, end of lease 4, the table's last bytes
     6 Renew      end of lease 4, a BITMAP of the nodes withheld
     7 Ack        period 2, first tag 2, a BITMAP of stored tags from there. With no bitmap: the whole
                  period and, in place of the first tag, how many periods before it
     8 Beat       end of lease 4, awake until 4, flags 1 (1: metering, 2: the sender is lost), last period
                  acknowledged 2, length of the next field 1, a BITMAP of the nodes withheld, a BITMAP of the
                  tags still missing
     9 Lead       as Stage
    16 Status     protocol 1, flags 1 (1: root, 2: parent silent, 4: child silent), stamp last obeyed 4,
                  slot of boot 4, way up 2, table's epoch 2, version 2, digest 4, end of lease 4, pending
                  digest 4, staged version 2, bytes staged 2, room for cells 1, links 1, readings 1 and
                  windows 1, survey 2, dBm 1, sleep mode 1, readings dropped 2
    17 Report     survey 2, page 1, pages 1, table full 1, spread 1, first lap 4, laps 2, up to 16 x
                  (address 2, half-decibels below 0 dBm 1 or 255 for none, probes heard 1)
    18 Readings   hops 1, hold 2, up to 8 x (tag 2, period 2, VALUE 2)
    19 RadioTime  slot of boot, or slots metered, 4, direction 1 (0: sending, 1: listening; 2 more if
                  metered), 8 x microseconds 6 (carrier, reading, forwarding, control, network, traffic,
                  idle, scanning)
    20 Probe      survey 2
    21 Clock      slot in us 4, frame 2, first clear slot 1, clear slots 2, TSCH schedule 1 (0: minimal,
                  1: Orchestra, 2: planned, 3: other), guard time in us 2, the hopping sequence
    22 Batch      more 1 (0 ends the window), period 2, up to 19 x (tag 2, VALUE 2)
    31 Relay      hops 1, length of the route 1, its addresses 2 each, another message's kind and body

    RANGE         frame 2, first slot 1, slots in a frame 1
    BITMAP        up to 49 bytes, or 32 in a beat; bit i is bit i mod 8 of byte i div 8
    VALUE         signed; -32768 for a failed read

A table is these parts, in this order. One that asks nothing of its node has no bytes.

    plan          start of period 0 4, period 4, RANGE of the reads 4, attempts 1, channel 1, virtual 1,
                  weakest carrier in dBm 1, pause 1, spread 2, hold 2, resend 2, channels from the carrier
                  up to the reply 1
    timetable     cycles in a period 2 (0: no timetable), beats in a cycle 1, planned slots between them 2,
                  parent 2, frames between unicast cells: its own 1, its parent's 1 and its children's 1,
                  seconds between beacons 1, windows 1
    each window   first planned slot of the cycle 2, length 2, kind x 16 + channel offset 1
    each cell     position 2, tag 2 (0xFFFF: emit). Positions rise

A node answers each command to its own address with a `Status`, except that a `Query` gets what it asks for
and a `Lead` or an `Ack` nothing. Answers take the path of the last command: the mesh, or the node's own port,
whose lines take messages of up to 90 bytes inward. SLIP takes packets of up to 256 bytes inward.

A planned network uses `Beat`, `Lead`, `Batch` and `Relay`. Along RPL's routes, `Ack` and `Readings` are used
instead. A flood is passed on once in each of two Trickle intervals, unless two copies were heard in that
interval.

A root sends a `Clock` twice a second, and its host echoes each. On a noisy line, the echo's flood bits say
how many copies the root should write of every later message. The root drops a message from the host that is
the same as one of the last four.
"""

from .codec import (
    LINE_PREFIX,
    OVERHEAD_BYTES,
    RELAY_BYTES,
    MalformedError,
    OtherProtocolError,
    body_bytes,
    body_type,
    emit,
    from_line,
    parse,
    passed_on,
    relayed,
    to_line,
    unwrapped,
)
from .messages import (
    BATCH_READINGS,
    BEAT_BITMAP_BYTES,
    BITMAP_BYTES,
    COMMANDS,
    EMPTYING,
    EVERYONE,
    FAILED,
    FRAME_READINGS,
    LAST_ASN,
    MAX_BYTES,
    MAX_ROUTED_BYTES,
    METERED,
    NOT_ON_CARRIER_CHANNEL,
    PLANNED_PAGE_LINKS,
    PROTOCOL,
    ROUTED_PAGE_LINKS,
    UDP_PORT,
    WANT_METERED_TIME,
    WANT_RADIO_TIME,
    WANT_STATUS,
    Ack,
    Batch,
    Beat,
    BeatFlag,
    Body,
    Clock,
    Command,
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
    StatusFlag,
    Survey,
    TagValue,
    TschSchedule,
    bitmap,
    folded_bitmap,
    has_bit,
    has_folded_bit,
    is_newer,
)
from .table import (
    CARRIER,
    Cell,
    Plan,
    TableContent,
    Timetable,
    Window,
    WindowKind,
    digest,
    pack_table,
    parse_table,
    table_bytes,
)

__all__ = [
    "BATCH_READINGS",
    "BEAT_BITMAP_BYTES",
    "BITMAP_BYTES",
    "CARRIER",
    "COMMANDS",
    "EMPTYING",
    "EVERYONE",
    "FAILED",
    "FRAME_READINGS",
    "LAST_ASN",
    "LINE_PREFIX",
    "MAX_BYTES",
    "MAX_ROUTED_BYTES",
    "METERED",
    "NOT_ON_CARRIER_CHANNEL",
    "OVERHEAD_BYTES",
    "PLANNED_PAGE_LINKS",
    "PROTOCOL",
    "RELAY_BYTES",
    "ROUTED_PAGE_LINKS",
    "UDP_PORT",
    "WANT_METERED_TIME",
    "WANT_RADIO_TIME",
    "WANT_STATUS",
    "Ack",
    "Batch",
    "Beat",
    "BeatFlag",
    "Body",
    "Cell",
    "Clock",
    "Command",
    "Commit",
    "Heard",
    "Lead",
    "MalformedError",
    "Message",
    "OtherProtocolError",
    "Plan",
    "Probe",
    "Query",
    "RadioTime",
    "Reading",
    "Readings",
    "Relay",
    "Renew",
    "Report",
    "SetPower",
    "SlotRange",
    "Stage",
    "Status",
    "StatusFlag",
    "Survey",
    "TableContent",
    "TagValue",
    "Timetable",
    "TschSchedule",
    "Window",
    "WindowKind",
    "bitmap",
    "body_bytes",
    "body_type",
    "digest",
    "emit",
    "folded_bitmap",
    "from_line",
    "has_bit",
    "has_folded_bit",
    "is_newer",
    "pack_table",
    "parse",
    "parse_table",
    "passed_on",
    "relayed",
    "table_bytes",
    "to_line",
    "unwrapped",
]
