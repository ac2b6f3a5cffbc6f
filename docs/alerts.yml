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
  - name: gormbox-consumers
    rules:
      - alert: ConsumerDeadLetters
        expr: max by (job, group) (gormbox_consumer_events{state="dead"}) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} dead letters of {{ $labels.group }} hold up their aggregates"
      - alert: ConsumerIsBehind
        expr: max by (job, group) (gormbox_consumer_oldest_age_seconds) > 60
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The oldest unhandled event of {{ $labels.group }} is {{ $value | humanizeDuration }} old"
      - alert: ConsumerHandlersFail
        expr: sum by (job, group, topic) (rate(gormbox_consumer_failures_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The handlers of {{ $labels.group }} for {{ $labels.topic }} keep failing"
      - alert: ConsumerIsSlow
        expr: histogram_quantile(0.99, sum by (job, group, le) (rate(gormbox_consumer_duration_seconds_bucket[5m]))) > 10
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "One handler call in a hundred of {{ $labels.group }} takes over 10 s"
      - alert: ConsumerPartitionsUnowned
        expr: min by (job, group) (gormbox_consumer_partitions_unowned) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions of {{ $labels.group }} have no consumer"
      # It knows a group from the last day's series, so it is silent where there are no consumers.
      - alert: ConsumerIsNotWatched
        expr: >
          max by (job, group) (max_over_time(gormbox_consumer_oldest_age_seconds[1d]))
          unless max by (job, group) (gormbox_consumer_oldest_age_seconds)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Nothing reports on {{ $labels.group }} any more"
