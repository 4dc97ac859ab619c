description: Stepwise linear regression. A feature enters at p 0.05 and leaves at 0.10.
model: estimator
sees: [history, neighbours, dense]
max_samples: 200000
settings:
  regressor:
    use: bench.models.statistical.stepwise.StepwiseRegressor
    params: {enter: 0.05, leave: 0.10}
