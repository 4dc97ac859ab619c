"""A fit that the budget ends while it is underfitted fails. Here the budget is spent before the fit starts."""

from time import monotonic

import numpy as np
import pytest
from helpers import make_inputs

from bench import BenchError
from bench.metrics.forecast import Forecast
from bench.models.base import Examples, Model, Setup
from bench.models.neural.window_model import Network
from bench.models.trees.automl import AutoGluon
from bench.models.trees.boosting import LightGBM
from bench.models.tuning_loss import reject_underfitted_model
from bench.plugins.conformance import make_check_dataset
from bench.protocol.folds import make_fold
from bench.protocol.samples import get_observed_series, get_observed_values

LOW_LEARNING_RATE = {"learning_rate": 0.001}
BUDGET_SECONDS = 1000


@pytest.fixture
def fit_model(tmp_path):
    def fit_on_check_dataset(model_class, *, is_budget_spent, problem_type="regression", **settings):
        dataset = make_check_dataset()
        sample_sets = [dataset.samples["train"], dataset.samples["validation"]]
        examples = []
        for inputs, samples in zip(make_inputs(make_fold(dataset), sample_sets), sample_sets, strict=True):
            if model_class.joint:
                observed = get_observed_series(dataset.panel, samples, inputs.horizon_count)
            else:
                observed = get_observed_values(dataset.panel, samples, 1)
            examples.append(Examples(inputs, np.round(observed) if problem_type == "classification" else observed))
        start_time = monotonic() - BUDGET_SECONDS if is_budget_spent else monotonic()
        setup = Setup(
            problem_type, horizon=1, budget=BUDGET_SECONDS, seed=0, threads=1, folder=tmp_path, started=start_time
        )
        model = model_class(model_class.Settings(**settings))
        model.fit(*examples, setup)
        return model

    return fit_on_check_dataset


def test_lightgbm_cut_after_its_first_rounds_fails(fit_model):
    with pytest.raises(BenchError, match=r"underfitted.*persistence. Raise --budget"):
        fit_model(LightGBM, is_budget_spent=True, params=LOW_LEARNING_RATE)


def test_lightgbm_that_ends_its_rounds_is_neither_clock_cut_nor_rejected(fit_model):
    assert not fit_model(LightGBM, is_budget_spent=True, params=LOW_LEARNING_RATE, rounds=10).clock_cut


def test_autogluon_with_one_tree_fails(fit_model):
    with pytest.raises(BenchError, match="Raise --budget"):
        fit_model(AutoGluon, is_budget_spent=True, learners={"GBM": [LOW_LEARNING_RATE | {"num_boost_round": 1}]})


def test_autogluon_with_no_learner_fitted_fails(fit_model):
    with pytest.raises(BenchError, match=r"none of its learners. Raise --budget"):
        fit_model(
            AutoGluon,
            is_budget_spent=True,
            learners={"GBM": [{"ag_args_fit": {"max_time_limit": 1e-9, "min_time_limit": 0}, "num_leaves": 0}]},
        )


@pytest.mark.parametrize("settings", [{}, {"forecast": "level", "loss": "mse"}])
def test_a_network_cut_after_a_few_steps_fails(fit_model, settings):
    pytest.importorskip("torch")
    with pytest.raises(BenchError, match="underfitted"):
        fit_model(Network, is_budget_spent=True, **settings)


def test_a_small_uncut_network_passes_and_logs_its_tuning_loss(fit_model):
    pytest.importorskip("torch")
    model = fit_model(Network, is_budget_spent=False, forecast="level", epochs=2, learning_rate=1e-6)
    assert not model.clock_cut
    assert [(name, epoch) for name, epoch, _ in model.curves] == [("tuning_loss", 1), ("tuning_loss", 2)]


@pytest.mark.parametrize("problem_type", ["regression", "classification"])
@pytest.mark.parametrize("forecasts_level", [False, True])
def test_a_cut_fit_passes_if_it_matches_persistence(fit_model, problem_type, forecasts_level):
    class ShiftedPersistence(Model):
        shift = 0

        def fit(self, train, tune, setup):
            self.clock_cut = True
            reject_underfitted_model(self, tune, setup, forecasts_level=forecasts_level)

        def predict(self, inputs):
            return (np.round(inputs.current) if problem_type == "classification" else inputs.current) + self.shift

    assert fit_model(ShiftedPersistence, is_budget_spent=True, problem_type=problem_type).clock_cut
    ShiftedPersistence.shift = 5
    with pytest.raises(BenchError, match="Raise --budget"):
        fit_model(ShiftedPersistence, is_budget_spent=True, problem_type=problem_type)


@pytest.mark.parametrize("problem_type", ["regression", "classification"])
def test_a_cut_fit_fails_if_only_its_probabilities_are_poor(fit_model, problem_type):
    class Uniform(Model):
        def fit(self, train, tune, setup):
            self.clock_cut = True
            reject_underfitted_model(self, tune, setup)

        def predict(self, inputs):
            values = np.round(inputs.current) if problem_type == "classification" else inputs.current
            return Forecast(values, np.full((len(inputs), 6), 1 / 6))

    with pytest.raises(BenchError, match=r"RPS.*given the current class. Raise --budget"):
        fit_model(Uniform, is_budget_spent=True, problem_type=problem_type)


def test_lightgbm_cut_after_ten_rounds_fails_on_rps(fit_model):
    with pytest.raises(BenchError, match="RPS"):
        fit_model(LightGBM, is_budget_spent=True, params={"learning_rate": 0.08})


@pytest.mark.parametrize("forecast", ["median", "mean"])
def test_the_booster_has_feature_names_and_aliased_parameters(fit_model, forecast):
    params = {"min_data_in_leaf": 500, "min_child_samples": 7}
    model = fit_model(LightGBM, is_budget_spent=False, rounds=10, forecast=forecast, params=params)
    names = model.tables["importance"]["feature"]
    assert model.boosters[0].feature_name()[: len(names)] == names
    assert "[min_data_in_leaf: 7]" in model.boosters[0].model_to_string()


def test_a_nan_epoch_does_not_replace_the_best_weights(fit_model, monkeypatch):
    torch = pytest.importorskip("torch")

    def corrupt_after_first_epoch(optimizer):
        if tuning_losses:
            for parameter in optimizer.param_groups[0]["params"]:
                parameter.data.fill_(torch.nan)

    tuning_losses = []
    monkeypatch.setattr(Network, "log", lambda self, name, value, step: tuning_losses.append(value))
    monkeypatch.setattr(torch.optim.AdamW, "step", corrupt_after_first_epoch)
    model = fit_model(Network, is_budget_spent=False, epochs=2)
    assert np.isnan(tuning_losses[1])
    assert model.notes["best_epoch"] == 1
    assert all(parameter.isfinite().all() for parameter in model.estimator.network.parameters())


def test_a_network_without_a_finite_epoch_fails(fit_model):
    pytest.importorskip("torch")
    with pytest.raises(BenchError, match=r"no epoch had a finite tuning loss.*Lower learning_rate"):
        fit_model(Network, is_budget_spent=False, epochs=1, learning_rate=1e30)
