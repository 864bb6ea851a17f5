apiVersion: v1
kind: ConfigMap
metadata:
  name: jobtide
data:
  jobtide.toml: |
    [[pools]]
    collector = "cm.example.org"
    site = "lab"
    token_directory = "/tmp/tokens"

    # Leave this out, with the step aggregator and the watcher, if no node is watched.
    [nodes]
    cluster = "hpc"
    site = "lab"

    [kafka]
    "bootstrap.servers" = "kafka.example.org:9092"

    [graphite]
    address = "graphite.example.org:2003"

    [health]
    address = "0.0.0.0:9100"

    [log]
    format = "json"
