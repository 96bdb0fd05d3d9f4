"""Finding the nodes of a broadcast survey, which have said no hello.

The roots are asked for their reports first. Each report names neighbours that took part, and shows a way to
them, so the gathering spreads outwards over links that are known to work at least one way. A node that has
been heard only faintly is left until nobody else is awaited, as a better way to it may still turn up.
"""

from collections.abc import Callable, Iterable

from ...wire.control import Report
from .paths import Paths

# Tuned on the warehouse and on lossy grids.
GOOD_SHARE = 0.75
"""Of the probes on the data channels that the best link of a recent page has carried, on average."""
WEAK_DBM = -87
"""Below this a link loses reports, which are long, although it may carry most probes."""


class Scout:
    """`admit` makes a record for an address, and says whether that is one of the deployment's."""

    def __init__(self, paths: Paths, admit: Callable[[int], object]) -> None:
        self._paths, self._admit = paths, admit
        self._faint: dict[int, tuple[float, int]] = {}  # by node: the best share, and who heard it
        self._found: set[int] = set()
        self._best_share = 1.0

    def take_report(self, listener: int, report: Report) -> list[int]:
        """The nodes to which it shows the first good way."""
        self._found.add(listener)
        found, probes_sent = [], max(report.laps // 2, 1)
        best_share = max([heard.probes for heard in report.links], default=0) / probes_sent
        self._best_share += (best_share - self._best_share) / 8
        for address, loss, probes in report.links:
            share = probes / probes_sent
            if share >= GOOD_SHARE * self._best_share:
                found += self._reach(address, listener, -loss / 2 < WEAK_DBM)
            elif address not in self._found:
                self._faint[address] = max((share, listener), self._faint.get(address, (0, 0)))
        return found

    def take_faint(self) -> list[int]:
        """The nodes to which no good way has turned up."""
        faint, self._faint = self._faint, {}
        return [
            found
            for address, (_, listener) in faint.items()
            if address not in self._found
            for found in self._reach(address, listener, is_weak=True)
        ]

    def take_unheard(self, known: Iterable[int]) -> list[int]:
        """Those of the nodes `known` by their hellos that no report has named."""
        unheard = [address for address in known if address not in self._found]
        self._found.update(unheard)
        return unheard

    def _reach(self, address: int, listener: int, is_weak: bool) -> list[int]:
        if not self._admit(address):
            return []
        self._paths.overhear(listener, address, is_weak)
        is_new = address not in self._found
        self._found.add(address)
        return [address] if is_new else []
