"""Small networks whose weight decay is set by MacKay's evidence approximation, which scikit-learn lacks."""

import warnings
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor


class BayesianNetworks(RegressorMixin, BaseEstimator):
    """The mean of the networks with the highest evidence.

    Args:
        hidden: The number of hidden units of each network.
        networks: The number of networks to fit.
        keep: The number of networks to average.
        updates: The number of times that each network is fitted and its weight decay re-estimated.
        random_state: The seed.
    """

    def __init__(self, hidden: int = 4, networks: int = 6, keep: int = 3, updates: int = 4, random_state: int = 0):
        self.hidden = hidden
        self.networks = networks
        self.keep = keep
        self.updates = updates
        self.random_state = random_state

    def fit(self, x: np.ndarray, y: np.ndarray) -> Self:
        """Fit on `x` of shape (sample, feature) and `y` of shape (sample,)."""
        seeds = np.random.default_rng(self.random_state).integers(2**31, size=self.networks)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # each update is a warm start from the previous one
            candidates = [self._fit_network(x, y, int(seed)) for seed in seeds]
        candidates.sort(key=lambda candidate: -candidate[0])
        self.networks_ = [network for _, network in candidates[: self.keep]]
        return self

    def predict(self, x: np.ndarray) -> np.ndarray:
        """Return predictions of shape (sample,)."""
        return np.asarray(np.mean([network.predict(x) for network in self.networks_], axis=0))

    def _fit_network(self, x: np.ndarray, y: np.ndarray, seed: int) -> tuple[float, MLPRegressor]:
        """Return the log evidence, up to a constant, and the network."""
        network = MLPRegressor(
            hidden_layer_sizes=[self.hidden],
            activation="tanh",
            solver="lbfgs",
            alpha=10,
            max_iter=40,
            warm_start=True,
            random_state=seed,
        )
        for _ in range(self.updates):
            network.fit(x, y)
            squared_error = max(((network.predict(x) - y) ** 2).sum(), 1e-12)
            squared_norm = max(sum((weights**2).sum() for weights in network.coefs_), 1e-12)
            eigenvalues = _compute_gauss_newton_eigenvalues(network, x)
            effective_weight_count = (eigenvalues / (eigenvalues + network.alpha)).sum()
            penalized_error = squared_error + network.alpha * squared_norm
            log_evidence = (-len(y) * np.log(penalized_error) - np.log1p(eigenvalues / network.alpha).sum()) / 2
            degrees_of_freedom = max(len(y) - effective_weight_count, 1)
            alpha = effective_weight_count * squared_error / (squared_norm * degrees_of_freedom)
            network.alpha = float(np.clip(alpha, 1e-6, 1e6))
        return float(log_evidence), network


def _compute_gauss_newton_eigenvalues(network: MLPRegressor, features: np.ndarray) -> np.ndarray:
    activations = np.tanh(features @ network.coefs_[0] + network.intercepts_[0])
    gradients = (1 - activations**2) * network.coefs_[1][:, 0]
    jacobian = np.hstack([(features[:, :, None] * gradients[:, None, :]).reshape(len(features), -1), activations])
    return np.asarray(np.linalg.eigvalsh(jacobian.T @ jacobian).clip(0))
