"""Joins each cycle's observations, and publishes efficiency, findings and metrics."""
