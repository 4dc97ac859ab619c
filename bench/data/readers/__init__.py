"""Discovering and parsing table files.

Columns get canonical names, which `--column` and `source.columns` expose: `fips` is the identifier of any region or
station, and `score` is the target.
"""
