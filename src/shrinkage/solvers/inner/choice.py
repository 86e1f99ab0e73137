"""Which inner solver serves which terms."""

from collections.abc import Callable
from functools import partial

from shrinkage._support.arrays import Array
from shrinkage.errors import InputError
from shrinkage.penalties.terms import Terms
from shrinkage.solvers.inner.active_set import ActiveSet
from shrinkage.solvers.inner.admm import Admm
from shrinkage.solvers.inner.base import InnerSolver, Settings
from shrinkage.solvers.inner.blocks.solver import BlockDescent
from shrinkage.solvers.inner.column_model import ColumnModel
from shrinkage.solvers.inner.descent import ColumnDescent
from shrinkage.solvers.inner.first_order import multiply
from shrinkage.solvers.inner.fista import Fista
from shrinkage.solvers.inner.graph_columns import GraphColumns
from shrinkage.solvers.inner.graph_hessian import GraphHessian
from shrinkage.solvers.inner.reweighted import Reweighted
from shrinkage.solvers.inner.ridge import RidgeSolver

SOLVERS = ("auto", "cd", "fista", "admm")
# Without `max_iter`: the iterations for one model; for non-convex terms the tangents, and the iterations for each.
_MOST_ITERATIONS, _MOST_TANGENTS = 5000, 100
# A first-order method that was asked for by name has fewer, since the default methods can take over from it.
_MOST_BY_NAME = 1000


def hessian_solver(hessian: Array, terms: Terms, settings: Settings, threads: int = 1) -> InnerSolver:
    """The solver for a working set whose Hessian is at hand."""
    name, size = settings.solver, len(terms.l1)
    if not size or (name == "auto" and terms.is_ridge):
        return RidgeSolver(hessian, terms)
    if name == "auto" and size == len(hessian) and ActiveSet.serves(terms):
        return ActiveSet(hessian)
    hessian = hessian.astype(float, copy=False)  # the others have no use for float32
    if GraphHessian.serves(terms):
        return GraphHessian(hessian, terms, partial(hessian_solver, settings=settings))
    if name in ("auto", "cd") and BlockDescent.serves(terms):
        return BlockDescent(hessian, terms, name == "auto", settings.max_iter or _MOST_ITERATIONS, threads)
    if name == "fista":
        return _first_order(partial(Fista, partial(multiply, hessian), size), terms, settings)
    return _first_order(partial(Admm, hessian), terms, settings)


def column_solver(model: ColumnModel, terms: Terms, settings: Settings) -> InnerSolver:
    """The solver for a working set too large for a Hessian, which rules out ADMM."""
    if GraphColumns.serves(terms):
        return GraphColumns(model, settings.max_iter)
    if settings.solver != "fista" and ColumnDescent.serves(terms):
        return ColumnDescent(model, settings.max_iter)
    if settings.solver != "fista" and BlockDescent.serves(terms):
        return BlockDescent(
            model,
            terms,
            settings.solver == "auto",
            settings.max_iter or _MOST_ITERATIONS,
            model.objective.design.threads,
        )
    return _first_order(partial(Fista, model.multiply, len(terms.l1)), terms, settings)


def _first_order(build: Callable[[int], InnerSolver], terms: Terms, settings: Settings) -> InnerSolver:
    """The last resort, made by `build` from its most iterations. Terms that it cannot serve are refused."""
    name, kind = type(terms).__name__, Fista if terms.convex else Reweighted
    if not kind.serves(terms):
        raise InputError(
            f"No solver serves {name}: it needs a method `{'proximal' if terms.convex else 'tangent'}`."
        )
    if settings.solver == "cd":
        raise InputError(f"The solver 'cd' does not serve {name}. Leave out `solver`.")
    convex_most = _MOST_ITERATIONS if settings.solver == "auto" else _MOST_BY_NAME
    most = settings.max_iter or (convex_most if terms.convex else _MOST_TANGENTS)
    return build(most) if terms.convex else Reweighted(build(most), most)
