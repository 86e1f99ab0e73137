from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import shrinkage as sh


def test_the_command_gives_the_scores_of_the_library(run, mixed):
    run("fit mixed.csv -y y_label --drop y_amount,y_count,y_kind --folds 0.3 --groups site --save model.json")
    expected = sh.load("model.json").evaluate(mixed, level=0.9)
    result = run("evaluate model.json mixed.csv --level 0.9 --json --plot checks.png -o scores.csv").json
    assert result["metrics"] == pytest.approx(expected.metrics)
    assert (result["positive_class"], result["null"]["calibration_slope"]) == ("yes", None)
    pd.testing.assert_frame_equal(pd.read_csv("scores.csv"), expected.to_frame(), check_dtype=False)
    assert Path("checks.png").read_bytes().startswith(b"\x89PNG")
    assert "30 groups" in run("evaluate model.json mixed.csv").out
    assert ".png, .svg or .pdf" in run("evaluate model.json mixed.csv --plot checks.doc", 2).err


def test_a_survival_model_remembers_how_its_events_were_coded(run, mixed):
    run("fit mixed.csv --time y_amount --event y_label --event-value yes --drop y_count --l1 5 --save m.json")
    mixed.rename(columns={"y_amount": "days"}).to_csv("new.csv", index=False)
    result = run("evaluate m.json new.csv --time days --times 2,4 --json").json
    outcome = sh.Survival("y_amount", "y_label", event_value="yes")
    assert result["metrics"]["brier"] == pytest.approx(
        sh.load("m.json").evaluate(mixed, outcome, times=[2, 4]).metrics["brier"]
    )
    assert result["n_events"] == (mixed.y_label == "yes").sum()


def test_a_matrix_takes_its_response_from_a_file(run, mixed):
    np.save("X.npy", mixed[["x", "z"]].to_numpy())
    np.save("y.npy", mixed.y_amount)
    run("fit X.npy -y y.npy --lambda 0.1 --save model.json")
    errors = sh.load("model.json").predict(np.load("X.npy")) - mixed.y_amount
    assert run("evaluate model.json X.npy -y y.npy --json").json["metrics"]["mse"] == pytest.approx(
        np.mean(errors**2)
    )
    assert "--target" in run("evaluate model.json X.npy", 2).err
