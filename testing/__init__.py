"""Utilities that tests and benchmarks share. It imports neither."""
