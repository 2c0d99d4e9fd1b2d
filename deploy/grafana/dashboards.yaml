apiVersion: 1
providers:
  - name: Gaitway
    type: file
    options:
      path: /etc/grafana/dashboards
