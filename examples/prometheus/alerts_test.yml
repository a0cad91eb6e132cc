# Run with: promtool test rules alerts_test.yml

rule_files:
  - alerts.yml

tests:
  - name: A full disk is critical soon, and a short spell of GC is not worth an alert
    interval: 1m
    input_series:
      - series: caravan_node_condition{host="n1", code="disk-full", severity="critical"}
        values: 1+0x20
      - series: caravan_node_condition{host="n2", code="gc-backlog", severity="busy"}
        values: 1+0x3 stale
    alert_rule_test:
      - eval_time: 2m
        alertname: CaravanNodeCritical
        exp_alerts:
          - exp_labels: {host: n1, code: disk-full, severity: critical}
            exp_annotations:
              summary: "n1 refuses new allocs: disk-full"
      - eval_time: 16m
        alertname: CaravanNodeBusy
        exp_alerts: []

  - name: Work that two nodes report is one alert
    interval: 1m
    input_series:
      - series: caravan_job_allocs{status="queued", host="n1", namespace="default", exported_job="web", task_group="g"}
        values: 2+0x20
      - series: caravan_job_allocs{status="queued", host="n2", namespace="default", exported_job="web", task_group="g"}
        values: 2+0x20
    alert_rule_test:
      - eval_time: 11m
        alertname: CaravanWorkNotPlaced
        exp_alerts:
          - exp_labels: {namespace: default, exported_job: web, task_group: g, severity: warning}
            exp_annotations:
              summary: "Job web has allocs that fit on no node; see agent job why"

  - name: A failed backup that two nodes report is one alert, and a node's condition is left to its own rule
    interval: 1m
    input_series:
      - series: caravan_problem{host="n1", code="batch-failed", severity="warning", subject="job backup", problem="a1", namespace="default"}
        values: 1+0x20
      - series: caravan_problem{host="n2", code="batch-failed", severity="warning", subject="job backup", problem="a1", namespace="default"}
        values: 1+0x20
      - series: caravan_problem{host="n1", code="disk-high", severity="warning", subject="node n2", problem="b2"}
        values: 1+0x20
      - series: caravan_problem{host="n1", code="node-unreachable", severity="warning", subject="node n3", problem="c3"}
        values: 1+0x20
    alert_rule_test:
      - eval_time: 3m
        alertname: CaravanJobProblem
        exp_alerts:
          - exp_labels: {code: batch-failed, severity: warning, subject: job backup, problem: a1}
            exp_annotations:
              summary: "job backup: batch-failed"
      - eval_time: 3m
        alertname: CaravanClusterProblem
        exp_alerts:
          - exp_labels: {code: node-unreachable, severity: warning, subject: node n3, problem: c3}
            exp_annotations:
              summary: "node n3: node-unreachable"
