"""Columns that are aligned with spaces, as in NOAA's index tables."""

import csv
import io
import re
import statistics
from collections import Counter
from collections.abc import Iterable

import pyarrow as pa

from shrinkage.tables.content import owned
from shrinkage.tables.text import is_number

# A tab, or the place where a missing code fills its whole field and touches its neighbour: 0.2-999.9.
_GAP = re.compile(r"\t|(?<=\d)(?=-9+\.9)")
_CODE = re.compile(r"-?9[9.0]+")


def as_csv(lines: Iterable[str]) -> pa.Buffer:
    """The same lines with commas for runs of spaces, and with the notes above and below the table emptied."""
    rows = list(
        csv.reader((_GAP.sub(" ", line).strip() for line in lines), delimiter=" ", skipinitialspace=True)
    )
    rows = [[f"# {row[1]}", *row[2:]] if row[:1] == ["#"] and row[1:] else row for row in rows]
    width = statistics.mode(len(row) for row in rows if row)
    first = next((i for i, row in enumerate(rows) if len(row) == width and any(map(is_number, row))), 0)
    numbered = is_number(rows[first][0]) if rows[first] else False

    def is_note(row: list[str]) -> bool:
        if len(row) == 1 and _CODE.fullmatch(row[0]):  # the file states its missing code
            return True
        return not any(map(is_number, row[:1] if numbered else row))

    # R's write.table has no name for the row labels. Of several lines that could be the header, it is the last.
    header = max(
        (i for i in range(first) if len(rows[i]) in (width, width - 1) and is_note(rows[i])),
        default=None,
        key=lambda i: (len(rows[i]), i),
    )
    for i in range(first):
        if i != header and (is_note(rows[i]) or i < (header or 0)):
            rows[i] = []
    if header is not None:  # NINO3 ANOM NINO4 ANOM
        names, counts = rows[header], Counter(rows[header])
        rows[header] = [
            f"{names[j - 1]}_{name}" if j and counts[name] > 1 else name for j, name in enumerate(names)
        ]
    while len(rows[-1]) != width and is_note(rows[-1]):
        rows.pop()
    result = io.StringIO()
    csv.writer(result).writerows(rows)
    return owned(result.getvalue().encode())
