"""Where a planned network's node stands: whom it follows, whether it sleeps, and when it gives up and leaves.

    forming ---- a table with a timetable starts ----> adrift <---- a beat window passes without news
       ^                                               |    ^              |
       +------------ the table ends -------------------+    |              |
                                                       +-- news --> attached

* *Forming.* The node is awake, and RPL gives it a parent if it can.
* *Attached.* It sleeps and follows its table. A beat can call it awake for a while, for commands.
* *Adrift.* It still follows its table, but is awake, and sends beacons only while commands come.

A table that ends makes the node forming again, from either state.

A node that is adrift, or forming without an RPL parent, follows a *guide*: the neighbour whose beacon or
command it last heard. It takes its time from the guide and knocks there to be heard.

A forming node takes its time from its RPL parent only until a command comes, and then from the neighbour that
passed the last one on. RPL's parents can form a loop, whose clocks would stray from the rest. Those
neighbours cannot, since each has had a command at least as late from one nearer the root.

A node is *brisk*, and listens in all three unicast slots, unless it is attached and has not relayed anything
lately. So a neighbour from which a command or an answer has just come is brisk, and can be sent to three
times as often. Only the nodes on a route in use pay for that.

Only first-hand evidence of a route lets a node send beacons: news in a beat, or a command. An RPL parent
counts only in the node's first minutes in a network, so that the network spreads faster than commands could.
So neither orphans nor the nodes on a loop can keep each other in the network. Each leaves once it has gone
without evidence, and without anyone's beacon, for `ROUTELESS_SLOTS`, or when a message shows the loop.

A subtree keeps the time of its top, so it loses the network's time as one. It therefore leaves as one: a node
whose clock may have strayed is *lost* if its parent is silent or lost, and says so in a last beat. The
subtree also comes back as one, since a node that had news before it left *beckons*: it sends beacons for a
short while, once, on the strength of the beacon by which it joined.

A newcomer scans for a beacon, which a sleeping node sends every 8 to 120 s, and knocks in a cell that this
neighbour checks every 14 s. The controller then surveys its surroundings and repairs the plan.
"""

from bisect import bisect_right

from ...wire.control import Timetable
from ..slots import BEATS_IN_GUARD, FRAME_SLOTS, PLANNED
from .actions import Steering

# All are tuned for 10 ms slots, on the scenarios of benchmarks/robustness.py.
COMMANDED_SLOTS = 3000
"""After a command, a node stays awake for this long, and sends up the way that the command came."""
BRISK_SLOTS, KNOWN_BRISK_SLOTS = 2000, 1500
"""A node is brisk for so long after it has relayed. Its neighbour counts on less, since frames wait in
queues."""
VOUCHED_SLOTS = 12_000
"""A command is evidence of a route for this long."""
FIRST_PARENT_SLOTS = 30_000
"""An RPL parent is such evidence for this long after the first."""
GUIDE_SLOTS = 2000
"""A guide that has been silent for this long gives way to any other."""
GUIDE_KNOCKS = 4
"""So does one at which this many knocks in a row have failed."""
SILENT_SLOTS = 20_000
"""A steered node that hears nothing of its time source for this long has lost the time."""
ROUTELESS_SLOTS = 30_000
LEAST_LOST_SLOTS = 9000
"""However close its beats are, a node waits this long for a parent that has rebooted. Scanning is dear."""
BECKONING_SLOTS = 3200
BEACON_STEP_SLOTS = 1600
"""A forming node's beacons are 1 s apart for this long; then the gap doubles with its route's age."""
SLOWEST_BEACON_S, ROOT_BEACON_S, AWAKE_BEACON_SPEEDUP = 16, 2, 4


class Bearings:
    """Each method is told the slot number.

    `timetable` is the running one, which the node keeps up to date.
    """

    def __init__(self, is_root: bool) -> None:
        self.is_root = is_root
        self.timetable: Timetable | None = None
        self.rpl_parent = 0
        self.attached = False
        self.guide = 0
        self.lost_asn: int | None = None
        """Once it is lost, the slot in which it leaves."""
        self._failed_knocks = 0
        self._loops = self._may_beckon = False
        self._trusts_rpl_until_asn = self._beckons_until_asn = 0
        self._upstream = self._downstream = 0  # whence the last command came, and the last answer
        self._brisk_until_asn = self._upstream_brisk_until_asn = self._downstream_brisk_until_asn = 0
        self._upstream_until_asn = self._vouched_until_asn = 0
        self._guide_heard_asn = self._time_heard_asn = self._evidence_asn = self._routed_since_asn = 0

    def join(self, guide: int, asn: int) -> None:
        """TSCH has synchronised to a beacon of `guide`."""
        self.attached, self.rpl_parent, self._loops, self.lost_asn = False, 0, False, None
        self._upstream_until_asn = self._vouched_until_asn = 0
        self._routed_since_asn = self._evidence_asn = asn
        self._follow(guide, asn)

    def beckon(self, asn: int) -> None:
        """It has joined again after a scan, and its subtree may still be scanning."""
        if self._may_beckon:
            self._may_beckon, self._beckons_until_asn = False, asn + BECKONING_SLOTS

    def set_rpl_parent(self, parent: int, asn: int) -> None:
        if parent and not self._has_route(asn):
            self._routed_since_asn = asn
        if parent and not self._trusts_rpl_until_asn:
            self._trusts_rpl_until_asn = asn + FIRST_PARENT_SLOTS
        if self.rpl_parent:
            self._evidence_asn = asn
            self._follow(self.rpl_parent, asn)
        self.rpl_parent = parent

    def hear_beacon(self, sender: int, asn: int) -> None:
        self._evidence_asn = asn
        doubtful = asn - self._guide_heard_asn >= GUIDE_SLOTS or self._failed_knocks >= GUIDE_KNOCKS
        if not self.attached and sender != self.guide and (doubtful or not self.guide):
            self._follow(sender, asn)
        self.hear(sender, asn)

    def hear(self, sender: int, asn: int) -> None:
        """Any frame of `sender` has arrived, an acknowledgement included."""
        if sender == self.guide:
            self._guide_heard_asn = asn
        if sender == self._time_source:
            self._time_heard_asn = asn

    def hear_command(self, sender: int, asn: int) -> None:
        """A command has come by way of `sender`, for this node or for one beyond it."""
        if not self._has_route(asn):
            self._routed_since_asn = asn
        self._upstream, self._evidence_asn = sender, asn
        self._upstream_until_asn = max(self._upstream_until_asn, asn + COMMANDED_SLOTS)
        self._vouched_until_asn = asn + VOUCHED_SLOTS
        self._brisk_until_asn, self._upstream_brisk_until_asn = asn + BRISK_SLOTS, asn + KNOWN_BRISK_SLOTS
        if not self.attached:
            self._follow(sender, asn)

    def hear_answer(self, sender: int, asn: int) -> None:
        """A message for the controller has come by way of `sender`."""
        if asn < self._upstream_until_asn:  # otherwise it has come in a window, from a node that sleeps
            self._downstream, self._downstream_brisk_until_asn = sender, asn + KNOWN_BRISK_SLOTS
            self._brisk_until_asn = asn + BRISK_SLOTS

    def hear_news(self, awake_until: int, asn: int) -> None:
        """The parent has brought a new beat."""
        assert self.timetable
        self.attached, self._may_beckon, self._evidence_asn, self.lost_asn = True, True, asn, None
        self._follow(0, asn)
        if awake_until > asn:
            if self._upstream != self.timetable.parent:
                self._upstream_brisk_until_asn = 0
            self._upstream, self._upstream_until_asn = self.timetable.parent, awake_until

    def may_have_strayed(self, asn: int) -> bool:
        """Whether it has gone without evidence for as long as two clocks can take to part.

        Hearing its guide is not enough. That may be a descendant, whose last beacon came as the beats ended.
        """
        assert self.timetable
        gap_slots = self.timetable.beat_gap * FRAME_SLOTS // PLANNED.count
        return asn - self._evidence_asn >= max(int(BEATS_IN_GUARD * gap_slots), LEAST_LOST_SLOTS)

    def meet_loop(self, asn: int) -> None:
        """A message has run out of hops here. If it was following RPL's parents, they form a loop."""
        self._loops = self.rpl_parent != 0 and asn >= self._vouched_until_asn

    def knocked(self, acknowledged: bool) -> None:
        self._failed_knocks = 0 if acknowledged else min(self._failed_knocks + 1, GUIDE_KNOCKS)

    @property
    def knocks_at(self) -> int:
        """The neighbour at which to knock, or 0."""
        return 0 if self.is_root or self.attached else self.rpl_parent or self.guide

    @property
    def is_misrouted(self) -> bool:
        """Whether it is forming, and the last command came by another neighbour than its RPL parent."""
        return self._upstream != 0 and self.rpl_parent not in (0, self._upstream)

    def waking_hop(self, asn: int) -> int:
        """The neighbour towards the root that should be listening in its unicast cell now, or 0."""
        if asn < self._upstream_until_asn:
            return self._upstream
        return 0 if self.timetable else self.rpl_parent or self.guide

    def way_up(self, asn: int) -> int:
        """The neighbour that the controller can count on as the last hop to this node."""
        if self.is_root:
            return 0
        if self.rpl_parent:
            return self.rpl_parent  # RPL goes on judging the link, and the controller may be using a poor one
        return self.waking_hop(asn) or self.knocks_at or (self.timetable.parent if self.timetable else 0)

    def leave_at(self) -> int | None:
        """The slot in which the node should leave the network and scan, unless it hears more."""
        if self._loops:
            return 0  # among many neighbours, Trickle takes too long to count a loop's ranks up
        if self.is_root or self.attached or self.rpl_parent:
            return None
        if self.lost_asn is not None:
            return self.lost_asn
        return min(self._evidence_asn + ROUTELESS_SLOTS, self._time_heard_asn + SILENT_SLOTS)

    def steering(self, asn: int) -> Steering:
        timetable = self.timetable
        first_parent = 0 if self._vouched_until_asn else self.rpl_parent  # RPL runs on it, so it is forming
        neighbours = (
            self._upstream if asn < self._upstream_brisk_until_asn else first_parent,
            self._downstream if asn < self._downstream_brisk_until_asn else 0,
        )
        if self.is_root:
            other_stride = 1 if timetable is None or asn < self._vouched_until_asn else timetable.child_stride
            return Steering(0, 0, ROOT_BEACON_S, True, 1, 0, other_stride, False, True, neighbours)
        if timetable is None:
            beacon_s, keeps_alive = self._forming_beacon_s(asn), self.rpl_parent != 0
            return Steering(0, self._time_source, beacon_s, True, 1, 0, 1, keeps_alive, True, neighbours)
        called = asn < self._upstream_until_asn
        brisk = asn < self._brisk_until_asn or not self.attached
        awake = called or brisk
        if self.attached:
            beacon_s = max(timetable.beacon_s // AWAKE_BEACON_SPEEDUP, 1) if called else timetable.beacon_s
        else:
            beacon_s = self._forming_beacon_s(asn)
        return Steering(
            timetable.parent,
            self._time_source,
            beacon_s,
            hears_shared_cell=not self.attached,
            own_stride=1 if awake else timetable.own_stride,
            parent_stride=1 if called else timetable.parent_stride,
            other_stride=1 if awake else timetable.child_stride,
            brisk=brisk,
            brisk_neighbours=neighbours,
        )

    def changes_at(self, asn: int) -> int | None:
        """The first slot after `asn` in which `steering` may change by itself."""
        times = [
            self._vouched_until_asn,
            self._trusts_rpl_until_asn,
            self._beckons_until_asn,
            self._upstream_brisk_until_asn,
            self._downstream_brisk_until_asn,
        ]
        if self.timetable:  # a forming node is awake and brisk in any case
            times += self._upstream_until_asn, self._brisk_until_asn
        is_young = asn < self._routed_since_asn + BEACON_STEP_SLOTS * SLOWEST_BEACON_S // 2
        if is_young and not (self.is_root or self.attached) and (gap_s := self._forming_beacon_s(asn)):
            times.append(self._routed_since_asn + BEACON_STEP_SLOTS * gap_s)
        times.sort()
        return times[bisect_right(times, asn)] if times[-1] > asn else None

    @property
    def _time_source(self) -> int:
        if self.rpl_parent:
            return self._upstream if self._vouched_until_asn else self.rpl_parent
        return self.guide or (self.timetable.parent if self.timetable else 0)

    def _has_route(self, asn: int) -> bool:
        return self.rpl_parent != 0 or asn < self._vouched_until_asn

    def _forming_beacon_s(self, asn: int) -> int:
        trusts_rpl = self.rpl_parent and asn < self._trusts_rpl_until_asn
        if not (trusts_rpl or asn < self._vouched_until_asn or asn < self._beckons_until_asn):
            return 0
        steps = (asn - self._routed_since_asn) // BEACON_STEP_SLOTS
        return min(1 << steps.bit_length(), SLOWEST_BEACON_S)

    def _follow(self, guide: int, asn: int) -> None:
        self.guide, self._failed_knocks = guide, 0
        self._guide_heard_asn = self._time_heard_asn = asn
