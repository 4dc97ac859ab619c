"""The Panel: downloading its source files, reading them and caching the arrays."""
