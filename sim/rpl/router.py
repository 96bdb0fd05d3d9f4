"""RPL's upward routes (RFC 6550), after Contiki-NG: DIOs, the choice of a parent, probing and repair.

A router other than a root is in one of four states:

    soliciting    no parent; sends DIS                   a usable DIO: joined
    joined        a parent; no multicast DIOs yet        its DAO has got through (`reachable`): advertising
    advertising   Trickle sends its DIOs                 no candidate is left, or `repair`: detached
    detached      has infinite rank; sends DIS           a usable DIO: joined

After 300 s without a parent the router forgets its neighbours. RPL Classic skips the second state, and enters
the last only if no neighbour at all is within its limit on rank. `profiles.py` has the other differences.

RPL Lite does little against loops. A node whose parent's link passes the limit on ETX takes its own child,
and packets circle for 64 hops while each error of rank draws a unicast DIO and the ranks count up. At the
limit on rank a node detaches, without a broadcast, and may rejoin on the next DIO that is still under way.
That ends when both ends are detached at once, or when a probe has mended the link.

The choice of a parent is in `parent_choice.py`.
"""

from functools import partial
from operator import attrgetter
from typing import Any

from ...wire.sizes import DIO_BYTES, DIS_BYTES, UNICAST_DIO_BYTES
from ..core.addresses import NodeIndex
from ..core.packet import BROADCAST, Dio, Kind, Packet
from ..core.timer import SECOND_US, Timer, Watchdog, call_at
from .context import RplContext
from .neighbours import Neighbour, etx_from_rssi
from .objectives import INFINITE_RANK
from .parent_choice import NO_CEILING, ParentChoice
from .trickle import Trickle

# From Contiki-NG's RPL Lite, in order: RPL_SIGNIFICANT_CHANGE_THRESHOLD, RPL_DELAY_BEFORE_LEAVING and the
# delay of an urgent probe.
_SIGNIFICANT_HOPS = 4
_LEAVE_AFTER_US = 300 * SECOND_US
_URGENT_PROBE_US = 4 * SECOND_US
_RSSI_WEIGHT = 0.1  # EWMA_ALPHA of Contiki-NG's link statistics
_DIO = Kind.DIO  # a global is found faster than an enumeration's member
_RANK_VIA, _LAST_USE = attrgetter("rank_via"), attrgetter("sent_us")


class Router(ParentChoice):
    """One node's place in the DODAG. All roots form one DODAG, as if joined by a backbone."""

    _weighs_each_dio = False
    """Whether a DIO with an unchanged rank can change the choice of a parent."""

    __slots__ = (
        "_dios",
        "_dios_per_refresh",
        "_dis_timer",
        "_events",
        "_leave_timer",
        "_max_increase",
        "_packets",
        "_probe_timer",
        "_random",
        "_settings",
        "_unlisted",
        "_urgent",
        "advertising",
        "child_entries",
        "dtsn",
        "etx_detachments",
        "trickle",
        "version",
    )

    def __init__(self, context: RplContext, index: NodeIndex, is_root: bool) -> None:
        super().__init__(context, index, is_root)
        self.version = 0
        self.dtsn = 0
        self.advertising = False
        """Whether the node may send multicast DIOs."""
        self.child_entries = 0
        """Entries of the neighbour table that children hold, in storing mode."""
        self.etx_detachments = 0
        """How often its parent's link passed the limit on ETX, and left no neighbour above it."""
        self.trickle = Trickle(context.env, context.settings, context.random, self._advertise)
        self._packets = context.packets
        self._events = context.events
        self._random = context.random.random
        self._settings = settings = context.settings
        profile = context.profile
        hops = profile.max_rank_hops if settings.max_rank_hops is None else settings.max_rank_hops
        self._max_increase = hops * self._hop_rank or INFINITE_RANK
        self._dios_per_refresh = profile.dios_per_refresh[bool(settings.dao_ack)] if is_root else 0
        self._dios = 0
        self._urgent: Neighbour | None = None
        self._unlisted: set[int] = set()
        """The neighbours that have sent no DIO since a local repair. Their links' statistics are left."""
        self._dis_timer = Timer(context.env, self._solicit)
        self._probe_timer = Timer(context.env, self._probe)
        self._leave_timer = Watchdog(context.env, self._give_up)

    @property
    def keeps_time_source(self) -> bool:
        return self._profile.keeps_time_source

    def start(self) -> None:
        """The node has synchronised."""
        if self.is_root:
            self.rank = self._hop_rank
            self.reachable()
        else:
            # A DIS timer that runs from boot is now at any point of its period.
            share = 0 if self._profile.solicits_at_once else self._random()
            self._dis_timer.start(share * self._between(self._profile.dis_gap_us))
            self._leave_timer.start(_LEAVE_AFTER_US)

    def stop(self) -> None:
        """The node has lost synchronisation or power."""
        self._adopt(None)
        self._leave()
        self._dis_timer.stop()
        self._leave_timer.stop()

    def reachable(self) -> None:
        """The node's DAO has got through, so that others may now route through it."""
        if not self.advertising:
            self.advertising = True
            self.trickle.reset()

    def solicited(self) -> None:
        if self.advertising:
            self.trickle.reset()

    def heard_dio(self, sender: int, dio: Dio, rssi_dbm: float) -> None:
        rank, version, dtsn, metric = dio
        if version != self.version and not self._follow_version(version):
            return
        neighbour = self.neighbours.get(sender)
        # RPL Classic takes only an unchanged rank as consistent.
        if self.is_root or self._profile.cautious or (neighbour and neighbour.rank == rank):
            self.trickle.heard += rank != INFINITE_RANK
        if self.is_root or (neighbour is None and (neighbour := self._admit(sender, rssi_dbm)) is None):
            return
        if self._unlisted:
            self._unlisted.discard(sender)
        neighbour.metric = metric
        neighbour.rssi_dbm += _RSSI_WEIGHT * (rssi_dbm - neighbour.rssi_dbm)
        if dtsn > neighbour.dtsn:  # a unicast DIO can be overtaken by a newer broadcast
            neighbour.dtsn = dtsn
            if neighbour is self.parent:
                self._events.dao_requested(self.index)
        if rank != neighbour.rank or self.parent in (neighbour, None) or self._weighs_each_dio:
            neighbour.rank = rank
            self._reconsider(neighbour, int(self._env.now))

    def sent(self, receiver: int, attempts: int, acknowledged: bool, now_us: int) -> None:
        neighbour = self.neighbours.get(receiver)
        if neighbour is not None:
            sample = attempts if acknowledged else self._profile.dropped_etx(attempts)
            neighbour.record(attempts, sample, now_us)
            if neighbour is self._urgent:
                self._urgent = None
                self._challenged = True
            self._reconsider(neighbour, now_us)

    def check_rank(self, sender: int, packet: Packet) -> bool:
        """Look at a rising packet that came from a lower rank, now or on an earlier hop (RFC 6550, 11.2).

        Returns whether the packet may go on.
        """
        sender_rank, own_rank = packet.sender_rank, self.rank
        if packet.rank_errors and not self._profile.breaks_loops:
            self._hear_rank(sender, sender_rank)
            if self._profile.drops_in_loops:  # RPL Classic compares afterwards
                own_rank = self.rank
        if sender_rank >= own_rank:
            return True
        packet.rank_errors += 1
        if self._profile.breaks_loops:
            self._break_loop(sender, sender_rank)
        elif self._profile.answers_first_error or packet.rank_errors > 1:
            call_at(self._env, int(self._env.now), partial(self._correct, sender))
        if packet.rank_errors > 1 and self._profile.drops_in_loops:
            self.solicited()
            return False
        return True

    def _break_loop(self, sender: int, sender_rank: int) -> None:
        if not self._packets.waiting(self.index, sender):
            self.send_dio(sender)
        if self.parent and self.parent.index == sender:
            self.parent.rank = max(sender_rank, self.rank + self._hop_rank)
            self._reconsider(self.parent, int(self._env.now))

    def _correct(self, sender: int) -> None:
        """Contiki-NG's answer to an error of rank: a DIO, which follows the packet."""
        if sender in self.neighbours and sender not in self._unlisted:
            if self.parent is None and not self._profile.avoids_descendants:  # RPL Lite searches first
                self._adopt(self._choose(int(self._env.now)))
            self.send_dio(sender)

    def _hear_rank(self, sender: int, rank: int) -> None:
        if sender not in self._unlisted and (neighbour := self.neighbours.get(sender)):
            neighbour.rank = rank
            self._reconsider(neighbour, int(self._env.now))

    def distrust(self, index: int) -> None:
        """Take no route through this neighbour until its next DIO."""
        if neighbour := self.neighbours.get(index):
            neighbour.rank = INFINITE_RANK
            self._reconsider(neighbour, int(self._env.now))

    def is_above(self, index: int) -> bool:
        """Whether a neighbour is the parent, or last advertised a lower DAGRank. Its DAO means a loop."""
        neighbour, hop = self.neighbours.get(index), self._hop_rank
        return neighbour is not None and (
            neighbour is self.parent or neighbour.rank // hop < self.rank // hop
        )

    def repair(self) -> None:
        """Local repair: forget every neighbour's rank, keep the links' statistics, and look for a parent."""
        self._forget(0)
        self._unlisted = set(self.neighbours)
        self._adopt(None)
        self._ceiling = NO_CEILING

    def new_version(self, version: int) -> None:
        """A root starts a global repair."""
        self.version = version
        self.solicited()

    def request_daos(self) -> None:
        """From now on the node's DIOs ask its children for new DAOs."""
        self.dtsn += 1

    def send_dio(self, neighbour: int) -> None:
        self._send_dio(neighbour, None, 0)

    def _send_dio(self, neighbour: int, metric: Any, metric_bytes: int) -> None:
        length = metric_bytes + (DIO_BYTES if neighbour == BROADCAST else UNICAST_DIO_BYTES)
        dio = Dio(self.rank, self.version, self.dtsn, metric)
        self._packets.send(self.index, neighbour, Packet(_DIO, self.index, neighbour, dio, (length,)))

    def _between(self, span_us: tuple[int, int]) -> float:
        return span_us[0] + (span_us[1] - span_us[0]) * self._random()

    def _admit(self, index: int, rssi_dbm: float) -> Neighbour | None:
        """Enter a new neighbour. In a full table it replaces the worst, but never the parent or a child."""
        size, etx = self._settings.max_neighbours, self._settings.initial_etx
        if size is not None and len(self.neighbours) + self.child_entries >= size:
            others = self.neighbours.copy()
            if self.parent:
                del others[self.parent.index]
            if not others:
                return None
            if self.neighbours.pop(max(others.values(), key=_RANK_VIA).index) is self._urgent:
                self._urgent = None
        self.neighbours[index] = Neighbour(index, etx_from_rssi(rssi_dbm) if etx == "rssi" else etx, rssi_dbm)
        if self._probing and not self._probe_timer.running:
            self._probe_timer.start(self._between(self._profile.probe_gap_us))
        return self.neighbours[index]

    def _follow_version(self, version: int) -> bool:
        """Handle a DIO of another version of the DODAG, and say whether its rank counts."""
        if version < self.version or self.is_root:
            self.solicited()
            return False
        self.version = version
        self._forget(0)
        self._ceiling = NO_CEILING
        self.solicited()
        return True

    def _adopt(self, parent: Neighbour | None) -> None:
        old = self.parent
        if parent is None:
            if old is not None:
                self._detach(old)
            else:  # RPL Lite lifts its limit on the rank only once a further search has failed
                self._ceiling = NO_CEILING
            return
        if old is not None and old.etx > self._objective.max_etx and parent.rank > self.rank:
            self.etx_detachments += 1
        self.parent = parent
        self._take_rank(parent.rank_via)
        if parent is not old:
            self._challenged = True
            if old is None:
                self._ceiling = min(self.rank + self._max_increase, NO_CEILING)
                self.advertising = not self._profile.cautious
                self.trickle.stop()
                self._leave_timer.stop()
            if self._profile.announces_parents:
                self.solicited()
            self._events.parent_changed(self.index, old and old.index, parent.index)

    def _take_rank(self, rank: int) -> None:
        self.rank = rank
        if rank + self._max_increase < self._ceiling:
            self._ceiling = rank + self._max_increase
        if self._profile.announces_parents or not self.advertising:
            return
        if abs(rank - self._advertised_rank) > _SIGNIFICANT_HOPS * self._hop_rank:
            self._advertised_rank = rank
            self.trickle.reset()

    def _detach(self, old: Neighbour) -> None:
        """Offer no more routes, and ask for DIOs."""
        if self._profile.avoids_descendants:
            self._forget(min(self.rank, self._advertised_rank) + self._hop_rank)
            self._ceiling = NO_CEILING
        if not self._profile.poisons:
            self.advertising = False
            self.trickle.stop()
        self.etx_detachments += old.etx > self._objective.max_etx
        self.parent = None
        self.rank = self._advertised_rank = INFINITE_RANK
        self.solicited()
        self._dis_timer.start(self._between(self._profile.dis_gap_us))
        self._leave_timer.start(_LEAVE_AFTER_US)
        self._events.parent_changed(self.index, old.index, None)

    def _forget(self, from_rank: int) -> None:
        for neighbour in self.neighbours.values():
            if neighbour.rank >= from_rank:
                neighbour.rank = neighbour.cost = neighbour.rank_via = INFINITE_RANK

    def _give_up(self) -> None:
        self._leave()
        if self._profile.leaves_when_orphaned:
            self._events.orphaned(self.index)
        else:
            self._leave_timer.start(_LEAVE_AFTER_US)

    def _leave(self) -> None:
        self.neighbours.clear()
        self._ceiling = NO_CEILING
        self.rank = INFINITE_RANK
        self.advertising = False
        self._urgent = None
        self.trickle.stop()
        self._probe_timer.stop()

    def _advertise(self) -> None:
        self._advertised_rank = self.rank
        if self._dios_per_refresh and self._dios % self._dios_per_refresh == 0:
            self.request_daos()
        self._dios += 1
        self.send_dio(BROADCAST)

    def _solicit(self) -> None:
        if self.parent is None:
            self._packets.send(
                self.index, BROADCAST, Packet(Kind.DIS, self.index, BROADCAST, None, (DIS_BYTES,))
            )
            self._dis_timer.start(self._between(self._profile.dis_gap_us))

    def _probe_soon(self, candidate: Neighbour) -> None:
        if self._urgent is None:
            self._urgent = candidate
            self._probe_timer.start(_URGENT_PROBE_US * self._random())

    def _probe(self) -> None:
        self._probe_timer.start(self._between(self._profile.probe_gap_us))
        if target := self._urgent or self._probe_target():
            self.send_dio(target.index)

    def _probe_target(self) -> Neighbour | None:
        """A stale parent. Otherwise, by a draw, the best of the stale links or the longest unused."""
        now_us, any_link = self._env.now, self._profile.probes_fresh_links
        if self.parent is not None and now_us >= self.parent.fresh_until_us:
            return self.parent
        stale = [neighbour for neighbour in self.neighbours.values() if now_us >= neighbour.fresh_until_us]
        if stale and self._random() < (1 / 2 if any_link else 2 / 3):
            return min(stale, key=self._cost_if_allowed)
        return min(self.neighbours.values() if any_link else stale, key=_LAST_USE, default=None)

    def _cost_if_allowed(self, neighbour: Neighbour) -> float:
        """The cost through a neighbour, even if the objective refuses it as it stands."""
        return neighbour.rank + self._objective.link_cost(self, neighbour)
