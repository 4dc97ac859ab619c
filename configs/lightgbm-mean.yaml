description: LightGBM with squared error. Better than `lightgbm` on RMSE, and worse on MAE.
extends: lightgbm
targets: [regression]
settings: {forecast: mean, trials: 4}
