description: Decision trees on bootstrap samples, averaged.
model: estimator
sees: [history, neighbours, dense]
max_samples: 70000
settings:
  trials: 1
  regressor:
    use: sklearn.ensemble.RandomForestRegressor
    params: {n_estimators: 40, max_features: 1.0, max_samples: 0.15, min_samples_leaf: 20}
    search: {min_samples_leaf: {low: 5, high: 100, log: true}}
  classifier:
    use: sklearn.ensemble.RandomForestClassifier
    params: {n_estimators: 40, max_features: 1.0, max_samples: 0.15, min_samples_leaf: 20}
    search: {min_samples_leaf: {low: 5, high: 100, log: true}}
