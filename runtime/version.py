"""The release, which CHANGELOG.md describes."""

__version__ = "0.3.0"
