"""Write api.md from the docstrings: `python docs/generate_api.py`."""

import inspect
import re
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

SECTIONS = {
    "Functions": (
        "shrinkage",
        "fit cross_validate lars compare debias discover stability_selection explore load",
    ),
    "Results": (
        "shrinkage",
        "Path models.lars.LarsPath Model CrossValidation inference.comparison.result.Comparison "
        "Evaluation inference.debiasing.result.Debiased inference.discovery.result.Discoveries "
        "inference.stability.result.Stability",
    ),
    "Families": ("shrinkage.families", ""),
    "Penalties": ("shrinkage.penalties", ""),
    "Survival times and errors": ("shrinkage", "Survival InputError ConvergenceWarning"),
}
# What results offer to the rest of the package, and not to its users.
INTERNAL = {
    "predictor",
    "require_problem",
    "solution",
    "solve_at",
    "average",
    "behind",
    "by_repeat",
    "can_choose",
    "ranked",
    "columns_of",
    "names_of",
    "chances_of",
    "is_null",
}
IN_FULL = {"fit", "cross_validate"}
INTRODUCTION = """\
# API reference

<!-- Generated from the docstrings by docs/generate_api.py. -->

`import shrinkage as sh`. Every result also has `summary()`, which it prints, and [`plot()`](plots.md).
The [scikit-learn estimators](scikit-learn.md), the [networks](neural.md) and the
[command line](command-line.md) have their own pages. The options of `fit` and `cross_validate`, which most other
functions share, are given in full. For any other parameter or attribute see its docstring, as in `help(sh.debias)`."""


def render() -> str:
    """The whole page."""
    parts = [INTRODUCTION]
    for title, (package, names) in SECTIONS.items():
        parts.append(f"## {title}")
        for dotted in names.split() or import_module(package).__all__:
            module, _, name = f"{package}.{dotted}".rpartition(".")
            own = getattr(import_module(module), name)
            prefix = package.replace("shrinkage", "sh")
            is_result = title == "Results"
            parts += [f"### {name}"]
            if not is_result and name not in ("Family", "Penalty") and not _is_exception(own):
                parts.append(f"```text\n{prefix}.{name}{_signature(own)}\n```")
            parts += [_markdown(own, name in IN_FULL), *(_members(own) if is_result else [])]
    return "\n\n".join(parts) + "\n"


def _is_exception(own: Any) -> bool:
    return inspect.isclass(own) and issubclass(own, Exception)


def _signature(own: Any) -> str:
    """Without annotations, `self`, or the attributes that a family learns from y."""
    learned = re.findall(r"(?m)^(\w+) :", (inspect.getdoc(own) or "").partition("Attributes\n")[2])
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for name, parameter in inspect.signature(own).parameters.items()
        if name not in ("self", *learned)
    ]
    return str(inspect.Signature(parameters))


def _members(result: type) -> list[str]:
    """Documented properties as one list, then the methods. A base with its own section is not repeated."""
    bases = [base for base in result.__mro__ if base is result or base.__name__ == "Curve"]
    members = {name: own for base in reversed(bases) for name, own in vars(base).items()}
    properties, methods = [], []
    for name, own in members.items():
        if name.startswith("_") or name in {*INTERNAL, "summary"} or not own.__doc__:
            continue
        if isinstance(own, property | cached_property):
            properties.append(f"`{name}`")
        elif inspect.isfunction(own):
            methods.append(f"- `{name}{_signature(own)}`: {' '.join(_paragraphs(own)[0].split())}")
    return ([f"**Properties**: {', '.join(properties)}"] if properties else []) + ["\n".join(methods)]


def _paragraphs(own: Any) -> list[str]:
    return (inspect.getdoc(own) or "").split("\n\n")


def _markdown(own: Any, in_full: bool) -> str:
    """A NumPy-style docstring, with each section as a list, or unless `in_full` with just the attributes' names."""
    text, *sections = re.split(r"(?m)^(\w[\w ]*)\n-+\n", inspect.getdoc(own) or "")
    parts = [text.strip()]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if not in_full:
            if title == "Attributes":
                heads = re.findall(r"(?m)^(\S.*?)(?: : .*)?$", body)
                parts.append(
                    "**Attributes**: " + ", ".join(f"`{name}`" for name in ", ".join(heads).split(", "))
                )
            continue
        items = []
        for head, description in re.findall(r"(?m)^(\S.*)\n?((?:^ +.*\n?)*)", body):
            names, _, kind = head.partition(" : ")
            words = " ".join(description.split())
            items.append(f"- `{names}`" + (f" ({kind})" if kind else "") + (f": {words}" if words else ""))
        parts += [f"**{title}**", "\n".join(items)]
    return "\n\n".join(parts)


if __name__ == "__main__":
    Path(__file__).with_name("api.md").write_text(render(), encoding="utf-8")
