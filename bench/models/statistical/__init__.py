"""Regressions, classifiers and the analog method."""
