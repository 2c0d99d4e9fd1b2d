"""Occlusion kinds, synthetic occlusions, and realignment of occluded bodies."""
