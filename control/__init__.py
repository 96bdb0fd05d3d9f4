"""The control loop and the node's side of it, without I/O.

The controller decides, and a node only follows its table. Each part uses only those below it:

    controller      surveys, commands, tables, readings, failures
    planner         the tree, the carriers and the timetables of a sleeping network
    config, node    what the loop is told; a node's side, which `firmware/core` mirrors in C
    slots, cells    arithmetic that nodes repeat

No commit reaches all nodes at once, so safety under loss rests on three rules:

- A table stops when its lease ends, and while its node is out of sync. Only nodes that are *in step*, having
  confirmed their table, get renewals.
- A changed read moves to a place in the period where no stale cell can be running. If there is none, it
  waits.
- A command counts only if it is newer than the node's last and than its boot. A controller that starts afresh
  takes a higher *epoch*, and empties any table that it does not know before it installs new ones.

On a planned network a command crosses a hop in about 0.1 s, or 0.5 s on a busy path of links that deliver
0.6. One root surveys and installs about 30 nodes a minute where each has a hundred neighbours.
"""
