# For promtool test rules. The group "well" and the outbox are healthy, and must raise nothing.
rule_files: [../../../docs/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'gormbox_oldest_age_seconds{job="j"}', values: 0x20}
      - {series: 'gormbox_consumer_events{job="j", group="well", state="dead"}', values: 0x20}
      - {series: 'gormbox_consumer_events{job="j", group="well", state="pending"}', values: 9x20}
      - {series: 'gormbox_consumer_oldest_age_seconds{job="j", group="well"}', values: 1x20}
      - {series: 'gormbox_consumer_partitions_unowned{job="j", group="well"}', values: 0x20}
      - {series: 'gormbox_consumer_failures_total{job="j", group="well", topic="orders"}', values: 3x20}
      - {series: 'gormbox_consumer_events{job="j", group="ill", state="dead"}', values: 2x20}
      - {series: 'gormbox_consumer_oldest_age_seconds{job="j", group="ill"}', values: 90x20}
      - {series: 'gormbox_consumer_partitions_unowned{job="j", group="ill"}', values: 4x20}
      - {series: 'gormbox_consumer_failures_total{job="j", group="ill", topic="orders"}', values: 0+5x20}
      - {series: 'gormbox_consumer_duration_seconds_bucket{job="j", group="ill", le="10"}', values: 0x20}
      - {series: 'gormbox_consumer_duration_seconds_bucket{job="j", group="ill", le="30"}', values: 0+5x20}
      - {series: 'gormbox_consumer_duration_seconds_bucket{job="j", group="ill", le="+Inf"}', values: 0+5x20}
      - {series: 'gormbox_consumer_oldest_age_seconds{job="j", group="gone"}', values: 0x3}
    promql_expr_test:
      - expr: count by (alertname, group) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="ConsumerDeadLetters", group="ill"}', value: 1}
          - {labels: '{alertname="ConsumerIsBehind", group="ill"}', value: 1}
          - {labels: '{alertname="ConsumerHandlersFail", group="ill"}', value: 1}
          - {labels: '{alertname="ConsumerIsSlow", group="ill"}', value: 1}
          - {labels: '{alertname="ConsumerPartitionsUnowned", group="ill"}', value: 1}
          - {labels: '{alertname="ConsumerIsNotWatched", group="gone"}', value: 1}
