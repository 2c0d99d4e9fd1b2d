"""Batch enrollment from arguments, a directory tree or a CSV file."""
