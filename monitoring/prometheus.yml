# Runs as it is, or merge its two sections into your own prometheus.yml.
rule_files:
  - alerts.yml

scrape_configs:
  - job_name: rulesift
    # The same as snmp.interval, so that each scrape meets one new reading of each counter.
    scrape_interval: 30s
    scrape_timeout: 25s
    static_configs:
      - targets: ["127.0.0.1:19161"]
