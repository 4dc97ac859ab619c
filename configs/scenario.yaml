description: A small network that learns the response to weather, averaged over past years' weather. Needs the extra `deep`.
model: scenario
max_samples: 1000000
forecast_seconds: 2
tune:
  hidden: {low: 64, high: 256, log: true}
  width: {low: 16, high: 48}
  dropout: {low: 0.0, high: 0.5}
  noise: {low: 0.05, high: 0.6}
  weight_decay: {low: 0.03, high: 1.0, log: true}
  learning_rate: {low: 0.002, high: 0.012, log: true}
  margin: {low: 0.0, high: 0.06}
