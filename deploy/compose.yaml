# One server on SQLite, with Prometheus and Grafana. See docs/deployment.md.
name: gaitway

x-hardening: &hardening
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local # rotates, unlike the default

x-build: &build
  context: ..
  dockerfile: deploy/Dockerfile
  target: cpu

services:
  gaitway:
    <<: *hardening
    build: *build
    init: true
    read_only: true
    tmpfs: [/tmp]
    restart: unless-stopped
    stop_grace_period: 70s # exceeds the default --drain-seconds of 60
    environment:
      GAITWAY_ENCRYPTION_KEY_FILE: /keys/encryption.key
      GAITWAY_TLS_NAMES: gaitway,${GAITWAY_TLS_NAMES:-}
      GAITWAY_METRICS_HOST: 0.0.0.0
      GAITWAY_METRICS_PORT: 9464
    ports:
      - ${GAITWAY_PUBLISH_ON:-127.0.0.1}:50051:50051
    volumes:
      - data:/data
      - keys:/keys

  passwords:
    <<: *hardening
    build: *build
    command: [python, /opt/deploy/make_passwords.py, /passwords]
    network_mode: none
    healthcheck:
      disable: true
    volumes:
      - grafana-password:/passwords/grafana
      - database-password:/passwords/database

  prometheus:
    <<: *hardening
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    ports:
      - 127.0.0.1:9090:9090
    volumes:
      - ./prometheus:/etc/prometheus:ro
      - prometheus:/prometheus

  grafana:
    <<: *hardening
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    depends_on:
      passwords:
        condition: service_completed_successfully
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /passwords/password
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/gaitway.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - ./grafana/datasources.yaml:/etc/grafana/provisioning/datasources/gaitway.yaml:ro
      - ./grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/gaitway.yaml:ro
      - ./grafana/dashboard.json:/etc/grafana/dashboards/gaitway.json:ro
      - grafana-password:/passwords:ro
      - grafana:/var/lib/grafana

volumes:
  data:
  keys:
  database-password:
  grafana-password:
  grafana:
  prometheus:
