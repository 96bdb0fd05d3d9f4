"""A router under a user's objective.

Such an objective may depend on anything, such as the node's own queue. `OwnRouter` therefore appraises every
neighbour anew at each change, and always searches.
"""

from typing import Any

from ..core.packet import BROADCAST
from .neighbours import Neighbour
from .router import Router


class OwnRouter(Router):
    """Its objective may read the node's state, and put a metric in its DIOs."""

    _weighs_each_dio = True
    _advertised_metric: Any = None

    def send_dio(self, neighbour: int) -> None:
        metric = self._objective.metric(self)
        if neighbour == BROADCAST:
            self._advertised_metric = metric
        self._send_dio(neighbour, metric, 0 if metric is None else self._objective.metric_bytes)

    def _reconsider(self, changed: Neighbour, now_us: int) -> None:
        objective = self._objective
        for neighbour in self.neighbours.values():
            neighbour.appraise(objective, self)
            neighbour.add_surcharge(int(objective.surcharge(self, neighbour)))
        self._adopt(self._choose(now_us))
        advertised = self._advertised_metric
        if advertised is not None and objective.is_news(advertised, objective.metric(self)):
            self._advertised_metric = None  # until the next DIO, which another restart would only put off
            self.solicited()
