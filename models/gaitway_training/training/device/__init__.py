"""Sampling and augmentation of the gait stage, as tensor operations on the training device.

A training step never reads a value back from the device, so the host runs ahead of it.
"""
