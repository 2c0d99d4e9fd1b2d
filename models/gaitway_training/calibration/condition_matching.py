"""Pair sequences by view, from their silhouettes and never from directory names.

Non-mated pairs are most similar in the same view, which is the case in a deployment.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from gaitway_models.arrays import Floats, Integers, Pixels

MAX_OTHER_SUBJECTS = 30
NO_SEQUENCE = -1

_LEG_ROWS = slice(36, None)  # the legs show the view, and little of the body shape
_DESCRIPTOR_SIZE = 32, 7  # width, height


def compute_descriptor(silhouettes: Pixels) -> Floats:
    """Return the coarse mean and standard deviation images of the legs in [T, 64, 64]."""
    frames = silhouettes[:, _LEG_ROWS].astype(np.float32) / 255
    images = frames.mean(axis=0), frames.std(axis=0)
    return np.ravel([cv2.resize(x, _DESCRIPTOR_SIZE, interpolation=cv2.INTER_AREA) for x in images])


def match_conditions(subject_ids: Sequence[str], descriptors: Floats) -> Integers:
    """Return [N, 1 + S]: for each sequence, the nearest sequence of each of several subjects.

    Column 0 is from its own subject, or NO_SEQUENCE if that has no other. The S other columns are
    from the next subjects in order of first appearance, up to `MAX_OTHER_SUBJECTS`.
    """
    label_by_id = {subject_id: label for label, subject_id in enumerate(dict.fromkeys(subject_ids))}
    labels = np.array([label_by_id[subject_id] for subject_id in subject_ids])
    costs = np.square(descriptors).sum(axis=1) - 2 * descriptors @ descriptors.T
    np.fill_diagonal(costs, np.inf)
    groups = [np.flatnonzero(labels == label) for label in label_by_id.values()]
    nearest = np.column_stack([group[costs[:, group].argmin(axis=1)] for group in groups])
    nearest[nearest == np.arange(len(labels))[:, None]] = NO_SEQUENCE
    offsets = np.arange(min(len(groups), 1 + MAX_OTHER_SUBJECTS))
    return np.take_along_axis(nearest, (labels[:, None] + offsets) % len(groups), axis=1)
