# promtool test rules deploy/prometheus/alerts_test.yml
rule_files: [alerts.yml]
tests:
  - name: A node is suspect for four minutes, and then suspended
    interval: 1m
    input_series:
      - series: meritnet_node_suspect{task="t", node="k", name="acme", evidence="it disagrees on 40 of 50 rows"}
        values: 1x4 stale
      - series: meritnet_node_suspect_since_seconds{task="t", node="k"}
        values: 1900000000x4 stale
      - series: meritnet_node_suspended{task="t", node="k", name="acme", evidence="it missed 20 of 25 checks"}
        values: _x5 1x4 stale
      - series: meritnet_node_suspended_since_seconds{task="t", node="k"}
        values: _x5 1900000300x4 stale
    alert_rule_test:
      - { eval_time: 0m, alertname: MeritnetNodeSuspect }
      - eval_time: 2m
        alertname: MeritnetNodeSuspect
        exp_alerts:
          - exp_labels: { severity: warning, task: t, node: k, name: acme, evidence: it disagrees on 40 of 50 rows }
            exp_annotations:
              summary: "t: node acme is suspect since 2030-03-17 17:46:40 +0000 UTC"
              description: it disagrees on 40 of 50 rows
      - { eval_time: 2m, alertname: MeritnetNodeSuspended }
      - eval_time: 5m
        alertname: MeritnetNodeSuspended
        exp_alerts:
          - exp_labels: { severity: critical, task: t, node: k, name: acme, evidence: it missed 20 of 25 checks }
            exp_annotations:
              summary: "t: node acme is suspended since 2030-03-17 17:51:40 +0000 UTC"
              description: it missed 20 of 25 checks
      - { eval_time: 5m, alertname: MeritnetNodeSuspect }
      - { eval_time: 11m, alertname: MeritnetNodeSuspended }

  - name: Only the task that holds back many rows has spent its budget
    interval: 1m
    input_series:
      - { series: 'meritnet_request_rows_total{task="hard"}', values: 0+1000x30 }
      - { series: 'meritnet_held_back_rows_total{task="hard"}', values: 0+250x30 }
      - { series: 'meritnet_request_rows_total{task="usual"}', values: 0+1000x30 }
      - { series: 'meritnet_held_back_rows_total{task="usual"}', values: 0+5x30 }
      - { series: 'meritnet_request_rows_total{task="idle"}', values: 1000x30 }
      - { series: 'meritnet_held_back_rows_total{task="idle"}', values: 500x30 }
    alert_rule_test:
      - eval_time: 20m
        alertname: MeritnetBudgetSpent
        exp_alerts:
          - exp_labels: { severity: warning, task: hard }
            exp_annotations:
              summary: "hard: the budget is spent, so 25% of the rows stop early"
              description: Customers' rows are harder than the task's. Raise budget_per_row, or add labelled rows like theirs.

  - name: Labels and checks run low
    interval: 1m
    input_series:
      - { series: 'meritnet_rounds_left{task="t"}', values: 11 10 }
      - { series: 'meritnet_checks_left{task="t"}', values: 1 0 }
    alert_rule_test:
      - { eval_time: 0m, alertname: MeritnetFewLabelsLeft }
      - { eval_time: 0m, alertname: MeritnetChecksSpent }
      - eval_time: 1m
        alertname: MeritnetFewLabelsLeft
        exp_alerts:
          - exp_labels: { severity: warning, task: t }
            exp_annotations:
              summary: "t: the rows last for 10 more rounds"
              description: Add labelled rows to the task's data. Rounds and checks need them.
      - eval_time: 1m
        alertname: MeritnetChecksSpent
        exp_alerts:
          - exp_labels: { severity: warning, task: t }
            exp_annotations:
              summary: "t: no checks are left today, so no node can be suspended"
              description: Raise checks_per_day, or add labelled rows to the task's data.
