from importlib.util import find_spec

import pytest


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """Networks this small gain nothing from more."""
    if find_spec("torch") is None:
        yield
        return
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)
