# promtool test rules alerts_test.yml
# In each test, instance a has the trouble and b has something that only looks like it.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'jobtide_sources_down{service="job-poller",instance="a"}', values: 2x20 }
      - { series: 'jobtide_sources_down{service="job-poller",instance="b"}', values: 1x7 0 1x12 }
    alert_rule_test:
      - { alertname: JobtideSourceStale, eval_time: 9m }
      - alertname: JobtideSourceStale
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: warning, service: job-poller, instance: a }
            exp_annotations: { summary: "2 of job-poller's sources do not answer: see `jobtide tail findings`" }

  - interval: 1m
    input_series:
      - { series: 'jobtide_healthy{service="processor",instance="a"}', values: 1 0x9 }
      - { series: 'jobtide_healthy{service="processor",instance="b"}', values: 1x6 0x3 }
      - { series: 'up{job="jobtide",instance="a"}', values: 0x10 }
      - { series: 'up{job="other",instance="b"}', values: 0x10 }
    alert_rule_test:
      - alertname: JobtideUnhealthy
        eval_time: 9m
        exp_alerts:
          - exp_labels: { severity: warning, service: processor, instance: a }
            exp_annotations: { summary: "processor on a is not delivering: /healthz says why" }
      - alertname: JobtideUnreachable
        eval_time: 9m
        exp_alerts:
          - exp_labels: { severity: warning, job: jobtide, instance: a }
            exp_annotations: { summary: a cannot be scraped }

  - interval: 1m
    input_series:
      - { series: 'jobtide_cycles_written_total{service="processor",instance="a"}', values: 0+1x20 20x20 }
      - { series: 'jobtide_cycles_written_total{service="processor",instance="b"}', values: 0x41 }
    alert_rule_test:
      - { alertname: JobtideNoCycles, eval_time: 20m }
      - &no-cycles
        alertname: JobtideNoCycles
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations: { summary: "No processor writes cycles, so every series has a gap" }
      # By now the series themselves are gone.
      - { <<: *no-cycles, eval_time: 60m }

  - interval: 1m
    input_series:
      - { series: 'jobtide_lag_messages{service="processor",instance="a"}', values: 5000x20 }
      - series: 'jobtide_lag_messages{service="processor",instance="b"}'
        values: 90000x2 0 90000x2 0 90000x2 0 90000x2 0 90000x2
      - { series: 'jobtide_offsets_lost_total{service="processor",instance="a"}', values: 0x15 7x5 }
      - { series: 'jobtide_offsets_lost_total{service="processor",instance="b"}', values: 7x20 }
    alert_rule_test:
      - alertname: JobtideLagging
        eval_time: 18m
        exp_alerts:
          - exp_labels: { severity: warning, service: processor, instance: a }
            exp_annotations: { summary: processor on a stays 5000 messages behind }
      - alertname: JobtideMessagesExpired
        eval_time: 18m
        exp_alerts:
          - exp_labels: { severity: critical, service: processor, instance: a }
            exp_annotations: { summary: Messages expired before processor read them }

  - interval: 1m
    input_series:
      - { series: 'jobtide_spool_used_ratio{instance="a"}', values: 0+0.0625x16 }
      - { series: 'jobtide_spool_used_ratio{instance="b"}', values: 0x11 0.9x4 }
      - { series: 'jobtide_samples_dropped_total{instance="a"}', values: 0x16 40 }
      - { series: 'jobtide_events_dropped_total{instance="a"}', values: 0x17 }
      - { series: 'jobtide_samples_dropped_total{instance="b"}', values: 40x17 }
      - { series: 'jobtide_events_dropped_total{instance="b"}', values: 0x17 }
    alert_rule_test:
      - { alertname: JobtideSpoolDropping, eval_time: 14m }
      - alertname: JobtideSpoolFilling
        eval_time: 14m
        exp_alerts:
          - exp_labels: { severity: warning, instance: a }
            exp_annotations: { summary: The spool or backlog on a is 87.5% full }
      - alertname: JobtideSpoolDropping
        eval_time: 17m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations: { summary: The spool on a is full and drops the oldest }

  - interval: 1m
    input_series:
      - { series: 'jobtide_lag_seconds{service="processor",instance="a"}', values: 400x20 }
      - { series: 'jobtide_lag_seconds{service="processor",instance="b"}', values: 0x10 400x5 0x4 }
      - { series: 'jobtide_polls_dropped_total{service="job-poller",instance="a"}', values: 0x15 2x5 }
      - { series: 'jobtide_polls_dropped_total{service="job-poller",instance="b"}', values: 2x20 }
      - { series: 'jobtide_points_dropped_total{instance="a"}', values: 0x15 900x5 }
      - { series: 'jobtide_points_dropped_total{instance="b"}', values: 900x20 }
      - { series: 'jobtide_records_set_aside_total{service="node-watcher",instance="a"}', values: _x15 1x5 }
      - { series: 'jobtide_records_set_aside_total{service="node-watcher",instance="b"}', values: 1x20 }
    alert_rule_test:
      - alertname: JobtideLate
        eval_time: 18m
        exp_alerts:
          - exp_labels: { severity: warning, service: processor, instance: a }
            exp_annotations: { summary: processor on a stays 400 s behind }
      - alertname: JobtidePollsDropped
        eval_time: 18m
        exp_alerts:
          - exp_labels: { severity: critical, service: job-poller, instance: a }
            exp_annotations: { summary: job-poller on a has lost polls that waited for Kafka }
      - alertname: JobtidePointsDropped
        eval_time: 18m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations: { summary: a has lost points that waited for carbon }
      - alertname: JobtideRecordsSetAside
        eval_time: 18m
        exp_alerts:
          - exp_labels: { severity: warning, service: node-watcher, instance: a }
            exp_annotations: { summary: "node-watcher on a could not use stored data: see its log" }
