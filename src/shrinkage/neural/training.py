"""Training the networks of all folds at once.

A small network's step is mostly PyTorch's overhead, so the networks are stacked along a first axis and share
it. Each has its own weights for the rows, scaling and optimiser state: none learns from another.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from shrinkage._support.arrays import Array
from shrinkage._support.memory import require_memory
from shrinkage.errors import InputError
from shrinkage.matrices import Matrix
from shrinkage.neural.network import Layers
from shrinkage.neural.proximal import Proximal
from shrinkage.penalties import Penalty
from shrinkage.problem.problem import Problem

# Multiplications in a forward pass below which threads mostly wait for each other.
_LEAST_PARALLEL_WORK = 3e7


@dataclass(frozen=True)
class Recipe:
    """The architecture and the optimiser's settings; see `MLPRegressor`."""

    hidden_layer_sizes: tuple[int, ...]
    activation: str
    weight_decay: float
    dropout: float
    input_dropout: float
    learning_rate: float
    batch_size: int
    seed: int
    device: Any


def given_rows(problem: Problem) -> Matrix:
    """X with any gaps that it had: each network fills them from its own rows."""
    return (problem.untransformed or problem.design).loaded("A network").x


@contextmanager
def _threads_for(work: int) -> Iterator[None]:
    """One thread for small steps: on a busy machine PyTorch's threads would slow them many times over."""
    threads = torch.get_num_threads()
    torch.set_num_threads(threads if work > _LEAST_PARALLEL_WORK else 1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


class Stack:
    """One network for each of `problems`, which weight the same rows differently; the first has them all."""

    def __init__(self, problems: list[Problem], penalty: Penalty | None, recipe: Recipe) -> None:
        self.problems, self.recipe, whole = problems, recipe, problems[0]
        self.family, self.random = whole.family, np.random.default_rng(recipe.seed)
        self.generator = torch.Generator(recipe.device).manual_seed(recipe.seed)
        self._load_inputs(whole)
        self._load_targets(whole)

        sizes = (whole.design.n_columns, *recipe.hidden_layer_sizes, self.family.n_outputs)
        self.weights, self.biases = [], []
        for inputs, outputs in pairwise(sizes):
            # All start alike, so that the folds speak for the network that is kept.
            weight, bias = (self.random.uniform(-1, 1, (outputs, n)) / np.sqrt(inputs) for n in (inputs, 1))
            self.weights.append(self._tensor([weight] * len(problems)))
            self.biases.append(self._tensor([bias.T] * len(problems)))
        self.weights[0] *= self.scale > 0  # a constant column has no gradient to remove its weights
        for parameter in (*self.weights, *self.biases):
            parameter.requires_grad_()
        groups = [{"params": self.weights, "weight_decay": recipe.weight_decay}, {"params": self.biases}]
        self.optimizer: Any = torch.optim.Adam(groups, betas=(0.9, 0.99), fused=True)
        self.selects = penalty is not None and penalty.mixing > 0
        self.power = 0.0
        self.sources = np.arange(sizes[0]) if whole.schema is None else whole.schema.sources
        self.factors = np.ones((len(problems), sizes[0]))
        if penalty is not None:
            penalty, self.power = penalty.for_network(self.sources)
            chosen = self.weights[:1] if self.selects else self.weights
            self.optimizer = Proximal(self.optimizer, penalty, 0.0, chosen, by_input=True, stacked=True)
        self.batches = self._batches(np.flatnonzero(whole.design.response.weights))

    def _tensor(self, values: Any) -> Tensor:
        return torch.tensor(np.asarray(values), dtype=torch.float32, device=self.recipe.device)

    def _load_inputs(self, whole: Problem) -> None:
        """X is standardised once, which makes float32 safe; each network corrects that to its own rows."""
        x = given_rows(whole)
        require_memory(2 * x.shape[0] * x.shape[1], "A dense copy of X", "Use fewer rows or categories.")
        centers, deviations = whole.scaling.centers, whole.scaling.deviations
        self.x, self.has_gaps = self._tensor((x.to_array() - centers) / deviations), whole.n_gaps > 0
        scalings = [problem.scaling for problem in self.problems]
        self.scale = self._tensor([own.inverse * deviations for own in scalings])[:, None]
        self.shift = self._tensor([(centers - own.centers) * own.inverse for own in scalings])[:, None]

    def _load_targets(self, whole: Problem) -> None:
        """A Gaussian y is centred and divided by its spread, so that one learning rate suits any units."""
        gaussian, count = self.family.quadratic, whole.design.n_columns
        self.spreads = np.array([problem.columns.response_deviation for problem in self.problems])
        self.centers = np.array([problem.moments.means[count:] * gaussian for problem in self.problems])
        targets = (whole.design.response.y.T - self.centers[:, None]) / self.spreads[:, None, None]
        weights = np.array([problem.design.response.weights for problem in self.problems])
        self.y = self._tensor(targets)
        self.shares = self._tensor(weights / weights.sum(axis=1, keepdims=True))[:, :, None]

    def _batches(self, rows: Array) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Inputs, targets and weights whose weighted loss is unbiased for each network's mean loss."""
        count = -(-len(rows) // self.recipe.batch_size)
        while True:
            for part in np.array_split(self.random.permutation(rows), count):
                index = torch.as_tensor(part, device=self.x.device)
                inputs = torch.addcmul(self.shift, self.x[index], self.scale)
                if self.has_gaps:
                    inputs.nan_to_num_(0.0)  # the mean of the network's own rows
                batch = inputs, self.y.index_select(1, index), self.shares.index_select(1, index) * count
                yield batch
                while count == 1:
                    yield batch

    def _dropped(self, values: Tensor, rate: float) -> Tensor:
        if not rate:
            return values
        draws = torch.rand(values.shape[1:], generator=self.generator, device=values.device)
        return values * ((draws >= rate) / (1 - rate))

    def _loss(self, values: Tensor, targets: Tensor, shares: Tensor) -> Tensor:
        values = self._dropped(values, self.recipe.input_dropout)
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            if layer:
                values = self._dropped(
                    getattr(functional, self.recipe.activation)(values), self.recipe.dropout
                )
            values = torch.baddbmm(bias, values, weight.mT)
        if self.family.quadratic:
            return (shares * (values - targets).square()).sum() / 2
        if self.family.n_outputs == 1:
            return functional.binary_cross_entropy_with_logits(values, targets, shares, reduction="sum")
        return -(shares * targets * values.log_softmax(dim=2)).sum()

    def train(self, lambda_: float, steps: int) -> list[Layers]:
        """Carry on from the present weights while the learning rate falls to zero. Returns each network."""
        if isinstance(self.optimizer, Proximal):
            # Dividing y by its spread divides the loss and a ridge penalty by its square, a length by itself.
            self.optimizer.lambda_ = (
                lambda_ * self.factors / self.spreads[:, None] if self.selects else lambda_
            )
        rows = min(self.recipe.batch_size, len(self.x))
        with torch.enable_grad(), _threads_for(rows * sum(weight.numel() for weight in self.weights)):
            for step in range(steps):
                for group in self.optimizer.param_groups:
                    group["lr"] = self.recipe.learning_rate * (1 + np.cos(np.pi * step / steps).item()) / 2
                self.optimizer.zero_grad()
                self._loss(*next(self.batches)).backward()
                self.optimizer.step()
        networks = self._networks()
        if self.power:
            self.factors = np.array([self._adaptive_factors(network.weights[0]) for network in networks])
        return networks

    def _adaptive_factors(self, weight: Array) -> Array:
        """`(longest / length) ** power` for each variable's weights, capped where they are zero."""
        lengths = np.sqrt(np.bincount(self.sources, (weight**2).sum(axis=0)))[self.sources]
        return 1 / np.maximum((lengths / (lengths.max() or 1.0)) ** self.power, 1e-6)

    def _networks(self) -> list[Layers]:
        weights, biases = (
            [values.detach().cpu().double().numpy() for values in own] for own in (self.weights, self.biases)
        )
        if not all(np.isfinite(values).all() for values in weights):
            raise InputError("Training diverged. Use a smaller `learning_rate`.")
        weights[-1] *= self.spreads[:, None, None]
        biases[-1] = biases[-1] * self.spreads[:, None, None] + self.centers[:, None]
        return [
            Layers(
                problem.scaling.centers,
                problem.scaling.inverse,
                tuple(values[member].copy() for values in weights),
                tuple(values[member, 0].copy() for values in biases),
                self.recipe.activation,
            )
            for member, problem in enumerate(self.problems)
        ]
