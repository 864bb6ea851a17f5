"""Follows HTCondor job event logs, and publishes each job's changes of state."""
