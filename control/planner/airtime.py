"""What the planner expects each activity to cost in radio time, and how many slots a window needs.

Sending and listening are counted alike, since a radio draws much the same for both.
"""

import math
from functools import lru_cache

from ...wire.control import BATCH_READINGS
from .. import tag_mac

EMITTING_US = tag_mac.SENSE_US + 2 * tag_mac.HALF_CARRIER_US
READ_US = tag_mac.TONE_US + tag_mac.INTERROGATION_US + tag_mac.REPLY_US
# Derived from the frames' lengths at 32 us a byte, and TSCH's default guard and acknowledgement times.
SEND_US, RECEIVE_US = 2700, 3600
"""A frame without readings, with its acknowledgement."""
READING_US = 4 * 32
IDLE_US = 2200
BEAT_US = 1800
RESTING_US_PER_S = 300
"""Knock cells, beacons and hearing the beat."""

SHORTEST_CYCLE_S = 60
"""A longer period has several cycles, so that stragglers and alarms need not wait for the next reads."""
LONGEST_RUN = 48
"""The most attempts that are planned for one frame. A link that needs more is as good as gone."""


def cycles_in(period_s: float) -> int:
    """Where the period has room for them."""
    return max(int(period_s // SHORTEST_CYCLE_S), 1)


def beat_copies(delivery: float, risk: float) -> int:
    """How often a frame is sent so that a listener misses all of them with a chance of at most `risk`."""
    return min(max(math.ceil(math.log(risk) / math.log(1 - delivery)), 1), LONGEST_RUN)


def window_slots(readings: int, delivery: float, ack_delivery: float, risk: float) -> int:
    """The slots in which the frames for `readings` get over a link, but for a chance of `risk`."""
    frames = max(-(-readings // BATCH_READINGS), 1)
    return _attempts(frames, round(delivery, 2), round(ack_delivery, 2), risk)


@lru_cache(maxsize=4096)
def _attempts(frames: int, delivery: float, ack_delivery: float, risk: float) -> int:
    """Each frame must be acknowledged before the next is sent. The last one only has to arrive."""
    steps = [delivery * ack_delivery] * (frames - 1) + [delivery]
    at_frame, attempts = [1.0] + [0.0] * (frames - 1), 0  # the chance of still being at each frame
    while sum(at_frame) > risk and attempts < LONGEST_RUN * frames:
        passed = [chance * step for chance, step in zip(at_frame, steps, strict=True)]
        at_frame = [
            c - out + into for c, out, into in zip(at_frame, passed, [0.0, *passed[:-1]], strict=True)
        ]
        attempts += 1
    return max(attempts, frames)
