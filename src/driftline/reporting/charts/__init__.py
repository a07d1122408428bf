"""Chart geometry, which `templates/chart.svg` serializes."""
