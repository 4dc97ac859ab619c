"""Errors, files, locks and YAML catalogues that every other package uses."""
