"""The objective with which a planned network forms. `firmware/tagloom/tagloom-routing.c` has the same.

RPL has only to carry hellos, and to name parents that commands can follow until the links are surveyed. For
that a steady route is worth more than a short one. MRHOF's ranks follow the noise of every ETX on the path,
so on poor links parents keep changing and close loops. Here a link costs one hop, unless it is weak or has
done clearly badly. None is refused: a jam spoils the ETX of a good link, and without probing only use
mends it.
"""

from .objectives import Candidate, Objective, RoutingNode

# Tuned on the scenarios of benchmarks/robustness.py.
FREE_ETX = 7
"""High, since one frame that is dropped in a jam takes a new link's ETX to 6.5."""
WEAK_DBM, WEAK_DB_PER_HOP = -76, 2
"""Well above the sensitivity: under fading, the frames of a poor link that do arrive are its strongest."""
MOST_MORE_HOPS = 5
"""For weakness, and as many again for a high ETX."""


class Forming(Objective):
    # The last two are RPL Lite's.
    max_etx, hysteresis, lasting_wins = float("inf"), 192, True

    def link_cost(self, node: RoutingNode, neighbour: Candidate) -> float:
        weakness, excess_etx = (WEAK_DBM - neighbour.rssi_dbm) / WEAK_DB_PER_HOP, neighbour.etx - FREE_ETX
        if weakness <= 0 and excess_etx <= 0:
            return self.min_hop_rank
        more_hops = min(max(weakness, 0), MOST_MORE_HOPS) + min(max(excess_etx, 0), MOST_MORE_HOPS)
        return int(self.min_hop_rank * (1 + more_hops))
