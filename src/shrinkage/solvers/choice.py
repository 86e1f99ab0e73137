"""Which inner solver serves which penalty."""

from functools import partial

from shrinkage.arrays import Array
from shrinkage.penalties.groups import GroupTerms
from shrinkage.penalties.terms import Terms
from shrinkage.solvers.active_set import ActiveSet
from shrinkage.solvers.blocks import BlockDescent
from shrinkage.solvers.descent import ColumnDescent
from shrinkage.solvers.first_order import Admm, Fista, Reweighted, multiply
from shrinkage.solvers.inner import InnerSolver, Settings
from shrinkage.solvers.ridge import RidgeSolver

SOLVERS = ("auto", "cd", "fista", "admm")


def hessian_solver(hessian: Array, terms: Terms, settings: Settings) -> InnerSolver:
    """The solver for a working set whose Hessian is at hand."""
    name, size, most = settings.solver, len(terms.l1), settings.max_iter
    if not size or (name == "auto" and terms.is_ridge):
        return RidgeSolver(hessian, terms)
    if name == "auto" and type(terms) is Terms and size == len(hessian):
        return ActiveSet(hessian)
    if name in ("auto", "cd"):
        return BlockDescent(hessian, terms, name == "auto", most)
    solver = Fista(partial(multiply, hessian), size, most) if name == "fista" else Admm(hessian, most)
    return solver if terms.convex else Reweighted(solver, most)


def can_descend(terms: Terms) -> bool:
    """Whether `column_solver` can serve these terms, so that no Hessian need be formed."""
    return not isinstance(terms, GroupTerms)


def column_solver(descent: ColumnDescent, terms: Terms, settings: Settings) -> InnerSolver:
    """The solver for a working set too large for a Hessian."""
    return descent if terms.convex else Reweighted(descent, settings.max_iter)
