"""The settings of `driftline.yaml`, and their loader."""
