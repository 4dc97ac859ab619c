description: Ridge regression on the window's features.
model: estimator
max_samples: 200000
settings:
  regressor:
    use: sklearn.linear_model.Ridge
    params: {alpha: 100.0}
    search: {alpha: {low: 1.0, high: 100000.0, log: true}}
  classifier:
    use: sklearn.linear_model.RidgeClassifier
    params: {alpha: 100.0}
    search: {alpha: {low: 1.0, high: 100000.0, log: true}}
