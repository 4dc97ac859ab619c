"""The analog method: forecast the change that followed the most similar windows of other years."""

from math import ceil
from typing import Literal

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt

from bench.core.catalog import StrictModel
from bench.core.errors import BenchError
from bench.data.dates import get_day_of_year, get_month, get_year
from bench.features.inputs import Inputs
from bench.metrics.deterministic import divide_or_nan, forecast_persistence
from bench.metrics.forecast import QUANTILE_LEVELS, Forecast
from bench.models.base import Examples, Model, Setup
from bench.protocol.target import to_class
from bench.protocol.task import WINDOW_DAYS

STEP_COUNT = 12  # the window is averaged into steps of 15 days
MONTH_COUNT = 12
MAX_SEASON_DISTANCE_DAYS = 60
EXPLAINED_VARIANCE = 0.95
MAX_Z_SCORE = 6
WINDOW_BATCH_SIZE = 4096
QUERY_BATCH_SIZE = 256
PRIOR_SAMPLE_COUNT = 3  # the weight of the global climatology in a region's climatology
Similarity = Literal["euclidean", "manhattan", "cosine", "mahalanobis", "correlation", "teweles-wobus"]


def compute_distances(queries: np.ndarray, candidates: np.ndarray, similarity: str) -> np.ndarray:
    """Return distances of shape (query, candidate). Euclidean distances are squared.

    The vectors must already be whitened for "mahalanobis", and differenced in time for "teweles-wobus".
    """
    from scipy.spatial.distance import cdist
    from sklearn.metrics.pairwise import cosine_distances, euclidean_distances

    if similarity == "manhattan":
        return np.asarray(cdist(queries, candidates, "cityblock"))
    if similarity == "teweles-wobus":
        # The denominator is the sum of the larger magnitudes, by max(a, b) = (a + b + |a - b|) / 2.
        query_magnitudes = np.abs(queries)
        candidate_magnitudes = np.abs(candidates)
        magnitude_sums = query_magnitudes.sum(axis=1)[:, None] + candidate_magnitudes.sum(axis=1)
        denominators = (magnitude_sums + cdist(query_magnitudes, candidate_magnitudes, "cityblock")) / 2
        return np.asarray(cdist(queries, candidates, "cityblock") / np.maximum(denominators, 1e-12))
    # scikit-learn computes the rest by a matrix product, which is faster than cdist.
    if similarity == "correlation":
        queries = queries - queries.mean(axis=1, keepdims=True)
        candidates = candidates - candidates.mean(axis=1, keepdims=True)
    if similarity in ("cosine", "correlation"):
        return np.asarray(cosine_distances(queries, candidates))
    return np.asarray(euclidean_distances(queries, candidates, squared=True))


def _average_windows(inputs: Inputs) -> np.ndarray:
    """Return step means of shape (sample, step, channel). The channels are the weather, and then the target."""
    batches = []
    for start in range(0, len(inputs), WINDOW_BATCH_SIZE):
        windows = inputs[start : start + WINDOW_BATCH_SIZE].windows()[:, :, :-2]  # without the season's channels
        windows = windows.reshape(len(windows), STEP_COUNT, WINDOW_DAYS // STEP_COUNT, -1)
        batches.append(divide_or_nan(np.nansum(windows, axis=2), (~np.isnan(windows)).sum(axis=2)))
    step_means = np.concatenate(batches)
    step_means[:, -1, -1] = inputs.current
    return step_means


def _fit_climatology(weather: np.ndarray, inputs: Inputs) -> np.ndarray:
    """Return the means of `weather` (sample, step, channel), of shape (region + 1, month, step, channel).

    The last row is for regions that were not fitted.
    """
    cells = (inputs.county, get_month(inputs.issued))
    shape = (inputs.county.max() + 2, MONTH_COUNT, *weather.shape[1:])
    sums = np.zeros(shape)
    counts = np.zeros(shape)
    np.add.at(sums, cells, np.nan_to_num(weather))
    np.add.at(counts, cells, ~np.isnan(weather))
    global_means = np.nan_to_num(divide_or_nan(sums.sum(axis=0), counts.sum(axis=0)))
    residual_sums = (sums - counts * global_means).sum(axis=(1, 2), keepdims=True)
    region_offsets = np.nan_to_num(divide_or_nan(residual_sums, counts.sum(axis=(1, 2), keepdims=True)))
    return np.asarray((sums + PRIOR_SAMPLE_COUNT * (global_means + region_offsets)) / (counts + PRIOR_SAMPLE_COUNT))


class Analog(Model):
    """A nearest-neighbour search among the training windows, in the principal components of their anomalies."""

    libraries = ("scikit-learn",)

    class Settings(StrictModel):
        similarity: Similarity = "euclidean"
        output: Literal["nearest", "draw", "distribution", "regression"] = "distribution"
        analogs: PositiveInt = 50
        half_life: PositiveFloat = 30  # days over which a step's weight halves
        score_share: float = Field(0.5, gt=0, lt=1)  # the target's fraction of the variance; the weather has the rest

    def fit(self, train: Examples, tune: Examples, setup: Setup) -> None:
        from sklearn.decomposition import PCA

        self.problem_type = setup.target
        self.horizon = setup.horizon
        self.seed = setup.seed
        inputs = train.inputs
        step_means = _average_windows(inputs)
        self.climatology = _fit_climatology(step_means[:, :, :-1], inputs)
        anomalies = self._compute_anomalies(step_means, inputs)
        self.anomaly_scales = np.maximum(anomalies.std(axis=(0, 1)), 1e-6)
        patterns = self._to_patterns(anomalies)
        self.pca = PCA(EXPLAINED_VARIANCE, svd_solver="covariance_eigh").fit(patterns)
        self.components = self.pca.transform(patterns)
        self.search_vectors = self._to_search_vectors(self.components)
        self.changes = train.y - forecast_persistence(inputs.current, setup.target)
        self.days_of_year = get_day_of_year(inputs.issued)
        self.years = self._get_years(inputs.issued)
        self.notes["components"] = int(self.pca.n_components_)

    def predict(self, inputs: Inputs) -> Forecast:
        anomalies = self._compute_anomalies(_average_windows(inputs), inputs)
        components = self.pca.transform(self._to_patterns(anomalies))
        analogs = self.find_analogs(components, inputs.issued)
        # Where there are too few analogs, they are repeated cyclically.
        analog_counts = (analogs >= 0).sum(axis=1, keepdims=True)
        analogs = np.take_along_axis(analogs, np.arange(analogs.shape[1]) % analog_counts, axis=1)
        persistence = forecast_persistence(inputs.current, self.problem_type)
        members = inputs.target_spec.clip(persistence[:, None] + self.changes[analogs])
        if self.settings.output == "distribution":
            probabilities = (to_class(members)[:, :, None] == np.arange(inputs.target_spec.class_count)).mean(axis=1)
            quantiles = np.quantile(members, QUANTILE_LEVELS, axis=1, method="inverted_cdf").T
            return Forecast(np.quantile(members, 0.5, axis=1, method="lower"), probabilities, quantiles)
        if self.settings.output == "regression":
            values = persistence + self._regress_changes(components, analogs)
            return Forecast(np.round(values) if self.problem_type == "classification" else values)
        if self.settings.output == "nearest":
            return Forecast(members[:, 0])
        # Each sample has its own seed, so that a draw does not depend on the batch.
        sample_keys = zip(inputs.county.tolist(), (inputs.issued + 100_000).tolist(), strict=True)
        member_indexes = [np.random.default_rng([self.seed, *key]).integers(analogs.shape[1]) for key in sample_keys]
        return Forecast(members[np.arange(len(members)), member_indexes])

    def find_analogs(self, components: np.ndarray, issue_days: np.ndarray) -> np.ndarray:
        """Return indexes of training samples, of shape (sample, analog), most similar first and padded with -1.

        Args:
            components: The samples' principal components, of shape (sample, component).
            issue_days: In days since 1970-01-01, of shape (sample,).
        """
        queries = self._to_search_vectors(components)
        analogs = np.full((len(issue_days), self.settings.analogs), -1)
        for day in np.unique(issue_days):
            candidate_indexes = self._select_candidates(np.array(day))
            candidates = self.search_vectors[candidate_indexes]
            analog_count = min(len(candidates), self.settings.analogs)
            rows = np.flatnonzero(issue_days == day)
            for batch in np.array_split(rows, ceil(len(rows) / QUERY_BATCH_SIZE)):
                # Rounded, so that equal windows tie in any batch. Ties go to the lower index.
                distances = compute_distances(queries[batch], candidates, self.settings.similarity).round(9)
                distances += np.arange(len(candidates)) * 1e-15
                nearest = np.argpartition(distances, analog_count - 1, axis=1)[:, :analog_count]
                order = np.take_along_axis(distances, nearest, axis=1).argsort(axis=1)
                analogs[batch, :analog_count] = candidate_indexes[np.take_along_axis(nearest, order, axis=1)]
        return analogs

    def _select_candidates(self, issue_day: np.ndarray) -> np.ndarray:
        """Return the indexes of the training samples in the same season of other years."""
        season_distances = np.abs((self.days_of_year - get_day_of_year(issue_day) + 182) % 365 - 182)
        is_same_year = np.isin(self.years, self._get_years(issue_day)).any(axis=0)
        indexes = np.flatnonzero((season_distances <= MAX_SEASON_DISTANCE_DAYS) & ~is_same_year)
        if not len(indexes):
            raise BenchError(
                f"No other year has a training sample within {MAX_SEASON_DISTANCE_DAYS} days of the season."
                " Extend periods.train for the analog method."
            )
        return indexes

    def _get_years(self, issue_days: np.ndarray) -> np.ndarray:
        """Return the years of the issue date and of the target date, of shape (2, sample)."""
        return np.array([get_year(issue_days), get_year(issue_days + 7 * self.horizon)])

    def _compute_anomalies(self, step_means: np.ndarray, inputs: Inputs) -> np.ndarray:
        """Subtract the climatology from the weather channels of `step_means`. Missing values become 0."""
        means = self.climatology[np.minimum(inputs.county, len(self.climatology) - 1), get_month(inputs.issued)]
        return np.asarray(np.nan_to_num(np.dstack([step_means[:, :, :-1] - means, step_means[:, :, -1]])))

    def _to_patterns(self, anomalies: np.ndarray) -> np.ndarray:
        """Standardise `anomalies`, weight them by channel and recency, and flatten them to (sample, step * channel)."""
        target_weight = self.settings.score_share
        variable_count = anomalies.shape[2] - 1
        channel_weights = np.array([(1 - target_weight) / max(variable_count, 1)] * variable_count + [target_weight])
        step_weights = 0.5 ** (np.arange(STEP_COUNT)[::-1] * WINDOW_DAYS / STEP_COUNT / self.settings.half_life)
        z_scores = (anomalies / self.anomaly_scales).clip(-MAX_Z_SCORE, MAX_Z_SCORE)
        return np.asarray((z_scores * np.sqrt(step_weights[:, None] * channel_weights)).reshape(len(anomalies), -1))

    def _to_search_vectors(self, components: np.ndarray) -> np.ndarray:
        """Return the vectors that `compute_distances` expects for the similarity."""
        similarity = self.settings.similarity
        if similarity == "mahalanobis":
            return np.asarray(components / np.sqrt(np.maximum(self.pca.explained_variance_, 1e-12)))
        if similarity not in ("correlation", "teweles-wobus"):
            return components
        patterns = components @ self.pca.components_
        if similarity == "correlation":
            return np.asarray(patterns)
        return np.diff(patterns.reshape(len(patterns), STEP_COUNT, -1), axis=1).reshape(len(patterns), -1)

    def _regress_changes(self, components: np.ndarray, analogs: np.ndarray) -> np.ndarray:
        """Predict each sample's change by a ridge regression on the leading components, fitted on its analogs."""
        leading = slice(max(analogs.shape[1] // 10, 1))
        x = self.components[:, leading][analogs]
        y = self.changes[analogs]
        x_mean = x.mean(axis=1)
        x = x - x_mean[:, None]
        slopes = np.linalg.solve(x.mT @ x + np.eye(x.shape[2]), x.mT @ y[:, :, None])[:, :, 0]
        return np.asarray(y.mean(axis=1) + ((components[:, leading] - x_mean) * slopes).sum(axis=1))
