description: The analog method. Forecasts the change that followed the most similar windows of other years.
model: analog
max_samples: 110000
forecast_seconds: 20
