"""What RPL knows of a neighbour: its rank, the link's ETX, and the cost of the path through it."""

from math import floor
from typing import Any

from ..core.timer import SECOND_US
from .objectives import INFINITE_RANK, Objective, RoutingNode

# From Contiki-NG's link statistics: FRESHNESS_TARGET and FRESHNESS_MAX, FRESHNESS_EXPIRATION_TIME and
# FRESHNESS_HALF_LIFE.
_FRESH_FRAMES, _MOST_FRAMES = 4, 16
_FRESH_US = 600 * SECOND_US
_HALF_LIFE_US = 900 * SECOND_US


def etx_from_rssi(rssi_dbm: float) -> float:
    """Contiki-NG 4's guess for a new link: 1 at -60 dBm or more, and 3 at -80 dBm or less."""
    return 30 / min(30, max(10, rssi_dbm + 90))


class Neighbour:
    __slots__ = (
        "_halved_us",
        "better_since_us",
        "cost",
        "dtsn",
        "etx",
        "frames",
        "fresh_until_us",
        "index",
        "metric",
        "rank",
        "rank_via",
        "rssi_dbm",
        "sent_us",
    )

    def __init__(self, index: int, etx: float, rssi_dbm: float) -> None:
        self.index = index
        self.etx = etx
        self.rssi_dbm = rssi_dbm
        self.frames = 0
        self._halved_us = _HALF_LIFE_US
        """When `frames` is next halved."""
        self.sent_us = 0
        self.fresh_until_us = 0
        self.rank = INFINITE_RANK
        self.dtsn = 0
        self.metric: Any = None
        self.cost = INFINITE_RANK
        """Of the path through it; infinite if the objective refuses that path."""
        self.rank_via = INFINITE_RANK
        self.better_since_us = 0

    def record(self, attempts: int, sample: int, now_us: int) -> None:
        """Average a finished unicast into the ETX as `sample`, with more weight while the link is stale."""
        if now_us >= self._halved_us:
            halvings = (now_us - self._halved_us) // _HALF_LIFE_US + 1
            self.frames >>= halvings
            self._halved_us += halvings * _HALF_LIFE_US
        frames = self.frames + attempts
        self.frames = frames = frames if frames < _MOST_FRAMES else _MOST_FRAMES
        self.sent_us = now_us
        if frames >= 2 * _FRESH_FRAMES:
            self.fresh_until_us = now_us + _FRESH_US
        elif frames >= _FRESH_FRAMES:
            self.fresh_until_us = min(now_us + _FRESH_US, self._halved_us)
        percent = 10.0 if frames >= _FRESH_FRAMES else 25.0
        # Contiki-NG counts in 128ths and rounds down, which keeps a busy link's ETX about 0.04 lower.
        self.etx = floor(128.0 * (self.etx * (100.0 - percent) + sample * percent) / 100.0) / 128

    def appraise(self, objective: Objective, node: RoutingNode) -> None:
        """Bring `cost` and `rank_via` up to date."""
        increase: int = objective.link_cost(node, self)  # type: ignore[assignment]
        cost = self.rank + increase
        if self.etx > objective.max_etx or cost > objective.max_cost:
            self.cost = self.rank_via = INFINITE_RANK
        else:
            self.cost = cost
            self.rank_via = cost if increase > objective.min_hop_rank else self.rank + objective.min_hop_rank

    def add_surcharge(self, surcharge: int) -> None:
        """After `appraise`. Only an infinite surcharge refuses the neighbour."""
        if surcharge >= INFINITE_RANK:
            self.cost = self.rank_via = INFINITE_RANK
        elif self.cost < INFINITE_RANK:
            self.cost = min(self.cost + surcharge, INFINITE_RANK - 1)
