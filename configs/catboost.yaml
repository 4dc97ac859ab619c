description: Optuna-tuned CatBoost. Forecasts the distribution of the change.
model: estimator
sees: [history, neighbours, dense]
max_samples: 200000
settings:
  learn: distribution
  trials: 4
  classifier:
    use: catboost.CatBoostClassifier
    params: {iterations: 300, learning_rate: 0.12, depth: 6, l2_leaf_reg: 30.0, rsm: 0.25, border_count: 32,
      random_state: 0, thread_count: 1, verbose: false, allow_writing_files: false}
    search:
      learning_rate: {low: 0.05, high: 0.2, log: true}
      depth: {low: 4, high: 7}
      l2_leaf_reg: {low: 3.0, high: 300.0, log: true}
