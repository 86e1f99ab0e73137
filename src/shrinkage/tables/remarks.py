"""What the reader of a file noticed about its columns.

It travels in the table's metadata, because only the caller knows which columns it will use.
"""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from shrinkage.errors import InputError
from shrinkage.tables.names import IN_READ_TABLE, listing, quoted

_KEY = b"shrinkage"


@dataclass(frozen=True)
class Remarks:
    """Remarks on columns, by name.

    Attributes
    ----------
    labels
        Columns that are no predictors unless the user asks for them.
    numeric
        Columns that the user declared to be plain numbers.
    codes
        The cells of each column that seem to mark a missing value, though nobody said so.
    na_values
        What would declare all of those.
    padded
        A cell such as 01234, for each column that has one.
    axes, cells
        For a field: the name and the labels of each axis, and the column of each cell of the flattened grid.
    """

    labels: list[str] = field(default_factory=list)
    numeric: list[str] = field(default_factory=list)
    codes: dict[str, list[str]] = field(default_factory=dict)
    na_values: list[str] = field(default_factory=list)
    padded: dict[str, str] = field(default_factory=dict)
    axes: list[tuple[str, list[Any]]] = field(default_factory=list)
    cells: list[str] = field(default_factory=list)

    @classmethod
    def of(cls, schema: pa.Schema) -> "Remarks":
        """The remarks that a table carries."""
        return cls(**json.loads((schema.metadata or {}).get(_KEY, "{}")))

    def attach(self, table: pa.Table) -> pa.Table:
        """The table with these remarks as its only metadata."""
        return table.replace_schema_metadata(None if self == Remarks() else {_KEY: json.dumps(vars(self))})

    def refuse(self, names: Iterable[str]) -> None:
        """Raise an error if any of these columns is in doubt."""
        names = list(dict.fromkeys(names)) if self.codes or self.padded else []
        if coded := [name for name in names if name in self.codes]:
            places = [f"{' and '.join(map(quoted, self.codes[name]))} in {quoted(name)}" for name in coded]
            keeping = f"`numeric={coded if len(coded) < 9 else ['*']}`"
            if any(not code[-1].isdigit() for name in coded for code in self.codes[name]):
                keeping = "`categorical` for their columns"
            raise InputError(
                f"Some cells look like codes for a missing value: {listing(places)}. If they are, set "
                f"`na_values={self.na_values}`",
                IN_READ_TABLE,
                f". To keep them as data, set {keeping}.",
            )
        for name in filter(self.padded.__contains__, names):
            raise InputError(
                f"Column {quoted(name)} has {quoted(self.padded[name])}, which is written like a postal or "
                f"other code. If its values are categories, set `categorical={[name]}`. If they are amounts, "
                f"set `numeric={[name]}`",
                IN_READ_TABLE,
                ".",
                column=name,
            )
