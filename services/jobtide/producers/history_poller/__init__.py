"""Publishes every job that leaves a schedd's queue."""
