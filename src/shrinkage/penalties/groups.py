"""Terms that act on the length of a group of coordinates: the group lasso, and shared selection."""

from dataclasses import dataclass, replace

import numpy as np

from shrinkage._support.arrays import Array, plain
from shrinkage._support.compiled.decorators import kernel
from shrinkage._support.lazy import lazy
from shrinkage.penalties.taper import Taper
from shrinkage.penalties.terms import Terms


@dataclass(frozen=True, eq=False)
class GroupTerms(Terms):
    """Each group costs `lambda * weight * |units * b|_2`, perhaps tapered, and each coordinate `within * l1`.

    The ridge part and the bounds are those of `Terms`.
    """

    labels: Array
    weights: Array  # the same throughout a group
    within: float
    taper: Taper | None

    def as_groups(self) -> "GroupTerms":
        return self

    @property
    def convex(self) -> bool:
        return self.taper is None

    @property
    def curved(self) -> bool:
        return self.convex or self._has_ridge

    @property
    def blocks(self) -> Array:
        return super().blocks if self.within else self.group_of

    @lazy
    def layout(self) -> tuple[Array, Array]:
        """The coordinates in order of group, and where each group starts among them, with the end."""
        members = np.argsort(self.labels, kind="stable")
        return members, np.flatnonzero(np.diff(self.labels[members], prepend=-1, append=-2))

    @lazy
    def group_of(self) -> Array:
        """Each coordinate's group, numbered from 0."""
        members, starts = self.layout
        groups = np.empty_like(members)
        groups[members] = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
        return groups

    @lazy
    def group_weights(self) -> Array:
        """One weight per group."""
        members, starts = self.layout
        return self.weights[members[starts[:-1]]]

    def _lengths(self, values: Array, scales: Array) -> Array:
        """The length of `values * scales` in each group."""
        lengths = np.empty((len(values), len(self.group_weights)))
        _group_lengths(plain(values), plain(scales), *self.layout, lengths)
        return lengths

    @lazy
    def _inverse_units(self) -> Array:
        return (self.movable & ~self.smooth) / self.units

    def _slopes(self, sizes: Array, lambdas: Array) -> Array:
        """The derivative of each group's penalty in its length."""
        thresholds = lambdas[:, None] * self.group_weights
        return thresholds if self.taper is None else self.taper.slope(sizes, thresholds)

    def complete(self, coordinates: Array) -> Array:
        chosen = np.zeros(len(self.group_weights), dtype=bool)
        chosen[self.group_of[coordinates]] = True
        return np.flatnonzero(chosen[self.group_of] & self.movable)

    def entry(self, gradients: Array) -> Array:
        pulls = self.pull(gradients) if self.bounded or self.within else gradients
        weights = np.where(self.group_weights > 0, self.group_weights, 1.0)
        if self.within:
            entry = self._sparse_entry(pulls, weights)
        else:
            entry = self._lengths(pulls, self._inverse_units) / weights
        entry = entry.take(self.group_of, axis=1)
        entry[:, ~self.movable] = 0
        return entry

    def _sparse_entry(self, pulls: Array, weights: Array) -> Array:
        """Each group's root of `|(pull - lambda * single)+| - lambda * weight`, which is convex and falls."""
        single, entry = self.within * self.l1, np.zeros((len(pulls), len(weights)))
        for _ in range(100):  # Newton's method rises to it
            excess = np.maximum(pulls - entry.take(self.group_of, axis=1) * single, 0)
            lengths = self._lengths(excess, self._inverse_units)
            along = self._lengths(np.sqrt(excess * single), self._inverse_units) ** 2
            steps = (lengths - entry * weights) / (weights + along / np.where(lengths > 0, lengths, 1.0))
            entry += steps
            if (steps <= 1e-9 * entry).all():
                break
        return entry

    def sparse_value(self, coefs: Array, lambdas: Array) -> Array:
        sizes, thresholds = self._lengths(coefs, self.units), lambdas[:, None] * self.group_weights
        joint = sizes * thresholds if self.taper is None else self.taper.value(sizes, thresholds)
        return joint.sum(axis=1) + self.within * super().sparse_value(coefs, lambdas)

    def thresholds(self, coefs: Array, lambdas: Array) -> Array:
        joint = self._slopes(self._lengths(coefs, self.units), lambdas).take(self.group_of, axis=1)
        return joint * self.units + self.within * super().thresholds(coefs, lambdas)

    def tangent(self, coefs: Array, lambda_: float) -> Terms:
        slopes = self._slopes(self._lengths(coefs[None], self.units), np.array([lambda_]))[0]
        return replace(self, weights=slopes[self.group_of] / lambda_, taper=None)

    def curvature(self, coefs: Array, lambda_: float) -> Array:
        ridge = super().curvature(coefs, lambda_)
        if not self.convex:
            return ridge
        # The Hessian of the length r = sqrt(b'Mb) is (M - Mbb'M / r^2) / r.
        same, along = self.labels == self.labels[:, None], self.metric * coefs
        squares = np.maximum(same @ (along * coefs), 1e-200)
        across = np.diag(self.metric) - same * np.outer(along / squares, along)
        return ridge + across * (lambda_ * self.weights / np.sqrt(squares))

    def violation(self, coefs: Array, gradients: Array, lambdas: Array) -> Array:
        sizes = self._lengths(coefs, self.units)
        joint, empty = self._slopes(sizes, lambdas), sizes == 0
        bend = (joint / np.where(empty, 1.0, sizes)).take(self.group_of, axis=1)
        slope = gradients + (lambdas[:, None] * self.l2 + bend * self.metric) * coefs
        up, down = -slope, slope
        if self.within:
            single = self.within * lambdas[:, None] * self.l1
            up, down = up - np.where(coefs < 0, -single, single), down - np.where(coefs > 0, -single, single)
        if self.bounded:
            up, down = up * (coefs < self.upper), down * (coefs > self.lower)
        rates = np.maximum(np.maximum(up, down), 0) * self.movable
        # A group at zero absorbs a gradient as long as its threshold.
        lengths = self._lengths(rates, 1 / self.units)
        left = np.maximum(lengths - joint * empty, 0) / np.where(lengths > 0, lengths, 1.0)
        return (rates * left.take(self.group_of, axis=1)).max(axis=1, initial=0.0)


@kernel
def _group_lengths(values: Array, scales: Array, members: Array, starts: Array, lengths: Array) -> None:
    for row in range(len(values)):
        for group in range(lengths.shape[1]):
            total, i = 0.0, np.uint64(starts[group])
            while i < np.uint64(starts[group + 1]):  # a `for` would be vectorised, which slows a short loop
                value = values[row, np.uint64(members[i])] * scales[np.uint64(members[i])]
                total, i = total + value * value, i + np.uint64(1)
            lengths[row, group] = np.sqrt(total)
