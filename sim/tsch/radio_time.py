"""Radio time by node and cause, with no work for a slot in which nothing is sent.

Most radio time is spent listening in empty cells, in slots that the simulator never visits. So a node's total
has three parts:

- A rate: the share of the time for which its cells, or its scanning, would keep it listening if nothing were
  ever sent. `set_rate` integrates the old rate when the cells change.
- What frames change. The MAC only notes each one in `frames`, and in `skipped` the nodes that did not listen
  in a receive cell. `flush` prices thousands of notes at once with NumPy: it charges senders, receivers and
  those who overheard, and takes one empty cell's time off for each slot that a node spent otherwise.
- Whatever else concerns it, such as a tag read, which callers `charge` directly.

Each turn to send or to listen costs the radio's start-up (`radio/timing.py`), and on top of that:

    a frame sent    32 us x (bytes + 6); after a unicast, 1,000 us of listening, or 400 us without an ack
    a frame heard   half the guard time and the frame; for its receiver, 800 us to acknowledge
    an empty cell   the guard time, to within one cycle of the slotframes for each change of cells
    scanning        all the time
"""

import numpy as np
from numpy.typing import NDArray

from ...control.record import RX, TX, Cause
from ...radio.timing import ACK_WAIT_US, Startup
from ...wire.sizes import ACK_BYTES, BYTE_US, airtime_us
from ..core.nodesets import NodeSet, all_members

UNANSWERABLE, UNANSWERED, ANSWERED = range(3)
"""What a frame's sender waited for: nothing, after a broadcast; an acknowledgement in vain; one that came."""
NOTE_ITEMS = 6
_CAUSES = len(Cause)

# Chosen: a batch of sets unpacks within a megabyte. It affects only speed and memory.
_BATCH_BITS = 2**23


class RadioMeter:
    """Idle listening is a rate, integrated when it changes. Slots spent otherwise are then taken off it."""

    def __init__(self, nodes: int, startup: Startup, guard_us: int) -> None:
        self.idle_us = startup.rx_us + guard_us
        """The radio time of an empty cell."""
        self.spent_us = np.zeros((nodes, len(Cause), 2))
        """By node, `Cause`, and `TX` or `RX`, for those who charge in bulk. `totals_us` has the whole."""
        self._flat_us = self.spent_us.reshape(-1).data.cast("B").cast("d")
        """The same memory. One item of it is reached several times faster than one of an array."""
        self.frames: list[int] = []
        """`NOTE_ITEMS` for each frame: the set of listeners that stayed on for it, its sender, its cause, its
        bytes on the air, the receiver that acknowledged it or a negative number, and what the sender waited
        for. Whoever appends here or to `skipped` calls `flush` once there are `batch` items."""
        self.skipped: list[NodeSet] = []
        """Sets of nodes that had a receive cell in some slot, but sent or were reserved."""
        self.batch = NOTE_ITEMS * min(4096, _BATCH_BITS // nodes)
        self._nodes = nodes
        self._startup = startup
        # On average a frame begins halfway through the wait for it, and so does an acknowledgement.
        self._before_frame_us = startup.rx_us + guard_us // 2
        answer_us = startup.rx_us + ACK_WAIT_US // 2 + airtime_us(ACK_BYTES)
        self._waits_us = np.array([0, startup.rx_us + ACK_WAIT_US, answer_us], float)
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

    def withdraw_hearer(self, node: NodeSet) -> bool:
        """The node has captured another frame than the last that it was noted to hear. False if too late."""
        for place in range(len(self.frames) - NOTE_ITEMS, -1, -NOTE_ITEMS):
            if self.frames[place] & node:
                self.frames[place] ^= node
                return True
        return False

    def flush(self) -> None:
        if self.skipped:
            self._add(all_members(self.skipped, self._nodes)[1], Cause.IDLE, RX, -self.idle_us)
            self.skipped.clear()
        if self.frames:
            self._price(self.frames)
            self.frames.clear()

    def totals_us(self, now_us: int) -> NDArray[np.float64]:
        """Radio time so far, indexed by node, `Cause`, and `TX` or `RX`."""
        self.flush()
        totals = self.spent_us.copy()
        totals[np.arange(self._nodes), self._causes, RX] += self._shares * (now_us - self._since_us)
        # The rate is a mean over slotframes, so in a very short stay it can fall below the slots taken off.
        totals[:, Cause.IDLE, RX] = np.maximum(totals[:, Cause.IDLE, RX], 0)
        return totals

    def _price(self, notes: list[int]) -> None:
        senders, causes, air_bytes, receivers, waits = (
            np.fromiter(notes[item::NOTE_ITEMS], np.intp, len(notes) // NOTE_ITEMS)
            for item in range(1, NOTE_ITEMS)
        )
        air_us = BYTE_US * air_bytes.astype(float)
        heard_us = self._before_frame_us + air_us
        self._add(senders, causes, TX, self._startup.tx_us + air_us)
        self._add(senders, causes, RX, self._waits_us[waits])

        # A unicast counts as idle listening for all who hear it. Its receiver's part is then moved.
        frames, hearers = all_members(notes[::NOTE_ITEMS], self._nodes)
        heard_as = np.where(waits == UNANSWERABLE, causes, Cause.IDLE)
        self._add(hearers, heard_as[frames], RX, heard_us[frames])
        self.spent_us[:, Cause.IDLE, RX] -= self.idle_us * np.bincount(hearers, minlength=self._nodes)
        arrived = receivers >= 0
        receivers, causes, heard_us = receivers[arrived], causes[arrived], heard_us[arrived]
        self._add(receivers, Cause.IDLE, RX, -heard_us)
        self._add(receivers, causes, RX, heard_us)
        self._add(receivers, causes, TX, self._startup.tx_us + airtime_us(ACK_BYTES))

    def _add(self, nodes: NDArray, causes: NDArray | int, direction: int, times_us: NDArray | float) -> None:
        places = (nodes * _CAUSES + causes) * 2 + direction
        np.add.at(self.spent_us.reshape(-1), places, np.asarray(times_us, float))
