"""Any scikit-learn estimator on the standardised feature table, with an optional hyperparameter search."""

from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, PositiveInt, model_validator

from bench.core.catalog import StrictModel
from bench.core.errors import BenchError
from bench.features.inputs import Inputs
from bench.metrics.forecast import Forecast
from bench.metrics.registry import get_default_metric
from bench.models.base import Examples, Model, Setup
from bench.models.exceedance import ExceedanceDistribution, build_exceedance_rows
from bench.models.loading import load_class
from bench.models.search import ParameterRange, search_hyperparameters
from bench.models.standardization import fit_standardizer
from bench.models.tuning_loss import compute_tuning_loss
from bench.postprocessing.decision_rules import MacroF1DecisionRule
from bench.protocol.target import to_class

MAX_CLASS_CHANGE = 2  # larger changes are rare, and are clipped to this in the training labels


class PipelineStep(StrictModel):
    """An estimator or a transformer.

    Attributes:
        use: The import path of its class, such as sklearn.linear_model.Ridge.
        params: The arguments of its constructor.
        search: The ranges of the arguments to tune.
    """

    use: str
    params: dict[str, Any] = Field(default_factory=dict)
    search: dict[str, ParameterRange] = Field(default_factory=dict)


class Estimator(Model):
    """Fits a scikit-learn pipeline to the change of value, to the change of class, or to threshold exceedance."""

    uses_features = True
    libraries = ("scikit-learn", "optuna")

    class Settings(StrictModel):
        regressor: PipelineStep | None = None
        classifier: PipelineStep | None = None  # without one, the regressor is fitted to the class and rounded
        before: list[PipelineStep] = Field(default_factory=list)  # transformers
        learn: Literal["change", "distribution"] = "change"  # a distribution's classifier serves both problem types
        features: list[str] | None = None
        trials: PositiveInt = 5
        rows: PositiveInt = 200_000  # pairs of sample and threshold, for a distribution

        @model_validator(mode="after")
        def _check_estimator(self) -> Self:
            if not (self.classifier or (self.regressor and self.learn == "change")):
                raise ValueError("set 'regressor' or 'classifier'. 'learn: distribution' requires 'classifier'.")
            return self

    @classmethod
    def list_referenced_classes(cls, settings: Any) -> list[str]:
        return [step.use for step in (settings.regressor, settings.classifier, *settings.before) if step]

    @classmethod
    def serves_both(cls, settings: Any) -> bool:
        return bool(settings.learn == "distribution")

    def fit(self, train: Examples, tune: Examples, setup: Setup) -> None:
        settings = self.settings
        self.target_spec = setup.target_spec
        self.is_classifier = setup.classify
        self.learns_distribution = settings.learn == "distribution"
        self.uses_classifier_step = self.learns_distribution or bool(setup.classify and settings.classifier)
        self.decision_rule: MacroF1DecisionRule | None = None
        step = settings.classifier if self.uses_classifier_step else settings.regressor
        if step is None:
            raise BenchError("The preset has no 'regressor'. Add one, or set `targets: [classification]`.")
        self.scaler = fit_standardizer(train.inputs.features(settings.features).to_numpy())
        train_x, train_y = self._build_rows(train, setup, settings.rows)
        tune_x, tune_y = self._build_rows(tune, setup, settings.rows // 4)
        if self.uses_classifier_step:
            self.labels, train_y = np.unique(train_y, return_inverse=True)  # XGBoost requires labels 0, 1, 2, ...

        def run_trial(params: dict[str, Any], trial: object) -> tuple[float, Any]:
            self.pipeline = self._make_pipeline(step, params, setup).fit(train_x, train_y)
            if self.learns_distribution:
                loss = float(np.mean((self._predict_exceedance(tune_x) - tune_y) ** 2))  # the Brier score
            else:
                forecast = self._predict_from_change(tune_x, tune.inputs.current)
                loss = compute_tuning_loss(get_default_metric(setup.target), forecast.values, tune)
            return loss, self.pipeline

        (self.pipeline,) = search_hyperparameters(
            self, setup, run_trial, defaults=step.params, space=step.search, trial_count=settings.trials
        )
        if self.learns_distribution:
            distribution = ExceedanceDistribution(self._predict_exceedance, setup.target_spec)
            self.distribution = distribution.tune_margin(self._standardize_features(tune.inputs), tune)
            self.notes["margin"] = self.distribution.margin
        elif (probabilities := self._predict_from_change(tune_x, tune.inputs.current).probabilities) is not None:
            self.decision_rule = MacroF1DecisionRule.fit(probabilities, tune.inputs.current, tune.y)
            self.notes["stay"] = self.decision_rule.persistence_bonus
        importances = getattr(self.pipeline[-1], "feature_importances_", None)
        if importances is not None and not settings.before:
            feature_names = train.inputs[:1].features(settings.features).columns.tolist()
            self.tables["importance"] = {"feature": feature_names, "importance": importances[: len(feature_names)]}

    def predict(self, inputs: Inputs) -> Forecast:
        features = self._standardize_features(inputs)
        if self.learns_distribution:
            return self.distribution.predict(features, inputs.current)
        return self._predict_from_change(features.astype(float), inputs.current)

    def _standardize_features(self, inputs: Inputs) -> np.ndarray:
        return np.asarray(self.scaler.transform(inputs.features(self.settings.features).to_numpy()))

    def _build_rows(self, examples: Examples, setup: Setup, row_count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the pipeline's features and labels. `row_count` applies to a distribution only."""
        features = self._standardize_features(examples.inputs)
        if self.learns_distribution:
            return build_exceedance_rows(features, examples, setup, row_count)
        current = examples.inputs.current
        if self.uses_classifier_step:
            class_changes = to_class(examples.y) - to_class(current)
            return features.astype(float), class_changes.clip(-MAX_CLASS_CHANGE, MAX_CLASS_CHANGE)
        return features.astype(float), examples.y - current

    def _make_pipeline(self, final_step: PipelineStep, params: dict[str, Any], setup: Setup) -> Any:
        from sklearn.pipeline import make_pipeline

        estimators = [load_class(step.use)(**step.params) for step in self.settings.before]
        estimators.append(load_class(final_step.use)(**params))
        harness_params = {"random_state": setup.seed, "n_jobs": setup.threads, "thread_count": setup.threads}
        for estimator in estimators:
            supported = estimator.get_params()
            estimator.set_params(**{name: value for name, value in harness_params.items() if name in supported})
        return make_pipeline(*estimators)

    def _predict_exceedance(self, rows: np.ndarray) -> np.ndarray:
        # Rounded, because a forest sums its trees in the order in which its threads finish.
        return np.asarray(self.pipeline.predict_proba(rows)[:, -1].round(10))

    def _predict_from_change(self, features: np.ndarray, current: np.ndarray) -> Forecast:
        if not self.uses_classifier_step:
            values = current + np.ravel(self.pipeline.predict(features))
            return Forecast(np.round(values) if self.is_classifier else values)
        class_by_label = self.target_spec.clip(to_class(current)[:, None] + self.labels)
        rows = np.arange(len(current))
        if not hasattr(self.pipeline, "predict_proba"):
            return Forecast(class_by_label[rows, np.ravel(self.pipeline.predict(features))])
        probabilities = np.zeros((len(current), self.target_spec.class_count))
        np.add.at(probabilities, (rows[:, None], class_by_label), self.pipeline.predict_proba(features).round(10))
        classes = self.decision_rule(probabilities, current) if self.decision_rule else probabilities.argmax(axis=1)
        return Forecast(classes, probabilities)
