"""Vectors as an index holds them: what made each, and where it lies in a row."""
