"""Publishes the start, usage and end of the job cgroups on one node."""
