"""Filling a template and writing it as one file that needs nothing else."""

import os
import re
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from shrinkage import __version__
from shrinkage._support.writing import atomic_write
from shrinkage.errors import InputError
from shrinkage.reporting.methods import RULE_WORDS
from shrinkage.reporting.style import number


def page_path(path: Any) -> Path:
    """Check where a page is to go. Another ending is more likely a slip that would overwrite data."""
    if not isinstance(path, str | os.PathLike) or Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"A page needs a file name that ends in .html, not {str(path)!r}.")
    return Path(path).expanduser()


def write_page(template: str, path: Path, panel: dict[str, Any], **context: Any) -> Path:
    """Render a page around the interactive panel. Every text in `context` is escaped."""
    rules = {name: RULE_WORDS[name] for name in panel["methods"][0]["samples"][0]["rules"]}
    html = (
        _environment().get_template(template).render(panel=panel, rules=rules, version=__version__, **context)
    )
    with atomic_write(path) as temporary:
        temporary.write_text(html, encoding="utf-8", errors="xmlcharrefreplace")
    return path


@cache
def _environment() -> Environment:
    """It keeps the templates that it has compiled."""
    loader = PackageLoader("shrinkage.reporting", "assets")
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(number=number, prose=_prose)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment


def _prose(text: str) -> Markup:
    """One of the library's sentences, with the options that it puts in back quotes set as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))
