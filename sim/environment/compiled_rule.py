"""The reception rule for compiled loops, over signals as rows like `ChannelLinks.rows`.

The signals at one listener are a *chain* of rows: from its `head`, `tails` has each row's successor. Draws
are `draw_at` of a key that counts up. `follow` takes them in the same order as `Medium.lock_on` does, so with
the same key the two give the same answer, which a test holds.
"""

from typing import NamedTuple, Self

import numpy as np

from ...common.kernels import Floats, Ints, compiled, helper
from ...control.cells import mix
from ...radio.reception import BYTE_LOSSES, Receiver, byte_loss, chance_alone, chance_beside
from ..core.streams import draw_at
from .channel_links import FRAILTY, PDR, POWER_MW

NO_ROW = -1

for _shared in (mix, draw_at, byte_loss, chance_alone, chance_beside):
    helper(_shared)


@compiled
def compiled_draw_at(key: int) -> float:
    """`draw_at`, compiled, for callers in Python."""
    return draw_at(key)


class CompiledRule(NamedTuple):
    """What the rule needs to know of the radios."""

    receiver: tuple[float, float, Floats]
    strays: Floats
    """Equally likely factors for the power of one frame among several, or none."""

    @classmethod
    def of(cls, receiver: Receiver, strays: list[float]) -> Self:
        return cls((receiver.noise_mw, receiver.interference_weight, np.array(BYTE_LOSSES)), np.array(strays))


@helper
def follow(
    rule: CompiledRule, table: Floats, tails: Ints, head: int, key: int
) -> tuple[int, float, float, int]:
    """The row that the listener of a chain locks on to, its power, the others' sum, and the next key.

    To agree with `Medium.lock_on`, the chain must run from the highest sender to the lowest.
    """
    strays = len(rule.strays) if tails[head] != NO_ROW else 0
    best, best_mw, total_mw, row = NO_ROW, 0.0, 0.0, head
    while row != NO_ROW:
        power_mw = table[row, POWER_MW]
        if strays:
            power_mw *= rule.strays[int(draw_at(key) * strays)]
            key += 1
        total_mw += power_mw
        wins = power_mw > best_mw
        if power_mw == best_mw:
            wins = draw_at(key) < 0.5
            key += 1
        if wins:
            best, best_mw = row, power_mw
        row = tails[row]
    return best, best_mw, total_mw - best_mw, key


@helper
def chance_of(rule: CompiledRule, link: Floats, power_mw: float, others_mw: float, air_bytes: int) -> float:
    """That the frame which a listener follows is decoded. `link` is its row."""
    chance = chance_alone(link[PDR], link[FRAILTY], air_bytes) if link[FRAILTY] else link[PDR]
    return chance * chance_beside(rule.receiver, power_mw, others_mw, air_bytes)  # type: ignore[arg-type]


@helper
def arrives(
    rule: CompiledRule, link: Floats, power_mw: float, others_mw: float, air_bytes: int, key: int
) -> bool:
    return draw_at(key) < chance_of(rule, link, power_mw, others_mw, air_bytes)
