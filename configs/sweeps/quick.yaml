description: A few minutes' look at the baselines and LightGBM.
tasks: [droughted]
models: [persistence, climatology, transition, ridge, lightgbm]
horizons: [1, 3, 6]
budget: 20s
