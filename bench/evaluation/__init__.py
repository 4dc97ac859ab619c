"""Boards, rankings, diagnostics and submissions, computed from stored results."""
