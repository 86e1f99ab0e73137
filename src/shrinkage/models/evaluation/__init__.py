"""Holding predictions against what happened: scores, their intervals, and the null model."""
