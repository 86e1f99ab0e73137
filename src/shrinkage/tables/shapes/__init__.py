"""How one number or category becomes columns of the matrix. Every shape is a piecewise polynomial."""

from shrinkage.tables.shapes.bands import Bands
from shrinkage.tables.shapes.base import Shape
from shrinkage.tables.shapes.curve import Curve
from shrinkage.tables.shapes.plain import Levels, Line
from shrinkage.tables.shapes.polynomial import Polynomial

__all__ = ["SHAPES", "Bands", "Curve", "Levels", "Line", "Polynomial", "Shape"]

SHAPES: dict[str, type[Shape]] = {shape.kind: shape for shape in (Line, Levels, Bands, Curve, Polynomial)}
