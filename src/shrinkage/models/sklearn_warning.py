"""The warning that is raised once scikit-learn is loaded, so that filters on either library's class catch it."""

from sklearn import exceptions

from shrinkage import errors


class ConvergenceWarning(errors.ConvergenceWarning, exceptions.ConvergenceWarning):
    """Some fit is not certified as optimal; `converged` marks which."""
