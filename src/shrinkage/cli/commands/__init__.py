"""The commands and their help pages. Each hands its work to a module that is imported only then."""

from collections.abc import Sequence
from functools import cache
from typing import Annotated, Any

import typer

from shrinkage import __version__
from shrinkage.cli.commands import analyses, models

_COMMANDS = {command.__name__: command for command in (*models.COMMANDS, *analyses.COMMANDS)}


def run(arguments: Sequence[str]) -> None:
    """Run the command that the arguments name, and exit."""
    name = arguments[0] if arguments and arguments[0] in _COMMANDS else None
    _parser(name).main(list(arguments), prog_name="shrinkage")


@cache
def _parser(only: str | None) -> Any:
    """With one command, or for None with all, which takes longer than a small fit."""
    app = typer.Typer(
        add_completion=False, no_args_is_help=True, context_settings={"help_option_names": ["-h", "--help"]}
    )
    app.callback()(shrinkage)
    for name in _COMMANDS if only is None else [only]:
        app.command()(_COMMANDS[name])
    return typer.main.get_command(app)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"shrinkage {__version__}")
        raise typer.Exit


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
