"""Block descent, the inner solver for groups, SCAD and MCP.


A point is a (2, N) array: coefficients, and the quadratic's gradient there. With a Hessian of m rows that
several outputs share, coordinate `k * m + j` is row j in output k.
`shape` is (lambda, knee, gamma, concavity), with concavity 0 for a convex penalty.

A tapered penalty is always replaced by its tangent at the present size, which lies above it. So every step
goes downhill and is well defined whatever the curvature, even where that is below the penalty's concavity.
"""

# The rows of `Groups.penalty`. Kernels freeze them; naming `_support.compiled` keys their cache on this file.
SINGLE, RIDGE, LOWER, UPPER, UNITS, WEIGHT, CURVATURE = range(7)
