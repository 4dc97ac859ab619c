"""AutoGluon Tabular: on the feature table, and in the recipe of Duan and Zhang."""

from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field, PositiveInt

from bench.core.catalog import StrictModel
from bench.core.errors import BenchError
from bench.features.inputs import Inputs
from bench.metrics.forecast import Forecast
from bench.models.base import Examples, Model, Setup
from bench.models.exceedance import ExceedanceDistribution, build_exceedance_rows
from bench.models.search import get_search_seconds_left
from bench.models.tuning_loss import reject_underfitted_model

if TYPE_CHECKING:
    import pandas as pd

LIBRARIES = ("autogluon.tabular", "lightgbm", "catboost", "xgboost", "scikit-learn")
LABEL_COLUMN = "label"
SEED_PARAMETERS = {
    "GBM": "seed",
    "XGB": "seed",
    "MLP": "seed",
    "CAT": "random_seed",
    "RF": "random_state",
    "XT": "random_state",
}
ROWS_PER_BUDGET_SECOND = 3500  # a short budget does better with fewer rows than with skipped learners


def _to_frame(rows: np.ndarray, labels: np.ndarray | None = None) -> pd.DataFrame:
    import pandas as pd

    frame = pd.DataFrame(rows, columns=[f"x{index}" for index in range(rows.shape[1])], copy=False)
    if labels is not None:
        frame[LABEL_COLUMN] = labels
    return frame


def _fit_tabular_predictor(
    model: Model,
    setup: Setup,
    train: pd.DataFrame,
    tune: pd.DataFrame,
    *,
    problem_type: str,
    metric: str,
    learners: dict[Any, list[dict[str, Any]]],
) -> Any:
    """Return a fitted TabularPredictor. `model` receives its leaderboard, notes and `clock_cut`.

    `problem_type`, `metric` and the keys of `learners` are AutoGluon's names.
    """
    import lightgbm  # noqa: F401  (AutoGluon would skip it silently if OpenMP is missing)
    from autogluon.features.generators import IdentityFeatureGenerator
    from autogluon.tabular import TabularPredictor

    options = {"label_count_threshold": 1, "random_state": setup.seed}  # the first keeps rare classes
    directory = setup.folder / "autogluon"
    predictor = TabularPredictor(LABEL_COLUMN, problem_type, metric, str(directory), learner_kwargs=options)
    time_limit = max(get_search_seconds_left(setup), 2.0)
    predictor.fit(
        train,
        tuning_data=tune,
        time_limit=time_limit,
        presets="medium_quality",
        hyperparameters=learners,
        feature_generator=IdentityFeatureGenerator(),  # the columns are already numeric
        num_cpus=setup.threads,
        num_gpus=0,
        calibrate_decision_threshold=False,
        raise_on_no_models_fitted=False,
    )
    if not predictor.model_names():
        raise BenchError("AutoGluon fitted none of its learners. Raise --budget, or see the log for another cause.")
    predictor.persist(max_memory=None)
    leaderboard = predictor.leaderboard()
    model.tables["autogluon_leaderboard"] = leaderboard.to_dict("list")
    # AutoGluon skips a learner that fails or has no time left, and reports that only in its log.
    requested_count = sum(len(configs) for configs in learners.values())
    skipped_count = requested_count - int((leaderboard["stack_level"] == 1).sum())
    model.clock_cut = skipped_count > 0 or get_search_seconds_left(setup) < 0.1 * time_limit
    model.notes |= {"best": predictor.model_best, "learners_skipped": skipped_count}
    return predictor


def _add_seeds(learners: dict[str, list[dict[str, Any]]], seed: int) -> dict[str, list[dict[str, Any]]]:
    """Return `learners` with `seed` in each configuration that sets none."""
    seeded = {}
    for name, configs in learners.items():
        defaults = {SEED_PARAMETERS[name]: seed} if name in SEED_PARAMETERS else {}
        seeded[name] = [defaults | config for config in configs]
    return seeded


class AutoGluon(Model):
    """An AutoGluon ensemble of exceedance classifiers on the feature table."""

    uses_features = True
    libraries = LIBRARIES

    class Settings(StrictModel):
        rows: PositiveInt = 400_000  # pairs of sample and threshold
        without: list[str] = Field(default_factory=list)  # feature groups to exclude
        learners: dict[str, list[dict[str, Any]]] = Field(default={"GBM": [{}]})  # AutoGluon's `hyperparameters`

    @classmethod
    def serves_both(cls, settings: Any) -> bool:
        return True

    def fit(self, train: Examples, tune: Examples, setup: Setup) -> None:
        from bench.models.trees.automl_mlp import SmallNetwork

        learners = {
            SmallNetwork if name == "MLP" else name: configs
            for name, configs in _add_seeds(self.settings.learners, setup.seed).items()
        }
        row_count = min(self.settings.rows, int(setup.budget * ROWS_PER_BUDGET_SECOND))
        train = train[:: max(len(train) // row_count, 1)]
        self.predictor = _fit_tabular_predictor(
            self,
            setup,
            self._build_frame(train, setup, row_count),
            self._build_frame(tune, setup, row_count // 5),
            problem_type="binary",
            metric="log_loss",
            learners=learners,
        )
        distribution = ExceedanceDistribution(self._predict_exceedance, setup.target_spec)
        self.distribution = distribution.tune_margin(self._get_features(tune.inputs), tune)
        self.notes |= {"margin": self.distribution.margin, "rows": row_count}
        reject_underfitted_model(self, tune, setup)

    def predict(self, inputs: Inputs) -> Forecast:
        return self.distribution.predict(self._get_features(inputs), inputs.current)

    def _get_features(self, inputs: Inputs) -> np.ndarray:
        return inputs.features(without=self.settings.without).to_numpy()

    def _build_frame(self, examples: Examples, setup: Setup, row_count: int) -> pd.DataFrame:
        return _to_frame(*build_exceedance_rows(self._get_features(examples.inputs), examples, setup, row_count))

    def _predict_exceedance(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(self.predictor.predict_proba(_to_frame(rows), as_pandas=False, as_multiclass=False))


class PaperRecipe(Model):
    """Forecasts the target's level from flattened windows and static columns, as Duan and Zhang do."""

    libraries = LIBRARIES

    def fit(self, train: Examples, tune: Examples, setup: Setup) -> None:
        self.is_classifier = setup.classify
        if setup.classify:
            tune = tune[np.isin(tune.y, train.y)]
        label_dtype = int if setup.classify else float
        problem_type = "multiclass" if setup.classify else "regression"
        self.predictor = _fit_tabular_predictor(
            self,
            setup,
            _to_frame(_flatten_inputs(train.inputs), train.y.astype(label_dtype)),
            _to_frame(_flatten_inputs(tune.inputs), tune.y.astype(label_dtype)),
            problem_type=problem_type,
            metric="f1_macro" if setup.classify else "mean_absolute_error",
            learners=_add_seeds(_get_default_learners(problem_type), setup.seed),
        )
        reject_underfitted_model(self, tune, setup, forecasts_level=True)

    def predict(self, inputs: Inputs) -> np.ndarray | Forecast:
        frame = _to_frame(_flatten_inputs(inputs))
        if not self.is_classifier:
            return np.asarray(self.predictor.predict(frame))
        classes = range(inputs.target_spec.class_count)
        probabilities = self.predictor.predict_proba(frame).reindex(columns=classes, fill_value=0).to_numpy()
        return Forecast(probabilities.argmax(axis=1), probabilities)


def _get_default_learners(problem_type: str) -> dict[str, list[dict[str, Any]]]:
    """Return AutoGluon's default tree learners. Its networks would make a result depend on whether PyTorch exists."""
    from autogluon.tabular.configs.hyperparameter_configs import get_hyperparameter_config

    defaults = get_hyperparameter_config("default")
    names = ("GBM", "CAT", "XGB") if problem_type == "regression" else ("GBM", "CAT", "XGB", "RF", "XT")
    learners = {}
    for name in names:
        configs = defaults[name] if isinstance(defaults[name], list) else [defaults[name]]
        learners[name] = [
            config
            for config in configs
            if problem_type in config.get("ag_args", {}).get("problem_types", [problem_type])
        ]
    return learners


def _flatten_inputs(inputs: Inputs) -> np.ndarray:
    return np.hstack([inputs.windows().reshape(len(inputs), -1), inputs.static()])
