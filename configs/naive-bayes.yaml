description: Gaussian naive Bayes on the change of class.
model: estimator
sees: [history, neighbours, dense]
targets: [classification]
max_samples: 200000
settings:
  classifier:
    use: sklearn.naive_bayes.GaussianNB
    params: {var_smoothing: 1.0}
    search: {var_smoothing: {low: 0.01, high: 30.0, log: true}}
