"""Files and frames to named numeric columns, and the schema that is replayed at prediction."""
