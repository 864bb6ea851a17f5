"""A simulated HTCondor pool and Slurm cluster."""
