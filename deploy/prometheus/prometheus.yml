# Scrapes the systemd units of docs/how-to/deploy.md, on the same machine. The two files are read from this one's folder.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alert-rules.yml]

scrape_configs:
  - job_name: fanpost-ingest
    authorization: {credentials_file: fanpost-monitor.key}
    static_configs:
      - targets: ["127.0.0.1:3000"]
  - job_name: fanpost-workers
    static_configs:
      - targets: ["127.0.0.1:3010", "127.0.0.1:3020", "127.0.0.1:3021"]
