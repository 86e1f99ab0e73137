"""The error and the warning that shrinkage raises."""


class InputError(ValueError):
    """Bad input. The message names the column, row or argument, and the remedy."""


class ConvergenceWarning(UserWarning):
    """Some fit is not certified as optimal; `converged` marks which."""
