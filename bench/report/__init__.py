"""Formatting evaluation results as text, LaTeX, figures and pages. This package computes no metric."""
