"""The path driver, its Newton loop, the solvers of the quadratic subproblem, and the certificate."""
