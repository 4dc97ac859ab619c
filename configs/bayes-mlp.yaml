description: The mean of the best of several small networks with Bayesian regularisation.
model: estimator
sees: [history, neighbours, dense]
max_samples: 20000
settings:
  regressor:
    use: bench.models.statistical.bayes_mlp.BayesianNetworks
    params: {hidden: 4, networks: 6, keep: 3}
