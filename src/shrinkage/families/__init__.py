"""Response distributions: loss, gradient and curvature in the linear predictor. They never see X."""

from shrinkage.errors import InputError
from shrinkage.families.base import Family
from shrinkage.families.classes import Binary, Binomial, Multinomial
from shrinkage.families.cox import Cox
from shrinkage.families.fine_gray import FineGray
from shrinkage.families.gaussian import Gaussian
from shrinkage.families.huber import Huber
from shrinkage.families.negative_binomial import NegativeBinomial
from shrinkage.families.ordinal import Ordinal
from shrinkage.families.positive import Gamma, Poisson, Tweedie
from shrinkage.families.quantile import Quantile

__all__ = [
    "Binary",
    "Binomial",
    "Cox",
    "Family",
    "FineGray",
    "Gamma",
    "Gaussian",
    "Huber",
    "Multinomial",
    "NegativeBinomial",
    "Ordinal",
    "Poisson",
    "Quantile",
    "Tweedie",
]

FAMILIES: dict[str, type[Family]] = {
    family.name: family
    for family in (
        Gaussian, Huber, Quantile, Binomial, Multinomial, Ordinal, Poisson, NegativeBinomial, Gamma, Tweedie, Cox,
        FineGray,
    )
}  # fmt: skip


def as_family(family: str | Family) -> Family:
    """The family that a name or an object stands for."""
    if isinstance(family, Family):
        return family
    if isinstance(family, str) and family in FAMILIES:
        return FAMILIES[family]()
    raise InputError(
        f"family must be one of {', '.join(FAMILIES)} or an object from families, not {family!r}."
    )
