# 48 tags on two racks and in a cold room, read where they are under the link budget. The room is invented.
# The nodes are one of the cheapest layouts. To find one: tagloom place stockroom --set network=null
network: {positions: stockroom-nodes.csv}
floor:
  size_m: [14, 8]
  walls:
    - {from_m: [1, 2], to_m: [9, 2], loss_db: 3}
    - {from_m: [1, 6], to_m: [9, 6], loss_db: 3}
    - {from_m: [10.5, 0], to_m: [10.5, 8], loss_db: 10}
radio: {model: log-distance, rssi_at_1m_dbm: -40, exponent: 2.4, shadowing_db: 2, tx_power_dbm: 7}
tags: {file: stockroom-tags.csv, period_s: 60, start_s: 900}
place: {emitter_dbm: 30, emitter_cost: 3}
