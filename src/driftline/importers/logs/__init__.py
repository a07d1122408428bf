"""Conversion of logs to observations: containers yield rows, formats yield bodies, and dialects parse those."""
