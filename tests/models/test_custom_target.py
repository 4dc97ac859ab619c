"""Every model family follows the task's classes and horizons, and retains no data set."""

import io
import pickle
from dataclasses import replace

import numpy as np
import pytest
from helpers import resolve_model

from bench.data.panel import Panel
from bench.execution.fit import FitOptions, fit_predictor
from bench.features.inputs import Inputs
from bench.models.base import Examples
from bench.plugins.conformance import PERIODS, make_check_dataset
from bench.protocol.dataset import Dataset
from bench.protocol.folds import make_fold
from bench.protocol.task import Task

TASK = Task.model_validate({"name": "four", "periods": PERIODS, "horizons": [1, 8], "target": {"labels": list("abcd")}})
SETTINGS = {
    "climatology": {},
    "transition": {},
    "analog": {},
    "lda": {"trials": 1},
    "lightgbm": {"trials": 1, "rounds": 10},
    "cnn": {"epochs": 1},
    "scenario": {"steps": 5},
    "autogluon": {"learners": {"GBM": [{"num_boost_round": 5}]}},
    "autogluon-paper": {"max_samples": 60},
}


class DataRejectingPickler(pickle.Pickler):
    def persistent_id(self, value):
        assert not isinstance(value, Inputs | Examples | Panel)


@pytest.fixture(scope="module")
def dataset():
    panel = make_check_dataset().panel
    return Dataset.from_panel(TASK, replace(panel, observations=TASK.target.clip(panel.observations)))


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.slow if "autogluon" in name else ()) for name in SETTINGS]
)
def test_a_model_forecasts_four_classes_at_eight_weeks_and_retains_no_data(dataset, name):
    if name in ("cnn", "scenario"):
        pytest.importorskip("torch")
    spec = resolve_model(name, {"max_samples": 600} | SETTINGS[name])
    predictor = fit_predictor(spec, make_fold(dataset), FitOptions(("classification",), horizon=8))
    samples = dataset.samples["test"]
    forecast = predictor.predict(dataset.panel, samples, "classification")
    shape = (len(samples), 8) if predictor.model.joint else (len(samples),)
    assert forecast.values.shape == shape
    assert forecast.probabilities.shape == (*shape, 4)
    assert np.isin(forecast.values, range(4)).all()
    DataRejectingPickler(io.BytesIO()).dump(predictor.model)
