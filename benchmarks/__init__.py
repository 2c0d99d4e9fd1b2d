"""Commands that measure Gaitway. Run them from a checkout with python -m."""
