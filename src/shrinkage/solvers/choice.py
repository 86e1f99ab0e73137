"""Which inner solver serves which penalty."""

from shrinkage.arrays import Array
from shrinkage.penalties.terms import Terms
from shrinkage.solvers.active_set import ActiveSet
from shrinkage.solvers.descent import ColumnDescent
from shrinkage.solvers.inner import InnerSolver, Settings
from shrinkage.solvers.ridge import RidgeSolver

SOLVERS = ("auto",)


def hessian_solver(hessian: Array, terms: Terms, settings: Settings) -> InnerSolver:
    """The solver for a working set whose Hessian is at hand."""
    if terms.is_ridge:
        return RidgeSolver(hessian, terms)
    return ActiveSet(hessian)


def can_descend(terms: Terms) -> bool:
    """Whether `column_solver` can serve these terms, so that no Hessian need be formed."""
    return type(terms) is Terms


def column_solver(descent: ColumnDescent, terms: Terms, settings: Settings) -> InnerSolver:
    """The solver for a working set too large for a Hessian."""
    return descent
