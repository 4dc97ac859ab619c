description: Additive cubic spline regression.
model: estimator
sees: [history, neighbours, dense]
max_samples: 70000
settings:
  trials: 3
  before:
    - {use: sklearn.preprocessing.SplineTransformer, params: {n_knots: 4, include_bias: false}}
  regressor:
    use: sklearn.linear_model.Ridge
    params: {alpha: 30.0}
    search: {alpha: {low: 1.0, high: 1000.0, log: true}}
