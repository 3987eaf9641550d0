"""Vectors as an index holds them: what made each, where it lies in a row, and how two are compared."""
