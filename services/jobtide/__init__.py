"""Live job telemetry for HTCondor and Slurm clusters."""
