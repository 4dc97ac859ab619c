"""The model interface, presets, the hyperparameter search and the built-in model families."""
