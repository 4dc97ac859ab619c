"""The feature table. docs/features.md defines each column."""
