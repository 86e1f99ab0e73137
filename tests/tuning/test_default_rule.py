import json
import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_array_equal

import shrinkage as sh
from shrinkage.cli import main


def weak_table():
    """Folds whose errors differ far more than the models do."""
    random = np.random.default_rng(0)
    X, folds = random.normal(size=(5000, 4)), np.arange(5000) % 10
    y = 0.5 * X[:, 0] + random.normal(size=5000) * (1 + folds / 5)
    return pd.DataFrame(X, columns=list("abcd")).assign(y=y, fold=folds)


def weak_signal(**options):
    return sh.cross_validate(weak_table(), "y", "fold", **options)


@pytest.mark.parametrize("penalty", ["lasso", "ridge"])
def test_a_decisive_gain_is_not_thrown_away(penalty):
    cv = weak_signal(penalty=penalty)
    assert (cv.index("1se"), cv.default_rule) == (0, "paired-1se")
    assert cv.model().lambda_ == cv.repeat_lambdas()[0] == cv.lambda_paired_1se
    assert cv.model().coef[0] > 0.15
    assert cv.model("1se").lambda_ == cv.lambda_1se == cv.lambdas[0]
    assert_array_equal(cv.held_out_predictions(), cv.held_out_predictions("paired-1se"))
    assert "the default rule is paired-1se" in cv.summary()


def test_unpenalised_columns_count_as_nothing():
    cv = weak_signal(unpenalized=[3])
    assert cv.model("1se").selected.tolist() == [3]
    assert 0 in cv.model().selected


@pytest.mark.parametrize("metric", ["deviance", "auc"])
def test_noise_rarely_gets_a_model(metric, tmp_path):
    """Of these classes, the 1se rule keeps a column for a fifth and more."""
    draws = np.random.default_rng(0).normal(size=(25, 40, 101))
    options = {"n_lambdas": 8, "lambda_min_ratio": 0.2, "metric": metric}
    results = [sh.cross_validate(rows[:, 1:], rows[:, 0] > 0, 5, **options) for rows in draws]
    assert sum(cv.model().coef.any() for cv in results) <= 2
    emptied = next(cv for cv in results if cv.default_rule == "null")
    assert emptied.model("1se").coef.any()
    assert "no more than noise can give" in emptied.summary()
    assert pickle.loads(pickle.dumps(emptied)).index() == 0
    for kind in ("curve", "path"):
        assert "null" in str(emptied.plot(kind, ax=Figure().subplots()).get_legend_handles_labels()[1])
    assert "chance can explain" in emptied.report(tmp_path / "a.html").read_text(encoding="utf-8")


def test_the_evidence_is_a_likelihood_ratio_whatever_the_units():
    random = np.random.default_rng(1)
    X, weights = random.normal(size=(400, 5)), random.choice([1.0, 4.0], 400)
    y = 0.15 * X[:, 0] + random.normal(size=400) / weights**0.5
    cv = sh.cross_validate(X, y, weights=weights)
    variance = np.mean((weights * (y - np.average(y, weights=weights))) ** 2) / weights.mean()
    assert cv.evidence.gain == pytest.approx(
        weights.sum() * cv.mean[0] * np.log(cv.mean[0] / cv.mean.min()) / variance
    )
    assert sh.cross_validate(X, 1e5 * y, weights=7 * weights).evidence == pytest.approx(cv.evidence)
    assert (cv.index("1se"), cv.default_rule) == (0, "paired-1se")


def test_a_few_rows_can_be_decisive():
    X = np.random.default_rng(0).normal(size=(14, 2000))
    assert 0 in sh.cross_validate(X, X[:, 0] + 0.05 * X[:, 1]).model().selected


def test_car_claims_get_a_model(shared_table):
    options = {"family": "poisson", "exposure": "exposure", "drop": ["clm", "claimcst0"], "n_lambdas": 10}
    model = sh.cross_validate(shared_table("datacar.csv.gz"), "numclaims", **options).model()
    assert model.coef[model.feature_names.index("agecat")] < 0


def test_pictures_pages_and_commands_use_the_default(tmp_path, capsys):
    table, folds = weak_table(), {"folds": "fold", "n_lambdas": 20}
    cv = sh.cross_validate(table, "y", **folds)
    for kind in ("curve", "path"):
        ax = cv.plot(kind, ax=Figure().subplots())
        assert any(label.startswith("paired-1se") for label in ax.get_legend_handles_labels()[1])
    assert "default rule is paired-1se" in cv.report(tmp_path / "a.html").read_text(encoding="utf-8")
    page = sh.explore(table, "y", tmp_path / "b.html", show=False, resamples=0, **folds).read_text("utf-8")
    assert f'"start":{cv.index("paired-1se")}' in page
    assert "the default rule is paired-1se" in page
    table.to_csv(tmp_path / "rows.csv", index=False)
    for given, used in (([], "paired-1se"), (["--rule", "1se"], "1se")):
        with pytest.raises(SystemExit):
            main(["fit", str(tmp_path / "rows.csv"), "--target", "y", "--folds", "fold", "--json", *given])
        result = json.loads(capsys.readouterr().out)
        assert (result["rule"], result["n_nonzero"] > 0) == (used, not given)
