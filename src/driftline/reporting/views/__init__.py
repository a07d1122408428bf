"""The sentences and labels that all output formats share."""
