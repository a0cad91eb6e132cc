# Scrapes the agent on this machine. Give Prometheus a read-only token first; docs/metrics.md shows how, and how
# to scrape a whole cluster.

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: caravan
    scrape_interval: 15s
    metrics_path: /v1/metrics
    params:
      format: [prometheus]
    authorization:
      credentials_file: caravan.token
    static_configs:
      - targets: ["127.0.0.1:4646"]

    # For dashboards that were made for Nomad: serve two metrics under the names that Nomad gives them, which
    # Prometheus's conventions rule out. The last alert rule would then need the other name too.
    # metric_relabel_configs:
    #   - source_labels: [__name__, status]
    #     regex: caravan_job_allocs;(.+)
    #     target_label: __name__
    #     replacement: nomad_nomad_job_summary_$1
    #   - source_labels: [__name__]
    #     regex: caravan_host_memory_size_bytes
    #     target_label: __name__
    #     replacement: nomad_client_host_memory_total
