"""The interface between the harness and a model."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic
from typing import Any, ClassVar

import numpy as np

from bench.core.catalog import StrictModel
from bench.features.inputs import Inputs
from bench.metrics.forecast import Forecast
from bench.protocol.target import TargetSpec


@dataclass(frozen=True)
class Examples:
    """Samples with their observed targets. `examples[rows]` selects samples.

    Attributes:
        inputs: What was known on each sample's issue date.
        y: Target values for regression, and class indexes for classification. The shape is (sample,), or
            (sample, horizon) for a joint model. It is NaN where `inputs.mask` is False.
        weather: The weather after each issue date, of shape (sample, horizon, channel). None unless the model sees
            "scenarios".
    """

    inputs: Inputs
    y: np.ndarray
    weather: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: np.ndarray | slice) -> Examples:
        return Examples(self.inputs[rows], self.y[rows], None if self.weather is None else self.weather[rows])


@dataclass(frozen=True)
class Setup:
    """The problem and the resources of one fit.

    Attributes:
        target: The problem type, "regression" or "classification".
        horizon: The lead time in weeks. For a joint model, the last of its horizons.
        budget: The seconds for the search and the final fit together.
        seed: The seed for all random draws.
        threads: The number of threads that the fit may use.
        folder: A directory for working files, which is removed afterwards.
        target_spec: The scale and the classes of the target.
        started: The value of `time.monotonic` when the budget started.
    """

    target: str
    horizon: int
    budget: float
    seed: int
    threads: int
    folder: Path
    target_spec: TargetSpec = field(default_factory=TargetSpec)
    started: float = field(default_factory=monotonic)

    @property
    def classify(self) -> bool:
        """True if `y` holds class indexes, and `predict` must return them."""
        return self.target == "classification"

    def seconds_left(self) -> float:
        """Return the remaining budget in seconds. It is negative once the budget is exceeded."""
        return self.budget - (monotonic() - self.started)


@dataclass(frozen=True)
class Search:
    """The values that `bench tune` tries for a field of Settings, as in `Annotated[float, Search(0.01, 1, log=True)]`.

    Attributes:
        low: The smallest value. With an integer `high`, an integer gives integers.
        high: The largest value.
        log: True to sample uniformly in the logarithm.
        choices: In place of `low` and `high`, the values to choose from.
    """

    low: float | None = None
    high: float | None = None
    log: bool = False
    choices: Sequence[Any] = ()


class Model:
    """The base class of all models. A subclass must implement `fit` and `predict`.

    Attributes:
        sees: The inputs that it uses besides the window: any of "history", "neighbours", "dense", "scenarios" and
            "all regions".
        targets: The problem types that it supports.
        joint: True if one fit forecasts all horizons.
        is_lightweight: True if it needs neither a time budget nor a child process.
        uses_features: True to build the feature table before the budget starts.
        libraries: The distributions whose versions are part of a result's key.
        Settings: The schema of `settings`.
        notes: Plain values that are stored with the result.
        tables: DataFrames or dicts of columns by name, stored with the result as NAME.csv.
        files: Contents or paths by name, stored with the result as files/NAME.
        curves: The (name, step, value) points that `log` has recorded.
        clock_cut: True if the budget ended the fit, so that a rerun may differ.
    """

    sees: ClassVar[Sequence[str]] = ()
    targets: ClassVar[Sequence[str]] = ("regression", "classification")
    joint: ClassVar[bool] = False
    is_lightweight: ClassVar[bool] = False
    uses_features: ClassVar[bool] = False
    libraries: ClassVar[Sequence[str]] = ()
    Settings: ClassVar[type[StrictModel]] = StrictModel

    def __init__(self, settings: Any):
        self.settings = settings
        self.notes: dict[str, Any] = {}
        self.tables: dict[str, Any] = {}
        self.files: dict[str, bytes | Path] = {}
        self.curves: list[tuple[str, int, float]] = []
        self.clock_cut = False

    def log(self, name: str, value: float, step: int) -> None:
        """Add a point to the curve `name`, which is stored with the result and plotted in its MLflow run."""
        self.curves.append((str(name), int(step), float(value)))

    @classmethod
    def list_referenced_classes(cls, settings: Any) -> list[str]:
        """Return the import paths of the classes that `settings` names. Their code is part of a result's key."""
        return []

    @classmethod
    def serves_both(cls, settings: Any) -> bool:
        """Return True if one regression fit also serves classification.

        `predict` must then return class probabilities, from which the harness chooses the classes.
        """
        return False

    @classmethod
    def get_revision(cls, settings: Any) -> str | None:
        """Return the identifier of any pretrained weights. It is part of a result's key."""
        return None

    def fit(self, train: Examples, tune: Examples, setup: Setup) -> None:
        """Fit the model.

        Args:
            train: The samples to fit on.
            tune: Held-out samples, for early stopping and for choosing settings.
            setup: The problem type, horizon, seed and resources.
        """
        raise NotImplementedError("A model needs a method fit(self, train, tune, setup).")

    def predict(self, inputs: Inputs) -> np.ndarray | Forecast:
        """Return values of shape (sample,), or (sample, horizon) if `joint`, or a Forecast with probabilities."""
        raise NotImplementedError("A model needs a method predict(self, inputs).")
