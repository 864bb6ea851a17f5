"""Forwards the metrics to carbon."""
