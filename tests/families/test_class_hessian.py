"""The multinomial Hessian against its definition."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import eigh
from scipy.special import softmax

from shrinkage.families.class_hessian import class_hessian


def draw(spread):
    """The arguments for 4 classes of 15 coefficients each, in mixed order, and the Hessian."""
    random = np.random.default_rng(0)
    shares, weights = softmax(spread * random.normal(size=(4, 3000)), axis=0), random.random(3000)
    vectors, order = random.normal(size=(60, 3000)), random.permutation(60)
    columns, outputs = random.permutation(60), order % 4
    same, z, own = outputs[:, None] == outputs, vectors[columns], shares[outputs]
    expected = same * ((z * own * weights) @ z.T) - (z * own * weights) @ (z * own).T
    return (shares, weights, vectors, columns, outputs), expected


def test_in_float64_it_is_exact():
    arguments, expected = draw(2)
    assert_allclose(class_hessian(*arguments), expected, atol=1e-10)


@pytest.mark.parametrize("spread", [0.1, 2, 8])
def test_in_float32_it_is_near_in_every_direction(spread):
    (shares, weights, vectors, columns, outputs), expected = draw(spread)
    rough = class_hessian(shares, weights, vectors.astype(np.float32), columns, outputs)
    assert_allclose(eigh(rough, expected, eigvals_only=True), 1, atol=0.1)
