"""The rows, wherever they live. Only here is storage known, and vectors of length n stay here."""
