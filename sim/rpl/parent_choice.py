"""A router's choice of a parent among its neighbours.

Each DIO and each finished unicast changes one neighbour's cost, and `_reconsider` decides whether the parent
should change. The best candidate wins if it beats the parent by the objective's hysteresis or, in RPL Lite,
has been better for ten minutes. A candidate whose link is stale is probed before it is trusted.

Searching all neighbours after every frame would be costly. Each search leaves bounds on the neighbours other
than the parent, and the next is made only when a change could give it another outcome. A test checks that a
run is the same with and without this shortcut.
"""

from abc import ABC, abstractmethod
from math import inf
from operator import attrgetter

from ..core.addresses import NodeIndex
from ..core.timer import SECOND_US
from .context import RplContext
from .neighbours import Neighbour
from .objectives import INFINITE_RANK

NO_CEILING = INFINITE_RANK - 1
_BETTER_FOR_US = 600 * SECOND_US  # TIME_THRESHOLD of MRHOF in Contiki-NG's RPL Lite
_COST = attrgetter("cost")


class ParentChoice(ABC):
    """The part of a `Router` that weighs neighbours. It is also the node that an objective is shown."""

    __slots__ = (
        "_advertised_rank",
        "_better_rank",
        "_ceiling",
        "_challenged",
        "_context",
        "_env",
        "_hop_rank",
        "_lasting_from_us",
        "_objective",
        "_probing",
        "_profile",
        "_rival_cost",
        "_worse_rank",
        "id",
        "index",
        "is_root",
        "neighbours",
        "parent",
        "rank",
    )

    def __init__(self, context: RplContext, index: NodeIndex, is_root: bool) -> None:
        self.index = index
        self.id = context.ids[index]
        self.is_root = is_root
        self.neighbours: dict[int, Neighbour] = {}
        self.parent: Neighbour | None = None
        self.rank = INFINITE_RANK
        self._advertised_rank = INFINITE_RANK
        self._context = context
        self._env = context.env
        self._objective = context.objective
        self._hop_rank = context.objective.min_hop_rank
        self._profile = context.profile
        self._probing = context.settings.probing
        self._ceiling = NO_CEILING
        """The highest rank that the node may take without a local repair (RFC 6550, 8.2.2.4)."""
        # Bounds over the neighbours other than the parent, which spare most searches among them.
        self._rival_cost = INFINITE_RANK
        """The path through any of them costs at least this."""
        self._better_rank, self._worse_rank = 0, INFINITE_RANK
        """The highest rank through those with a `better_since_us`, and the lowest through the rest."""
        self._lasting_from_us = inf
        """Until this time, none of them has been better for long enough to win."""
        self._challenged = False
        """The next change calls for a search whatever those bounds say."""

    @property
    def battery(self) -> float:
        return self._context.battery(self.index)

    @property
    def queue(self) -> int:
        return self._context.queue(self.index)

    @property
    def time_s(self) -> float:
        return self._env.now / SECOND_US

    @abstractmethod
    def _adopt(self, parent: Neighbour | None) -> None:
        """Act on the outcome of a search, which may be the present parent."""

    @abstractmethod
    def _take_rank(self, rank: int) -> None:
        """The rank through the parent has changed."""

    @abstractmethod
    def _probe_soon(self, candidate: Neighbour) -> None:
        """The best candidate's link is stale."""

    def _reconsider(self, changed: Neighbour, now_us: int) -> None:
        changed.appraise(self._objective, self)
        parent = self.parent
        if changed is not parent:
            if changed.cost < self._rival_cost:
                self._rival_cost = changed.cost
            if changed.better_since_us:
                self._better_rank = max(self._better_rank, changed.rank_via)
            elif changed.rank_via < self._worse_rank:
                self._worse_rank = changed.rank_via
        if parent is None or self._may_have_better_parent(parent, now_us):
            self._adopt(self._choose(now_us))
        elif parent.rank_via != self.rank:
            if parent.rank_via <= self._ceiling:
                self._take_rank(parent.rank_via)
            else:
                self._adopt(self._choose(now_us))

    def _may_have_better_parent(self, parent: Neighbour, now_us: int) -> bool:
        """False only where a search among the neighbours is sure to keep `parent`."""
        return (
            self._challenged
            or parent.cost >= self._rival_cost + self._objective.hysteresis
            or (now_us >= parent.fresh_until_us and self._probing)
            or (
                self._objective.lasting_wins
                and (
                    now_us > self._lasting_from_us
                    or not self._better_rank < parent.rank_via <= self._worse_rank
                )
            )
        )

    def _choose(self, now_us: int) -> Neighbour | None:
        """The best candidate, if its link is fresh. Otherwise it is probed, and the best fresh one serves."""
        candidates = self._candidates(now_us)
        if not candidates and self.parent and self._profile.rejoins_at_once:
            candidates = self._start_over()
        if not candidates:
            return None
        best = self._best(candidates, now_us)
        if not self._probing or now_us < best.fresh_until_us:
            return best
        self._probe_soon(best)
        if best is self.parent and self._profile.keeps_stale_parent:
            return best
        if fresh := [candidate for candidate in candidates if now_us < candidate.fresh_until_us]:
            return self._best(fresh, now_us)
        return None if self.parent is None and self._profile.cautious else best

    def _start_over(self) -> list[Neighbour]:
        """RPL Classic takes even a descendant, but none beyond the limit on rank, which ends a loop."""
        return [neighbour for neighbour in self.neighbours.values() if neighbour.rank_via <= self._ceiling]

    def _candidates(self, now_us: int) -> list[Neighbour]:
        """The neighbours that could be the parent. Also renews the bounds on rivals, and who is better."""
        parent, ceiling = self.parent, self._ceiling
        if parent is not None and parent.rank_via <= ceiling:
            rank, highest = parent.rank_via, parent.rank_via - self._hop_rank
            if self._objective.has_surcharge:
                # A neighbour may win though it raises the rank, if its DAGRank is lower (RFC 6550, 3.5.1).
                highest = rank - rank % self._hop_rank - 1
        elif not self._profile.avoids_descendants:
            rank = highest = INFINITE_RANK
        else:
            # A descendant ranks at least a hop below what this node advertised. A sibling will do now.
            rank, highest = INFINITE_RANK, min(self.rank, self._advertised_rank) + self._hop_rank - 1
        candidates = []
        rival_cost = worse_rank = INFINITE_RANK
        better_rank, better_since_us = 0, inf
        for neighbour in self.neighbours.values():
            rank_via = neighbour.rank_via
            if rank_via <= ceiling and neighbour.rank <= highest:
                candidates.append(neighbour)
            if neighbour.cost < rival_cost and neighbour is not parent:
                rival_cost = neighbour.cost
            if rank_via >= rank:
                neighbour.better_since_us = 0
                if rank_via < worse_rank and neighbour is not parent:
                    worse_rank = rank_via
            else:
                neighbour.better_since_us = neighbour.better_since_us or now_us
                if rank_via > better_rank:
                    better_rank = rank_via
                if neighbour.better_since_us < better_since_us:
                    better_since_us = neighbour.better_since_us
        self._rival_cost, self._better_rank, self._worse_rank = rival_cost, better_rank, worse_rank
        self._lasting_from_us = better_since_us + _BETTER_FOR_US
        self._challenged = rank == INFINITE_RANK and better_rank > 0
        return candidates

    def _best(self, candidates: list[Neighbour], now_us: int) -> Neighbour:
        best, parent = min(candidates, key=_COST), self.parent
        if parent is None or best is parent or parent not in candidates:
            return best
        lasting = self._objective.lasting_wins and 0 < best.better_since_us < now_us - _BETTER_FOR_US
        return best if lasting or best.cost + self._objective.hysteresis <= parent.cost else parent
