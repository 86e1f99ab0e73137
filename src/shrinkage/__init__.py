"""Fast, certified penalised regression for linear, generalised linear and survival models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from shrinkage._support.version import __version__ as __version__
from shrinkage.errors import ConvergenceWarning, InputError

# Names load at first use, so that `shrinkage --help` does not wait for NumPy and Numba.
_HOMES = {
    "fit": "api",
    "cross_validate": "tuning.api",
    "lars": "models.lars",
    "Path": "models.path",
    "Model": "models.model",
    "load": "models.saving",
    "CrossValidation": "tuning.result",
    "Evaluation": "models.evaluation.result",
    "Survival": "families.cox",
    "compare": "inference.comparison",
    "debias": "inference.debiasing",
    "discover": "inference.discovery.api",
    "stability_selection": "inference.stability",
    "explore": "reporting.explorer",
}
_PACKAGES = ("families", "penalties", "tuning", "sklearn", "neural")

__all__ = ["ConvergenceWarning", "InputError"]
__all__ += list(_HOMES)

if TYPE_CHECKING:
    from shrinkage import families as families
    from shrinkage import penalties as penalties
    from shrinkage.api import fit as fit
    from shrinkage.families.cox import Survival as Survival
    from shrinkage.inference.comparison import compare as compare
    from shrinkage.inference.debiasing import debias as debias
    from shrinkage.inference.discovery.api import discover as discover
    from shrinkage.inference.stability import stability_selection as stability_selection
    from shrinkage.models.evaluation.result import Evaluation as Evaluation
    from shrinkage.models.lars import lars as lars
    from shrinkage.models.model import Model as Model
    from shrinkage.models.path import Path as Path
    from shrinkage.models.saving import load as load
    from shrinkage.reporting.explorer import explore as explore
    from shrinkage.tuning.api import cross_validate as cross_validate
    from shrinkage.tuning.result import CrossValidation as CrossValidation


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"shrinkage.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'shrinkage' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"shrinkage.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted([*__all__, "families", "penalties"])
