# 1,000 nodes among the racks of a 240 m by 150 m hall, with 6,000 tags read every 5 minutes.
# It takes about 15 CPU seconds to simulate. So many nodes need about 20 minutes to get their plan.
network:
  grid: {columns: 40, rows: 25, pitch_m: 6}
radio: {model: log-distance, rssi_at_1m_dbm: -40, exponent: 3.7, shadowing_db: 3}
tags: {per_node: 6, period_s: 300, start_s: 2100}
