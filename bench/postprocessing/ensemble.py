"""A weighted mean of several models' forecasts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bench.metrics.forecast import Forecast, Observations
from bench.postprocessing.decision_rules import MacroF1DecisionRule
from bench.protocol.target import to_class

WEIGHT_L2_PENALTY = 0.02  # pulls weights toward equal, because two tuning years cannot separate near-equal members


class WeightedEnsemble:
    """Non-negative weights that add up to 1, fitted on the tuning samples.

    Regression minimises the absolute error of the values, and classification the ranked probability score.

    Args:
        forecasts: Each member's forecast of the tuning samples, at one horizon.
        observations: The observations of those samples.
        problem_type: "regression" or "classification".
    """

    def __init__(self, forecasts: Sequence[Forecast], observations: Observations, problem_type: str):
        self.target_spec = observations.target_spec
        self.notes: dict[str, Any] = {}
        self.decision_rule: MacroF1DecisionRule | None = None
        if problem_type == "regression":
            self.weights = _fit_weights(self._stack_values(forecasts), observations.observed.astype(float), power=1)
        else:
            probabilities = self._stack_probabilities(forecasts)
            cumulative = observations.observed_class[:, None] <= np.arange(self.target_spec.class_count)
            self.weights = _fit_weights(probabilities.cumsum(axis=2), cumulative, power=2)
            pooled = np.tensordot(self.weights, probabilities, 1)
            self.decision_rule = MacroF1DecisionRule.fit(pooled, observations.current, observations.observed)
            self.notes["stay"] = self.decision_rule.persistence_bonus
        self.notes["weights"] = self.weights.round(4).tolist()

    def combine(self, forecasts: Sequence[Forecast], current: np.ndarray) -> Forecast:
        """Return the ensemble's forecast from each member's. `current` is each sample's last observation."""
        probabilities = np.tensordot(self.weights, self._stack_probabilities(forecasts), 1)
        member_quantiles = [forecast.quantiles for forecast in forecasts if forecast.quantiles is not None]
        quantiles = np.tensordot(self.weights, member_quantiles, 1) if len(member_quantiles) == len(forecasts) else None
        if self.decision_rule:
            return Forecast(self.decision_rule(probabilities, current), probabilities, quantiles)
        has_probabilities = all(forecast.probabilities is not None for forecast in forecasts)
        values = self.weights @ self._stack_values(forecasts)
        return Forecast(values, probabilities if has_probabilities else None, quantiles)

    def _stack_values(self, forecasts: Sequence[Forecast]) -> np.ndarray:
        return self.target_spec.clip(np.array([forecast.values for forecast in forecasts], float))

    def _stack_probabilities(self, forecasts: Sequence[Forecast]) -> np.ndarray:
        """Return shape (member, sample, class). A member without probabilities is certain of its class."""
        one_hot = np.eye(self.target_spec.class_count)[to_class(self._stack_values(forecasts))]
        pairs = zip(forecasts, one_hot, strict=True)
        return np.array(
            [certain if forecast.probabilities is None else forecast.probabilities for forecast, certain in pairs]
        )


def _fit_weights(members: np.ndarray, observed: np.ndarray, *, power: int) -> np.ndarray:
    from scipy.optimize import minimize

    uniform = np.full(len(members), 1 / len(members))

    def compute_loss(weights: np.ndarray) -> float:
        return float((np.abs(np.tensordot(weights, members, 1) - observed) ** power).mean())

    scale = compute_loss(uniform) or 1.0
    solution = minimize(
        lambda weights: compute_loss(weights) / scale + WEIGHT_L2_PENALTY * np.sum((weights - uniform) ** 2),
        uniform,
        method="SLSQP",
        bounds=[(0, 1)] * len(uniform),
        constraints={"type": "eq", "fun": lambda weights: weights.sum() - 1},
    )
    weights: np.ndarray = solution.x.clip(0)
    return weights / weights.sum()
