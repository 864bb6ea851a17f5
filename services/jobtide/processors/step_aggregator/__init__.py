"""Merges the nodes of each job into step statistics and job totals."""
