"""Trained networks. They are plain NumPy, and hold no training rows."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from shrinkage._support.arrays import Array
from shrinkage.errors import InputError
from shrinkage.families import Family
from shrinkage.matrices import Matrix
from shrinkage.models.results import Result, data_frame, text_table
from shrinkage.penalties import Penalty
from shrinkage.problem.description import Training
from shrinkage.tuning.result import CrossValidation

# Under the names that `torch.nn.functional` gives them.
ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "silu": lambda values: values * expit(values),
    "relu": lambda values: np.maximum(values, 0),
    "tanh": np.tanh,
}
# Numbers held at once for a chunk of rows.
_CELLS = 1 << 20


@dataclass(frozen=True, eq=False)
class Layers:
    """The function that a network computes. Its input j is `(x_j - centers[j]) * inverse[j]`."""

    centers: Array
    inverse: Array
    weights: tuple[Array, ...]  # each (outputs, inputs)
    biases: tuple[Array, ...]
    activation: str

    def eta(self, x: Matrix) -> Array:
        """The last layer's output, as (outputs, rows). A missing cell stands at its column's mean."""
        step = max(1, _CELLS // max(max(weight.shape) for weight in self.weights))
        parts = [
            self._forward(x.take_rows(slice(start, start + step)).to_array())
            for start in range(0, x.shape[0] or 1, step)
        ]
        return np.concatenate(parts).T

    def _forward(self, x: Array) -> Array:
        values = (x - self.centers) * self.inverse
        values[np.isnan(values)] = 0
        for layer, (weight, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            values = (ACTIVATIONS[self.activation](values) if layer else values) @ weight.T + bias
        return values


@dataclass(frozen=True, eq=False, repr=False)
class Network(Result):
    """The network at one lambda.

    Attributes
    ----------
    layers : Layers
        Its `weights` and `biases`; the first layer sees standardised inputs.
    lambda_ : float
    family : Family
    training : Training
        Names, scales and the encoding of the training columns.
    """

    layers: Layers
    lambda_: float
    family: Family
    training: Training

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The name of each input."""
        return self.training.feature_names

    @property
    def lengths(self) -> Array:
        """The length of each input's weights in the first layer; exactly 0 for one that is left out."""
        return np.linalg.norm(self.layers.weights[0], axis=0)

    @property
    def selected(self) -> Array:
        """The positions of the inputs that the network uses."""
        return np.flatnonzero(self.lengths)

    def link(self, X: Any, unseen: str = "error") -> Array:
        """The last layer's output, as (rows, outputs). A table's columns are matched by name."""
        x = self.training.matrix(X, unseen)
        if self.training.fills is None:
            self.training.refuse_nonfinite(x)
        return self.layers.eta(x).T

    def to_frame(self) -> Any:
        """One row per input: the length of its weights, and whether it is used."""
        return data_frame(
            {"feature": self.feature_names, "length": self.lengths, "selected": self.lengths > 0}
        )

    def summary(self) -> str:
        """The inputs in use, as text."""
        lengths, used = self.lengths, len(self.selected)
        sizes = "-".join(str(size) for size in (len(lengths), *map(len, self.layers.biases)))
        rows = [
            [self.feature_names[j], float(lengths[j])] for j in np.argsort(-lengths, kind="stable")[:used]
        ]
        title = f"{self.family.name} {sizes} network at lambda {self.lambda_:.5g}"
        return f"{title}: {used} of {len(lengths)} inputs\n{text_table(['feature', 'length'], rows)}"


@dataclass(frozen=True, eq=False, repr=False)
class NetworkPath(Result):
    """The networks at decreasing lambdas. `path[i]` is a `Network`."""

    networks: tuple[Network, ...]
    penalty: Penalty | None

    stop_reason = None  # every lambda is trained

    def __len__(self) -> int:
        return len(self.networks)

    def __getitem__(self, index: int) -> Network:
        return self.networks[index]

    @property
    def family(self) -> Family:
        """The loss."""
        return self[0].family

    @property
    def feature_names(self) -> tuple[str, ...]:
        """The name of each input."""
        return self[0].feature_names

    @property
    def training(self) -> Training:
        """What the networks remember of the data."""
        return self[0].training

    @property
    def lambdas(self) -> Array:
        """The grid."""
        return np.array([network.lambda_ for network in self.networks])

    @property
    def lengths(self) -> Array:
        """The length of each input's weights in the first layer, as (lambdas, inputs)."""
        return np.array([network.lengths for network in self.networks])

    @property
    def n_nonzero(self) -> Array:
        """The number of inputs in each network."""
        return np.count_nonzero(self.lengths, axis=1)

    def plot(self, ax: Any = None) -> Any:
        """Draw the length of each input's weights along the path, and return the `Axes`."""
        from shrinkage.reporting.path_plots import draw_paths

        return draw_paths(self.lambdas, self.lengths, self.feature_names, "Length of first-layer weights", ax)

    def to_frame(self) -> Any:
        """The length of each input's weights, with a row per lambda."""
        columns = dict(zip(self.feature_names, self.lengths.T, strict=True))
        return data_frame(columns, index=self.lambdas).rename_axis("lambda")

    def summary(self) -> str:
        """The size of each network, as text."""
        rows = [list(row) for row in zip(self.lambdas.tolist(), self.n_nonzero, strict=True)]
        return f"Path of {len(self)} {self.family.name} networks\n{text_table(['lambda', 'inputs'], rows)}"


class NetworkValidation(CrossValidation):
    """The cross-validation of a `NetworkPath`: the curve and its rules, without what needs a linear model."""

    def plot(self, kind: str = "curve", **options: Any) -> Any:
        """Draw the "curve" or the "path", and return the `Axes`."""
        return self.path.plot(**options) if kind == "path" else super().plot(kind, **options)

    def report(self, path: Any, **options: Any) -> Any:
        """Refuse: a report describes coefficients."""
        raise InputError("A report needs a linear model. For a network use `plot()` and `to_frame()`.")

    def is_null(self, index: int) -> bool:
        """Whether the network at that position has no input."""
        return bool(self.path.n_nonzero[index] == 0)

    def _refit(self, purpose: str) -> Any:
        raise InputError(f"{purpose} needs a linear model. Try scikit-learn's `cross_val_predict`.")
