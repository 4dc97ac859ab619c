"""The one paired test behind every interval and verdict.

Its statistic is the log ratio of two forecasts' losses. Its variance has two parts: the choice of weeks, from a
circular block bootstrap, and the choice of seeds. A metric is a function of weekly sums, so a replicate is a dot
product.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import stdtr, stdtrit

from bench.metrics.deterministic import divide_or_nan
from bench.metrics.registry import Metric

MIN_BLOCK_WEEKS = 8
MAX_BLOCK_WEEKS = 26
REPLICATE_COUNT = 1000
SIGNIFICANCE_LEVEL = 0.05
MAX_AUTOCORRELATION = 0.95
MIN_VARIANCE = 1e-24  # of identical forecasts
MIN_LOSS = 1e-9  # keeps the logarithm of a perfect forecast finite


@dataclass(frozen=True)
class LossEstimate:
    """A forecast's loss, averaged over its seeds, with what its uncertainty is estimated from.

    Attributes:
        value: The loss on all weeks.
        replicates: The loss in each bootstrap replicate, of shape (replicate,).
        jackknife: The loss without each week in turn, of shape (week,).
        by_seed: Each seed's loss on all weeks.
    """

    value: float
    replicates: np.ndarray
    jackknife: np.ndarray
    by_seed: dict[int, float]

    @classmethod
    def average(cls, estimates: Sequence[Self]) -> Self:
        """Return the mean over horizons. Only the seeds that all of them have count toward the seed variance."""
        seeds = sorted(set.intersection(*(set(estimate.by_seed) for estimate in estimates)))
        return cls(
            value=float(np.mean([estimate.value for estimate in estimates])),
            replicates=np.mean([estimate.replicates for estimate in estimates], axis=0),
            jackknife=np.mean([estimate.jackknife for estimate in estimates], axis=0),
            by_seed={seed: float(np.mean([estimate.by_seed[seed] for estimate in estimates])) for seed in seeds},
        )

    @property
    def seed_standard_deviation(self) -> float | None:
        return float(np.std(list(self.by_seed.values()), ddof=1)) if len(self.by_seed) > 1 else None


@dataclass(frozen=True)
class PairedTest:
    """The comparison of a loss with another on the same samples. Intervals are 95%, and NaN where weeks are too few.

    Attributes:
        margin: Half the width of the interval of the log ratio.
        p_value: Two-sided. It is under 0.05 exactly where each of the intervals excludes zero.
    """

    loss: float
    other_loss: float
    margin: float
    p_value: float

    @property
    def log_ratio(self) -> float:
        return float(_compute_log(self.loss) - _compute_log(self.other_loss))

    @property
    def is_significant(self) -> bool:
        return abs(self.log_ratio) > self.margin

    @property
    def skill(self) -> dict[str, float]:
        """`skill`, `skill_low` and `skill_high`: the share of the other loss that the first forecast removes."""
        values = -np.expm1(self.log_ratio + np.array([0, self.margin, -self.margin])) + 0.0
        if self.other_loss == 0:
            values[:] = np.nan
        return dict(zip(("skill", "skill_low", "skill_high"), values.tolist(), strict=True))

    @property
    def difference_margin(self) -> float:
        """Half the width of the interval of `loss - other_loss`."""
        logarithmic_mean = (self.loss - self.other_loss) / self.log_ratio if self.log_ratio else self.loss
        return self.margin * logarithmic_mean


class Bootstrap:
    """Seeded replicates of `week_count` consecutive weeks, shared by all forecasts so that comparisons are paired."""

    def __init__(self, week_count: int, *, replicate_count: int = REPLICATE_COUNT, seed: int = 0):
        self.week_count = week_count
        self.block_length = int(np.clip(week_count // 6, MIN_BLOCK_WEEKS, MAX_BLOCK_WEEKS))
        block_count = -(-week_count // self.block_length)
        starts = np.random.default_rng(seed).integers(week_count, size=(replicate_count, block_count))
        weeks = (starts[:, :, None] + np.arange(self.block_length)).reshape(replicate_count, -1)[:, :week_count]
        cells = weeks % week_count + week_count * np.arange(replicate_count)[:, None]
        counts = np.bincount(cells.ravel(), minlength=replicate_count * week_count)
        self.weights = counts.reshape(replicate_count, week_count).astype(float)  # how often a replicate takes a week
        lags = np.abs(np.subtract.outer(np.arange(week_count), np.arange(week_count))).ravel()
        deviations = self.weights - self.weights.mean(axis=0)
        self._pairs_by_lag = np.bincount(lags)
        self._covariance_by_lag = np.bincount(lags, (deviations.T @ deviations).ravel()) / replicate_count

    def estimate_loss(self, metric: Metric, sums_by_seed: dict[int, np.ndarray]) -> LossEstimate:
        """Return a metric's loss from each seed's weekly sums, of shape (week, 2, cell)."""
        sums = np.stack(list(sums_by_seed.values()), axis=1)
        totals = sums.sum(axis=0)
        losses, replicates, jackknife = (
            metric.to_loss(metric.compute_from_sums(summed))
            for summed in (totals, np.tensordot(self.weights, sums, 1), totals - sums)
        )
        by_seed = dict(zip(sums_by_seed, losses.tolist(), strict=True))
        return LossEstimate(float(losses.mean()), replicates.mean(axis=1), jackknife.mean(axis=1), by_seed)

    def compare(self, estimate: LossEstimate, other: LossEstimate | None) -> PairedTest:
        """Test whether two losses differ. With `other` None, the margin is that of the first loss by itself."""
        if other is None:
            other = LossEstimate(1, np.ones_like(estimate.replicates), np.ones_like(estimate.jackknife), {})
        margins, p_values = self._test_differences(_LogLosses.stack([estimate]), _LogLosses.stack([other]))
        return PairedTest(estimate.value, other.value, margins.item(), p_values.item())

    def compute_p_values(self, estimates: Sequence[LossEstimate]) -> np.ndarray:
        """Return the p-value of `compare` for each pair, of shape (estimate, estimate)."""
        losses = _LogLosses.stack(estimates)
        p_values = np.ones((len(estimates), len(estimates)))
        for index in range(1, len(estimates)):
            _, row = self._test_differences(losses.select(slice(index, index + 1)), losses.select(slice(index)))
            p_values[index, :index] = p_values[:index, index] = row
        return p_values

    def _test_differences(self, first: _LogLosses, second: _LogLosses) -> tuple[np.ndarray, np.ndarray]:
        """Return the margins and p-values of one loss against each of several."""
        if self.week_count < 2 * self.block_length:
            return np.full(len(second.values), np.nan), np.full(len(second.values), np.nan)
        replicates = first.replicates - second.replicates
        replicate_variance = divide_or_nan(
            np.square(_center_rows(replicates)).sum(axis=1), np.isfinite(replicates).sum(axis=1)
        )
        autocorrelation = _estimate_autocorrelation(first.jackknife - second.jackknife)
        week_variance = replicate_variance * self._compute_variance_factor(autocorrelation)
        week_degrees = 1.5 * (self.week_count / self.block_length - 1)
        variance = np.maximum(week_variance + first.seed_variances + second.seed_variances, MIN_VARIANCE)
        # Welch and Satterthwaite's approximation.
        inverse_degrees = (
            (week_variance / variance) ** 2 / week_degrees
            + (first.seed_variances / variance) ** 2 / first.seed_degrees
            + (second.seed_variances / variance) ** 2 / second.seed_degrees
        )
        degrees = 1 / np.maximum(inverse_degrees, 1e-6)
        standard_error = np.sqrt(variance)
        p_values = 2 * stdtr(degrees, -np.abs(first.values - second.values) / standard_error)
        return stdtrit(degrees, 1 - SIGNIFICANCE_LEVEL / 2) * standard_error, p_values

    def _compute_variance_factor(self, autocorrelation: np.ndarray) -> np.ndarray:
        """Return the true variance of an AR(1) series' mean, over the one that these replicates give on average.

        Blocks cut the correlation at their ends, and they vary around the sample's mean instead of the true one.
        """
        correlations = np.vander(autocorrelation, self.week_count, increasing=True)
        return np.asarray(correlations @ self._pairs_by_lag / (correlations @ self._covariance_by_lag))


class _LogLosses(NamedTuple):
    """The logarithms of several LossEstimates, with a row for each."""

    values: np.ndarray
    replicates: np.ndarray
    jackknife: np.ndarray
    seed_variances: np.ndarray  # of the mean over seeds, and 0 with one seed
    seed_degrees: np.ndarray

    @classmethod
    def stack(cls, estimates: Sequence[LossEstimate]) -> _LogLosses:
        seed_losses = [_compute_log(np.array(list(estimate.by_seed.values()))) for estimate in estimates]
        return cls(
            _compute_log(np.array([estimate.value for estimate in estimates])),
            _compute_log(np.array([estimate.replicates for estimate in estimates])),
            _compute_log(np.array([estimate.jackknife for estimate in estimates])),
            np.array([losses.var(ddof=1) / len(losses) if len(losses) > 1 else 0 for losses in seed_losses]),
            np.array([max(len(losses) - 1, 1) for losses in seed_losses]),
        )

    def select(self, rows: slice) -> _LogLosses:
        return _LogLosses(*(array[rows] for array in self))


def _compute_log(loss: np.ndarray | float) -> np.ndarray:
    return np.asarray(np.log(np.maximum(loss, MIN_LOSS)))


def _center_rows(values: np.ndarray) -> np.ndarray:
    """Subtract each row's mean. NaN, as in a replicate without a sample at risk, becomes 0."""
    is_finite = np.isfinite(values)
    means = values.sum(axis=1, where=is_finite) / np.maximum(is_finite.sum(axis=1), 1)
    return np.where(is_finite, values - means[:, None], 0)


def _estimate_autocorrelation(series: np.ndarray) -> np.ndarray:
    """Return each row's lag-1 autocorrelation, corrected for its bias and raised by one standard error."""
    deviations = _center_rows(series)
    week_count = series.shape[1]
    estimate = np.vecdot(deviations[:, 1:], deviations[:, :-1]) / np.maximum(np.vecdot(deviations, deviations), 1e-300)
    estimate += (1 + 4 * estimate) / week_count + np.sqrt((1 - estimate**2) / week_count)
    return np.asarray(estimate.clip(0, MAX_AUTOCORRELATION))


def find_confidence_set(losses: np.ndarray, p_values: np.ndarray) -> np.ndarray:
    """Return which entries may be the best: a set that holds the truly best one with 95% confidence.

    It steps down. While a remaining entry loses to another by a one-sided test, after Bonferroni's correction for the
    number of its remaining rivals, the entry with the smallest such p-value is eliminated.

    Args:
        losses: Shape (entry,).
        p_values: Of the two-sided paired tests, of shape (entry, entry). NaN counts as not significant.
    """
    is_member = np.ones(len(losses), bool)
    p_values = np.where(np.isnan(p_values) | (losses[:, None] <= losses), 1, p_values)
    while (member_count := is_member.sum()) > 1:
        smallest = np.where(is_member[:, None] & is_member, p_values, 1).min(axis=1)
        if smallest.min() / 2 * (member_count - 1) >= SIGNIFICANCE_LEVEL:
            break
        is_member[smallest.argmin()] = False
    return is_member
