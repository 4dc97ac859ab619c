"""Scores and intervals: pure functions of arrays."""
