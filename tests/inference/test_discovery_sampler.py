"""The sampler against a posterior that is integrated over every model, with the families' own losses."""

import itertools
import math

import numpy as np
import pytest
from scipy import special, stats

import shrinkage as sh
from shrinkage.families.base import Response
from shrinkage.inference.discovery import chain, likelihoods, moves
from shrinkage.inference.discovery.columns import Columns

ROWS, SCALE = 40, 0.7
# The last two columns are one variable.
VARIABLE = np.array([0, 1, 2, 2])
MODELS = np.array(list(itertools.product([False, True], repeat=4)))


def log_prior(model):
    counts = np.bincount(VARIABLE, model).astype(int)
    among = -math.log(2 * math.comb(2, counts[2])) if counts[2] else 0.0
    return chain.prior_log_odds(3)[: np.count_nonzero(counts)].sum() + among - model.sum() * SCALE**2 / 8


def exact_posterior(family, response, x, random):
    logs = []
    for model in MODELS:
        eta = (stats.t.rvs(4, scale=SCALE, size=(20_000, model.sum()), random_state=random) @ x[model])[
            :, None
        ]
        losses = family.evaluate(eta.clip(-100, 100), response, np.zeros(len(eta)))[0]
        logs.append(log_prior(model) + special.logsumexp(-losses))
    return special.softmax(logs)


class KnownNoise(likelihoods.Likelihood):
    loss = moves.SQUARED


@pytest.mark.parametrize("name", ["gaussian", "binomial", "cox"])
def test_each_model_is_visited_as_often_as_its_posterior_says(name):
    random = np.random.default_rng(3)
    x = (random.normal(size=ROWS) + 0.6 * random.normal(size=(4, ROWS))) * [[0.9], [-0.9], [0.9], [0.9]]
    x, zero = x.astype(np.float32), np.zeros(ROWS)
    signal = 0.6 * x[0] + random.normal(size=ROWS)
    time = np.ceil(4 * np.exp(-signal / 2))  # with ties, late entry and two strata
    survival = sh.Survival(
        time, random.random(ROWS) < 0.8, time * random.random(ROWS) / 2, np.arange(ROWS) % 2
    )
    family, y, kind = {
        "gaussian": (sh.families.Gaussian(), signal, KnownNoise),
        "binomial": (sh.families.Binomial(), signal > 0, likelihoods.Logistic),
        "cox": (sh.families.Cox(), survival, likelihoods.Hazards),
    }[name]
    family, y = family.encode(y)
    response = Response(y, np.ones(ROWS))
    likelihood = kind(family, response, zero)
    state = chain.start(Columns(x, 0, VARIABLE, np.ones(4), np.arange(3), zero), likelihood)
    everything, visits = np.arange(4), np.zeros(len(MODELS))
    for _ in range(6000):
        state.weights[:] = likelihood.draw_weights(state.coefs @ x, zero[:0], 1.0, random)
        moves.sweep(state, SCALE, everything, everything[None], np.array([[1.0, -1, 1, 1]]), 3, False, random)
        visits[(state.coefs != 0) @ [8, 4, 2, 1]] += 1
    expected = exact_posterior(family, response, x, random)
    assert (expected > 0.03).sum() >= 4
    np.testing.assert_allclose(visits / visits.sum(), expected, atol=0.02)
    np.testing.assert_allclose(state.rows[state.marks[moves.CURRENT], moves.ETA], state.coefs @ x, atol=1e-9)


def test_the_noise_learns_its_scale_and_discounts_an_outlier():
    random = np.random.default_rng(0)
    y = np.append(3 * random.normal(size=999), 300)
    noise = likelihoods.Student(sh.families.Gaussian(), Response(y[None], np.ones(1000)), np.zeros(1000))
    weights = np.mean([noise.draw_weights(noise.start, y[:0], 2.0, random) for _ in range(100)][20:], axis=0)
    assert noise.unit * noise.error == pytest.approx(3 / np.sqrt(1000), rel=0.3)
    assert weights[-1] < 0.01 * weights.mean()
