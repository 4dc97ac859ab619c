"""What a task forecasts."""

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from bench.core.catalog import StrictModel


class TargetSpec(StrictModel):
    """A weekly target on an ordinal scale. The default is the US Drought Monitor (USDM) score.

    Class k is centred on the value k, and higher values are drier.

    Attributes:
        column: The name of the target's column in the data.
        labels: The name of each class, from the wettest to the driest.
        drought_class: The index of the first class that counts as drought.
        publication_lag: The days from an observation's date to its publication.
    """

    column: str = "score"
    labels: tuple[str, ...] = Field(default=("None", "D0", "D1", "D2", "D3", "D4"), min_length=2)
    drought_class: int = Field(default=2, ge=1)
    publication_lag: int = Field(default=2, ge=0, le=6)

    @model_validator(mode="after")
    def _check_drought_class(self) -> Self:
        if self.drought_class >= self.class_count:
            raise ValueError(f"drought_class is {self.drought_class}, but there are only {self.class_count} labels.")
        return self

    @property
    def class_count(self) -> int:
        return len(self.labels)

    @property
    def maximum(self) -> int:
        """The upper end of the target's range. The lower end is 0."""
        return self.class_count - 1

    @property
    def thresholds(self) -> np.ndarray:
        """The boundaries between the classes, of shape (class_count - 1,)."""
        return np.arange(self.maximum) + 0.5

    @property
    def probability_columns(self) -> list[str]:
        """The column names of the class probabilities in stored forecasts, submissions and outlooks."""
        return [f"p{index}" for index in range(self.class_count)]

    def clip(self, values: np.ndarray) -> np.ndarray:
        """Return `values` limited to the target's range."""
        return np.asarray(values.clip(0, self.maximum))


def to_class(values: np.ndarray) -> np.ndarray:
    """Return the class index of each target value. Halves go to the even class, as in the original benchmark."""
    return np.round(values).astype(np.int64)
