# Example Prometheus rules for the job `rillway` of monitoring.md. The thresholds are starting points.
groups:
  - name: rillway
    rules:
      - alert: RillwayServerDown
        expr: up{job="rillway"} == 0
        for: 2m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.instance }} does not answer"}

      - alert: RillwayNoLeader
        expr: absent(rillway_coordinator_leading == 1)
        for: 1m
        labels: {severity: page}
        annotations: {summary: "No coordinator leads, so no task can move and queries fail"}

      - alert: RillwayCoordinatorUnreachable
        expr: rillway_coordinator_reachable_voters < rillway_coordinator_voters
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "The leader reaches only {{ $value }} voters"}

      - alert: RillwayFenceStuck
        expr: max(rillway_coordinator_unfenced_producers) > 0
        for: 1m
        labels: {severity: page}
        annotations: {summary: "A producer cannot be fenced, so its tasks stay down"}

      # `max by` keeps an alert going when the leader changes.
      - alert: RillwayApplicationFailing
        expr: max by (application) (rillway_application_health{health="failing"}) == 1
        for: 2m
        labels: {severity: page}
        annotations: {summary: "Run `rillway why {{ $labels.application }}`"}

      - alert: RillwayApplicationDegraded
        expr: max by (application) (rillway_application_health{health="degraded"}) == 1
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.application }} loses records or falls behind"}

      - alert: RillwayLagHigh
        expr: max by (application) (rillway_application_lag_offsets) > 1000000
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.application }} is {{ $value }} offsets behind"}

      - alert: RillwayDeadLetters
        expr: sum by (application) (increase(rillway_worker_records_dead_lettered_total[10m])) > 0
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.application }} has written dead letters"}

      - alert: RillwayCommitsSlow
        expr: >-
          histogram_quantile(0.99, sum by (application, le) (rate(rillway_worker_commit_duration_seconds_bucket[5m]))) > 2.5
        for: 10m
        labels: {severity: ticket}
        annotations: {summary: "Commits of {{ $labels.application }} are slow; look at the brokers"}

      - alert: RillwayWorkerSaturated
        expr: sum by (instance) (rate(rillway_worker_busy_seconds_total[5m])) / on (instance) rillway_worker_threads > 0.8
        for: 15m
        labels: {severity: ticket}
        annotations: {summary: "The threads of {{ $labels.instance }} are nearly always busy"}

      - alert: RillwayFilesRunOut
        expr: process_open_fds{job="rillway"} / process_max_fds > 0.8
        for: 5m
        labels: {severity: ticket}
        annotations: {summary: "{{ $labels.instance }} is near its limit on open files"}
