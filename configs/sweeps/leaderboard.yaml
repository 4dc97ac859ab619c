description: The published results, nationwide and on the station counties. Needs the extras `deep` and `pretrained`.
grids:
  - tasks: [droughted-stations]
    models: [persistence, climatology, majority, transition, ridge, lightgbm, autogluon, scenario]
  - tasks: [droughted-stations]
    models: [scenario]
    set: {scenario.weather: observed}
  - tasks: [droughted-stations]
    models: [lstm, chronos]
    targets: [regression]
  - tasks: [droughted-stations]
    models: [autogluon-paper]
    targets: [regression]
    horizons: [3]
  - tasks: [droughted-stations]
    models: [persistence, climatology, transition, ridge, lightgbm, scenario]
    targets: [regression]
    years: 2013-2020
  - tasks: [droughted-stations]
    models: [scenario]
    targets: [regression]
    years: 2013-2020
    set: {scenario.weather: observed}
  - tasks: [uscrn]
    models: [persistence, climatology, majority, transition, ridge, lightgbm, autogluon, ensemble, scenario,
      lightgbm-window, xgboost, catboost, random-forest, logistic, lda, naive-bayes]
    horizons: [3]
  - tasks: [uscrn]
    models: [lightgbm-mean, stepwise, splines, bayes-mlp, knn, cart, bagged-trees, analog, lstm, transformer, cnn,
      chronos]
    targets: [regression]
    horizons: [3]
