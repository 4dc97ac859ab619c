"""Issuing an outlook from the data as it stood on one day."""
