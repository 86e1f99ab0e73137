import io
import json
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from shrinkage.cli import main


@dataclass
class Outcome:
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)

    @property
    def table(self):
        return pd.read_csv(io.StringIO(self.out))


@pytest.fixture
def mixed():
    random = np.random.default_rng(1)
    x, z, u = random.normal(size=(3, 150))
    mean = np.exp(0.6 * x)
    columns = {"x": x, "z": z, "u": u, "city": random.choice(list("abc"), 150), "site": np.arange(150) // 5}
    responses = {
        "y_amount": random.gamma(3, mean),
        "y_count": random.poisson(random.gamma(3, mean)),
        "y_label": np.where(x + random.normal(size=150) > 0, "yes", "no"),
        "y_kind": np.array(["low", "mid", "high"])[np.digitize(x + random.normal(size=150), [-0.5, 0.5])],
    }
    return pd.DataFrame(columns | responses)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, mixed):
    """Run a command in a folder that holds diabetes.csv and mixed.csv, and check its exit status."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(Path(__file__).parents[2] / "examples" / "diabetes.csv", tmp_path)
    mixed.to_csv("mixed.csv", index=False)

    def run(command, status=0):
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(command))
        outcome = Outcome(*capsys.readouterr())
        assert stop.value.code == status, outcome.err
        return outcome

    return run
