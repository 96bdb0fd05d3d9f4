# The collection experiment on 31 m3 nodes of IoT-LAB Grenoble, under receiver-based Orchestra.
# A. Elsts, S. Kim, H. Kim and C. Kim, "An Empirical Survey of Autonomous Scheduling Methods for TSCH",
# IEEE Access, 2020. Every value is from that firmware's configuration, and none is fitted.
duration_s: 3600
network:
  links: ../../../shared/data/hardware/m3-sparse-links.csv
  roots: [12385]
radio:
  board: m3
tsch:
  schedule: orchestra[firmware=survey]
  orchestra:
    unicast: receiver
    unicast_slots: 19
  channels: [15, 25, 26, 20]
  queue_frames: 8
  max_backoff_exponent: 3
  keepalive_s: 12  # it grows to 60 s only with adaptive synchronisation, which was off
  desync_s: 60
rpl:
  profile: classic
  mode: storing
  initial_etx: rssi
  max_neighbours: 50
  max_routes: 50
traffic:
  period_s: 6
  payload_bytes: 4
  timing: periodic
  start_s: 1800
