# The agent raises a condition only after a delay and clears it only past a margin, so these rules need to add
# little. `agent status` on the node gives each condition's cause and remedy.
#
# Prometheus keeps the label "job" for itself, so a Caravan job's ID is in "exported_job".

groups:
  - name: caravan
    rules:
      - alert: CaravanAgentDown
        expr: up{job="caravan"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "The agent at {{ $labels.instance }} does not answer"

      - alert: CaravanNodeCritical
        expr: caravan_node_condition{severity="critical"} == 1
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.host }} refuses new allocs: {{ $labels.code }}"

      - alert: CaravanNodeBusy
        expr: caravan_node_condition{severity="busy"} == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.host }} has been passed over for 15 minutes: {{ $labels.code }}"

      - alert: CaravanWorkHeld
        expr: caravan_node_condition{code="work-held"} == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.host }} holds work back until a majority of nodes is reachable"

      - alert: CaravanNodeNeedsAttention
        expr: caravan_node_condition{severity="calm", code!="work-held"} == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.host }} needs attention: {{ $labels.code }}"

      - alert: CaravanNoMajority
        expr: caravan_roster_majority == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.host }} is cut off from the majority of its cluster"

      # Every node reports on every job, hence the max.
      - alert: CaravanWorkNotPlaced
        expr: max by (namespace, exported_job, task_group) (caravan_job_allocs{status="queued"}) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Job {{ $labels.exported_job }} has allocs that fit on no node; see agent job why"

      # A crash loop, a kill for memory, a failing check, a failed rollout, backup or tick, a lost write, and the rest.
      # The codes that are left out have rules of their own above. `agent problem list` gives each cause.
      - alert: CaravanJobProblem
        expr: max by (code, severity, subject, problem) (caravan_problem{namespace!="", code!~"unplaced|work-held|tick-held|data-awaited"}) == 1
        for: 1m
        annotations:
          summary: "{{ $labels.subject }}: {{ $labels.code }}"

      - alert: CaravanClusterProblem
        expr: max by (code, severity, subject, problem) (caravan_problem{code=~"node-unreachable|no-eligible-node|data-outranked|receiver-failing"}) == 1
        for: 2m
        annotations:
          summary: "{{ $labels.subject }}: {{ $labels.code }}"
