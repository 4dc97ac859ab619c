"""The training loop of all networks, with its learning rate schedules and early stopping."""

from collections.abc import Callable, Iterable
from copy import deepcopy
from time import monotonic
from typing import Any, Protocol

import numpy as np
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

WARMUP_FRACTION = 0.3
INITIAL_LEARNING_RATE_FACTOR = 0.04
MAX_CLOCK_LEAD = 0.15  # how far the fraction of time used may exceed the fraction of steps taken


class Schedule(Protocol):
    """Sets an optimizer's learning rate for each step, and may end the training."""

    @property
    def is_finished(self) -> bool:
        """True if the step that was prepared last is the final one."""

    def prepare_step(self, step: int) -> None:
        """Set the learning rate for `step`, which counts from 0."""


class StepSchedule:
    """Follows a PyTorch `scheduler`, independently of the clock."""

    is_finished = False

    def __init__(self, scheduler: LRScheduler):
        self._scheduler = scheduler

    def prepare_step(self, step: int) -> None:
        if step > 0:
            self._scheduler.step()


class TimeLimitedSchedule:
    """A one-cycle schedule over `step_count` steps, which follows the clock if they would exceed `seconds`.

    Attributes:
        progress: The completed fraction of the schedule.
        is_clock_cut: True once the clock has taken over from the step count.
    """

    def __init__(self, optimizer: Optimizer, peak_learning_rate: float, step_count: int, seconds: float):
        self.progress = 0.0
        self.is_clock_cut = False
        self._optimizer = optimizer
        self._peak_learning_rate = peak_learning_rate
        self._step_count = step_count
        self._seconds = seconds
        self._start_time = monotonic()

    @property
    def is_finished(self) -> bool:
        return self.progress >= 1

    def prepare_step(self, step: int) -> None:
        step_fraction = step / self._step_count
        time_fraction = (monotonic() - self._start_time) / self._seconds
        if time_fraction > min(step_fraction + MAX_CLOCK_LEAD, 1):
            self.is_clock_cut = True
        self.progress = max(step_fraction, time_fraction) if self.is_clock_cut else step_fraction
        self._optimizer.param_groups[0]["lr"] = self._peak_learning_rate * _compute_one_cycle_factor(self.progress)


def _compute_one_cycle_factor(progress: float) -> float:
    """Return the fraction of the peak learning rate: a cosine warm-up, then a cosine decay to 0."""
    if progress < WARMUP_FRACTION:
        return float(np.interp(np.cos(np.pi * progress / WARMUP_FRACTION), [-1, 1], [1, INITIAL_LEARNING_RATE_FACTOR]))
    return float(1 + np.cos(np.pi * (min(progress, 1) - WARMUP_FRACTION) / (1 - WARMUP_FRACTION))) / 2


class EarlyStopping:
    """Records the epoch with the lowest tuning loss, and stops after `patience` epochs without improvement.

    Attributes:
        best_epoch: Counted from 1. It is 0 until an epoch has a finite loss.
        best_weights: The network's state after that epoch.
        best_outputs: The network's outputs on the tuning samples after that epoch.
    """

    def __init__(self, network: nn.Module, patience: int):
        self.best_epoch = 0
        self.best_weights: dict[str, Any] = {}
        self.best_outputs: Tensor | None = None
        self.losses: list[float] = []
        self._network = network
        self._patience = patience
        self._best_loss = np.inf

    @property
    def should_stop(self) -> bool:
        return len(self.losses) - self.best_epoch >= self._patience

    def record_epoch(self, loss: float, outputs: Tensor) -> None:
        """Record the `loss` and `outputs` on the tuning samples after an epoch."""
        self.losses.append(loss)
        if loss < self._best_loss:  # false for NaN and infinity
            self._best_loss = loss
            self.best_epoch = len(self.losses)
            self.best_weights = deepcopy(self._network.state_dict())
            self.best_outputs = outputs


def train_network[Batch](
    network: nn.Module,
    optimizer: Optimizer,
    schedule: Schedule,
    epochs: Iterable[Iterable[Batch]],
    compute_loss: Callable[[Batch, int], Tensor],
    *,
    max_gradient_norm: float,
    evaluate_epoch: Callable[[int], bool] | None = None,
) -> int:
    """Train `network` in place, and return the number of steps taken.

    Args:
        network: It is left in evaluation mode.
        optimizer: Updates the parameters of `network`.
        schedule: Sets the learning rate of `optimizer`.
        epochs: The batches of each epoch.
        compute_loss: From a batch and its step, counted from 0, to the training loss.
        max_gradient_norm: Gradients are clipped to this norm.
        evaluate_epoch: Called after each epoch with its number, counted from 1. It returns True to stop early.
    """
    step = 0
    for epoch, batches in enumerate(epochs, start=1):
        network.train()
        for batch in batches:
            schedule.prepare_step(step)
            optimizer.zero_grad()
            compute_loss(batch, step).backward()
            nn.utils.clip_grad_norm_(network.parameters(), max_gradient_norm)
            optimizer.step()
            step += 1
            if schedule.is_finished:
                break
        network.eval()
        should_stop = evaluate_epoch is not None and evaluate_epoch(epoch)
        if should_stop or schedule.is_finished:
            break
    return step
