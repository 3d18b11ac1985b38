"""Read a Slurm job with the site's own scontrol, sacct and srun."""
