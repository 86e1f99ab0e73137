"""Response distributions: loss, gradient and curvature in the linear predictor. They never see X."""

from shrinkage.errors import InputError
from shrinkage.families.base import Family
from shrinkage.families.classes import Binary, Binomial, Multinomial
from shrinkage.families.cox import Cox
from shrinkage.families.gaussian import Gaussian
from shrinkage.families.negative_binomial import NegativeBinomial
from shrinkage.families.positive import Gamma, Poisson, Tweedie

__all__ = [
    "Binary",
    "Binomial",
    "Cox",
    "Family",
    "Gamma",
    "Gaussian",
    "Multinomial",
    "NegativeBinomial",
    "Poisson",
    "Tweedie",
]

FAMILIES: dict[str, type[Family]] = {
    family.name: family
    for family in (Gaussian, Binomial, Multinomial, Poisson, NegativeBinomial, Gamma, Tweedie, Cox)
}


def as_family(family: str | Family) -> Family:
    """The family that a name or an object stands for."""
    if isinstance(family, Family):
        return family
    if isinstance(family, str) and family in FAMILIES:
        return FAMILIES[family]()
    raise InputError(
        f"family must be one of {', '.join(FAMILIES)} or an object from families, not {family!r}."
    )
