"""A proximal step after each step of SGD or Adam, which sets weights to exactly zero."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim import SGD, Adam, AdamW

from shrinkage.errors import InputError
from shrinkage.penalties import Penalty, as_penalty
from shrinkage.penalties.base import TrainingColumns
from shrinkage.penalties.terms import Terms

_MOST_NEWTON_STEPS = 30


class Proximal:
    """Wraps an optimiser so that it minimises the loss plus `lambda_` times a penalty.

    Call `zero_grad` and `step` as usual. Give a learning-rate scheduler the optimiser that is wrapped.

    Parameters
    ----------
    optimizer : torch.optim.SGD, Adam or AdamW
    penalty : str or Penalty
        Its `factors`, bounds and `groups` have one entry per input of a layer: the second axis of a weight.
    lambda_ : float
        It may be changed between steps.
    parameters : tensor or iterable of tensors, optional
        The weights to penalise; by default all of the optimiser's. Those with one axis, such as biases,
        are always left alone.
    by_input : bool
        Whether all the weights of one input are penalised by their joint length, and so leave together.
        The group lasso always does this.
    stacked : bool
        Whether each weight has an extra first axis of independent networks. `lambda_` may then have the
        shape (networks, 1) or (networks, inputs).
    """

    def __init__(
        self,
        optimizer: torch.optim.Optimizer,
        penalty: str | Penalty,
        lambda_: Any,
        parameters: Tensor | Iterable[Tensor] | None = None,
        *,
        by_input: bool = False,
        stacked: bool = False,
    ) -> None:
        if not isinstance(optimizer, SGD | Adam | AdamW):
            raise InputError(
                "A proximal step must know the optimiser's step size, so it takes torch.optim's SGD, Adam "
                f"or AdamW, not {type(optimizer).__name__}."
            )
        self.optimizer, self.penalty, self._stacked = optimizer, as_penalty(penalty), stacked
        self.lambda_ = lambda_
        known = {weight for group in optimizer.param_groups for weight in group["params"]}
        chosen: Any = (
            known if parameters is None else [parameters] if torch.is_tensor(parameters) else parameters
        )
        self._maps: dict[Tensor, _Map] = {}
        for weight in chosen:
            if not torch.is_tensor(weight) or weight not in known:
                raise InputError("`parameters` must hold tensors that the optimiser trains.")
            if weight.ndim >= 2 + stacked:
                self._maps[weight] = _Map(self.penalty, self._by_input(weight), by_input)
        if not self._maps:
            raise InputError("There is no weight to penalise: each needs the axes (outputs, inputs).")

    @property
    def lambda_(self) -> Any:
        """The strength of the penalty."""
        return self._lambda

    @lambda_.setter
    def lambda_(self, value: Any) -> None:
        values = np.asarray(value)
        numeric = values.dtype.kind in "iuf" and values.ndim in (0, 2 * self._stacked)
        if not (numeric and ((values >= 0) & (values < np.inf)).all()):
            raise InputError(f"`lambda_` must be a finite number of 0 or more, not {value!r}.")
        self._lambda = value
        self._strengths: dict[Tensor, Tensor] = {}

    @property
    def param_groups(self) -> list[dict[str, Any]]:
        """Those of the optimiser."""
        return self.optimizer.param_groups

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Clear the gradients."""
        self.optimizer.zero_grad(set_to_none)

    def state_dict(self) -> dict[str, Any]:
        """The optimiser's state. The proximal step has none."""
        return self.optimizer.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the optimiser's state."""
        self.optimizer.load_state_dict(state)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Take the optimiser's step on the loss, then the proximal step on the penalty."""
        with torch.no_grad():
            thresholds = {
                weight: own.thresholds(self._by_input(weight), self._strength(weight))
                for weight, own in self._maps.items()
            }
        loss = self.optimizer.step(closure)
        with torch.no_grad():
            for group in self.optimizer.param_groups:
                for weight in group["params"]:
                    if weight in self._maps and weight.grad is not None and group["lr"] > 0:
                        values, precision = self._by_input(weight), self._precision(weight, group)
                        moved = self._maps[weight](
                            values, precision, self._strength(weight), thresholds[weight]
                        )
                        weight.copy_(moved.view(weight.shape))
        return loss

    def _by_input(self, values: Tensor) -> Tensor:
        """As (networks, outputs, inputs, the cells of a convolution's kernel)."""
        values = values if self._stacked else values[None]
        return values.reshape(*values.shape[:3], -1)

    def _strength(self, weight: Tensor) -> Tensor:
        if weight not in self._strengths:
            self._strengths[weight] = _like(weight, np.atleast_2d(self._lambda)[:, None, :, None])
        return self._strengths[weight]

    def _precision(self, weight: Tensor, group: dict[str, Any]) -> Any:
        """The reciprocal of how far a steady unit gradient moves each weight in a step.

        With this metric, and no other, the fixed points are the stationary points of the penalised loss.
        """
        if isinstance(self.optimizer, SGD):
            gain = (1 - group["dampening"]) / (1 - group["momentum"]) if group["momentum"] else 1.0
            return 1 / (group["lr"] * gain)
        state = self.optimizer.state[weight]
        squares = state["max_exp_avg_sq" if group["amsgrad"] else "exp_avg_sq"]
        correction = 1 - group["betas"][1] ** float(state["step"])
        return self._by_input((squares / correction).sqrt_().add_(group["eps"]).div_(group["lr"]))


def _like(weight: Tensor, values: Any) -> Tensor:
    return torch.tensor(np.asarray(values), dtype=weight.dtype, device=weight.device)


class _Map:
    """The minimiser over z of `sum(precision * (z - values)^2) / 2 + lambda * penalty(z)`."""

    def __init__(self, penalty: Penalty, weight: Tensor, by_input: bool) -> None:
        if penalty.learns:
            raise InputError("An adaptive lasso needs a first, linear fit. Use `Lasso(factors=...)` instead.")
        count = weight.shape[2]
        # With one output per input, the core's terms hold one number per input; the last is its intercept.
        given = penalty.terms(replace(TrainingColumns.plain(count), sources=np.arange(count)))
        self.taper, self.hard = penalty.taper, "subsets" in given.offers
        terms = (Terms(*given.arrays) if self.hard else given).as_groups()
        self.joint = (by_input or terms is given) and penalty.mixing > 0 and terms.within < 1

        def per_input(values: np.ndarray) -> Tensor:
            return _like(weight, values[:count, None])

        self.weights = per_input(terms.weights)
        self.single = per_input(terms.within * terms.l1) if terms.within else None
        self.ridge = per_input(terms.l2) if terms.l2.any() else None
        bounds = np.abs([terms.lower[:count], terms.upper[:count]])
        self.bounds = (per_input(terms.lower), per_input(terms.upper)) if (bounds < np.inf).any() else None
        if self.joint and ((bounds > 0) & (bounds < np.inf)).any():
            raise InputError("Weights that leave together can only be bounded at 0, as by `lower=0`.")
        groups = terms.group_of[:count]
        self.groups = torch.tensor(groups, device=weight.device) if len(set(groups)) < count else None

    def _sums(self, values: Tensor) -> Tensor:
        """The sum over each weight's group, in a shape that broadcasts against `values`."""
        if not self.joint:
            return values
        sums = values.sum(dim=(1, 3), keepdim=True)
        if self.groups is None:
            return sums
        return torch.zeros_like(sums).index_add_(2, self.groups, sums).index_select(2, self.groups)

    def thresholds(self, current: Tensor, strength: Tensor) -> Tensor:
        """The slope of the penalty in each group's length. SCAD and MCP stand in by their tangent here."""
        thresholds = strength * self.weights
        if self.taper is None:
            return thresholds
        room = self.taper.gamma * thresholds - self._sums(current.square()).sqrt()
        return torch.minimum(room.clamp_(min=0) * self.taper.concavity, thresholds)

    def __call__(self, values: Tensor, precision: Any, strength: Tensor, thresholds: Tensor) -> Tensor:
        # In these terms the objective is curvature * z^2 / 2 - pull * z + threshold * |z|.
        pull = values * precision
        curvature = precision if self.ridge is None else precision + strength * self.ridge
        if self.hard:
            kept = self._bounded(pull / curvature)
            return kept * (self._sums(kept * (2 * pull - curvature * kept)) > thresholds.square())
        if self.single is not None:
            pull = _soft(pull, strength * self.single)
        if not self.joint:
            return self._bounded(_soft(pull, thresholds) / curvature)
        return self._shrink_groups(self._bounded(pull), curvature, thresholds, values)

    def _bounded(self, values: Tensor) -> Tensor:
        return values if self.bounds is None else values.clamp(*self.bounds)

    def _shrink_groups(self, pull: Tensor, curvature: Any, thresholds: Tensor, guess: Tensor) -> Tensor:
        """A group of length r is `pull * r / (curvature * r + threshold)`, so `1 / |that / r|` must be 1.

        That function is concave and nearly straight in r, so Newton's method needs a step or two.
        """
        limits = torch.finfo(pull.dtype)
        alive = self._sums(pull.square()).sqrt_() > thresholds
        lengths = self._sums(guess.square()).sqrt_()
        thresholds = thresholds.clamp(min=limits.tiny**0.25)
        for _ in range(_MOST_NEWTON_STEPS):
            divisors = curvature * lengths + thresholds
            squares = (pull / divisors).square_()
            total, slope = self._sums(squares), self._sums(squares * curvature / divisors)
            excess = total.sqrt() - 1
            lengths = torch.where(alive, lengths + total * excess / slope, 0).clamp_(min=0)
            # Convergence is quadratic: the step from an error this small ends at rounding error.
            if not (alive & (excess.abs() > limits.eps**0.5)).any():
                break
        return pull * lengths / (curvature * lengths + thresholds)


def _soft(values: Tensor, thresholds: Tensor) -> Tensor:
    return values - values.clamp(-thresholds, thresholds)
