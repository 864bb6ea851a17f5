"""Faults of the Slurm poller and of real Slurm's daemons. docs/faults.md tells the method.

It is a run of its own, since the cluster needs root and has a private network. `load` submits the
jobs, `rig` runs the services and breaks things, `points` knows the answers, and `run` judges.
"""
