"""Compare what two runs of an agent did: tool effects, executed calls, write matching and alignment."""
