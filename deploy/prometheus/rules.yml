# Alert rules for nodetide. Name this file under `rule_files`, and scrape the daemon as the job `nodetide`.
# `nodetide status` has the sentence that goes with each of the daemon's own alerts.
groups:
  - name: nodetide
    rules:
      - alert: NodetideDown
        expr: up{job="nodetide"} == 0 or absent(up{job="nodetide"}) or nodetide_stalled == 1
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: nodetide does not answer or makes no progress. Its nodes go on costing money, and none is retired.

      - alert: NodetideNeedsAction
        expr: nodetide_alerts{kind=~"budget_overrun|instance_will_not_die|journal_failing|many_nodes_down|plan_rejected"} > 0
        labels: { severity: critical }
        annotations:
          summary: nodetide has raised {{ $labels.kind }}.

      - alert: NodetideNeedsAttention
        expr: nodetide_alerts{kind!~"budget_overrun|instance_will_not_die|journal_failing|many_nodes_down|plan_rejected"} > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: nodetide has raised {{ $labels.kind }}.

      - alert: NodetideBudgetWillRunOut
        expr: nodetide_period_forecast >= nodetide_budget
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: At this pace the budget runs out, and stops work, before its period ends.

      - alert: NodetideAboveCap
        expr: nodetide_price_per_hour > nodetide_max_price_per_hour or sum without (state) (nodetide_nodes) > nodetide_max_nodes
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: The pool has been above a cap for an hour. A lowered cap is met only as nodes empty.

      - alert: NodetideJobsCannotRun
        expr: nodetide_reason_jobs{reason=~"no_size_fits|no_size_matches|only_spot_fits|beyond_cap|stalled"} > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value }} jobs will wait until someone acts: {{ $labels.reason }}."

      - alert: NodetideLeftPaused
        expr: nodetide_waiting_jobs > 0 and ignoring (mode) nodetide_mode{mode="auto"} == 0
        for: 4h
        labels: { severity: warning }
        annotations:
          summary: Jobs have waited for hours on a pool that is paused or down. `nodetide resume` ends that.

      - alert: NodetidePollerKeepsFailing
        expr: increase(nodetide_poller_restarts_total[30m]) >= 3
        labels: { severity: warning }
        annotations:
          summary: The watchdog keeps replacing the poller of {{ $labels.source }}.

      - alert: NodetideConfigNotReloaded
        expr: nodetide_config_last_reload_successful == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The edited config was refused, so the old limits stand and a restart may fail.
