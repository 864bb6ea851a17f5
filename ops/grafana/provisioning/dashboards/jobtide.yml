apiVersion: 1
providers:
  - name: jobtide
    type: file
    folder: jobtide
    options: { path: /etc/dashboards }
