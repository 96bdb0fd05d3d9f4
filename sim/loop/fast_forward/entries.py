"""A script's entries: one for each radio and slot, with what it cost. They are charged in arrears."""

import numpy as np

from ....common.kernels import Floats, Ints, compiled, helper
from ....control.record import RX, TX, Cause
from ...tsch.slots import Tsch
from ..window_outcomes import SlotOutcome, count

TIME_US, NODE, CAUSE, TX_US, RX_US, OUTCOME, PEER = range(7)
"""The columns of a table of entries. A listener's peer is the sender of the frame that it got. An entry that
only charges radio time has the outcome `SILENCE`."""
COLUMNS = 7
_OUTCOMES, _CAUSES = len(SlotOutcome), len(Cause)


class Entries:
    def __init__(self, table: Ints, origin_us: int = 0) -> None:
        """The table's times count from `origin_us`."""
        self.table, self._origin_us, self._charged_us = table, origin_us, 0

    def charge(self, tsch: Tsch, until_us: int) -> None:
        """Add the radio time and the frames of the entries before `until_us`, but none of them twice."""
        from_us, self._charged_us = self._charged_us, max(self._charged_us, until_us - self._origin_us)
        attempts, frames = _charge(self.table, from_us, self._charged_us, tsch.time.spent_us)
        for outcome, times in enumerate(attempts.tolist()):
            count(tsch, outcome, times)
        for cause, sent in enumerate(frames.tolist()):
            tsch.frames_by_cause[cause] += sent


@helper
def enter(
    entry: Ints, time_us: int, node: int, cause: int, tx_us: int, rx_us: int, outcome: int, peer: int
) -> None:
    entry[TIME_US], entry[NODE], entry[CAUSE] = time_us, node, cause
    entry[TX_US], entry[RX_US], entry[OUTCOME], entry[PEER] = tx_us, rx_us, outcome, peer


@compiled
def _charge(table: Ints, from_us: int, until_us: int, spent_us: Floats) -> tuple[Ints, Ints]:
    attempts, frames = np.zeros(_OUTCOMES, np.int64), np.zeros(_CAUSES, np.int64)
    for at in range(len(table)):
        if from_us <= table[at, TIME_US] < until_us:
            node, cause, outcome = table[at, NODE], table[at, CAUSE], table[at, OUTCOME]
            spent_us[node, cause, TX] += table[at, TX_US]
            spent_us[node, cause, RX] += table[at, RX_US]
            attempts[outcome] += 1
            frames[cause] += outcome >= SlotOutcome.BROADCAST.value
    return attempts, frames
