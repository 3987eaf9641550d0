"""Measurements of speed and quality. docs/benchmarks.md has the commands and the figures."""
