"""Live job telemetry for HTCondor and Slurm clusters."""

# Names the file to which a wrapped job may write what it processed. It is no setting.
COUNTS_VARIABLE = "JOBTIDE_COUNTS_FILE"
