"""Stepwise linear regression, which scikit-learn lacks."""

from typing import Self

import numpy as np
from scipy import stats
from sklearn.base import BaseEstimator, RegressorMixin


class StepwiseRegressor(RegressorMixin, BaseEstimator):
    """Linear regression on features that are selected by partial F-tests.

    Args:
        enter: The p-value below which a feature is added.
        leave: The p-value above which a feature is removed.
    """

    def __init__(self, enter: float = 0.05, leave: float = 0.10):
        self.enter = enter
        self.leave = leave

    def fit(self, x: np.ndarray, y: np.ndarray) -> Self:
        """Fit on `x` of shape (sample, feature) and `y` of shape (sample,)."""
        sample_count, feature_count = x.shape
        columns = np.column_stack([x, y]).astype(float)
        means = columns.mean(axis=0)
        cross_products = (columns - means).T @ (columns - means)
        initial_pivots = np.diag(cross_products)[:-1].copy()
        is_selected = np.zeros(feature_count, bool)
        for _ in range(4 * feature_count):
            pivots = np.diag(cross_products)[:-1]
            is_eligible = is_selected | (pivots > 1e-8 * initial_pivots)  # not collinear with the selected features
            # The residual sum of squares (RSS) changes by this much if a feature is added or removed.
            rss_changes = np.where(
                is_eligible, cross_products[:-1, -1] ** 2 / np.where(is_eligible, np.abs(pivots), 1), 0
            )
            rss = cross_products[-1, -1]
            rss_with_feature = np.where(is_selected, rss, rss - rss_changes)
            residual_degrees = sample_count - is_selected.sum() - 1
            degrees_of_freedom = np.where(is_selected, residual_degrees, residual_degrees - 1)
            f_statistics = rss_changes * degrees_of_freedom / np.maximum(rss_with_feature, 1e-12)
            p_values = stats.f.sf(f_statistics, 1, degrees_of_freedom)
            if (p_values[is_selected] > self.leave).any():
                column = int(np.where(is_selected, p_values, -1).argmax())
            elif (p_values[~is_selected] < self.enter).any():
                column = int(np.where(is_selected, -1, rss_changes).argmax())
            else:
                break
            cross_products = _sweep_column(cross_products, column, reverse=is_selected[column])
            is_selected[column] = not is_selected[column]
        self.coef_ = np.where(is_selected, cross_products[:-1, -1], 0)
        self.intercept_ = means[-1] - means[:-1] @ self.coef_
        return self

    def predict(self, x: np.ndarray) -> np.ndarray:
        """Return predictions of shape (sample,)."""
        return np.asarray(x @ self.coef_ + self.intercept_)


def _sweep_column(matrix: np.ndarray, column: int, *, reverse: bool) -> np.ndarray:
    """Sweep a cross-product `matrix`, which adds `column` to the regression, or removes it if `reverse`."""
    pivot_row = matrix[column]
    pivot = matrix[column, column]
    swept = matrix - np.outer(pivot_row, pivot_row) / pivot
    swept[column] = swept[:, column] = (-pivot_row if reverse else pivot_row) / pivot
    swept[column, column] = -1 / pivot
    return np.asarray(swept)
