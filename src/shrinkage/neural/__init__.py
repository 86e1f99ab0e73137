"""The same penalties for neural networks, on PyTorch."""

try:
    import torch  # noqa: F401
except ModuleNotFoundError as error:
    if error.name != "torch":
        raise
    raise ModuleNotFoundError(
        'shrinkage.neural needs PyTorch. Install it with: pip install "shrinkage[neural]"', name="torch"
    ) from None

from shrinkage.neural.estimators import MLPClassifier, MLPRegressor
from shrinkage.neural.network import Network, NetworkPath
from shrinkage.neural.proximal import Proximal

__all__ = ["MLPClassifier", "MLPRegressor", "Network", "NetworkPath", "Proximal"]
