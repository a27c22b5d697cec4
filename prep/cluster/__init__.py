"""Executors: where tasks run. In this process, on a local Dask cluster, on a running one, or in SLURM jobs."""
