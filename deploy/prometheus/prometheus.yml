global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: gaitway
    # The service's name resolves to the address of every replica.
    dns_sd_configs:
      - names: [gaitway]
        type: A
        port: 9464
        refresh_interval: 15s
