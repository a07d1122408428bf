"""The detectors that locate each kind of sensitive value in a text."""
