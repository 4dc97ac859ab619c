description: Optuna-tuned XGBoost. Forecasts the distribution of the change.
model: estimator
sees: [history, neighbours, dense]
max_samples: 200000
settings:
  learn: distribution
  trials: 4
  classifier:
    use: xgboost.XGBClassifier
    params: {n_estimators: 250, learning_rate: 0.08, max_depth: 5, min_child_weight: 50.0, colsample_bytree: 0.3, max_bin: 32}
    search:
      learning_rate: {low: 0.04, high: 0.15, log: true}
      max_depth: {low: 3, high: 7}
      min_child_weight: {low: 10.0, high: 300.0, log: true}
