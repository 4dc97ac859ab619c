description: Nearest neighbours in the feature table.
model: estimator
sees: [history, neighbours, dense]
max_samples: 40000
settings:
  trials: 3
  regressor:
    use: sklearn.neighbors.KNeighborsRegressor
    params: {n_neighbors: 50}
    search: {n_neighbors: {low: 10, high: 200, log: true}}
  classifier:
    use: sklearn.neighbors.KNeighborsClassifier
    params: {n_neighbors: 50}
    search: {n_neighbors: {low: 10, high: 200, log: true}}
