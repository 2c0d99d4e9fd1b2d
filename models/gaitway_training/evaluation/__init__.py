"""Evaluation protocols, metrics and reports, on the serving code. No module here imports torch."""
