# For a scrape job named jobtide, and cycles of a minute.
groups:
  - name: jobtide
    rules:
      - alert: JobtideSourceStale
        expr: jobtide_sources_down > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} of {{ $labels.service }}'s sources do not answer: see `jobtide tail findings`"

      - alert: JobtideUnhealthy
        expr: jobtide_healthy == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.service }} on {{ $labels.instance }} is not delivering: /healthz says why"

      - alert: JobtideUnreachable
        expr: up{job="jobtide"} == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped"

      # Summed, since one replica writes each cycle. It also fires when no processor is left.
      - alert: JobtideNoCycles
        expr: absent(sum(increase(jobtide_cycles_written_total{service="processor"}[5m])) > 0)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No processor writes cycles, so every series has a gap

      # A poll arrives in a burst. Only a consumer that does not catch up between them is behind.
      - alert: JobtideLagging
        expr: min_over_time(jobtide_lag_messages[5m]) > 1000
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.service }} on {{ $labels.instance }} stays {{ $value }} messages behind"

      - alert: JobtideLate
        expr: min_over_time(jobtide_lag_seconds[5m]) > 120
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.service }} on {{ $labels.instance }} stays {{ $value }} s behind"

      - alert: JobtideMessagesExpired
        expr: increase(jobtide_offsets_lost_total[15m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "Messages expired before {{ $labels.service }} read them"

      - alert: JobtideSpoolFilling
        expr: jobtide_spool_used_ratio > 0.5
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The spool or backlog on {{ $labels.instance }} is {{ $value | humanizePercentage }} full"

      - alert: JobtideSpoolDropping
        expr: increase(jobtide_samples_dropped_total[15m]) + increase(jobtide_events_dropped_total[15m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "The spool on {{ $labels.instance }} is full and drops the oldest"

      - alert: JobtidePollsDropped
        expr: increase(jobtide_polls_dropped_total[15m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.service }} on {{ $labels.instance }} has lost polls that waited for Kafka"

      - alert: JobtidePointsDropped
        expr: increase(jobtide_points_dropped_total[15m]) > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} has lost points that waited for carbon"

      # State is mostly set aside at start-up, before the first scrape, so there is no increase to see.
      - alert: JobtideRecordsSetAside
        expr: >-
          jobtide_records_set_aside_total > 0
          unless jobtide_records_set_aside_total == jobtide_records_set_aside_total offset 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.service }} on {{ $labels.instance }} could not use stored data: see its log"
