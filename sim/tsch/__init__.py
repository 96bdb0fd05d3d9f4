"""The modelled nodes' MAC layer: TSCH, from IEEE 802.15.4-2015.

Only roots and nodes with a parent send beacons. Where cells overlap, one with a frame to send beats one to
listen in, and then the schedule's priority decides. Backoff runs down in the shared cells that lead to the
frame's receiver or, under Orchestra, in all the node's shared cells. As in Contiki-NG, one queue cannot take
the last of 4, 8, 16, ... buffers.

It departs from Contiki-NG 5.0 in these ways:

- Acknowledgements never collide, and each frame of a slot overlaps all others, whatever their lengths and the
  clocks' errors.
- Every duplicate is filtered, where Contiki-NG has a table of the last 16 senders.
- Of overlapping transmit cells, only those with a frame compete. Contiki-NG chooses a cell before it looks at
  the queue.
- Keep-alives have one period, and a failed one is repeated up to three times. Contiki-NG sends one every 12 s
  while it learns a drift, and after a failure turns to the sender of the last beacon.
- There is no security, secure join, clear-channel assessment or burst.
"""
