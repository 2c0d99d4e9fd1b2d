"""Readers for gait datasets in their common directory layouts."""

from gaitway_training.data.dataset import Dataset, open_dataset
from gaitway_training.data.sequence import LabeledSequence, SequenceFormat

__all__ = ["Dataset", "LabeledSequence", "SequenceFormat", "open_dataset"]
