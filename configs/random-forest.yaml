description: Optuna-tuned random forest. Forecasts the distribution of the change.
model: estimator
sees: [history, neighbours, dense]
max_samples: 200000
settings:
  learn: distribution
  trials: 3
  classifier:
    use: sklearn.ensemble.RandomForestClassifier
    params: {n_estimators: 80, max_samples: 0.1, min_samples_leaf: 15, max_features: 0.2}
    search:
      min_samples_leaf: {low: 5, high: 50, log: true}
      max_features: {low: 0.1, high: 0.3}
