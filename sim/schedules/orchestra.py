"""Orchestra (Duquennoy et al., SenSys 2015), with the rules, hashes and priorities of Contiki-NG 5.0.

With receiver- or link-based cells in storing mode, a change of parent drops the packets that wait, as it does
there. Two things differ:

- In storing mode, a frame to a node that is neither parent nor child goes in the common cell. Contiki-NG
  binds it to a cell that does not exist.
- RPL's mode chooses the storing or the non-storing rule. Contiki-NG's default is the non-storing rule in
  both.
"""

from functools import cache, lru_cache
from typing import Literal

from ...common.errors import SettingError
from ..core.nodesets import NodeSet, members, node_set
from ..core.packet import BEACON, BROADCAST
from .base import Schedule
from .cells import Cell, Lane
from .view import MeshView

_FIRST_UNICAST_OFFSET = 2  # in Contiki-NG 5.0, after the common cell's and the beacons'
_LANES_PER_NODE = 32  # chosen: so many are remembered, which affects only speed


class Orchestra(Schedule):
    """Three slotframes, in order of priority: beacons, unicasts, and a common cell for everything else.

    Args:
        mesh: As for any schedule.
        firmware: `survey` is the firmware of Elsts et al.'s survey, which derives from Contiki-NG 4. There
            a node listens in the common cell in preference to a unicast cell, unicasts spread over all
            channels, and the non-storing rule counts a backoff down in every slot.
    """

    def __init__(self, mesh: MeshView, firmware: Literal["5.0", "survey"] = "5.0") -> None:
        super().__init__(mesh)
        rules = self._rules = self.settings.orchestra
        self._storing = mesh.rpl_settings.mode != "non-storing"
        if rules.unicast != "receiver" and not self._storing:
            raise SettingError(
                "tsch.orchestra.unicast",
                f"{rules.unicast}-based cells need a node to know its children; use rpl.profile: classic "
                "with rpl.mode: storing",
            )
        self._by_receiver = rules.unicast == "receiver"
        self.drops_for_old_parent = self._storing and rules.unicast != "sender"
        self._is_survey = firmware == "survey"
        self._common_offset, self._beacon_offset = (3, 0) if self._is_survey else (0, 1)
        self._add_slotframes()
        self._hashes = [number % 256 for number in self.numbers]
        self._confirmed: set[int] = set()
        self._unicast_lane = lru_cache(_LANES_PER_NODE * len(self.numbers))(self._make_lane)
        self._beacon_lane = cache(self._make_beacon_lane)
        self._slots_towards = lru_cache(_LANES_PER_NODE * len(self.numbers))(self._find_slots_towards)
        self._children: list[set[int]] = [set() for _ in self.numbers]
        # Beacon cells can fall on any slot, so they cannot be kept: they yield to tag reads.
        self.kept = ((rules.common_slots, frozenset({0})),)

    def _add_slotframes(self) -> None:
        rules = self._rules
        self._beacons = self.slotframe(rules.beacon_slots)
        if self._is_survey:
            self._common = self.slotframe(rules.common_slots, send_priority=3)
        self._unicast = self.slotframe(rules.unicast_slots, send_priority=1)
        if not self._is_survey:
            self._common = self.slotframe(rules.common_slots, send_priority=3)
        if rules.root_rule:
            self._root_listens = self.slotframe(1)
            self._to_root = self.slotframe(rules.root_slots, send_priority=2)

    def joined(self, node: int) -> None:
        self._common.listen(node, 0, self._common_offset)
        if self._by_receiver:
            self._unicast.listen(node, *self._cells(node, node)[0])
        if self._rules.root_rule and node in self.mesh.roots:
            self._root_listens.listen(node, 0, self._offset(node))

    def left(self, node: int) -> None:
        self._confirmed.discard(node)
        self._children[node].clear()

    def lane(self, node: int, neighbour: int) -> Lane:
        if neighbour == BEACON:
            return self._beacon_lane(node)
        if self._rules.root_rule and neighbour in self.mesh.roots:
            return self._to_root.lane([(self._hashes[node], self._offset(neighbour))])
        if neighbour == BROADCAST:
            return self._common.lane([(0, self._common_offset)])
        return self._unicast_lane(
            node, neighbour, self._listens_for(neighbour, node), self._sending_slots(node)
        )

    def _make_beacon_lane(self, node: int) -> Lane:
        return self._beacons.lane([(self._hashes[node], self._beacon_offset)], shared=False)

    def _make_lane(self, node: int, neighbour: int, has_cell: bool, sending_slots: tuple[int, ...]) -> Lane:
        # In Contiki-NG these cells are for no neighbour in particular, so each one counts down every backoff.
        countdown = [(self._common.length, 0), *((self._rules.unicast_slots, slot) for slot in sending_slots)]
        if has_cell:
            return self._unicast.lane(self._cells(node, neighbour), countdown=countdown)
        return self._common.lane([(0, self._common_offset)], countdown=countdown)

    def capacity(self, neighbours: int, upward: bool) -> float:
        """A node that is not yet known as a child uses the common cell, which is too rare to count."""
        rules = self._rules
        length = rules.root_slots if rules.root_rule and upward else rules.unicast_slots
        has_one_cell = (
            rules.unicast == "receiver" and not rules.root_rule if upward else rules.unicast == "sender"
        )
        return min(1 if has_one_cell else neighbours, length) / length

    def time_source_changed(self, node: int, old: int | None, new: int) -> None:
        self._beacons.clear(node)
        self._beacons.listen(node, self._hashes[new], self._beacon_offset)

    def parent_changed(self, node: int, old: int | None, new: int | None) -> None:
        self._confirmed.discard(node)
        self._listen_to_family(node)

    def parent_confirmed(self, node: int) -> None:
        self._confirmed.add(node)

    def child_added(self, node: int, child: int) -> None:
        self._children[node].add(child)
        self._listen_to_family(node)

    def child_removed(self, node: int, child: int) -> None:
        self._children[node].discard(child)
        self._listen_to_family(node)

    def _listens_for(self, neighbour: int, node: int) -> bool:
        """Whether `node` has reason to think that `neighbour` listens in their unicast cell."""
        if neighbour == self.mesh.parent(node):
            return self._by_receiver or node in self._confirmed
        return not self._storing or neighbour in self._children[node]

    def _listen_to_family(self, node: int) -> None:
        if not self._by_receiver:
            self._unicast.clear(node)
            for sender in self._family(node):
                for cell in self._cells(sender, node):
                    self._unicast.listen(node, *cell)

    def _sending_slots(self, node: int) -> tuple[int, ...]:
        """The non-storing rule has a cell to every neighbour, and the others to parent and children."""
        if self._storing:
            return self._slots_towards(node, node_set(self._family(node)))
        if self._is_survey:
            return tuple(range(self._rules.unicast_slots))
        return self._slots_towards(node, self.mesh.medium.links_on(self.hopping[0]).audible[node])

    def _find_slots_towards(self, node: int, peers: NodeSet) -> tuple[int, ...]:
        slots = {self._cells(node, peer)[0][0] % self._rules.unicast_slots for peer in members(peers)}
        return tuple(sorted(slots))

    def _family(self, node: int) -> list[int]:
        parent = self.mesh.parent(node)
        return [*(() if parent is None else (parent,)), *self._children[node]]

    def _cells(self, sender: int, receiver: int) -> list[Cell]:
        """The cells of one direction of a link, in the unicast slotframe."""
        hashes, rule = self._hashes, self._rules.unicast
        if rule == "link":
            slot = hashes[sender] + 264 * hashes[receiver]
        else:
            slot = hashes[receiver if rule == "receiver" else sender]
        return [(slot, self._offset(receiver))]

    def _offset(self, receiver: int) -> int:
        if self._is_survey:
            return self._hashes[receiver]
        spare = len(self.hopping) - _FIRST_UNICAST_OFFSET
        return _FIRST_UNICAST_OFFSET + self._hashes[receiver] % spare if spare > 0 else 1
