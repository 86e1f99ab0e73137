"""The number of this release, which saved models record."""

__version__ = "0.1.0"
