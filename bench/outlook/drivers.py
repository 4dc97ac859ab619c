"""The inputs that move each region's forecast most, compared with typical values for a region in its class."""

import numpy as np

from bench.features.groups.feature import FORECAST_GROUP
from bench.features.inputs import Inputs
from bench.features.modified_inputs import TypicalInputs, compute_class_medians
from bench.models.predictor import ModelPredictor, require_probabilities

EXPLAINED_MODELS = ("lightgbm", "scenario")
GROUPS_BY_DRIVER = {
    "recent precipitation": ("rain", "rain anomalies", "nearby rain"),
    "soil moisture and evaporation": ("water balance", "soil water", "implied class"),
    "recent temperature and other weather": ("other weather",),
    "the recent trend in drought": ("changes",),
    "drought nearby": ("nearby maps",),
    "the season's usual precipitation": ("season", "normal rain"),
    "the weather forecast": (FORECAST_GROUP,),
    "other indicators": ("covariates",),
}
MIN_EFFECT = 0.02  # in classes
MAX_DRIVERS_PER_DIRECTION = 2


def compute_driver_effects(predictor: ModelPredictor, inputs: Inputs, typical_inputs: Inputs) -> dict[str, np.ndarray]:
    """Return by driver how much it raises each sample's expected class, in the shape of the forecast's values.

    The effect is the change when the driver's features take their medians in `typical_inputs` for the current class.
    """

    def compute_expected_class(inputs: Inputs) -> np.ndarray:
        return require_probabilities(predictor.call_model(inputs)) @ np.arange(inputs.target_spec.class_count)

    medians = compute_class_medians(typical_inputs)
    expected_class = compute_expected_class(inputs)
    available_groups = inputs.list_feature_groups()
    return {
        driver: expected_class - compute_expected_class(TypicalInputs(inputs, groups, medians))
        for driver, groups in GROUPS_BY_DRIVER.items()
        if set(groups) & set(available_groups)
    }


def describe_drivers(effects: dict[str, np.ndarray]) -> list[str]:
    """Return sentences on each sample's main drivers, from effects of shape (sample,)."""
    descriptions = []
    for sample_effects in np.column_stack(list(effects.values())).tolist():
        by_size = sorted(zip(effects, sample_effects, strict=True), key=lambda item: -abs(item[1]))
        sentences = []
        for direction, sign in (("drier", 1), ("wetter", -1)):
            if drivers := [driver for driver, effect in by_size if sign * effect >= MIN_EFFECT]:
                sentences.append(
                    f"Pointing to {direction} conditions: {'; '.join(drivers[:MAX_DRIVERS_PER_DIRECTION])}."
                )
        descriptions.append(" ".join(sentences) or "No input moves this forecast much.")
    return descriptions
