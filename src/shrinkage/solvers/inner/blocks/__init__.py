"""Block descent, the inner solver for groups, SCAD and MCP.

The kernels number the coordinates in order of group. A point is the coefficients, followed by the quadratic's
gradient and a backlog of changes that the gradient lacks (see `quadratic`).

A flag is passed as `np.bool_`, since Numba would compile a function again for a literal one.

A tapered penalty is always replaced by its tangent at the present size, which lies above it. So every step
goes downhill and is well defined whatever the curvature, even where that is below the penalty's concavity.
"""
