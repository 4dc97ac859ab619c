"""The architectures of the networks that read windows.

An encoder maps a sequence of shape (sample, step, channel) to a vector of shape (sample, settings.width).
"""

from typing import Any

import torch
from torch import Tensor, nn

from bench.protocol.task import WINDOW_DAYS

ATTENTION_HEAD_COUNT = 4


class LstmEncoder(nn.Module):
    """The last hidden state of an LSTM."""

    def __init__(self, channel_count: int, step_count: int, settings: Any):
        super().__init__()
        dropout = settings.dropout if settings.layers > 1 else 0
        self.lstm = nn.LSTM(channel_count, settings.width, settings.layers, dropout=dropout, batch_first=True)

    def forward(self, sequence: Tensor) -> Any:
        hidden_states, _ = self.lstm(sequence)
        return hidden_states[:, -1]


class AttentionEncoder(nn.Module):
    """The last step of a transformer with learned position embeddings."""

    def __init__(self, channel_count: int, step_count: int, settings: Any):
        super().__init__()
        self.embedding = nn.Linear(channel_count, settings.width)
        self.position_embedding = nn.Parameter(0.1 * torch.randn(step_count, settings.width))
        # Without batch_first, attention would run across the samples of a batch.
        layer = nn.TransformerEncoderLayer(
            settings.width,
            ATTENTION_HEAD_COUNT,
            2 * settings.width,
            settings.dropout,
            batch_first=True,
            norm_first=True,
        )
        self.transformer = nn.TransformerEncoder(layer, settings.layers, enable_nested_tensor=False)

    def forward(self, sequence: Tensor) -> Any:
        return self.transformer(self.embedding(sequence) + self.position_embedding)[:, -1]


class ConvolutionalEncoder(nn.Module):
    """One-dimensional convolutions that each halve the number of steps, and a linear layer."""

    def __init__(self, channel_count: int, step_count: int, settings: Any):
        super().__init__()
        self.layers = nn.Sequential()
        for _ in range(settings.layers):
            self.layers.extend([nn.Conv1d(channel_count, settings.width, 3, stride=2, padding=1), nn.SiLU()])
            channel_count = settings.width
            step_count = (step_count + 1) // 2
        self.layers.extend([nn.Flatten(), nn.Linear(channel_count * step_count, settings.width)])

    def forward(self, sequence: Tensor) -> Any:
        return self.layers(sequence.transpose(1, 2))


ENCODERS = {"lstm": LstmEncoder, "transformer": AttentionEncoder, "cnn": ConvolutionalEncoder}


class WindowNetwork(nn.Module):
    """An encoder of the window, and a head that also reads the static columns. `class_count` is None for regression."""

    def __init__(
        self, settings: Any, *, channel_count: int, static_count: int, horizon_count: int, class_count: int | None
    ):
        super().__init__()
        self.step_count = WINDOW_DAYS // settings.days_per_step
        self.horizon_count = horizon_count
        self.class_count = class_count
        self.forecasts_change = settings.forecast == "change"
        self.encoder = ENCODERS[settings.encoder](channel_count * settings.days_per_step, self.step_count, settings)
        if class_count is None:
            outputs_per_horizon = 1
        elif self.forecasts_change:
            outputs_per_horizon = 2 * class_count - 1  # every difference between two classes
        else:
            outputs_per_horizon = class_count
        head_input_count = settings.width + static_count + (2 if self.forecasts_change else 0)
        self.head = nn.Sequential(
            nn.Dropout(settings.dropout),
            nn.Linear(head_input_count, settings.width),
            nn.ReLU(),
            nn.Linear(settings.width, horizon_count * outputs_per_horizon),
        )

    def forward(self, windows: Tensor, static: Tensor, current: Tensor) -> Any:
        """Return target values of shape (sample, horizon), or logits of shape (sample, horizon, class).

        Args:
            windows: Shape (sample, day, channel).
            static: Shape (sample, column).
            current: The last observations, of shape (sample,).
        """
        head_inputs = [self.encoder(windows.reshape(len(windows), self.step_count, -1)), static]
        if self.forecasts_change:
            head_inputs += [current[:, None], 4 * (current - current.round())[:, None]]
        outputs = self.head(torch.cat(head_inputs, dim=1))
        if self.class_count is None:
            return outputs + current[:, None] if self.forecasts_change else outputs
        logits = outputs.reshape(len(windows), self.horizon_count, -1)
        if not self.forecasts_change:
            return logits
        class_changes = torch.arange(self.class_count, device=current.device) - current.round().long()[:, None]
        logit_indexes = class_changes + self.class_count - 1
        return logits.gather(2, logit_indexes[:, None].expand(-1, self.horizon_count, -1))
