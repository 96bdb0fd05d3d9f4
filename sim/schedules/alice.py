"""ALICE (Kim, Kim and Kim, IPSN 2019): a cell for each direction of each link, hashed anew in each slotframe.

Two links that collide in one slotframe therefore part in the next. The authors' firmware hashes the number of
the slotframe, and repeats after about 65,536 slots. Here the pattern repeats after `_TURNS` slotframes, so
that it can be kept as one long slotframe and costs nothing as time passes.

The hash is another than theirs too. `channel_offsets=receiver` gives each cell its receiver's channel offset
in place of a hashed one.
"""

from typing import Literal

from ...common.errors import SettingError
from .cells import Cell
from .orchestra import Orchestra
from .view import MeshView

# Chosen: a prime, so that it shares no factor with other slotframes, and long beside a frame's retries.
_TURNS = 61


def _mix(value: int) -> int:
    """Thomas Wang's 32-bit integer hash."""
    value = (value ^ 61 ^ value >> 16) * 9 & 0xFFFFFFFF
    value = (value ^ value >> 4) * 0x27D4EB2D & 0xFFFFFFFF
    return value ^ value >> 15


class Alice(Orchestra):
    """Orchestra's beacon and common slotframes, which both outrank the time-varying unicast one.

    Args:
        mesh: As for any schedule.
        channel_offsets: Whether a cell's channel offset is hashed with its slot, or is its receiver's own.
    """

    def __init__(self, mesh: MeshView, channel_offsets: Literal["link", "receiver"] = "link") -> None:
        rules = mesh.tsch_settings.orchestra
        if mesh.rpl_settings.mode != "storing":
            raise SettingError(
                "tsch.schedule",
                "ALICE needs a node to know its children; use rpl.profile: classic with rpl.mode: storing",
            )
        if rules.unicast == "sender" or rules.root_rule:
            raise SettingError(
                "tsch.orchestra", "ALICE has no sender-based cells and no root rule; remove them"
            )
        if rules.unicast_slots > (most := 65_535 // _TURNS):
            raise SettingError("tsch.orchestra.unicast_slots", f"ALICE takes {most:,} at most; lower it")
        super().__init__(mesh)
        self._common_offset, self._beacon_offset = 1, 0
        self._by_receiver = False
        self._by_link = channel_offsets == "link"
        self._known_cells: dict[tuple[int, int], list[Cell]] = {}

    def capacity(self, neighbours: int, upward: bool) -> float:
        return min(1.0, neighbours / self._rules.unicast_slots)

    def _add_slotframes(self) -> None:
        self._beacons = self.slotframe(self._rules.beacon_slots)
        self._common = self.slotframe(self._rules.common_slots)
        self._unicast = self.slotframe(self._rules.unicast_slots * _TURNS)

    def _cells(self, sender: int, receiver: int) -> list[Cell]:
        if (sender, receiver) not in self._known_cells:
            link = _mix(self.numbers[sender] % 2**16 << 16 | self.numbers[receiver] % 2**16)
            period, offsets, cells = self._rules.unicast_slots, max(1, len(self.hopping) - 1), []
            for turn in range(_TURNS):
                rest, slot = divmod(_mix(link ^ turn), period)
                # As in the authors' firmware, a link's offset is never 0, and a receiver's can be any.
                offset = 1 + rest % offsets if self._by_link else self._hashes[receiver]
                cells.append((turn * period + slot, offset))
            self._known_cells[sender, receiver] = cells
        return self._known_cells[sender, receiver]
