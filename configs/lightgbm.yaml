description: Optuna-tuned LightGBM on the feature table. Forecasts the distribution of the change.
model: lightgbm
sees: [history, neighbours, dense]
max_samples: 300000
settings:
  trials: 2
  params: {learning_rate: 0.08, num_leaves: 24, min_data_in_leaf: 500, feature_fraction: 0.25, lambda_l2: 30.0, max_bin: 63}
  search:
    num_leaves: {low: 8, high: 48, log: true}
    min_data_in_leaf: {low: 100, high: 3000, log: true}
    feature_fraction: {low: 0.15, high: 0.45}
    lambda_l2: {low: 1.0, high: 1000.0, log: true}
tune:
  trials: {choices: [1]}
  params:
    learning_rate: {low: 0.04, high: 0.15, log: true}
    num_leaves: {low: 8, high: 64, log: true}
    min_data_in_leaf: {low: 100, high: 3000, log: true}
    feature_fraction: {low: 0.1, high: 0.5}
    lambda_l2: {low: 1.0, high: 1000.0, log: true}
