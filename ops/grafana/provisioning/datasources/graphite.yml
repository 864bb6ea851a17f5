apiVersion: 1
datasources:
  - name: Graphite
    uid: graphite
    type: graphite
    access: proxy
    url: http://graphite:8080
    isDefault: true
    jsonData: { graphiteVersion: "1.1" }
