"""The estimates of several completed tables as one."""

import numpy as np

from shrinkage.inference.debiasing.estimation import Estimates
from shrinkage.inference.debiasing.joint import Together
from shrinkage.models.leverage import inverse_root


def pooled(results: list[Estimates]) -> Estimates:
    """Rubin's rules, with the degrees of freedom of Barnard and Rubin (1999)."""
    count, estimates = len(results), np.array([result.estimate for result in results])
    between = (1 + 1 / count) * estimates.var(axis=0, ddof=1)
    total = np.mean([result.variance for result in results], axis=0) + between
    share = np.minimum(between / np.maximum(total, 1e-300), 1 - 1e-9)
    complete = min(float(np.array([result.freedom for result in results]).mean()), 1e15)
    observed = complete * (complete + 1) / (complete + 3) * (1 - share)
    return results[0]._replace(
        estimate=estimates.mean(axis=0),
        variance=total,
        freedom=1 / (share**2 / (count - 1) + 1 / observed),
        together=list(map(_pooled_together, zip(*(result.together for result in results), strict=False))),
        method="classical" if all(result.method == "classical" for result in results) else "nodewise",
        dispersion=float(np.mean([result.dispersion for result in results])),
        missing_information=share,
        scale_error=float(np.mean([result.scale_error for result in results])),
    )


def _pooled_together(parts: tuple[Together, ...]) -> Together:
    """The test of Li, Raghunathan and Rubin (1991), which scales the covariance by one average share of gaps."""
    first, count = parts[0], len(parts)
    if not len(first.estimates) or any(len(own.estimates) != len(first.estimates) for own in parts):
        return first._replace(estimates=np.empty(0), covariance=np.empty((0, 0)))
    estimates = np.array([own.estimates for own in parts])
    within = np.mean([own.covariance for own in parts], axis=0)
    rise = (1 + 1 / count) * (estimates @ inverse_root(within)).var(axis=0, ddof=1).mean()
    draws = len(within) * (count - 1)
    freedom = 4 + (draws - 4) * (1 + (1 - 2 / draws) / max(rise, 1e-12)) ** 2
    return first._replace(
        estimates=estimates.mean(axis=0), covariance=(1 + rise) * within, freedom=min(first.freedom, freedom)
    )
