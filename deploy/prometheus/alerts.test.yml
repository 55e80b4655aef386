# promtool test rules deploy/prometheus/alerts.test.yml
rule_files: [alerts.yml]
tests:
  - name: every alert fires for a worker in trouble, and none for one that is well
    interval: 1m
    input_series:
      - {series: 'up{job="nats-sink",instance="bad"}', values: 0x40}
      - {series: 'up{job="nats-sink",instance="well"}', values: 1x40}
      - {series: 'nats_sinks_ready{instance="bad"}', values: 0x40}
      - {series: 'nats_sinks_ready{instance="well"}', values: 1x40}
      - {series: 'nats_sinks_messages_left_unread_total{instance="bad"}', values: 0+1x40}
      - {series: 'nats_sinks_messages_left_unread_total{instance="well"}', values: 5x40}
      - {series: 'nats_sinks_messages_abandoned_total{instance="bad"}', values: 0+1x40}
      - {series: 'nats_sinks_messages_abandoned_total{instance="well"}', values: 5x40}
      - {series: 'nats_sinks_pipeline_restarts_total{instance="bad"}', values: 0+1x40}
      - {series: 'nats_sinks_pipeline_restarts_total{instance="well"}', values: 5x40}
      - {series: 'nats_sinks_config_unapplied{instance="bad"}', values: 1x40}
      - {series: 'nats_sinks_config_unapplied{instance="well"}', values: 0x40}
      - {series: 'nats_sinks_stranded_messages{instance="bad"}', values: 1x40}
      - {series: 'nats_sinks_stranded_messages{instance="well"}', values: 0x40}
      - {series: 'nats_sinks_consumer_pending_messages{instance="bad"}', values: 2000+100x40}
      - {series: 'nats_sinks_consumer_pending_messages{instance="well"}', values: 9000-100x40}
      - {series: 'nats_sinks_messages_dlq_total{instance="bad"}', values: 0+1x40}
      - {series: 'nats_sinks_messages_dlq_total{instance="well"}', values: 5x40}
      - {series: 'nats_sinks_optional_copies_missed_total{instance="bad"}', values: 0+1x40}
      - {series: 'nats_sinks_optional_copies_missed_total{instance="well"}', values: 5x40}
      - {series: 'nats_sinks_sink_write_seconds_bucket{le="10",instance="bad"}', values: 0x40}
      - {series: 'nats_sinks_sink_write_seconds_bucket{le="10",instance="well"}', values: 0+9x40}
      - {series: 'nats_sinks_sink_write_seconds_bucket{le="30",instance="bad"}', values: 0+9x40}
      - {series: 'nats_sinks_sink_write_seconds_bucket{le="30",instance="well"}', values: 0+9x40}
      - {series: 'nats_sinks_sink_write_seconds_bucket{le="+Inf",instance="bad"}', values: 0+9x40}
      - {series: 'nats_sinks_sink_write_seconds_bucket{le="+Inf",instance="well"}', values: 0+9x40}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{instance="bad"}', value: 11}

  - name: what a worker counted before its first scrape fires each alert on a counter, for a while
    interval: 1m
    input_series:
      - {series: 'nats_sinks_messages_fetched_total{instance="restarted"}', values: 900x29 20x40}
      - {series: 'nats_sinks_messages_left_unread_total{instance="new"}', values: _x30 5x40}
      - {series: 'nats_sinks_messages_left_unread_total{instance="restarted"}', values: 5x70}
      - {series: 'nats_sinks_messages_left_unread_total{instance="unscraped"}', values: 5x9 stale _x9 5x50}
      - {series: 'nats_sinks_messages_abandoned_total{instance="new"}', values: _x30 5x40}
      - {series: 'nats_sinks_messages_abandoned_total{instance="restarted"}', values: 5x70}
      - {series: 'nats_sinks_messages_abandoned_total{instance="unscraped"}', values: 5x9 stale _x9 5x50}
      - {series: 'nats_sinks_messages_dlq_total{instance="new"}', values: _x30 5x40}
      - {series: 'nats_sinks_messages_dlq_total{instance="restarted"}', values: 5x70}
      - {series: 'nats_sinks_messages_dlq_total{instance="unscraped"}', values: 5x9 stale _x9 5x50}
      - {series: 'nats_sinks_optional_copies_missed_total{instance="new"}', values: _x30 5x40}
      - {series: 'nats_sinks_optional_copies_missed_total{instance="restarted"}', values: 5x70}
      - {series: 'nats_sinks_optional_copies_missed_total{instance="unscraped"}', values: 5x9 stale _x9 5x50}
    promql_expr_test:
      - expr: count by (instance) (ALERTS{alertstate="firing"})
        eval_time: 31m
        exp_samples:
          - {labels: '{instance="new"}', value: 4}
          - {labels: '{instance="restarted"}', value: 4}
      - expr: ALERTS
        eval_time: 50m
        exp_samples: []

  - name: an alert names its pipeline, and counts that start again in one fire none for another
    interval: 1m
    input_series:
      - {series: 'nats_sinks_messages_fetched_total{instance="one",pipeline="anew"}', values: 900x29 20x40}
      - {series: 'nats_sinks_messages_fetched_total{instance="one",pipeline="steady"}', values: 900x70}
      - {series: 'nats_sinks_messages_dlq_total{instance="one",pipeline="anew"}', values: 5x70}
      - {series: 'nats_sinks_messages_dlq_total{instance="one",pipeline="steady"}', values: 5x70}
    promql_expr_test:
      - expr: count by (pipeline) (ALERTS{alertstate="firing"})
        eval_time: 31m
        exp_samples:
          - {labels: '{pipeline="anew"}', value: 1}
