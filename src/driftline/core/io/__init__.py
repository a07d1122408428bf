"""Size-limited reads, atomic writes, file locks and suite files."""
