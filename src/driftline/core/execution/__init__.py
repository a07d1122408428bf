"""Run work on coroutines, worker processes or a Dask cluster, and report its progress."""
