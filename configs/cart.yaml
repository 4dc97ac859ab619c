description: One decision tree.
model: estimator
sees: [history, neighbours, dense]
max_samples: 70000
settings:
  trials: 3
  regressor:
    use: sklearn.tree.DecisionTreeRegressor
    params: {max_depth: 8, min_samples_leaf: 200}
    search: {max_depth: {low: 4, high: 12}}
  classifier:
    use: sklearn.tree.DecisionTreeClassifier
    params: {max_depth: 8, min_samples_leaf: 200}
    search: {max_depth: {low: 4, high: 12}}
