"""Extraction of templates from samples, and the distances between them."""
