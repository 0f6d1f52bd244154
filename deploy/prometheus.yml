rule_files:
  - perfhook-alerts.yml

scrape_configs:
  - job_name: perfhook
    scrape_interval: 15s
    static_configs:
      - targets: ["127.0.0.1:9743"]
