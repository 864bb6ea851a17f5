"""Runs a job's command and reports on it: `jobtide wrap`."""
