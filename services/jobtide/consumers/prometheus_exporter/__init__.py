"""Serves the metrics for Prometheus to scrape."""
