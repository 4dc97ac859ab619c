"""Chronos, a pretrained time series model, applied zero-shot to each region's past observations."""

import hashlib
from contextlib import suppress
from pathlib import Path

import numpy as np
from pydantic import Field

from bench.core.catalog import StrictModel
from bench.core.errors import BenchError
from bench.core.files import compute_digest
from bench.features.inputs import Inputs
from bench.models.base import Examples, Model, Setup

WEIGHT_FILES = ["config.json", "model.safetensors"]
BATCH_SIZE = 256


class ChronosSettings(StrictModel):
    """The settings of the `chronos` family.

    Attributes:
        weights: A model name on Hugging Face, or a directory with WEIGHT_FILES.
        weeks: The context length, in weekly observations.
    """

    weights: str = "amazon/chronos-2"
    weeks: int = Field(64, ge=2, le=2048)


class Chronos(Model):
    """Forecasts the median of a Chronos model. `fit` only loads the weights."""

    sees = ("history", "pretrained")
    joint = True
    libraries = ("chronos-forecasting", "transformers", "torch")
    Settings = ChronosSettings

    @classmethod
    def get_revision(cls, settings: ChronosSettings) -> str:
        directory = _resolve_weights_directory(settings.weights)
        if Path(settings.weights).expanduser().is_dir():
            return compute_digest([_hash_file(directory / name) for name in WEIGHT_FILES])
        return directory.name  # a downloaded snapshot is named after its commit

    def fit(self, train: Examples, tune: Examples, setup: Setup) -> None:
        import torch
        from chronos import BaseChronosPipeline

        torch.set_num_threads(setup.threads)
        self.is_classifier = setup.classify
        self.notes["revision"] = self.get_revision(self.settings)
        directory = _resolve_weights_directory(self.settings.weights)
        self.pipeline = BaseChronosPipeline.from_pretrained(str(directory), device_map="cpu")

    def predict(self, inputs: Inputs) -> np.ndarray:
        # Many regions have had no drought throughout the context, and share one forecast.
        observations = extract_past_observations(inputs, self.settings.weeks)
        contexts, context_indexes = np.unique(observations, axis=0, return_inverse=True)
        medians = [
            self._predict_medians(contexts[start : start + BATCH_SIZE], inputs.horizon_count)
            for start in range(0, len(contexts), BATCH_SIZE)
        ]
        values = inputs.target_spec.clip(np.concatenate(medians)[context_indexes.ravel()])
        return np.round(values) if self.is_classifier else values

    def _predict_medians(self, contexts: np.ndarray, horizon_count: int) -> np.ndarray:
        import torch

        medians, _ = self.pipeline.predict_quantiles(
            list(torch.from_numpy(contexts)), prediction_length=horizon_count, quantile_levels=[0.5]
        )
        return np.stack([median.numpy().ravel() for median in medians])


def extract_past_observations(inputs: Inputs, week_count: int) -> np.ndarray:
    """Return the last weekly observations, oldest first, of shape (sample, week_count).

    They are read on observation days only, because a window's target is extrapolated after the last one.
    """
    channel = inputs.channels.index("score")
    observations = []
    for start in range(0, len(inputs), BATCH_SIZE):  # long windows with all their weather channels are large
        batch = inputs[start : start + BATCH_SIZE]
        day_indexes = 7 * np.arange(1, week_count + 1) - 1 - batch.map_age[:, None]
        daily_values = batch.windows(days=7 * week_count)[:, :, channel]
        observations.append(np.take_along_axis(daily_values, day_indexes, axis=1))
    return inputs.target_spec.clip(np.concatenate(observations))  # extrapolated values can leave the target's range


def _resolve_weights_directory(weights: str) -> Path:
    """Download the weights only if they are not cached, so that the revision is stable and later runs work offline."""
    remedy = f"Set chronos.weights to a name on Hugging Face, or to a directory with {' and '.join(WEIGHT_FILES)}."
    directory = Path(weights).expanduser()
    if not directory.is_dir():
        from huggingface_hub import snapshot_download

        with suppress(OSError, ValueError):
            directory = Path(snapshot_download(weights, allow_patterns=WEIGHT_FILES, local_files_only=True))
        if not _has_weight_files(directory):
            try:
                directory = Path(snapshot_download(weights, allow_patterns=WEIGHT_FILES))
            except Exception as error:  # the hub, its HTTP client and its storage each raise their own types
                raise BenchError(
                    f"{weights} is not a directory, and could not be downloaded ({type(error).__name__})."
                    f" Check the connection. {remedy}"
                ) from error
    if not _has_weight_files(directory):
        raise BenchError(f"{weights} contains no weights. {remedy}")
    return directory


def _has_weight_files(directory: Path) -> bool:
    return all((directory / name).is_file() for name in WEIGHT_FILES)


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
