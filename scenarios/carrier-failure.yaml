# The office, in which a busy carrier node dies half-way. The controller notices, and schedules around it.
# The report's "What happened" shows the gap. The dead node hosts no tag, so every tag is read again.
network: {positions: office.csv}
radio: {model: log-distance, rssi_at_1m_dbm: -40, exponent: 3.4, shadowing_db: 4}
tags: {per_node: 2, period_s: 60, start_s: 900}
events:
  - {at_s: 2100, action: die, node: n03}
