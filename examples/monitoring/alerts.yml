# Alert rules for Prometheus. They expect the state server in the job `hexrank`, the order API in
# `hexrank-orders`, and Kafka's consumers in `hexrank-ingest`. They assume that one Prometheus watches one cluster.
groups:
  - name: hexrank
    rules:
      - alert: HexrankDown
        expr: up{job=~"hexrank|hexrank-orders|hexrank-ingest"} == 0
        for: 30s
        labels: { severity: page }
        annotations: { summary: "The process does not answer scrapes." }
      - alert: HexrankDiskFull
        expr: hexrank_log_writable == 0
        labels: { severity: page }
        annotations: { summary: "The log cannot be written, so commands are refused. Make room on the disk." }
      - alert: HexrankWriterStalled
        expr: hexrank_writer_stalled == 1
        labels: { severity: page }
        annotations: { summary: "No decision is being made. The disk may hang." }
      - alert: HexrankSlowDisk
        expr: histogram_quantile(0.99, rate(hexrank_log_sync_seconds_bucket[5m])) > 0.05
        for: 5m
        labels: { severity: ticket }
        annotations: { summary: "Syncs are slow. The disk is failing or shared." }
      - alert: HexrankOverloaded
        expr: hexrank_backlog > 10000 or ignoring (result) rate(hexrank_pings_total{result="busy"}[2m]) > 0
        for: 2m
        labels: { severity: page }
        annotations: { summary: "The server is shedding pings, or is far behind with commands." }
      - alert: HexrankAtALimit
        expr: rate(hexrank_refusals_total{code=~"too_large|overloaded"}[5m]) > 0
        for: 5m
        labels: { severity: ticket }
        annotations: { summary: "Requests keep being refused at a limit. The refusals name the setting." }
      - alert: HexrankPingsStopped
        expr: hexrank_fleet_expiry_frozen == 1
        for: 1m
        labels: { severity: page }
        annotations: { summary: "Expiry is frozen, by an operator or because the fleet's pings have stopped." }

  - name: hexrank-cluster
    rules:
      - alert: HexrankNoLeader
        expr: sum(hexrank_cluster_leading) == 0
        for: 10s
        labels: { severity: page }
        annotations: { summary: "The cluster has no leader, and takes no commands." }
      - alert: HexrankNoSpareVoter
        expr: hexrank_cluster_spare_voters == 0 and hexrank_cluster_leading == 1
        for: 1m
        labels: { severity: page }
        annotations: { summary: "The loss of one more node would be an outage." }
      - alert: HexrankNodeBehind
        expr: hexrank_cluster_staleness_ms > 3000 or hexrank_cluster_staleness_ms == -1
        for: 1m
        labels: { severity: ticket }
        annotations: { summary: "The node is out of touch with the leader, or cannot catch up." }
      - alert: HexrankFrequentElections
        expr: max(delta(hexrank_cluster_term[10m])) > 5
        labels: { severity: ticket }
        annotations: { summary: "Leaders keep changing. Look for slow disks, a slow network or starved processes." }

  - name: hexrank-orders
    rules:
      - alert: HexrankOrdersStalled
        expr: hexrank_orders_stalled == 1
        for: 15s
        labels: { severity: page }
        annotations: { summary: "Work of the order API has stopped making progress. Its log has the cause." }
      - alert: HexrankOrdersUnavailable
        expr: rate(hexrank_orders_refusals_total{code="unavailable"}[2m]) > 0
        for: 2m
        labels: { severity: page }
        annotations: { summary: "Requests get 503: a database or the state server is failing, or an order's row is locked." }
      - alert: HexrankOrdersTurnedAway
        expr: sum by (code) (rate(hexrank_orders_refused_placements_total{code=~"no_capacity|too_many_orders"}[5m])) > 0.1
        for: 5m
        labels: { severity: ticket }
        annotations: { summary: "Orders keep being refused at the cap of a restaurant, a zone or a customer." }

  - name: hexrank-ingest
    rules:
      - alert: HexrankIngestNotReady
        expr: hexrank_ingest_ready == 0
        for: 1m
        labels: { severity: page }
        annotations: { summary: "Pings are not getting from Kafka to the server. The consumer's /readyz says why." }
      - alert: HexrankIngestBehind
        expr: sum(hexrank_ingest_lag) > 100 + 30 * sum(rate(hexrank_ingest_messages_total[5m]))
        for: 2m
        labels: { severity: page }
        annotations: { summary: "Pings wait in Kafka for over 30 seconds. Add consumers, or look for a stuck one." }
      - alert: HexrankIngestRefusing
        expr: sum(rate(hexrank_ingest_messages_total{result="refused"}[5m])) > 0.1 * sum(rate(hexrank_ingest_messages_total[5m]))
        for: 5m
        labels: { severity: ticket }
        annotations: { summary: "Over a tenth of the messages are refused. The consumer's log has the causes." }
