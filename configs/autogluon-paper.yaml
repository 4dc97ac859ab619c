description: The AutoML recipe of Duan and Zhang. Forecasts the level from flattened windows.
model: autogluon-paper
budget: 1000s
max_samples: 110000
forecast_seconds: 2
