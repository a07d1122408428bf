"""Write installed distributions, for tests of entry points and package metadata."""

from pathlib import Path


def write_distribution(site_directory, name, entry_points="", source=None):
    """Write the metadata of the distribution `name` to `site_directory`, and return its `.dist-info` directory.

    `entry_points` is the content of `entry_points.txt`. `source`, unless None, becomes the module `name`.
    The caller adds `site_directory` to `sys.path` or `PYTHONPATH`.
    """
    metadata_directory = Path(site_directory, f"{name}-1.0.dist-info")
    metadata_directory.mkdir(parents=True)
    (metadata_directory / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    (metadata_directory / "entry_points.txt").write_text(entry_points)
    if source is not None:
        Path(site_directory, f"{name}.py").write_text(source)
    return metadata_directory
