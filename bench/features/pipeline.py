"""The fitted state of a model's inputs."""

import hashlib
import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bench.core.errors import BenchError
from bench.core.files import compute_digest
from bench.data.dates import to_date
from bench.data.panel import Panel
from bench.features.forecast_calibration import MIN_VERIFIED_RUNS, ForecastCalibrator, fit_calibrator
from bench.features.groups.climatology import ClimatologyStore
from bench.features.inputs import ALL_REGIONS, Inputs, InputSource
from bench.features.scaling import fit_weather_scalers, scale_static_columns
from bench.features.scenarios import ScenarioGenerator
from bench.protocol.folds import Fold
from bench.protocol.samples import Samples
from bench.protocol.target import TargetSpec

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class FeaturePipeline:
    """Turns any panel with the same variables into Inputs, without the panel that it was fitted on.

    Arrays with a region axis follow the order of `region_ids`.

    Attributes:
        static: The unscaled static columns, of shape (region, column).
        sees: What the model may use besides the window, such as "history" or "scenarios".
        has_past_target: False where the task withholds the target's past values.
        weather_scales: The centre and scale of each variable, of shape (variable, 2). None if not fitted.
        climatologies: The seasonal means and standard deviations behind the features. None if not fitted.
        scenario_generator: The training years' weather traces, for a model that sees "scenarios".
        forecast_calibrator: None unless there are features or scenarios, and verified weather forecasts.
    """

    region_ids: list[str]
    variables: list[str]
    static_names: list[str]
    static: np.ndarray
    scaled_static: np.ndarray
    target_spec: TargetSpec
    horizon_count: int
    sees: frozenset[str]
    has_past_target: bool
    weather_scales: np.ndarray | None
    climatologies: ClimatologyStore | None
    scenario_generator: ScenarioGenerator | None
    forecast_calibrator: ForecastCalibrator | None

    def transform(self, panel: Panel, samples: Samples) -> Inputs:
        """Return the inputs of `samples`, whose region indexes refer to `panel`. Regions are matched by identifier."""
        index_by_id = {region_id: index for index, region_id in enumerate(self.region_ids)}
        fitted_indexes = np.array([index_by_id.get(region_id, -1) for region_id in panel.region_ids], np.int32)
        regions = fitted_indexes[samples.region_indexes]
        is_unknown = regions < 0
        if self.climatologies:
            is_unknown |= ~self.climatologies.has_region[regions]
        if is_unknown.any():
            region_id = panel.region_ids[samples.region_indexes[is_unknown.argmax()]]
            raise BenchError(f"The model was not fitted for region {region_id}. Leave it out, or fit the model again.")
        source_samples, (rows,) = _index_samples(
            [Samples(regions, samples.issue_days)], len(self.region_ids), self.sees
        )
        return Inputs(InputSource(self, self._align(panel), source_samples), rows)

    @cached_property
    def state_digest(self) -> str:
        """A hash of the state that the feature table depends on."""
        arrays = [self.static, *(self.climatologies.arrays.values() if self.climatologies else ())]
        hashes = [hashlib.sha256(array.tobytes()).hexdigest() for array in arrays]
        return compute_digest([self.region_ids, self.variables, hashes])

    def _align(self, panel: Panel) -> Panel:
        """Return `panel` with the fitted regions, variables and static columns, in their fitted order."""
        if missing := [name for name in self.variables if name not in panel.variables]:
            raise BenchError(
                f"The data lacks {', '.join(missing)}, which the model was fitted with. Add those columns."
            )
        aligned = panel.select(self.region_ids, self.variables)
        return replace(aligned, static=self.static, static_names=self.static_names)


def fit_pipeline(
    fold: Fold,
    sample_sets: Sequence[Samples],
    sees: Collection[str] = (),
    *,
    windows: bool = True,
    features: bool = True,
    precompute_features: bool = True,
    training_set_index: int | None = None,
) -> tuple[FeaturePipeline, list[Inputs]]:
    """Fit a pipeline on the fold's training period, and return it with the inputs of each set of samples.

    Args:
        fold: Supplies the panel, the task and the training period.
        sample_sets: Their inputs share one feature table.
        sees: What the model may use besides the window.
        windows: Whether to fit the weather scalers, which `Inputs.windows` needs.
        features: Whether to fit the climatologies, which `Inputs.features` needs.
        precompute_features: Whether to build the feature table in the same pass, and not on first use.
        training_set_index: The one of `sample_sets` that gets simulated weather forecasts where it has no real ones.
    """
    panel = fold.panel
    samples, rows = _index_samples(sample_sets, len(panel.region_ids), sees)
    table = None
    climatologies = None
    if features:
        from bench.features.table import fit_feature_table  # SciPy is slow to import

        if precompute_features:
            table, climatologies = fit_feature_table(panel, samples, fold.training_days)
        else:
            _, first_rows = np.unique(samples.region_indexes, return_index=True)
            _, climatologies = fit_feature_table(panel, samples[first_rows], fold.training_days)
    pipeline = FeaturePipeline(
        region_ids=panel.region_ids,
        variables=panel.variables,
        static_names=panel.static_names,
        static=np.array(panel.static),
        scaled_static=scale_static_columns(panel, fold.task, fold.holdout_regions),
        target_spec=fold.task.target,
        horizon_count=fold.task.horizon_count,
        sees=frozenset({"window", *sees}),
        has_past_target=fold.task.inputs.past_score,
        weather_scales=fit_weather_scalers(fold) if windows else None,
        climatologies=climatologies,
        scenario_generator=ScenarioGenerator(fold) if "scenarios" in sees else None,
        forecast_calibrator=_fit_forecast_calibrator(fold) if features or "scenarios" in sees else None,
    )
    training_rows = None if training_set_index is None else rows[training_set_index]
    source = InputSource(pipeline, panel, samples, table, training_rows)
    return pipeline, [Inputs(source, set_rows) for set_rows in rows]


def _index_samples(
    sample_sets: Sequence[Samples], region_count: int, sees: Collection[str]
) -> tuple[Samples, list[np.ndarray]]:
    """Return the samples that inputs are built for, and each set's rows among them.

    For a model that sees all regions, they are every region on each issue date, ordered by date and then by region.
    """
    samples = Samples.concatenate(sample_sets)
    rows = np.arange(len(samples))
    if ALL_REGIONS in sees:
        days, day_indexes = np.unique(samples.issue_days, return_inverse=True)
        rows = day_indexes * region_count + samples.region_indexes
        samples = Samples(np.tile(np.arange(region_count, dtype=np.int32), len(days)), days.repeat(region_count))
    return samples, np.split(rows, np.cumsum([len(sample_set) for sample_set in sample_sets])[:-1])


def _fit_forecast_calibrator(fold: Fold) -> ForecastCalibrator | None:
    calibrator = fit_calibrator(fold)
    if fold.panel.forecasts and calibrator is None:
        logger.warning(
            "The weather forecasts are not used: calibration needs %d runs that were verified before %s.",
            MIN_VERIFIED_RUNS,
            to_date(fold.find_first_scored_day()),
        )
    return calibrator
