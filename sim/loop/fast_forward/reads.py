"""One period's tag cells, recorded as they were played, to be repeated in later periods.

Without fading, interference or tags that run out of charge, a read has no element of chance but the clocks.
So a period whose clocks agree is the same as the recorded one, but for the values that are read.
"""

from collections.abc import Container

import numpy as np

from ....control import tag_mac as mac
from ...core.addresses import NodeIndex
from ...environment.tag_physics import sensor_value
from ...tsch.timekeeping import ahead_us
from ..clocks import Clocks
from ..tag_cells import PlayedCell, cell_end_us
from ..window_outcomes import SlotOutcome
from .entries import COLUMNS, Entries


class Reads:
    """`first_asn` is the first planned slot of the recorded period, and later of the one in question."""

    def __init__(
        self,
        cells: list[PlayedCell],
        first_asn: int,
        slot_us: int,
        roots: Container[NodeIndex],
        virtual: bool,
    ) -> None:
        self.cells = [(cell.asn - first_asn, cell) for cell in cells if cell.charges]
        """Each with its slot, counted from the period's first planned one."""
        self._slot_us = slot_us
        reads = [read for cell in cells for read in cell.reads]
        self._strengths_dbm = {tag: value or 0 for _, tag, value in reads} if virtual else None
        carried = [(host, tag) for host, tag, _ in reads if host not in roots]
        self.carried = np.array(carried, np.int64).reshape(-1, 2)
        """The hosts and tags whose readings climb the tree, in the order of reading."""
        entries = [
            (cell_end_us(slot, slot_us), *charge, SlotOutcome.SILENCE, -1)
            for slot, cell in self.cells
            for charge in cell.charges
        ]
        self._entries = np.array(entries, np.int64).reshape(-1, COLUMNS)
        pairs = [(slot * slot_us, *pair) for slot, cell in self.cells for pair in cell.pairs]
        self._times_us, self._hosts, self._carriers = np.array(pairs, np.int64).reshape(-1, 3).T

    def are_in_time(self, clocks: Clocks, first_asn: int) -> bool:
        """Whether every carrier will sense its hosts' requests. No clock is set before the last read."""
        earliest_us, latest_us = mac.HOST_AHEAD_US
        times_us = first_asn * self._slot_us + self._times_us
        leads_us = ahead_us(clocks.offsets_us, clocks.drifts, self._hosts, self._carriers, times_us)
        return bool(((earliest_us <= leads_us) & (leads_us <= latest_us)).all())

    def entries(self, first_asn: int) -> Entries:
        return Entries(self._entries, first_asn * self._slot_us)

    def value(self, tag: int, period: int) -> int:
        return sensor_value(tag, period) if self._strengths_dbm is None else self._strengths_dbm[tag]
