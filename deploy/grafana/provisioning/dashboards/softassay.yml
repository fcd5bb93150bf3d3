apiVersion: 1
providers:
  - name: softassay
    type: file
    options:
      path: /etc/grafana/dashboards
