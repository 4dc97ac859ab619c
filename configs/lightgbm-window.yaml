description: LightGBM kept to the published inputs and samples, for a fair comparison with window-only models.
extends: lightgbm
sees: []
