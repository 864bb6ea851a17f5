"""How to read Slurm's controller and its accounting: by commands, or through slurmrestd."""
