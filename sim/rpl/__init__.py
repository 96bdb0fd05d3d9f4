"""RPL, after Contiki-NG, and the base of a user's own objective function.

It departs from Contiki-NG 5.0 in these ways:

- While the parent is usable, a candidate must rank a hop above the node. Contiki-NG takes any rank within the
  limit on increase.
- A parent that has been silent for 90 s is given up, and a node that is cut off from the roots leaves TSCH
  (`mesh/orphans.py`). Real orphans can follow each other's time for ever.
- Under Classic, a node without a parent keeps its last time source. Contiki-NG's has none, and so scans after
  `desync_s`.
- Only rising packets are checked for loops, where RFC 6550 checks both ways. A looping packet is dropped
  after 64 hops or, under Classic, at its second error of rank.
- No join priority is too high, where Contiki-NG's limit is 32.

A packet to a peer turns at a common ancestor or, in non-storing mode, at a root.
"""

from .objectives import Candidate, Mrhof, Objective, Of0, RoutingNode

__all__ = ["Candidate", "Mrhof", "Objective", "Of0", "RoutingNode"]
