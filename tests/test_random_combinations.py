"""A quick sample of `python -m benchmarks.stress`."""

import pytest

from benchmarks import stress


@pytest.mark.parametrize("first", range(0, 300, 50))
def test_certified_or_clearly_refused(first):
    outcomes = {seed: stress.run(stress.draw(seed)) for seed in range(first, first + 50)}
    assert not {seed: result for seed, result in outcomes.items() if result[0] not in stress.PASSES}
    assert sum(outcome == "certified" for outcome, _ in outcomes.values()) >= 40


def test_a_weak_ridge_at_the_end_of_a_grid_leaves_the_other_fits_alone():
    # Its tiny unpenalised column stands beside columns whose means are 2,000 deviations, with no intercept.
    trial = stress.draw(581, scale=2)
    del trial.options["n_lambdas"]
    trial.options["lambdas"], trial.folds = [1047, 16, 6e-5], 0
    assert stress.run(trial) == ("certified", "")


def test_a_level_stretch_near_separation_does_not_end_a_non_convex_path():
    assert stress.run(stress.draw(4198))[0] in stress.PASSES


@pytest.mark.parametrize("seed", [1386, 4134, 4804, 5525, 6224])
def test_nearly_flat_losses_are_certified(seed):
    assert stress.run(stress.draw(seed))[0] == "certified"


def test_the_routes_of_large_data_pass_too():
    with stress.as_if_large():
        outcomes = {seed: stress.run(stress.draw(seed)) for seed in range(300, 340)}
    assert not {seed: result for seed, result in outcomes.items() if result[0] not in stress.PASSES}


@pytest.mark.parametrize("seed", [1131, 7527])
def test_a_class_that_is_certain_does_not_overflow_the_rough_hessian(seed):
    with stress.as_if_large():
        assert stress.run(stress.draw(seed))[0] == "certified"


def test_a_level_stretch_of_a_nearly_linear_loss_does_not_end_the_path():
    assert stress.run(stress.draw(14024))[0] == "certified"


def test_two_classes_are_not_made_symmetric_where_a_bound_reaches_through_a_group():
    assert stress.run(stress.draw(16128))[0] == "certified"
