"""Radio time by node and cause, with no work for a slot in which nothing is sent.

Most radio time is spent listening in empty cells, in slots that the simulator never visits. So a node's total
has three parts:

- A rate: the share of the time for which its cells, or its scanning, would keep it listening if nothing were
  ever sent. `set_rate` integrates the old rate when the cells change.
- What frames change. The slot operation charges senders, receivers and those who overhear, and takes one
  empty cell's time off for each receive cell that a node spends otherwise.
- Whatever else concerns it, such as a tag read, which callers `charge` directly.

Each turn to send or to listen costs the radio's start-up (`radio/timing.py`), and on top of that:

    a frame sent    32 us x (bytes + 6); after a unicast, 1,000 us of listening, or 400 us without an ack
    a frame heard   half the guard time and the frame; for its receiver, 800 us to acknowledge
    an empty cell   the guard time, to within one cycle of the slotframes for each change of cells
    scanning        all the time
"""

from typing import NamedTuple

import numpy as np

from ...common.kernels import Floats, helper
from ...control.record import RX, TX, Cause
from ...radio.timing import ACK_WAIT_US, Startup
from ...wire.sizes import ACK_BYTES, BYTE_US, airtime_us

_CAUSES, _IDLE = len(Cause), Cause.IDLE.value


class Tariff(NamedTuple):
    """Radio times, each with the radio's start-up."""

    idle_us: int
    """Of an empty cell."""
    before_sending_us: int
    before_hearing_us: int
    answering_us: int
    answered_us: int
    """A sender's wait for an acknowledgement that comes."""
    unanswered_us: int


class RadioMeter:
    """Idle listening is a rate, integrated when it changes. Slots spent otherwise are then taken off it."""

    def __init__(self, nodes: int, startup: Startup, guard_us: int) -> None:
        # On average a frame begins halfway through the wait for it, and so does an acknowledgement.
        self.tariff = Tariff(
            idle_us=startup.rx_us + guard_us,
            before_sending_us=startup.tx_us,
            before_hearing_us=startup.rx_us + guard_us // 2,
            answering_us=startup.tx_us + airtime_us(ACK_BYTES),
            answered_us=startup.rx_us + ACK_WAIT_US // 2 + airtime_us(ACK_BYTES),
            unanswered_us=startup.rx_us + ACK_WAIT_US,
        )
        self.spent_us = np.zeros((nodes, len(Cause), 2))
        """By node, `Cause`, and `TX` or `RX`, for those who charge in bulk. `totals_us` has the whole."""
        self._flat_us = self.spent_us.reshape(-1).data.cast("B").cast("d")
        """The same memory. One item of it is reached several times faster than one of an array."""
        self._causes, self._shares = np.full(nodes, Cause.IDLE), np.zeros(nodes)
        self._since_us = np.zeros(nodes)

    def set_rate(self, node: int, cause: Cause, share: float, now_us: int) -> None:
        """From now on `node` listens for this share of the time, whatever it sends and receives."""
        self.spent_us[node, self._causes[node], RX] += self._shares[node] * (now_us - self._since_us[node])
        self._causes[node], self._shares[node], self._since_us[node] = cause, share, now_us

    def charge(self, node: int, cause: Cause, tx_us: float, rx_us: float) -> None:
        place = 2 * (node * _CAUSES + cause)
        self._flat_us[place + TX] += tx_us
        self._flat_us[place + RX] += rx_us

    def totals_us(self, now_us: int) -> Floats:
        """Radio time so far, indexed by node, `Cause`, and `TX` or `RX`."""
        totals = self.spent_us.copy()
        totals[np.arange(len(totals)), self._causes, RX] += self._shares * (now_us - self._since_us)
        # The rate is a mean over slotframes, so in a very short stay it can fall below the slots taken off.
        totals[:, Cause.IDLE, RX] = np.maximum(totals[:, Cause.IDLE, RX], 0)
        return totals


@helper
def skip_cell(tariff: Tariff, spent_us: Floats, node: int) -> None:
    """The node does not wait in vain in one of its receive cells, as its rate has it."""
    spent_us[node, _IDLE, RX] -= tariff.idle_us


@helper
def charge_sender(
    tariff: Tariff, spent_us: Floats, node: int, cause: int, air_bytes: int, wait_us: int
) -> None:
    spent_us[node, cause, TX] += tariff.before_sending_us + BYTE_US * air_bytes
    spent_us[node, cause, RX] += wait_us


@helper
def charge_hearer(tariff: Tariff, spent_us: Floats, node: int, cause: int, air_bytes: int) -> None:
    """The node stays on to the end of a frame."""
    skip_cell(tariff, spent_us, node)
    spent_us[node, cause, RX] += tariff.before_hearing_us + BYTE_US * air_bytes


@helper
def charge_answer(tariff: Tariff, spent_us: Floats, node: int, cause: int) -> None:
    spent_us[node, cause, TX] += tariff.answering_us
