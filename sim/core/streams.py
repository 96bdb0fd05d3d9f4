"""Randomness, kept apart by layer, so that a change in one layer leaves the others' draws alone.

Two runs with one seed and different TSCH schedules have the same clocks and the same traffic, because nothing
else draws from those streams. A stream is not enough for fading, since the schedule decides how many signals
there are and in which order. A keyed draw is therefore a function of what it is about.
"""

from hashlib import blake2b
from random import Random
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ...control.cells import mix

Layer = Literal["backoff", "beacons", "clocks", "rpl", "schedule", "links", "traffic", "mobility", "motes"]
DRAWS_PER_KEY = 1024
"""Keys for `draw_at` are spaced so far apart, and the draws about one thing count up from its key."""


def stream(seed: int, layer: Layer, part: int = 0) -> Random:
    """The random stream of one layer, or of one `part` of it. `beacons` also picks the scanned channels."""
    return Random(f"{seed}/{layer}/{part}" if part else f"{seed}/{layer}")


def keyed_uniform(key: str) -> float:
    """A uniform draw strictly between 0 and 1, which is the same whenever `key` is."""
    return (int.from_bytes(blake2b(key.encode(), digest_size=4).digest()) + 0.5) / 2**32


def first_key(random: Random) -> int:
    """A key for `draw_at`, after which there is room for those of every node in every slot."""
    return random.getrandbits(61)


def draw_at(key: int) -> float:
    """As `keyed_uniform` for a key from 0 to 2**63 - 1, in a form that compiled code can call."""
    return mix((key & 0xFFFFFFFF) * 0x61C88647 + mix(key >> 32)) / 2**32


def key_of(key: int, first: int, second: int, third: int) -> int:
    """A key for `draw_at` that is a function of `key` and of three numbers, each taken to 32 bits."""
    return mix(mix(mix(key + first) + second) + third) >> 1 << 31


def next_key(draws: NDArray[np.int64]) -> int:
    """A stream for compiled code is an array of one key, from `first_key`, which counts up."""
    draws[0] += 1
    return draws[0] - 1
