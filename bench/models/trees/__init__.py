"""Tree learners: LightGBM and AutoGluon."""
