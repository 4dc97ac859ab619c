"""Fitting and applying a WindowNetwork. Each batch's windows are extracted from the panel on demand."""

from math import ceil
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from bench.core.errors import BenchError
from bench.features.inputs import Inputs
from bench.models.base import Examples, Model, Setup
from bench.models.neural.networks import WindowNetwork
from bench.models.neural.training import EarlyStopping, TimeLimitedSchedule, train_network
from bench.models.search import get_search_seconds_left

MAX_GRADIENT_NORM = 5
SMOOTHING_FRACTION = 0.3  # the fraction of training after which the loss is plain absolute error
NON_WEATHER_CHANNEL_COUNT = 3  # the past target, and the season's sine and cosine


class WindowEstimator:
    """A WindowNetwork with its input encoding and its loss.

    Args:
        settings: The settings of the `network` family.
        inputs: Supplies the numbers of channels, static columns and horizons. It is not retained.
        setup: Supplies the problem type, the classes, the seed and the thread count.
    """

    def __init__(self, settings: Any, inputs: Inputs, setup: Setup):
        torch.manual_seed(setup.seed)
        torch.set_num_threads(setup.threads)
        torch.backends.cudnn.deterministic = True
        self.settings = settings
        self.is_classifier = setup.classify
        self.device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.network = WindowNetwork(
            settings,
            channel_count=len(inputs.channels) + 1,  # and each day's fraction of missing values
            static_count=len(inputs.static_names),
            horizon_count=inputs.horizon_count,
            class_count=setup.target_spec.class_count if setup.classify else None,
        ).to(self.device)

    def fit(self, model: Model, train: Examples, tune: Examples, setup: Setup) -> np.ndarray:
        """Keep the weights of the epoch with the lowest loss on `tune`, and return `predict(tune.inputs)`.

        `model` receives the loss curve, notes and `clock_cut`.
        """
        settings = self.settings
        rng = np.random.default_rng(setup.seed)
        batch_count = ceil(len(train) / settings.batch)
        epochs = (np.array_split(rng.permutation(len(train)), batch_count) for _ in range(settings.epochs))
        optimizer = torch.optim.AdamW(self.network.parameters(), weight_decay=settings.weight_decay)
        seconds = max(get_search_seconds_left(setup), 1e-3)
        schedule = TimeLimitedSchedule(optimizer, settings.learning_rate, batch_count * settings.epochs, seconds)
        early_stopping = EarlyStopping(self.network, settings.patience)

        def compute_batch_loss(rows: np.ndarray, step: int) -> Tensor:
            # Absolute error alone never leaves "no change", so the loss is annealed from squared to absolute error.
            smoothing = max(1 - schedule.progress / SMOOTHING_FRACTION, 0) ** 2
            return self._compute_loss(self._forward(train.inputs[rows]), train.y[rows], smoothing)

        def evaluate_epoch(epoch: int) -> bool:
            outputs = self._forward_in_batches(tune.inputs)
            loss = float(self._compute_loss(outputs, tune.y))
            model.log("tuning_loss", loss, epoch)
            print(f"epoch {epoch}: tuning loss {loss:.4f}")
            early_stopping.record_epoch(loss, outputs)
            return early_stopping.should_stop

        step_count = train_network(
            self.network,
            optimizer,
            schedule,
            epochs,
            compute_batch_loss,
            max_gradient_norm=MAX_GRADIENT_NORM,
            evaluate_epoch=evaluate_epoch,
        )
        if early_stopping.best_outputs is None:
            losses = early_stopping.losses
            raise BenchError(
                f"Training diverged: no epoch had a finite tuning loss (epoch {len(losses)}: {losses[-1]})."
                f" Lower learning_rate from {settings.learning_rate}."
            )
        self.network.load_state_dict(early_stopping.best_weights)
        model.clock_cut = schedule.is_clock_cut
        model.notes |= {
            "epochs": round(step_count / batch_count, 2),
            "best_epoch": early_stopping.best_epoch,
            "device": self.device.type,
        }
        return self._to_predictions(early_stopping.best_outputs)

    def predict(self, inputs: Inputs) -> np.ndarray:
        """Return target values of shape (sample, horizon), or probabilities of shape (sample, horizon, class)."""
        return self._to_predictions(self._forward_in_batches(inputs))

    def _forward(self, inputs: Inputs) -> Any:
        arrays = (inputs.windows(), inputs.static(), inputs.current)
        windows, static, current = (torch.from_numpy(array).to(self.device) for array in arrays)
        missing_fraction = windows.isnan().float().mean(dim=2, keepdim=True)
        weather = slice(-NON_WEATHER_CHANNEL_COUNT)
        windows[:, :, weather] = windows[:, :, weather].asinh()  # scaled precipitation at stations reaches 900
        windows = torch.cat([windows.nan_to_num(), missing_fraction], dim=2)
        return self.network(windows, static.nan_to_num().asinh(), current)

    @torch.no_grad()
    def _forward_in_batches(self, inputs: Inputs) -> Tensor:
        batch_size = self.settings.batch
        starts = range(0, len(inputs), batch_size)
        return torch.cat([self._forward(inputs[start : start + batch_size]).cpu() for start in starts])

    def _compute_loss(self, outputs: Tensor, y: np.ndarray, smoothing: float = 0) -> Tensor:
        observed = torch.from_numpy(y).to(outputs.device)
        if self.is_classifier:
            return functional.cross_entropy(outputs.reshape(-1, outputs.shape[-1]), observed.long().reshape(-1))
        if self.settings.loss == "mse":
            return functional.mse_loss(outputs, observed)
        return functional.smooth_l1_loss(outputs, observed, beta=smoothing)

    def _to_predictions(self, outputs: Tensor) -> np.ndarray:
        return np.asarray((outputs.softmax(dim=2) if self.is_classifier else outputs).numpy())
