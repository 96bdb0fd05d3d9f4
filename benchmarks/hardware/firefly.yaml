# Contiki-NG's nightly benchmark, examples/benchmarks/rpl-req-resp, on 25 Fireflies at RISE.
# The benchmark adds the network, whose links it derives from one run's counts of frames.
duration_s: 3600
radio:
  board: firefly
  tx_power_dbm: 3
tsch:
  schedule: orchestra
  channels: [15, 25, 26, 20]
  queue_frames: 8
rpl:
  profile: lite
  max_neighbours: 6  # of the table's 8 entries, TSCH holds two for its beacons and broadcasts
  max_routes: 25
traffic:  # the root asks one of 24 nodes each second: here in turn, and on the testbed at random
  direction: reply
  timing: periodic
  spacing_s: 1
  period_s: 24
  payload_bytes: 4
  start_s: 300
