"""`jobtide progress`: each task's jobs by state."""
