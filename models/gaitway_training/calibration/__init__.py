"""Fit and transfer score calibrations, and measure their error rates."""
