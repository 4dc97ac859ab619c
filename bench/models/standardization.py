"""Feature standardisation, for learners that accept neither missing values nor outliers."""

from typing import Any

import numpy as np

MAX_Z_SCORE = 5


def fit_standardizer(features: np.ndarray) -> Any:
    """Return a scikit-learn transformer fitted on `features`, of shape (sample, feature).

    It returns z-scores clipped to ±MAX_Z_SCORE. Missing values become 0, the mean.
    """
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer, StandardScaler

    with np.errstate(invalid="ignore", divide="ignore"):  # a column may be all NaN
        return make_pipeline(StandardScaler(), FunctionTransformer(_impute_and_clip)).fit(features)


def _impute_and_clip(z_scores: np.ndarray) -> np.ndarray:
    return np.asarray(np.nan_to_num(z_scores, copy=False).clip(-MAX_Z_SCORE, MAX_Z_SCORE, out=z_scores))
