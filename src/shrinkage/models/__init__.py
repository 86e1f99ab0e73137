"""Paths and models in the user's units: fitting, predicting, criteria and saving."""
