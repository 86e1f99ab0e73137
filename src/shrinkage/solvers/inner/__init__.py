"""Solvers of the penalised quadratic that each Newton step poses, one to a file."""
