import pandas as pd

import shrinkage as sh


def test_the_command_gives_what_the_function_does(run):
    command = "discover diabetes.csv -y progression --unpenalized age,sex --fdr 0.05 --draws 400 --seed 3"
    expected = sh.discover("diabetes.csv", "progression", 0.05, unpenalized=["age", "sex"], draws=400, seed=3)
    assert ("bmi",) in expected.names
    assert run(command).out.strip() == expected.summary()
    assert run(f"{command} --json -o found.csv").json["discoveries"] == list(map(list, expected.names))
    pd.testing.assert_frame_equal(pd.read_csv("found.csv"), expected.to_frame(), check_dtype=False)
