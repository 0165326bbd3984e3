# For `promtool test rules`. In each test all is well for ten minutes, and then goes wrong.
rule_files: [alerts.yml]
evaluation_interval: 30s
tests:
  - interval: 30s
    input_series:
      - { series: 'up{job="hexrank"}', values: 1x20 0x20 }
    alert_rule_test:
      - { alertname: HexrankDown, eval_time: 10m }
      - alertname: HexrankDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: page, job: hexrank }
            exp_annotations: { summary: "The process does not answer scrapes." }
  - interval: 30s
    input_series:
      - { series: 'hexrank_log_writable', values: 1x20 0x20 }
    alert_rule_test:
      - { alertname: HexrankDiskFull, eval_time: 10m }
      - alertname: HexrankDiskFull
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations: { summary: "The log cannot be written, so commands are refused. Make room on the disk." }
  - interval: 30s
    input_series:
      - { series: 'hexrank_writer_stalled', values: 0x20 1x20 }
    alert_rule_test:
      - { alertname: HexrankWriterStalled, eval_time: 10m }
      - alertname: HexrankWriterStalled
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations: { summary: "No decision is being made. The disk may hang." }
  - interval: 30s
    input_series:
      - { series: 'hexrank_log_sync_seconds_bucket{le="0.032"}', values: 0+9x20 180x20 }
      - { series: 'hexrank_log_sync_seconds_bucket{le="0.128"}', values: 0+9x41 }
      - { series: 'hexrank_log_sync_seconds_bucket{le="+Inf"}', values: 0+9x41 }
    alert_rule_test:
      - { alertname: HexrankSlowDisk, eval_time: 10m }
      - alertname: HexrankSlowDisk
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: ticket }
            exp_annotations: { summary: "Syncs are slow. The disk is failing or shared." }
  - interval: 30s
    input_series:
      - { series: 'hexrank_pings_total{result="busy"}', values: 0x20 0+5x20 }
    alert_rule_test:
      - { alertname: HexrankOverloaded, eval_time: 10m }
      - alertname: HexrankOverloaded
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: page, result: busy }
            exp_annotations: { summary: "The server is shedding pings, or is far behind with commands." }
  - interval: 30s
    input_series:
      - { series: 'hexrank_refusals_total{code="too_large"}', values: 0x20 0+5x20 }
      - { series: 'hexrank_refusals_total{code="not_found"}', values: 0+5x41 }
    alert_rule_test:
      - { alertname: HexrankAtALimit, eval_time: 10m }
      - alertname: HexrankAtALimit
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: ticket, code: too_large }
            exp_annotations: { summary: "Requests keep being refused at a limit. The refusals name the setting." }
  - interval: 30s
    input_series:
      - { series: 'hexrank_fleet_expiry_frozen{fleet="default"}', values: 0x20 1x20 }
    alert_rule_test:
      - { alertname: HexrankPingsStopped, eval_time: 10m }
      - alertname: HexrankPingsStopped
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: page, fleet: default }
            exp_annotations: { summary: "Expiry is frozen, by an operator or because the fleet's pings have stopped." }
  - interval: 30s
    input_series:
      - { series: 'hexrank_cluster_leading{instance="a"}', values: 1x20 0x20 }
      - { series: 'hexrank_cluster_leading{instance="b"}', values: 0x41 }
    alert_rule_test:
      - { alertname: HexrankNoLeader, eval_time: 10m }
      - alertname: HexrankNoLeader
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations: { summary: "The cluster has no leader, and takes no commands." }
  - interval: 30s
    input_series:
      - { series: 'hexrank_cluster_leading{instance="a"}', values: 1x41 }
      - { series: 'hexrank_cluster_spare_voters{instance="a"}', values: 1x20 0x20 }
      - { series: 'hexrank_cluster_leading{instance="b"}', values: 0x41 }
      - { series: 'hexrank_cluster_spare_voters{instance="b"}', values: 0x41 }
    alert_rule_test:
      - { alertname: HexrankNoSpareVoter, eval_time: 10m }
      - alertname: HexrankNoSpareVoter
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: page, instance: a }
            exp_annotations: { summary: "The loss of one more node would be an outage." }
  - interval: 30s
    input_series:
      - { series: 'hexrank_cluster_staleness_ms', values: 40x20 -1x20 }
    alert_rule_test:
      - { alertname: HexrankNodeBehind, eval_time: 10m }
      - alertname: HexrankNodeBehind
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: ticket }
            exp_annotations: { summary: "The node is out of touch with the leader, or cannot catch up." }
  - interval: 30s
    input_series:
      - { series: 'hexrank_cluster_term', values: 3x20 3+1x20 }
    alert_rule_test:
      - { alertname: HexrankFrequentElections, eval_time: 10m }
      - alertname: HexrankFrequentElections
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: ticket }
            exp_annotations: { summary: "Leaders keep changing. Look for slow disks, a slow network or starved processes." }
  - interval: 30s
    input_series:
      - { series: 'hexrank_orders_stalled{work="dispatch"}', values: 0x20 1x20 }
    alert_rule_test:
      - { alertname: HexrankOrdersStalled, eval_time: 10m }
      - alertname: HexrankOrdersStalled
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: page, work: dispatch }
            exp_annotations: { summary: "Work of the order API has stopped making progress. Its log has the cause." }
  - interval: 30s
    input_series:
      - { series: 'hexrank_orders_refusals_total{code="unavailable"}', values: 0x20 0+1x20 }
    alert_rule_test:
      - { alertname: HexrankOrdersUnavailable, eval_time: 10m }
      - alertname: HexrankOrdersUnavailable
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: page, code: unavailable }
            exp_annotations: { summary: "Requests get 503: a database or the state server is failing, or an order's row is locked." }
  - interval: 30s
    input_series:
      - { series: 'hexrank_orders_refused_placements_total{code="too_many_orders"}', values: 0x20 0+30x20 }
    alert_rule_test:
      - { alertname: HexrankOrdersTurnedAway, eval_time: 10m }
      - alertname: HexrankOrdersTurnedAway
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: ticket, code: too_many_orders }
            exp_annotations: { summary: "Orders keep being refused at the cap of a restaurant, a zone or a customer." }
  - interval: 30s
    input_series:
      - { series: 'hexrank_ingest_ready', values: 1x20 0x20 }
    alert_rule_test:
      - { alertname: HexrankIngestNotReady, eval_time: 10m }
      - alertname: HexrankIngestNotReady
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations: { summary: "Pings are not getting from Kafka to the server. The consumer's /readyz says why." }
  - interval: 30s
    input_series:
      - { series: 'hexrank_ingest_lag{partition="0"}', values: 2000x20 40000x20 }
      - { series: 'hexrank_ingest_messages_total{result="applied"}', values: 0+30000x41 }
    alert_rule_test:
      - { alertname: HexrankIngestBehind, eval_time: 10m }
      - alertname: HexrankIngestBehind
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations: { summary: "Pings wait in Kafka for over 30 seconds. Add consumers, or look for a stuck one." }
  - interval: 30s
    input_series:
      - { series: 'hexrank_ingest_messages_total{result="applied"}', values: 0+3000x41 }
      - { series: 'hexrank_ingest_messages_total{result="refused"}', values: 0+30x20 600+3000x20 }
    alert_rule_test:
      - { alertname: HexrankIngestRefusing, eval_time: 10m }
      - alertname: HexrankIngestRefusing
        eval_time: 20m
        exp_alerts:
          - exp_labels: { severity: ticket }
            exp_annotations: { summary: "Over a tenth of the messages are refused. The consumer's log has the causes." }
