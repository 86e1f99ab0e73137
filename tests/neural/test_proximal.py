"""The proximal step, against the core's solutions and CVXPY."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import shrinkage as sh
from shrinkage.penalties import L0, MCP, SCAD, ElasticNet, GroupLasso, Lasso, Ridge

torch = pytest.importorskip("torch")

from shrinkage.neural import Proximal  # noqa: E402

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(200, 6))
Y = X[:, :3] @ [2.0, -1.0, 0.4] + 3 + RANDOM.normal(size=200)
Y /= Y.std()  # so that the elastic net's constant is 1
GROUPS = ["a", "b", "a", "c", "c", "b"]
OPTIMIZERS = {
    "sgd": lambda weights: torch.optim.SGD(weights, 0.5),
    "momentum": lambda weights: torch.optim.SGD(weights, 0.3, momentum=0.7, dampening=0.4),
    "nesterov": lambda weights: torch.optim.SGD(weights, 0.1, momentum=0.7, nesterov=True),
    "adam": lambda weights: torch.optim.Adam(weights, 0.05, betas=(0.7, 0.999)),
    "amsgrad": lambda weights: torch.optim.Adam(weights, 0.2, betas=(0.7, 0.9), amsgrad=True),
}


def check_linear_fit(optimizer, penalty):
    layer = torch.nn.Linear(6, 1, dtype=torch.float64)
    for parameter in layer.parameters():
        torch.nn.init.zeros_(parameter)
    proximal = Proximal(OPTIMIZERS[optimizer](layer.parameters()), penalty, 0.1)
    x, y = torch.tensor(X), torch.tensor(Y[:, None])
    for _ in range(300):
        proximal.zero_grad()
        ((layer(x) - y).square().mean() / 2).backward()
        proximal.step()
    model = sh.fit(X, Y, penalty=penalty, lambdas=0.1, standardize=False, tol=1e-9)[0]
    found = layer.weight.detach().numpy()[0]
    assert_allclose(found, model.coef, atol=1e-6)
    assert_array_equal(found == 0, model.coef == 0)
    assert layer.bias.item() == pytest.approx(model.intercept, abs=1e-6)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_every_optimiser_reaches_the_lasso(optimizer):
    check_linear_fit(optimizer, Lasso())


@pytest.mark.parametrize(
    "penalty",
    [
        Ridge(),
        ElasticNet(0.6, factors=[1, 0, 2, np.inf, 1, 1], lower=-0.2, upper=0.5),
        SCAD(),
        MCP(l1_ratio=0.8),
        GroupLasso(GROUPS, factors=[1, 1, 1, 1, 1, 0]),
        GroupLasso(GROUPS, within=0.4, l1_ratio=0.9, lower=0),
    ],
    ids=repr,
)
def test_adam_reaches_every_penalty(penalty):
    check_linear_fit("adam", penalty)


def test_a_group_step_is_exact_in_a_very_uneven_metric():
    cvxpy = pytest.importorskip("cvxpy")
    start = RANDOM.normal(size=(4, 5, 2)) * np.array([1, 1, 0.01, 1, 3])[:, None]
    gradient = RANDOM.normal(size=start.shape) * 10 ** RANDOM.uniform(-3, 0, start.shape)
    weight = torch.tensor(start, requires_grad=True)  # a convolution's: (outputs, inputs, kernel)
    weight.grad = torch.tensor(gradient)
    Proximal(torch.optim.Adam([weight], 0.1, eps=0), "group_lasso", 1.5).step()
    # Adam's first step is the sign of the gradient, in the metric of its size.
    moved, precision = (
        values.swapaxes(0, 1).reshape(5, -1)
        for values in (start - 0.1 * np.sign(gradient), 10 * abs(gradient))
    )
    z = cvxpy.Variable(moved.shape)
    distance = cvxpy.sum(cvxpy.multiply(precision, (z - moved) ** 2)) / 2
    cvxpy.Problem(cvxpy.Minimize(distance + 1.5 * cvxpy.sum(cvxpy.norm(z, axis=1)))).solve("CLARABEL")
    found = weight.detach().numpy().swapaxes(0, 1).reshape(5, -1)
    assert_allclose(found, z.value, atol=2e-4)
    assert 0 < found.any(axis=1).sum() < 5


def test_l0_keeps_a_weight_whole_or_drops_it():
    weight = torch.tensor([[0.6, -0.4, -2.0]], requires_grad=True)
    weight.grad = torch.zeros_like(weight)
    Proximal(torch.optim.SGD([weight], 0.25), L0(), 1.0).step()
    assert_allclose(weight.detach(), [[0.6, 0, -2]])


def test_only_the_chosen_weights_are_penalised():
    network = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Linear(4, 1))
    proximal = Proximal(torch.optim.AdamW(network.parameters()), "lasso", 0.0, network[0].parameters())
    proximal.lambda_ = 1e6
    proximal.step(lambda: network(torch.ones(2, 3)).sum().backward())
    assert [bool(parameter.any()) for parameter in network.parameters()] == [False, True, True, True]


def test_refusals():
    layer = torch.nn.Linear(3, 2)
    sgd = torch.optim.SGD(layer.parameters(), 0.1)
    for arguments, message in [
        ((torch.optim.RMSprop(layer.parameters()), "lasso", 1), "not RMSprop"),
        ((sgd, "lasso", -1), "0 or more"),
        ((sgd, "lasso", 1, [layer.bias]), "no weight"),
        ((sgd, "lasso", 1, torch.ones(2, 3)), "the optimiser trains"),
        ((sgd, "adaptive_lasso", 1), "factors"),
        ((sgd, GroupLasso([0, 1]), 1), "3 columns"),
        ((sgd, GroupLasso(upper=1), 1), "bounded at 0"),
    ]:
        with pytest.raises(sh.InputError, match=message):
            Proximal(*arguments)
