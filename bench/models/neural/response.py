"""The recurrent network that maps a sample's features and future weather to outcome probabilities."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from bench.core.errors import BenchError
from bench.models.base import Setup
from bench.models.neural.outcomes import POSITION_FEATURE_COUNT, OutcomeBins
from bench.models.neural.training import StepSchedule, train_network

MIN_BATCH_SIZE = 64
MAX_GRADIENT_NORM = 1
INFERENCE_BATCH_SIZE = 4096  # pairs of sample and scenario, few enough to stay in the CPU cache
LOG_INTERVAL_STEPS = 50


class ResponseNetwork(nn.Module):
    """An encoder of the features initialises a GRU, which takes one step per horizon."""

    logit_mask: Tensor

    def __init__(self, settings: Any, bins: OutcomeBins, *, feature_count: int, channel_count: int, horizon_count: int):
        super().__init__()
        self.encoder = nn.Sequential(
            nn.Linear(feature_count, settings.hidden),
            nn.SiLU(),
            nn.Dropout(settings.dropout),
            nn.Linear(settings.hidden, 2 * settings.width),
        )
        self.cell = nn.GRUCell(channel_count, settings.width)
        self.recurrent_head = nn.Linear(settings.width, bins.outcome_count)
        self.context_head = nn.Linear(settings.width, bins.outcome_count)
        self.horizon_biases = nn.Parameter(torch.zeros(horizon_count, bins.outcome_count))
        logit_mask = np.where(bins.compute_feasibility_mask(), 0, -1e4).astype(np.float32)
        self.register_buffer("logit_mask", torch.from_numpy(logit_mask))

    def forward(self, features: Tensor, weather: Tensor, current: Tensor) -> Tensor:
        """Return logits of shape (sample, scenario, horizon, outcome).

        Args:
            features: Shape (sample, feature).
            weather: Shape (sample, scenario, horizon, channel).
            current: The last observations, of shape (sample,).
        """
        initial_state, context = self.encoder(features).chunk(2, dim=1)
        context_logits = (self.context_head(context) + self.logit_mask[current.round().long()])[:, None]
        state = initial_state.tanh().repeat_interleave(weather.shape[1], dim=0)
        logits = []
        for horizon_weather, bias in zip(weather.flatten(0, 1).unbind(1), self.horizon_biases, strict=True):
            state = self.cell(horizon_weather, state)
            logits.append(self.recurrent_head(state).unflatten(0, weather.shape[:2]) + (context_logits + bias))
        return torch.stack(logits, dim=2)

    @torch.inference_mode()
    def predict_probabilities(
        self, features: np.ndarray, weather: np.ndarray, weights: np.ndarray, current: np.ndarray
    ) -> np.ndarray:
        """Return probabilities of shape (sample, horizon, outcome), averaged with `weights` (sample, scenario)."""
        weights = weights / weights.sum(axis=1, keepdims=True)
        batch_size = max(INFERENCE_BATCH_SIZE // weather.shape[1], 1)
        splits = (torch.from_numpy(array).split(batch_size) for array in (features, weather, current, weights))
        probabilities = [
            torch.einsum("nswo,ns->nwo", self(*batch).softmax(dim=3), batch_weights)
            for *batch, batch_weights in zip(*splits, strict=True)
        ]
        return torch.cat(probabilities).numpy()


def fit_response_network(
    features: np.ndarray,
    weather: np.ndarray,
    current: np.ndarray,
    observed: np.ndarray,
    *,
    bins: OutcomeBins,
    settings: Any,
    setup: Setup,
    log: Callable[[str, float, int], None],
) -> ResponseNetwork:
    """Train for a fixed number of steps on one thread, so that the result depends on neither load nor core count.

    Args:
        features: Shape (sample, feature). The position features come last, and get no noise.
        weather: The scaled weather that followed, of shape (sample, horizon, channel).
        current: The last observations, of shape (sample,).
        observed: The target values, of shape (sample, horizon).
        bins: The outcomes to classify into.
        settings: The settings of the `scenario` family.
        setup: Supplies the seed, and the thread count to restore.
        log: Receives the training loss, as `Model.log` does.
    """
    torch.manual_seed(setup.seed)
    torch.set_num_threads(1)
    sample_count, feature_count = features.shape
    _, horizon_count, channel_count = weather.shape
    network = ResponseNetwork(
        settings, bins, feature_count=feature_count, channel_count=channel_count, horizon_count=horizon_count
    )
    batch_size = int(np.clip(settings.epochs * sample_count // settings.steps, MIN_BATCH_SIZE, settings.batch))
    order = torch.cat([torch.randperm(sample_count) for _ in range(settings.epochs)])
    batches = order.split(batch_size)[: settings.steps]
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=settings.weight_decay, fused=True)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, settings.learning_rate, len(batches) + 10, pct_start=0.15
    )
    arrays = (features, weather[:, None], current, bins.encode_outcomes(current, observed))
    tensors = [torch.from_numpy(array) for array in arrays]
    noise_scales = settings.noise * (torch.arange(feature_count) < feature_count - POSITION_FEATURE_COUNT)

    def compute_batch_loss(rows: Tensor, step: int) -> Tensor:
        batch_features, batch_weather, batch_current, labels = (tensor[rows] for tensor in tensors)
        logits = network(batch_features + noise_scales * torch.randn_like(batch_features), batch_weather, batch_current)
        loss = nn.functional.cross_entropy(logits.flatten(0, 2), labels.flatten())
        if step % LOG_INTERVAL_STEPS == 0:
            log("loss", loss.item(), step)
        return loss

    # Batches span the passes over the data, and nothing is evaluated between passes, so they form one epoch.
    train_network(
        network, optimizer, StepSchedule(scheduler), [batches], compute_batch_loss, max_gradient_norm=MAX_GRADIENT_NORM
    )
    torch.set_num_threads(setup.threads)
    if not all(parameter.isfinite().all() for parameter in network.parameters()):
        raise BenchError(
            f"Training diverged: the weights are not finite. Lower learning_rate from {settings.learning_rate}."
        )
    return network
