"""A table as the one way in reads it, before any family has seen its response."""

from types import SimpleNamespace

from shrinkage.designs.streaming.sources import Piece
from shrinkage.problem.encoding import Encoding
from shrinkage.problem.options import Options
from shrinkage.problem.table_layout import TableLayout
from shrinkage.tables.frame import Frame


def encode(table, roles, **keywords):
    frame, options = Frame(table), Options(**keywords)
    layout = TableLayout(options.missing, Encoding.of(frame, roles, options, options.intercept))
    rows = layout.read(Piece(frame, {}, frame.n_rows), whole=True)
    matrix, schema = layout.encode(rows)
    return SimpleNamespace(matrix=matrix, schema=schema, roles=rows.roles, kept=rows.kept)
