from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def shared_table():
    """Reads a real data set that is not part of the repository, and skips the test where it is absent."""

    def read(name):
        import pandas as pd

        if not (SHARED / name).exists():
            pytest.skip(f"{name} is not available")
        return pd.read_csv(SHARED / name)

    return read


@pytest.fixture(scope="session")
def diabetes():
    """X and y of Efron et al. (2004), in their raw units."""
    from sklearn.datasets import load_diabetes

    return load_diabetes(return_X_y=True, scaled=False)
