"""Warnings, which point at the user's own line."""

import os
import sys
import warnings
from traceback import walk_stack

from shrinkage._support.arrays import Array
from shrinkage.errors import ConvergenceWarning

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def warn_uncertified(lambdas: Array, converged: Array, finite: Array, where: str = "") -> None:
    """Warn once if any lambda is not `converged`, saying what to do; `finite` marks those with an optimum."""
    if converged.all():
        return
    reasons = []
    if not finite.all():
        reasons.append(
            f"No finite fit exists at {_span(lambdas[~finite])}{where}: the columns separate the response, so "
            "coefficients run to infinity. Use a larger lambda with a lasso or ridge part, or penalise or drop "
            "the separating columns."
        )
    if (finite & ~converged).any():
        reasons.append(
            f"The fit is not certified at {_span(lambdas[finite & ~converged])}{where}. Raise `max_iter` or `tol`, "
            "or use larger lambdas."
        )
    warn(" ".join(reasons) + " `converged` marks these fits.", ConvergenceWarning)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the call that entered the package; other libraries' decorators may lie in between."""
    # Importing scikit-learn takes a second, but no filter can name its class before it is loaded.
    if category is ConvergenceWarning and "sklearn.exceptions" in sys.modules:
        from shrinkage.models import sklearn_warning

        category = sklearn_warning.ConvergenceWarning
    inside = [frame.f_code.co_filename.startswith(_PACKAGE) for frame, _ in walk_stack(sys._getframe())]
    warnings.warn(message, category, stacklevel=len(inside) - inside[::-1].index(True) + 1)


def _span(lambdas: Array) -> str:
    if len(lambdas) == 1:
        return f"lambda {lambdas[0]:.4g}"
    return f"{len(lambdas)} lambdas from {lambdas.max():.4g} to {lambdas.min():.4g}"
