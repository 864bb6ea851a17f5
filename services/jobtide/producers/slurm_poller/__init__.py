"""The Slurm poller: the controller's jobs, nodes, shares and health, each cycle."""
