"""`shrinkage export`."""

import sys
from pathlib import Path
from typing import Any

from shrinkage._support.arguments import require_choice
from shrinkage._support.writing import atomic_write
from shrinkage.cli.console import note
from shrinkage.cli.options import Texts, bases_of, given, number_or_text, split
from shrinkage.errors import InputError
from shrinkage.models.effects import Effects
from shrinkage.models.saving import load
from shrinkage.tables.exporting import write_table


def run(saved: Path, to: str, output: Path | None, base: Texts, keep: Texts, **options: Any) -> None:
    """Write a saved model's effects or its query. `options` go to `Model.to_sql`."""
    require_choice(to, ("sql", "table"), "to")
    options = given(**options, keep=split(keep) or None)
    if stray := list(options) if to == "table" else ["base"] if base else []:
        raise InputError(f"--{stray[0]} has no meaning with --to {to}. Leave it out.")
    model = load(saved)
    if not model.converged:
        note("Warning: the model is not certified as optimal.")
    if to == "table":
        write_table(Effects(model, bases_of(base)).columns(), output)
        return
    options |= {role: number_or_text(options[role]) for role in options.keys() & {"offset", "exposure"}}
    query = f"{model.to_sql(**options)};\n".encode()
    if output is None:
        sys.stdout.buffer.write(query)
    else:
        with atomic_write(output) as temporary:
            temporary.write_bytes(query)
