"""What a live run writes down as it goes, and the account that is made from it.

Results are made from the journal's entries alone, without a controller. A rebuild works out again only what
follows from those facts: energy, lifetimes, and the comparisons with TagAlong and with the other tag model.
The kinds of entry, with their values:

* `ordered`: The tagloom version, the protocol's, and the whole scenario.
* `submitting`, `deployed`, `unmetered`: On IoT-LAB: the booking's name, the nodes that were flashed, and why
  no consumption files arrived.
* `begun`, `lineup`, `tags`: The nodes expected, those that take part, and each tag's host.
* `premises`: Where more than the links counts: the places of nodes and tags, roles, powers and walls.
* `received`, `sent`: The bytes, in base64. Only a run that goes on reads them.
* `leg`: A segment, which is a new count of slots, at the start and after the root restarts: its first and
  last slot, slotframe, plan, the root's TSCH settings, and whether it took over the links.
* `readings`: Each new one as `[tag number, period, value, slot of arrival, outcome]`.
* `radio_time`: `[address, slot, slot of boot, direction, microseconds by cause]`, as the node reported it.
  Directions 2 and 3 are metered times, with their length in slots in place of the boot.
* `survey`: The RSSI reported, each node's transmit power, and a listener's links where the controller took
  them otherwise; the probes that arrived and were sent.
* `schedule`, `adopted`: A scheduler's answer; then which of the answers since the last the controller took,
  and the links and tags that it was made for.
* `slots`, `run`: What has changed of: the slot number and the segment's milestones; whether the run is done
  or cut short, and its damaged frames.
* `nodes`, `control`: What has changed of: each node's `[state, slot first heard, reboots, parent, dBm, sleep
  mode]`; the controller's counts. Noted at milestones and every 10 s, so a killed run's may be that old.
* `heard`, `clock`, `stopped`: An address that greeted; a slot with the testbed's time; each node's state when
  the reads were stopped.
* `other_protocol`: The message about a node that speaks another version.
* `emulated`, `interrupted`, `ended`: The line is an emulator's; Ctrl-C; the run ended in order.

A released kind keeps its name and meaning. `tests/study/live/journal-1` holds an emulated run's journal with
the figures that it must keep giving.
"""
