# Prometheus alert rules for Sluice. The thresholds are a start: fit them to your load.
# The runbooks are in docs/operations.md.
groups:
  - name: sluice
    rules:
      - alert: SluiceDown
        expr: up{job="sluice"} == 0
        for: 2m
        labels: { severity: page }
        annotations: { summary: "{{ $labels.instance }} does not answer" }

      - alert: SluiceStoreFailing
        expr: max by (store) (sluice_store_degraded) == 1
        for: 2m
        labels: { severity: page }
        annotations: { summary: "Calls to the Store {{ $labels.store }} fail", runbook: A Store outage }

      - alert: SluiceLogFailing
        expr: max by (store) (sluice_log_degraded) == 1
        for: 2m
        labels: { severity: page }
        annotations: { summary: "The Log of {{ $labels.store }} cannot be reached", runbook: A Store outage }

      - alert: SluiceWritesFailing
        expr: |
          sum by (store) (rate(sluice_write_results_total{code=~"UNAVAILABLE|DEADLINE_EXCEEDED|INTERNAL"}[5m]))
            / sum by (store) (rate(sluice_write_results_total[5m])) > 0.01
        for: 5m
        labels: { severity: page }
        annotations: { summary: "Over 1% of the writes to {{ $labels.store }} fail", runbook: A Store outage }

      - alert: SluicePartitionStopped
        expr: sluice_partition_stopped == 1
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.topic }}/{{ $labels.partition }} waits for an operator"
          runbook: A stuck partition

      - alert: SluicePartitionBlocked
        expr: sluice_partition_blocked_seconds > 300
        labels: { severity: page }
        annotations:
          summary: "One record has held {{ $labels.topic }}/{{ $labels.partition }} for five minutes"
          runbook: A stuck partition

      - alert: SluiceNoWorker
        expr: sum by (store) (sluice_log_accepted_total) unless on (store) sluice_partition_stopped
        for: 5m
        labels: { severity: page }
        annotations:
          { summary: "No process consumes the Log of {{ $labels.store }}", runbook: A stuck partition }

      - alert: SluiceLagGrowing
        expr: sluice_partition_lag > 100000 and deriv(sluice_partition_lag[10m]) > 0
        for: 15m
        labels: { severity: ticket }
        annotations: { summary: "The workers fall behind on {{ $labels.topic }}", runbook: A stuck partition }

      - alert: SluiceDeadLetters
        expr: sum by (store) (increase(sluice_dead_letters_total[15m])) > 0
        labels: { severity: ticket }
        annotations: { summary: "{{ $labels.store }} has new dead letters", runbook: Dead letters }

      - alert: SluiceRelayBlocked
        expr: max by (store) (sluice_relay_blocked_seconds) > 300
        labels: { severity: page }
        annotations:
          {
            summary: "Messages or events of {{ $labels.store }} do not get out",
            runbook: A blocked relay or late timers,
          }

      - alert: SluiceTimersLate
        expr: max by (store) (sluice_timers_blocked_seconds) > 300
        labels: { severity: ticket }
        annotations:
          {
            summary: "The timers of {{ $labels.store }} are held back",
            runbook: A blocked relay or late timers,
          }

      - alert: SluiceFeedBlocked
        expr: max by (feed) (sluice_feed_blocked) == 1
        for: 5m
        labels: { severity: ticket }
        annotations: { summary: "The feed {{ $labels.feed }} cannot publish", runbook: A blocked feed }

      - alert: SluiceFeedFillingUp
        expr: max by (feed) (sluice_feed_backlog / sluice_feed_max_outstanding) > 0.5
        for: 5m
        labels: { severity: page }
        annotations:
          summary: "The feed {{ $labels.feed }} is halfway to holding writes back"
          runbook: A blocked feed

      - alert: SluiceActorBug
        expr: increase(sluice_actor_bugs_total[15m]) > 0
        labels: { severity: ticket }
        annotations: { summary: "A {{ $labels.kind }} actor met a bug", runbook: A bug in an actor }

      - alert: SluiceActorFailed
        expr: sluice_actors_failed > 0
        labels: { severity: page }
        annotations:
          summary: "A {{ $labels.kind }} actor of {{ $labels.instance }} is no longer restarted"
          runbook: A bug in an actor

      - alert: SluiceRefusingWork
        expr: |
          sum by (instance) (rate(sluice_http_request_duration_seconds_count{route=~".* /v1/.*",status=~"429|503"}[5m])) > 1
        for: 10m
        labels: { severity: ticket }
        annotations: { summary: "{{ $labels.instance }} turns requests away" }

      - alert: SluiceBusy
        expr: rate(sluice_event_loop_busy_seconds_total[5m]) > 0.9
        for: 15m
        labels: { severity: ticket }
        annotations: { summary: "{{ $labels.instance }} uses all of its core" }

      - alert: SluicePeerDown
        expr: max by (peer) (sluice_gateway_peer_up) == 0
        for: 5m
        labels: { severity: ticket }
        annotations: { summary: "No gateway reaches {{ $labels.peer }}" }
