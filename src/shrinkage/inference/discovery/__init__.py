"""`discover`: columns, or small groups of them, that have an effect, at a stated false discovery rate."""
