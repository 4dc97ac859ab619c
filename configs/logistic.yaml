description: Multinomial logistic regression on the change of class.
model: estimator
sees: [history, neighbours, dense]
targets: [classification]
max_samples: 70000
settings:
  trials: 3
  classifier:
    use: sklearn.linear_model.LogisticRegression
    params: {C: 0.01, max_iter: 200}
    search: {C: {low: 0.0003, high: 0.1, log: true}}
