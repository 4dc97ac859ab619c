"""A small network for AutoGluon's ensemble. Its own networks need PyTorch, and trees' errors are too correlated."""

from time import monotonic
from typing import Any

import numpy as np
import pandas as pd
from autogluon.core.models import AbstractModel
from sklearn.neural_network import MLPClassifier

from bench.models.exceedance import THRESHOLD_FEATURES
from bench.models.standardization import fit_standardizer


class SmallNetwork(AbstractModel):
    """A multilayer perceptron that classifies exceedance rows, as an AutoGluon learner."""

    ag_name = "SmallNetwork"
    ag_priority = 95
    seed_name = "seed"

    def _preprocess(self, X: pd.DataFrame, **options: Any) -> np.ndarray:
        rows = X.to_numpy(np.float32)
        # The distribution has a point mass at no change, so the sign of the threshold's offset is a feature.
        threshold_offsets = rows[:, -len(THRESHOLD_FEATURES)]
        features = np.column_stack([np.arcsinh(rows), np.sign(threshold_offsets)])
        if not hasattr(self, "scaler"):
            self.scaler = fit_standardizer(features)
        return np.asarray(self.scaler.transform(features))

    def _fit(self, X: pd.DataFrame, y: pd.Series, time_limit: float | None = None, **options: Any) -> None:
        start_time = monotonic()
        params = self._get_model_params()
        features = self.preprocess(X)
        self.model = MLPClassifier(
            params.get("hidden", [64, 32]),
            alpha=params.get("alpha", 0.3),
            batch_size=min(512, len(features)),
            random_state=params["seed"],
        )
        for learning_rate in np.geomspace(3e-3, 2e-4, params.get("epochs", 4)):
            self.model.learning_rate_init = learning_rate
            vars(self.model).pop("_optimizer", None)  # it reads the learning rate only when it is created
            self.model.partial_fit(features, y, classes=[0, 1])
            if time_limit and monotonic() - start_time > time_limit:
                break
