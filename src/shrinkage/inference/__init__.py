"""Method comparison, de-biased intervals and stability selection."""
