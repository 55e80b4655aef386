# Alerts on what `nats-sink run --listen` serves. They assume the default metrics.namespace, and the
# first assumes that the scrape job is named nats-sink.
#
# A worker counts some losses as it starts, before it is first scraped, and `increase` cannot see
# those. So each alert on a counter also fires for a new series that is above 0, and for one that is
# above 0 after a restart.
groups:
  - name: nats-sink
    rules:
      - alert: NatsSinkDown
        expr: up{job="nats-sink"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The worker does not answer.

      - alert: NatsSinkNotReady
        expr: nats_sinks_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The pipeline cannot deliver. The worker's /readyz says why.

      - alert: NatsSinkPipelineRestarting
        expr: increase(nats_sinks_pipeline_restarts_total[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: The pipeline keeps failing and starting again. The log says why.

      - alert: NatsSinkConfigUnapplied
        expr: nats_sinks_config_unapplied == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A reload left a change unapplied, so a restart would run something else, or fail.

      - alert: NatsSinkMessagesLeftUnread
        expr: |
          increase(nats_sinks_messages_left_unread_total[15m]) > 0
          or max_over_time(nats_sinks_messages_left_unread_total[15m]) > 0
            unless last_over_time(nats_sinks_messages_left_unread_total[1h] offset 15m)
          or nats_sinks_messages_left_unread_total > 0
            and on (job, instance, pipeline) resets(nats_sinks_messages_fetched_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: Messages left the stream before they were stored. Check the stream's limits.

      - alert: NatsSinkMessagesAbandoned
        expr: |
          increase(nats_sinks_messages_abandoned_total[15m]) > 0
          or max_over_time(nats_sinks_messages_abandoned_total[15m]) > 0
            unless last_over_time(nats_sinks_messages_abandoned_total[1h] offset 15m)
          or nats_sinks_messages_abandoned_total > 0
            and on (job, instance, pipeline) resets(nats_sinks_messages_fetched_total[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: Messages used their last delivery without being stored. The log names them.

      - alert: NatsSinkMessagesStranded
        expr: nats_sinks_stranded_messages > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Messages can be neither stored nor dead-lettered.

      - alert: NatsSinkFallingBehind
        expr: nats_sinks_consumer_pending_messages > 1000 and deriv(nats_sinks_consumer_pending_messages[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The backlog keeps growing.

      - alert: NatsSinkDeadLetters
        expr: |
          increase(nats_sinks_messages_dlq_total[15m]) > 0
          or max_over_time(nats_sinks_messages_dlq_total[15m]) > 0
            unless last_over_time(nats_sinks_messages_dlq_total[1h] offset 15m)
          or nats_sinks_messages_dlq_total > 0
            and on (job, instance, pipeline) resets(nats_sinks_messages_fetched_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Messages were dead-lettered.

      - alert: NatsSinkOptionalCopiesMissed
        expr: |
          increase(nats_sinks_optional_copies_missed_total[15m]) > 0
          or max_over_time(nats_sinks_optional_copies_missed_total[15m]) > 0
            unless last_over_time(nats_sinks_optional_copies_missed_total[1h] offset 15m)
          or nats_sinks_optional_copies_missed_total > 0
            and on (job, instance, pipeline) resets(nats_sinks_messages_fetched_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: An optional sink missed messages.

      - alert: NatsSinkSlowWrites
        expr: histogram_quantile(0.99, rate(nats_sinks_sink_write_seconds_bucket[10m])) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Writes take a third of the default ACK wait, or more.
