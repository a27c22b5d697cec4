"""Planning a build, running it on a Dask cluster, resuming it and putting it in place."""
