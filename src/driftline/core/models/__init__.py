"""The immutable records that packages exchange and store."""
