# List this file under `rule_files` in prometheus.yml. docs/dashboard.md describes each alert.
groups:
  - name: meritnet
    rules:
      - alert: MeritnetNodeSuspended
        expr: meritnet_node_suspended * ignoring (name, evidence) group_left meritnet_node_suspended_since_seconds
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.task }}: node {{ $labels.name }} is suspended since {{ $value | humanizeTimestamp }}"
          description: "{{ $labels.evidence }}"

      - alert: MeritnetNodeSuspect
        expr: meritnet_node_suspect * ignoring (name, evidence) group_left meritnet_node_suspect_since_seconds
        # Checks usually clear or suspend a node sooner than this.
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.task }}: node {{ $labels.name }} is suspect since {{ $value | humanizeTimestamp }}"
          description: "{{ $labels.evidence }}"

      - alert: MeritnetBudgetSpent
        # A route is planned to use its whole budget, so a few rows are held back by chance.
        expr: increase(meritnet_held_back_rows_total[15m]) / increase(meritnet_request_rows_total[15m]) > 0.02
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.task }}: the budget is spent, so {{ $value | humanizePercentage }} of the rows stop early"
          description: "Customers' rows are harder than the task's. Raise budget_per_row, or add labelled rows like theirs."

      - alert: MeritnetFewLabelsLeft
        expr: meritnet_rounds_left <= 10
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.task }}: the rows last for {{ $value }} more rounds"
          description: "Add labelled rows to the task's data. Rounds and checks need them."

      - alert: MeritnetChecksSpent
        expr: meritnet_checks_left == 0
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.task }}: no checks are left today, so no node can be suspended"
          description: "Raise checks_per_day, or add labelled rows to the task's data."
