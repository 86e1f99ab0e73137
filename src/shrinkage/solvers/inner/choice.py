"""Which inner solver serves which penalty."""

from functools import partial

from shrinkage._support.arrays import Array
from shrinkage.penalties.terms import Terms
from shrinkage.solvers.inner.active_set import ActiveSet
from shrinkage.solvers.inner.base import InnerSolver, Settings
from shrinkage.solvers.inner.blocks import BlockDescent
from shrinkage.solvers.inner.descent import ColumnDescent
from shrinkage.solvers.inner.first_order import Admm, Fista, Reweighted, multiply
from shrinkage.solvers.inner.ridge import RidgeSolver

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


def column_solver(descent: ColumnDescent, terms: Terms, settings: Settings) -> InnerSolver:
    """The solver for a working set too large for a Hessian, which rules out ADMM."""
    if settings.solver == "fista":
        solver = Fista(descent.multiply, len(terms.l1), settings.max_iter)
        return solver if terms.convex else Reweighted(solver, settings.max_iter)
    return descent if type(terms) is Terms else BlockDescent(descent, terms, False, settings.max_iter)
