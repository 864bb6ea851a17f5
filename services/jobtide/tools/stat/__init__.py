"""`jobtide stat`: a Slurm job's steps."""
