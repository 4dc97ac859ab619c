description: Linear discriminant analysis on the change of class.
model: estimator
sees: [history, neighbours, dense]
targets: [classification]
max_samples: 200000
settings:
  classifier:
    use: sklearn.discriminant_analysis.LinearDiscriminantAnalysis
    params: {solver: lsqr, shrinkage: 0.1}
    search: {shrinkage: {low: 0.01, high: 0.9, log: true}}
