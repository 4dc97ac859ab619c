"""Calibrating an archive of weather forecasts against the weather that followed.

Each week's standardised precipitation and temperature anomaly is regressed on the forecast's predictors, pooled over
regions. A week is the part of a horizon that follows the issue date, so it has 1 to 7 days, and there is a regression
for each length and first lead time.
"""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from bench.core.errors import BenchError
from bench.data.forecasts import ForecastArchive
from bench.data.panel import Panel
from bench.data.variables import infer_role
from bench.features.groups.climatology import FORTNIGHT_COUNT, RollingMean, fit_climatology, get_fortnight
from bench.features.weeks import PRECIPITATION, TEMPERATURE, get_future_weeks, get_weather_layers
from bench.protocol.folds import Fold
from bench.protocol.samples import Samples

CHANNEL_COUNT = 2  # PRECIPITATION and TEMPERATURE
MIN_STANDARD_DEVIATIONS = np.array([0.15, 0.5], np.float32)  # of the cube root of mm per day, and of °C
MIN_VERIFIED_RUNS = 10
MAX_REGRESSION_ROWS = 40_000
MAX_BIAS_ROWS = 400_000
BIAS_PRIOR_DAYS = 60  # a region's bias is shrunk by this many days without one
RIDGE_PENALTY = 0.003  # relative to each term's sum of squares
MAX_ANOMALY = 4  # in standard deviations, which bounds the effect of a gross error in the archive
SIMULATED_MISSING_FRACTION = 0.15  # so that a model also learns to do without a forecast
BATCH_SIZE = 65_536


class CalibratedForecast(NamedTuple):
    """Arrays of shape (sample, week, channel). Precipitation is the cube root of the mean in mm per day.

    Attributes:
        anomaly: The expected standardised anomaly. NaN where there is no forecast.
        correlation: Between the expected and the observed anomaly.
        mean: The climatological mean.
        standard_deviation: The climatological standard deviation.
    """

    anomaly: np.ndarray
    correlation: np.ndarray
    mean: np.ndarray
    standard_deviation: np.ndarray

    def select(self, rows: np.ndarray) -> CalibratedForecast:
        """Return the forecast of some samples."""
        return CalibratedForecast(*(array[rows] for array in self))


class _Weeks(NamedTuple):
    """Spans of days in a region, each with the index of the run that forecasts it. All have shape (row,)."""

    regions: np.ndarray
    runs: np.ndarray
    first_days: np.ndarray
    lengths: np.ndarray


class _ObservedWeather:
    """The means of precipitation's cube root and of temperature, over any span of days."""

    def __init__(self, panel: Panel):
        self._first_day = panel.first_day
        self._means = {channel: RollingMean(layer) for channel, layer in get_weather_layers(panel).items()}

    def compute_means(self, regions: np.ndarray, last_days: np.ndarray, lengths: np.ndarray | int) -> np.ndarray:
        """Return the arguments' broadcast shape, with a last axis of channels."""
        means = np.full((*np.broadcast(regions, last_days).shape, CHANNEL_COUNT), np.nan, np.float32)
        for channel, rolling_mean in self._means.items():
            means[..., channel] = rolling_mean.compute(regions, last_days - self._first_day, lengths)
        means[..., PRECIPITATION] = np.cbrt(means[..., PRECIPITATION], dtype=float)
        return means


@dataclass(eq=False)
class ForecastCalibrator:
    """The fitted state that turns an archive's predictors into expected anomalies.

    Attributes:
        predictors: The archive's column names.
        climatology: The mean and standard deviation, of shape (2, length - 1, region, fortnight, channel).
        baseline_coefficients: From 1 and the two climatological means to each predictor's value in normal weather.
        region_biases: Each predictor's offset from that value, of shape (region, predictor).
        coefficients: Shape (first lead - 1, length - 1, channel, term).
        correlations: Shape (first lead - 1, length - 1, channel). NaN where there is no regression.
    """

    predictors: list[str]
    climatology: np.ndarray
    baseline_coefficients: np.ndarray
    region_biases: np.ndarray
    coefficients: np.ndarray
    correlations: np.ndarray

    def count_weeks(self, horizon_count: int) -> int:
        """Return how many of a sample's weeks a run can reach."""
        return min((len(self.coefficients) + 6) // 7 + 1, horizon_count)

    def calibrate(self, panel: Panel, samples: Samples, horizon_count: int) -> CalibratedForecast:
        """Return the forecast of each sample's last published run."""
        archive = panel.forecasts
        if archive and archive.predictors != self.predictors:
            raise BenchError(
                f"The weather forecasts have the columns {', '.join(archive.predictors)}, but were calibrated with"
                f" {', '.join(self.predictors)}. Use the same columns."
            )
        first_days, lengths = get_future_weeks(panel, samples.issue_days, self.count_weeks(horizon_count))
        regions = np.broadcast_to(samples.region_indexes[:, None], lengths.shape)
        mean, standard_deviation = self._get_climatology(regions, first_days, lengths)
        anomaly = np.full(mean.shape, np.nan, np.float32)
        correlation = anomaly.copy()
        if archive:
            runs = archive.find_runs(samples.region_indexes, samples.issue_days)[:, None]
            first_leads = first_days - archive.issue_days[runs]
            last_leads = np.minimum(archive.last_lead_days[runs, regions], len(self.coefficients))
            rows, columns = np.nonzero((runs >= 0) & (lengths > 0) & (first_leads <= last_leads))
            for start in range(0, len(rows), BATCH_SIZE):
                cells = rows[start : start + BATCH_SIZE], columns[start : start + BATCH_SIZE]
                weeks = _Weeks(regions[cells], runs[cells[0], 0], first_days[cells], lengths[cells])
                regressions = first_leads[cells] - 1, lengths[cells] - 1
                expected = np.vecdot(self._build_terms(archive, weeks), self.coefficients[regressions])
                anomaly[cells] = expected.clip(-MAX_ANOMALY, MAX_ANOMALY)
                correlation[cells] = self.correlations[regressions]
        return CalibratedForecast(anomaly, correlation, mean, standard_deviation)

    def simulate_missing(self, forecast: CalibratedForecast, panel: Panel, samples: Samples) -> CalibratedForecast:
        """Fill in training samples without a forecast: the weather that followed, with noise that gives the real skill.

        So a model can learn from the whole training period how to use an archive that covers little or none of it.
        """
        first_days, lengths = get_future_weeks(panel, samples.issue_days, forecast.anomaly.shape[1])
        means = _ObservedWeather(panel).compute_means(
            samples.region_indexes[:, None], first_days + lengths - 1, lengths
        )
        observed = ((means - forecast.mean) / forecast.standard_deviation).clip(-MAX_ANOMALY, MAX_ANOMALY)
        delay_days = panel.forecasts.delay_days if panel.forecasts else 0
        first_leads = first_days - samples.issue_days[:, None] + delay_days
        is_covered = (lengths > 0) & (first_leads <= len(self.correlations))
        correlation = self.correlations[np.where(is_covered, first_leads - 1, 0), lengths - 1]
        correlation[~is_covered] = np.nan
        rng = np.random.default_rng(0)
        noise = rng.standard_normal(observed.shape, np.float32)
        anomaly = correlation**2 * observed + correlation * np.sqrt(1 - correlation**2) * noise
        is_simulated = np.isnan(forecast.anomaly).all(axis=(1, 2)) & (
            rng.random(len(samples)) > SIMULATED_MISSING_FRACTION
        )
        return forecast._replace(
            anomaly=np.where(is_simulated[:, None, None], anomaly, forecast.anomaly),
            correlation=np.where(is_simulated[:, None, None], correlation, forecast.correlation),
        )

    def _get_climatology(self, regions: np.ndarray, first_days: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        return np.asarray(
            self.climatology[:, np.maximum(lengths, 1) - 1, regions, get_fortnight(first_days + lengths - 1)]
        )

    def _average_predictors(self, archive: ForecastArchive, weeks: _Weeks) -> np.ndarray:
        """Return each predictor's mean over the days of the week that the run covers, of shape (row, predictor)."""
        lead_indexes = (weeks.first_days - archive.issue_days[weeks.runs] - 1)[:, None] + np.arange(7)
        is_covered = (np.arange(7) < weeks.lengths[:, None]) & (lead_indexes < archive.max_lead_days)
        lead_indexes = lead_indexes.clip(max=archive.max_lead_days - 1)
        daily = archive.values[weeks.runs[:, None], weeks.regions[:, None], :, lead_indexes]
        is_valid = is_covered[:, :, None] & ~np.isnan(daily)
        counts = is_valid.sum(axis=1)
        means = np.where(counts > 0, np.where(is_valid, daily, 0).sum(axis=1) / np.maximum(counts, 1), np.nan)
        is_precipitation = [infer_role(name) == "precipitation" for name in self.predictors]
        return np.where(is_precipitation, np.cbrt(means), means)

    def _build_baseline_terms(self, weeks: _Weeks) -> np.ndarray:
        means, _ = self._get_climatology(
            weeks.regions, weeks.first_days + weeks.lengths - 7, np.full_like(weeks.lengths, 7)
        )
        return np.column_stack([np.ones(len(means)), np.nan_to_num(means)])

    def _build_terms(self, archive: ForecastArchive, weeks: _Weeks) -> np.ndarray:
        """Return the regression's terms, of shape (row, channel, term). All are 0 for a forecast of normal weather."""
        baselines = self._build_baseline_terms(weeks) @ self.baseline_coefficients + self.region_biases[weeks.regions]
        departures = np.nan_to_num(self._average_predictors(archive, weeks) - baselines)[:, None]
        _, standard_deviation = self._get_climatology(weeks.regions, weeks.first_days, weeks.lengths)
        scaled = departures / np.nan_to_num(standard_deviation, nan=np.inf)[:, :, None]
        return np.concatenate([scaled, np.broadcast_to(departures, scaled.shape)], axis=2)

    def _compute_observed_anomalies(self, observed: _ObservedWeather, weeks: _Weeks) -> np.ndarray:
        mean, standard_deviation = self._get_climatology(weeks.regions, weeks.first_days, weeks.lengths)
        means = observed.compute_means(weeks.regions, weeks.first_days + weeks.lengths - 1, weeks.lengths)
        return np.asarray(((means - mean) / standard_deviation).clip(-MAX_ANOMALY, MAX_ANOMALY))

    def fit_baselines(self, archive: ForecastArchive, observed: _ObservedWeather, weeks: _Weeks) -> None:
        """Fit each predictor's value in normal weather. The observed anomalies are terms, so a dry year is no bias."""
        _, standard_deviation = self._get_climatology(weeks.regions, weeks.first_days, weeks.lengths)
        anomalies = np.nan_to_num(self._compute_observed_anomalies(observed, weeks) * standard_deviation)
        terms = np.hstack([self._build_baseline_terms(weeks), anomalies])
        prior_count = BIAS_PRIOR_DAYS * len(terms) / len(self.region_biases) / (np.ptp(weeks.first_days) + 1)
        for index, values in enumerate(self._average_predictors(archive, weeks).T):
            is_valid = ~np.isnan(values)
            coefficients = np.linalg.lstsq(terms[is_valid], values[is_valid])[0]
            residuals = values[is_valid] - terms[is_valid] @ coefficients
            regions = weeks.regions[is_valid]
            counts = np.bincount(regions, minlength=len(self.region_biases))
            self.baseline_coefficients[:, index] = coefficients[:-CHANNEL_COUNT]
            self.region_biases[:, index] = np.bincount(regions, residuals, len(counts)) / (counts + prior_count)

    def fit_regression(
        self, archive: ForecastArchive, observed: _ObservedWeather, weeks: _Weeks, cell: tuple[int, int]
    ) -> None:
        """Fit the regressions at the index `cell` of `coefficients`, on `weeks` of that first lead time and length."""
        all_terms = self._build_terms(archive, weeks)
        for channel, anomalies in enumerate(self._compute_observed_anomalies(observed, weeks).T):
            is_valid = ~np.isnan(anomalies)
            if is_valid.sum() < MIN_VERIFIED_RUNS:
                continue
            terms = all_terms[is_valid, channel]
            anomalies = anomalies[is_valid]
            gram = terms.T @ terms
            coefficients = np.linalg.lstsq(gram + RIDGE_PENALTY * np.diag(gram.diagonal()), terms.T @ anomalies)[0]
            unexplained = np.square(anomalies - terms @ coefficients).sum() / max(np.square(anomalies).sum(), 1e-9)
            self.coefficients[*cell, channel] = coefficients
            self.correlations[*cell, channel] = np.sqrt(max(1 - unexplained, 0))


def fit_calibrator(fold: Fold) -> ForecastCalibrator | None:
    """Fit on the forecasts that were verified before the fold's scored period. Return None if there are too few."""
    panel = fold.panel
    archive = panel.forecasts
    if archive is None:
        return None
    last_day = fold.find_first_scored_day() - 1
    regions = np.setdiff1d(np.arange(len(panel.region_ids)), fold.holdout_regions)
    rng = np.random.default_rng(0)

    def draw_weeks(first_lead: int, length: int, limit: int) -> _Weeks | None:
        runs = np.flatnonzero(archive.issue_days + max(first_lead + length - 1, archive.delay_days) <= last_day)
        cells = np.flatnonzero(archive.last_lead_days[np.ix_(runs, regions)] >= first_lead)
        if np.count_nonzero(np.bincount(cells // len(regions))) < MIN_VERIFIED_RUNS:
            return None
        cells = np.sort(rng.choice(cells, min(limit, len(cells)), replace=False))
        runs = runs[cells // len(regions)]
        return _Weeks(
            regions[cells % len(regions)], runs, archive.issue_days[runs] + first_lead, np.full(len(runs), length)
        )

    # Later runs may be longer, and must not change the calibration.
    lead_count = int(archive.last_lead_days[archive.issue_days + archive.delay_days <= last_day].max(initial=0))
    baseline_weeks = draw_weeks(1, min(lead_count, 7), MAX_BIAS_ROWS)
    if not lead_count or baseline_weeks is None:
        return None
    observed = _ObservedWeather(panel)
    predictor_count = len(archive.predictors)
    calibrator = ForecastCalibrator(
        predictors=archive.predictors,
        climatology=_fit_weekly_climatology(observed, len(panel.region_ids), fold.training_days),
        baseline_coefficients=np.zeros((1 + CHANNEL_COUNT, predictor_count)),
        region_biases=np.zeros((len(panel.region_ids), predictor_count)),
        coefficients=np.full((lead_count, 7, CHANNEL_COUNT, 2 * predictor_count), np.nan),
        correlations=np.full((lead_count, 7, CHANNEL_COUNT), np.nan, np.float32),
    )
    calibrator.fit_baselines(archive, observed, baseline_weeks)
    for lead_index, length_index in product(range(lead_count), range(7)):
        if weeks := draw_weeks(lead_index + 1, length_index + 1, MAX_REGRESSION_ROWS):
            calibrator.fit_regression(archive, observed, weeks, (lead_index, length_index))
    return calibrator


def _fit_weekly_climatology(
    observed: _ObservedWeather, region_count: int, training_days: tuple[int, int]
) -> np.ndarray:
    climatology = np.empty((2, 7, region_count, FORTNIGHT_COUNT, CHANNEL_COUNT), np.float32)
    for length, channel in product(range(1, 8), (PRECIPITATION, TEMPERATURE)):

        def get_series(
            regions: np.ndarray, days: np.ndarray, length: int = length, channel: int = channel
        ) -> np.ndarray:
            return observed.compute_means(regions, days, length)[..., channel]

        climatology[:, length - 1, :, :, channel] = fit_climatology(get_series, region_count, 0, training_days)
    climatology[1] = np.maximum(climatology[1], MIN_STANDARD_DEVIATIONS)
    return climatology
