description: The original benchmark's LSTM at its published size. Needs the extra `deep`, and wants a GPU.
model: network
budget: 1000s
max_samples: 110000
forecast_seconds: 40
settings:
  encoder: lstm
  width: 512
  layers: 2
  dropout: 0.1
  days_per_step: 1
  forecast: level
  loss: mse
  learning_rate: 7.0e-5
  weight_decay: 0.01
  batch: 128
  epochs: 7
  patience: 7
  tuning_samples: 1500
