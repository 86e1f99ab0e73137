"""The SELECT: an inner query adds up the linear predictors, and an outer one turns them into predictions."""

from collections import Counter
from collections.abc import Sequence
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from sqlglot import Dialect, ErrorLevel, exp, parse_one

from shrinkage._support.arguments import require_choice
from shrinkage.errors import InputError
from shrinkage.models.describing import prediction_names
from shrinkage.models.sql.arithmetic import Node, case, double, every, number
from shrinkage.models.sql.cells import ROW, Numbers, column
from shrinkage.models.sql.links import LinkWriter
from shrinkage.models.sql.means import means
from shrinkage.problem.description import Training
from shrinkage.tables.names import as_names, quoted
from shrinkage.tables.text import as_label

if TYPE_CHECKING:
    from shrinkage.models.model import Model

LINK = "prediction_link"


def to_sql(
    model: "Model", table: Any, dialect: str, keep: Any, offset: Any, exposure: Any, unseen: str
) -> str:
    """See `Model.to_sql`."""
    require_choice(unseen, ("error", "ignore"), "unseen")
    dialect, source = _dialect(dialect), _table(table)
    scorer, offsets = model.scorer, _offsets(model, offset, exposure, dialect)
    writer, outputs = LinkWriter(scorer.contributions, dialect, unseen), len(scorer.constants)
    if dialect != "postgres":
        _refuse_twins(model.training, writer.columns)
    names = [LINK] if outputs == 1 else [f"{LINK}_{output + 1}" for output in range(outputs)]
    sums = {name: writer.link(output, scorer.constants[output], offsets) for output, name in enumerate(names)}
    links = list(map(column, names))
    values = means(links, model.family)
    results = (
        {"prediction": values[0]}
        if len(values) == 1
        else dict(zip(prediction_names(model), values, strict=True))
    )
    if len(values) > 1 and model.classes:
        results = {"prediction": _likeliest(links if outputs > 1 else values, model.classes)} | results
    known = exp.Not(this=exp.Is(this=links[0], expression=exp.Null()))
    results = {name: value if value in links else case([(known, value)]) for name, value in results.items()}
    everything: list[Node] = [exp.Column(this=exp.Star(), table=exp.to_identifier(ROW))]
    kept = inner = everything if keep is None else list(map(column, as_names(keep)))
    if writer.texts:
        source = exp.Subquery(this=_select(writer.texts, everything, source))
        if keep is None:
            inner = parse_one(f"SELECT {ROW}.* EXCLUDE ({', '.join(writer.texts)})", dialect).expressions
    query = _select(results, kept, exp.Subquery(this=_select(sums, inner, source)))
    return query.sql(dialect=dialect, pretty=True, unsupported_level=ErrorLevel.IGNORE, copy=False)


def _select(computed: dict[str, Node], kept: Sequence[Node], source: Node) -> exp.Select:
    """What is computed comes first, and so keeps its name where the table has a column of the same."""
    named = [
        exp.Alias(this=value, alias=exp.Identifier(this=name, quoted=True))
        for name, value in computed.items()
    ]
    source.set("alias", exp.TableAlias(this=exp.to_identifier(ROW)))
    return exp.Select(expressions=[*named, *kept]).from_(source, copy=False)


def _dialect(name: Any) -> str:
    name = {"postgresql": "postgres"}.get(str(name).lower(), str(name).lower())
    try:
        Dialect.get_or_raise(name)
    except ValueError as error:
        raise InputError(
            f"`dialect` must be one of sqlglot's, such as duckdb, sqlite or postgres. {error}"
        ) from None
    return name


def _table(name: Any) -> Node:
    parts = name.split(".") if isinstance(name, str) else as_names(name)
    if not (1 <= len(parts) <= 3 and all(parts)):
        raise InputError(
            f"`table` must be a name such as 'policies' or 'motor.policies', not {name!r}.", option="table"
        )
    named = zip(("this", "db", "catalog"), reversed(parts), strict=False)
    return exp.Table(**{role: exp.Identifier(this=part, quoted=True) for role, part in named})


def _refuse_twins(training: Training, used: Sequence[str]) -> None:
    counts = Counter(
        name.lower() for name in (used if training.schema is None else training.schema.variables)
    )
    if twin := next((name for name in used if counts[name.lower()] > 1), None):
        raise InputError(
            f"Column {quoted(twin)} differs from another only in letter case, which this database may ignore. "
            "Rename one, and fit again.",
            column=twin,
        )


def _offsets(model: "Model", offset: Any, exposure: Any, dialect: str) -> list[Node]:
    training, parts = model.training, list[Node]()
    for role, given, needed in (
        ("offset", offset, training.has_offset),
        ("exposure", exposure, training.has_exposure),
    ):
        source = training.roles.get(role) if given is None else given
        if not needed and given is not None:
            raise InputError(f"The model was fitted without `{role}`, so it takes none.")
        if not needed:
            continue
        if role == "offset" and model.family.n_offsets > 1:
            raise InputError("A query cannot take an offset for each of several outputs. Use `predict`.")
        if isinstance(source, str):
            cells = Numbers(source, dialect)
            positive = [exp.GT(this=cells.value, expression=number(0))] if role == "exposure" else []
            value = case([(every([cells.known, *positive]), cells.value)])
        elif isinstance(source, Real) and (0 if role == "exposure" else -np.inf) < float(source) < np.inf:
            value = double(number(float(source)))
        else:
            raise InputError(
                f"The model was fitted with `{role}`, so the query needs it too: give `{role}` as the name of a "
                f"column, or as a {'positive ' if role == 'exposure' else ''}number."
            )
        parts.append(exp.Ln(this=value) if role == "exposure" else value)
    return parts


def _likeliest(scores: Sequence[Node], classes: Sequence[Any]) -> Node:
    """The first class that no later one beats."""
    whole = all(type(label) is int for label in classes)
    labels = [exp.Literal(this=as_label(label), is_string=not whole) for label in classes]
    leads = (
        every(exp.GTE(this=own, expression=other) for other in scores[position + 1 :])
        for position, own in enumerate(scores[:-1])
    )
    return case(zip(leads, labels, strict=False), labels[-1])
