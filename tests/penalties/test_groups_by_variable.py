import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import shrinkage as sh
from shrinkage.penalties import GroupLasso


@pytest.mark.parametrize("groups", [[0, 1, 0], {"a": "both", "b": "both"}, {"both": ["a", "b"]}])
def test_groups_are_given_by_variable_or_by_name(groups):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.normal(size=60), "town": list("uvw") * 20, "b": rng.normal(size=60)})
    y = table["a"] + (table["town"] == "u") + rng.normal(size=60)
    expected = sh.fit(table, y, penalty=GroupLasso([0, 1, 1, 1, 0]))
    assert_allclose(sh.fit(table, y, penalty=GroupLasso(groups)).coefs, expected.coefs, atol=1e-7)
