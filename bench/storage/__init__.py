"""Stored results: their schema, directories and migrations, and their copies in MLflow."""
