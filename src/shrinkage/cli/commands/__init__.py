"""The commands and their help pages. Each hands its work to a module that is imported only then."""

from typing import Annotated

import typer

from shrinkage import __version__
from shrinkage.cli.commands import analyses, models

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (*models.COMMANDS, *analyses.COMMANDS):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"shrinkage {__version__}")
        raise typer.Exit


@app.callback()
def shrinkage(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", metavar=" ", callback=_show_version)
    ] = False,
) -> None:
    """Penalised regression, from a table to a cross-validated model and its predictions.

    Examples:
      shrinkage fit houses.csv --target price --save model.json
      shrinkage predict model.json new.csv --output predictions.csv
    """
