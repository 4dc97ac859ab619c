description: AutoGluon Tabular on the feature table. Forecasts the distribution of the change.
model: autogluon
sees: [history, neighbours, dense]
max_samples: 300000
settings:
  learners:
    GBM:
      - {learning_rate: 0.08, num_leaves: 24, min_data_in_leaf: 500, feature_fraction: 0.25, lambda_l2: 30, max_bin: 63, num_boost_round: 400}
    CAT:
      - {learning_rate: 0.15, depth: 6, l2_leaf_reg: 50, rsm: 0.25, border_count: 32, iterations: 300}
    XGB:
      - {learning_rate: 0.15, max_depth: 5, min_child_weight: 100, colsample_bytree: 0.25, max_bin: 32, n_estimators: 120}
    MLP:
      - {}
