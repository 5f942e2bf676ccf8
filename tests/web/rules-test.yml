# For `promtool test rules`: which alerts fire on a healthy daemon, and on one with every trouble.
rule_files: [../../deploy/prometheus/rules.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="nodetide",instance="well"}', values: 1x300 }
      - { series: 'nodetide_period_forecast{instance="well"}', values: 99x300 }
      - { series: 'nodetide_budget{instance="well"}', values: 100x300 }
      - { series: 'nodetide_nodes{instance="well",state="busy"}', values: 3x300 }
      - { series: 'nodetide_max_nodes{instance="well"}', values: 3x300 }
      - { series: 'nodetide_reason_jobs{instance="well",reason="blocked"}', values: 9x300 }
      - { series: 'nodetide_waiting_jobs{instance="well"}', values: 9x300 }
      - { series: 'nodetide_mode{instance="well",mode="auto"}', values: 1x300 }
      - { series: 'nodetide_mode{instance="well",mode="paused"}', values: 0x300 }
      - { series: 'nodetide_poller_restarts_total{instance="well",source="queue"}', values: 7x300 }

      - { series: 'up{job="nodetide",instance="ill"}', values: 0x300 }
      - { series: 'nodetide_alerts{instance="ill",kind="budget_overrun"}', values: 1x300 }
      - { series: 'nodetide_alerts{instance="ill",kind="stale_source"}', values: 1x300 }
      - { series: 'nodetide_period_forecast{instance="ill"}', values: 100x300 }
      - { series: 'nodetide_budget{instance="ill"}', values: 100x300 }
      - { series: 'nodetide_nodes{instance="ill",state="busy"}', values: 2x300 }
      - { series: 'nodetide_nodes{instance="ill",state="idle"}', values: 2x300 }
      - { series: 'nodetide_max_nodes{instance="ill"}', values: 3x300 }
      - { series: 'nodetide_reason_jobs{instance="ill",reason="no_size_fits"}', values: 1x300 }
      - { series: 'nodetide_waiting_jobs{instance="ill"}', values: 1x300 }
      - { series: 'nodetide_mode{instance="ill",mode="auto"}', values: 0x300 }
      - { series: 'nodetide_poller_restarts_total{instance="ill",source="queue"}', values: 0+1x300 }
      - { series: 'nodetide_config_last_reload_successful{instance="ill"}', values: 0x300 }
    promql_expr_test:
      - expr: count by (instance, alertname) (ALERTS{alertstate="firing"})
        eval_time: 290m
        exp_samples:
          - { labels: '{instance="ill",alertname="NodetideDown"}', value: 1 }
          - { labels: '{instance="ill",alertname="NodetideNeedsAction"}', value: 1 }
          - { labels: '{instance="ill",alertname="NodetideNeedsAttention"}', value: 1 }
          - { labels: '{instance="ill",alertname="NodetideBudgetWillRunOut"}', value: 1 }
          - { labels: '{instance="ill",alertname="NodetideAboveCap"}', value: 1 }
          - { labels: '{instance="ill",alertname="NodetideJobsCannotRun"}', value: 1 }
          - { labels: '{instance="ill",alertname="NodetideLeftPaused"}', value: 1 }
          - { labels: '{instance="ill",alertname="NodetidePollerKeepsFailing"}', value: 1 }
          - { labels: '{instance="ill",alertname="NodetideConfigNotReloaded"}', value: 1 }
