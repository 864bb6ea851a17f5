"""Asks each schedd for its jobs, once a cycle."""
