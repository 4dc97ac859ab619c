"""LightGBM on the feature table."""

import re
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import Field, PositiveInt, field_validator

from bench.core.catalog import StrictModel
from bench.core.errors import BenchError, describe_error, make_unknown_name_error
from bench.features.inputs import Inputs
from bench.metrics.forecast import Forecast
from bench.models.base import Examples, Model, Setup
from bench.models.exceedance import THRESHOLD_FEATURES, ExceedanceDistribution, build_exceedance_rows
from bench.models.search import ParameterRange, get_search_seconds_left, search_hyperparameters
from bench.models.tuning_loss import reject_underfitted_model

if TYPE_CHECKING:
    from lightgbm import Booster, Dataset
    from lightgbm.callback import CallbackEnv
    from optuna import Trial

# Without these LightGBM is not deterministic. Pre-filtering would tie the binned data to one trial's leaf size.
DETERMINISTIC_PARAMETERS = {"deterministic": True, "force_col_wise": True, "feature_pre_filter": False, "verbose": -1}
ROWS_PER_BUDGET_SECOND = 7000  # a short budget gets fewer rows, so that the fit completes
EVALUATION_INTERVAL_ROUNDS = 10
# Main names that the shipped presets use. They are validated without lightgbm, which is slow to import.
PRESET_PARAMETERS = {"learning_rate", "num_leaves", "min_data_in_leaf", "feature_fraction", "lambda_l2", "max_bin"}
# Main names of the parameters that the harness controls, with the remedy for each.
RESERVED_PARAMETERS = {
    "objective": "Use the setting 'forecast'.",
    "num_iterations": "Use the setting 'rounds'.",
    "early_stopping_round": "Use the setting 'patience'.",
    "num_threads": "Use --jobs, which divides the cores between fits.",
    **dict.fromkeys(("seed", "feature_fraction_seed", "extra_seed"), "Use --seed."),
    **dict.fromkeys(
        ("deterministic", "force_col_wise", "force_row_wise", "feature_pre_filter", "verbosity"), "Remove it."
    ),
}


@cache
def load_parameter_aliases() -> dict[str, str]:
    """Map every LightGBM parameter name and alias to its main name."""
    try:
        from lightgbm.basic import _ConfigAliases  # LightGBM has no public list
    except OSError as error:  # OpenMP is missing
        raise BenchError(describe_error(error)) from None
    return {alias: name for name, aliases in _ConfigAliases._get_all_param_aliases().items() for alias in aliases}


def resolve_parameter_name(name: str) -> str:
    """Return the main name for `name`. Raises ValueError if it is unknown or reserved."""
    if name in PRESET_PARAMETERS:
        return name
    aliases = load_parameter_aliases()
    if name not in aliases:
        message = str(make_unknown_name_error("LightGBM parameter", name, aliases))
        raise ValueError(re.sub("Choose from: .*", "See the Parameters page of LightGBM's manual.", message))
    if remedy := RESERVED_PARAMETERS.get(aliases[name]):
        raise ValueError(f"The LightGBM parameter '{name}' is set by the harness. {remedy}")
    return aliases[name]


def sanitize_feature_names(names: list[str]) -> list[str]:
    """Replace the characters that LightGBM rejects in `names`, and keep the names unique."""
    sanitized: dict[str, None] = {}
    for name in names:
        candidate = re.sub(r"[^\w.-]", "_", name)
        while candidate in sanitized:
            candidate += "_"
        sanitized[candidate] = None
    return list(sanitized)


class LightGBM(Model):
    """The mean of the best trials' boosters, which learn threshold exceedance or the mean change."""

    uses_features = True
    libraries = ("lightgbm", "optuna")

    class Settings(StrictModel):
        forecast: Literal["median", "mean"] = "median"
        trials: PositiveInt = 5
        average: PositiveInt = 3  # the number of best trials whose boosters are averaged
        rows: PositiveInt = 400_000  # pairs of sample and threshold, for the median
        rounds: PositiveInt = 600
        patience: PositiveInt = 40  # rounds without improvement before early stopping
        without: list[str] = Field(default_factory=list)  # feature groups to exclude
        params: dict[str, Any] = Field(default_factory=dict)
        search: dict[str, ParameterRange] = Field(default_factory=dict)

        @field_validator("params", "search")
        @classmethod
        def _resolve_aliases(cls, values: dict[str, Any]) -> dict[str, Any]:
            """LightGBM prefers a main name to its alias. Here the later key wins, so an override replaces a preset."""
            return {resolve_parameter_name(name): value for name, value in values.items()}

    @classmethod
    def serves_both(cls, settings: Any) -> bool:
        return bool(settings.forecast == "median")

    def fit(self, train: Examples, tune: Examples, setup: Setup) -> None:
        import lightgbm

        settings = self.settings
        self.thread_count = setup.threads
        self.is_classifier = setup.classify
        self.forecasts_mean = settings.forecast == "mean"
        objective = "l2" if self.forecasts_mean else "binary"
        fixed_params = DETERMINISTIC_PARAMETERS | {"objective": objective, "num_threads": setup.threads}
        dataset_params = settings.params | fixed_params | {"seed": setup.seed}
        row_count = min(settings.rows, int(setup.budget * ROWS_PER_BUDGET_SECOND))
        if not self.forecasts_mean:
            train = train[:: max(len(train) // row_count, 1)]
        feature_names = train.inputs[:1].features(without=settings.without).columns.tolist()
        column_names = feature_names if self.forecasts_mean else [*feature_names, *THRESHOLD_FEATURES]
        # The features are binned once, for all trials.
        train_set = lightgbm.Dataset(
            *self._build_rows(train, setup, row_count),
            feature_name=sanitize_feature_names(column_names),
            params=dataset_params,
        ).construct()
        tune_set = lightgbm.Dataset(
            *self._build_rows(tune, setup, row_count // 5), params=dataset_params, reference=train_set
        ).construct()

        def run_trial(params: dict[str, Any], trial: Trial) -> tuple[float, Booster]:
            seeds = {
                "seed": setup.seed,
                "feature_fraction_seed": setup.seed + trial.number,
                "extra_seed": setup.seed + trial.number,
            }
            return self._train_booster(params | fixed_params | seeds, train_set, tune_set, trial, setup)

        self.boosters = search_hyperparameters(
            self,
            setup,
            run_trial,
            defaults=settings.params,
            space=settings.search,
            trial_count=settings.trials,
            best_count=settings.average,
        )
        gains = np.sum([booster.feature_importance("gain") for booster in self.boosters], axis=0)
        self.tables["importance"] = {"feature": feature_names, "importance": gains[: len(feature_names)]}
        if not self.forecasts_mean:
            distribution = ExceedanceDistribution(self._average_boosters, setup.target_spec)
            self.distribution = distribution.tune_margin(self._get_features(tune.inputs), tune)
            self.notes["margin"] = self.distribution.margin
        reject_underfitted_model(self, tune, setup, uses_squared_error=self.forecasts_mean)

    def predict(self, inputs: Inputs) -> np.ndarray | Forecast:
        features = self._get_features(inputs)
        if self.forecasts_mean:
            values = inputs.current + self._average_boosters(features)
            return np.asarray(values.round() if self.is_classifier else values)
        return self.distribution.predict(features, inputs.current)

    def _get_features(self, inputs: Inputs) -> np.ndarray:
        return inputs.features(without=self.settings.without).to_numpy()

    def _build_rows(self, examples: Examples, setup: Setup, row_count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the boosters' features and labels. `row_count` applies to the median only."""
        features = self._get_features(examples.inputs)
        if self.forecasts_mean:
            return features, examples.y - examples.inputs.current
        return build_exceedance_rows(features, examples, setup, row_count)

    def _train_booster(
        self, params: dict[str, Any], train_set: Dataset, tune_set: Dataset, trial: Trial, setup: Setup
    ) -> tuple[float, Booster]:
        """Return the tuning loss at the best round, and the booster."""
        import lightgbm
        import optuna

        max_rounds = self.settings.rounds
        loss_by_round: dict[int, float] = {}

        def check_stopping(env: CallbackEnv) -> None:
            """LightGBM's own early stopping checks every round, and supports neither pruning nor a time limit."""
            round_number = env.iteration + 1
            if round_number % EVALUATION_INTERVAL_ROUNDS and round_number < max_rounds:
                return
            assert env.evaluation_result_list
            loss_by_round[round_number] = float(env.evaluation_result_list[0][2])
            trial.report(loss_by_round[round_number], round_number)
            if trial.should_prune():
                raise optuna.TrialPruned
            best_round = min(loss_by_round, key=lambda number: loss_by_round[number])
            should_stop = round_number - best_round >= self.settings.patience or round_number == max_rounds
            if not should_stop and get_search_seconds_left(setup) < 0:
                self.clock_cut = True
                should_stop = True
            if should_stop:
                raise lightgbm.EarlyStopException(best_round - 1, env.evaluation_result_list)

        booster = lightgbm.train(
            params | {"num_iterations": max_rounds}, train_set, valid_sets=[tune_set], callbacks=[check_stopping]
        )
        return loss_by_round[booster.best_iteration], booster

    def _average_boosters(self, rows: np.ndarray) -> np.ndarray:
        predictions = [booster.predict(rows, num_threads=self.thread_count) for booster in self.boosters]
        return np.asarray(np.mean(predictions, axis=0))
