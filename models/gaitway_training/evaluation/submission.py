"""Write the submission file for GREW's competition server."""

import csv
from pathlib import Path

import numpy as np

from gaitway_models.errors import UserError
from gaitway_training.data import LabeledSequence
from gaitway_training.evaluation.comparison import SequenceComparator, batch_probes
from gaitway_training.evaluation.splits import Split

_MAX_RANK = 20
_NO_SUBJECT = "0"


def write_submission(path: Path, split: Split, comparator: SequenceComparator) -> None:
    """Write one row per probe, with the subject ids of its 20 nearest gallery sequences."""
    gallery = [reference for reference in split.gallery if reference in comparator.templates]
    if not gallery:
        raise UserError("No gallery sequence is usable, so there is nothing to submit.")
    nearest: dict[LabeledSequence, list[str]] = {}
    probes = [probe for probe in split.probes if probe in comparator.templates]
    for batch in batch_probes(probes, len(gallery)):
        labels, scores = comparator.score_sequences(batch, gallery)
        order = np.argsort(-scores.get("fused", scores["gait"]), kind="stable")[:, :_MAX_RANK]
        nearest |= dict(zip(batch, np.array(labels)[order].tolist(), strict=True))
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["videoId", *(f"rank{rank}" for rank in range(1, _MAX_RANK + 1))])
        for probe in split.probes:
            subject_ids = nearest.get(probe, [])
            writer.writerow(
                [probe.view, *subject_ids, *[_NO_SUBJECT] * (_MAX_RANK - len(subject_ids))]
            )
