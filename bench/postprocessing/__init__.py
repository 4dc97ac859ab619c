"""Estimators that are fitted to forecasts: calibration, decision rules, ensembles and bias correction."""
