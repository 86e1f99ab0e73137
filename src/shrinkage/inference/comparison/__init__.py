"""`compare`: which method suits the data."""

from shrinkage.inference.comparison.api import compare as compare
