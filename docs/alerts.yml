# Prometheus alert rules for gormbox. operations.md says what to do about each.
groups:
  - name: gormbox
    rules:
      - alert: OutboxDeadLetters
        expr: max by (job) (gormbox_events{state="dead"}) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} dead letters hold up their aggregates"
      - alert: OutboxEventsLost
        expr: sum by (job) (increase(gormbox_events_lost_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "The application records events that it never stores"
      - alert: OutboxIsBehind
        expr: max by (job) (gormbox_oldest_age_seconds) > 60
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The oldest undelivered event is {{ $value | humanizeDuration }} old"
      - alert: OutboxTopicIsBehind
        expr: max by (job, topic) (gormbox_topic_oldest_age_seconds) > 60
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The oldest undelivered event of {{ $labels.topic }} is {{ $value | humanizeDuration }} old"
      - alert: OutboxPublishesFail
        expr: sum by (job, topic) (rate(gormbox_publish_failures_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Publishes to {{ $labels.topic }} keep failing"
      - alert: OutboxIsSlow
        expr: histogram_quantile(0.99, sum by (job, le) (rate(gormbox_delivery_duration_seconds_bucket{ordered="true"}[5m]))) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One event in a hundred takes over 10 s"
      - alert: OutboxPartitionsUnowned
        expr: min by (job) (gormbox_partitions_unowned) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions have no forwarder"
      - alert: OutboxIsNotWatched
        expr: absent(gormbox_oldest_age_seconds)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No forwarder runs, or none reaches the database"
