"""Training of a recipe's networks on a dataset."""
