"""Protocols on one-dimensional templates, so that the metrics can be computed by hand.

A score is 5 minus the distance. Verify's thresholds are 2.33 at 1% and 3.09 at 0.1%, and
Identify's is 2.57 for two subjects.
"""

from pathlib import Path

import numpy as np
import pytest

from gaitway_models.bundles.bundle import Bundle
from gaitway_models.bundles.manifest import (
    Branch,
    BranchInput,
    Calibration,
    Manifest,
    NonMatedDistribution,
    Normalization,
    OnnxFile,
)
from gaitway_models.embedding.template import PartEmbeddings, Template
from gaitway_models.errors import AcquisitionError, Reason
from gaitway_models.occlusion.kinds import Occlusion
from gaitway_training.data import LabeledSequence, SequenceFormat
from gaitway_training.evaluation import splits
from gaitway_training.evaluation.embedding import EmbeddingResults
from gaitway_training.evaluation.run import compute_protocol_metrics

BRANCH = Branch(
    file=OnnxFile(name="none", sha256=""),
    input=BranchInput(),
    parts=[(0, 1)],
    channels=1,
    distance="euclidean",
)
NON_MATED = NonMatedDistribution(overlaps=[1], locations=[5], spreads=[1], people=9, walks=99)
FIXED_SCALE = Normalization(unmeasured_scale=1, sample_weight=1e9)
MANIFEST = Manifest(
    name="line",
    description="",
    training_data="",
    terms="",
    gait=BRANCH,
    rgb=BRANCH,
    calibration=Calibration(data="", gait=NON_MATED, rgb=NON_MATED, normalization=FIXED_SCALE),
)


def evaluate_points(build_splits, points):
    """`points` maps each sequence to a gait value, (gait, RGB), or None if not acquired."""
    embedded = EmbeddingResults({}, {})
    sequences = [
        LabeledSequence(*name.split("/"), Path(name), SequenceFormat.SAMPLE) for name in points
    ]
    for sequence, point in zip(sequences, points.values(), strict=True):
        if point is None:
            embedded.errors[sequence] = AcquisitionError(Reason.TOO_SHORT, "")
            continue
        gait, *rgb = (
            PartEmbeddings(np.array([[x]], float), np.ones(1)) for x in np.atleast_1d(point)
        )
        embedded.templates[sequence] = Template(
            "id", gait, rgb[0] if rgb else None, Occlusion(), 25
        )
    return compute_protocol_metrics(
        build_splits(sequences), Bundle(Path(), MANIFEST, "id"), embedded
    )


def split_by_role(sequences):
    groups = ([sequence for sequence in sequences if sequence.condition == role] for role in "gp")
    return splits.split_directories(*groups)


@pytest.mark.parametrize("max_batch_pairs", [1, 1000])
def test_closed_set_cross_view_averages_off_diagonal_cells(monkeypatch, max_batch_pairs):
    monkeypatch.setattr("gaitway_training.evaluation.comparison._MAX_BATCH_PAIRS", max_batch_pairs)
    gallery = {"a/nm-01/000": 0, "b/nm-01/000": 10, "a/nm-01/090": 20, "b/nm-01/090": 30}
    probes = {"a/nm-05/000": 1, "b/nm-05/000": 9, "a/nm-06/000": None, "b/nm-05/090": 29}
    metrics = evaluate_points(splits.split_casia_b, gallery | probes)["closed_set"]["NM"]["gait"]
    # At 090, a is nearest to both probes of 000; the third is not acquired, so it always misses.
    assert metrics["views"] == {
        "000": {"000": 66.67, "090": 33.33},
        "090": {"000": 100, "090": 100},
    }
    assert metrics["rank_1"] == pytest.approx((33.33 + 100) / 2)
    assert metrics["rank_5"] == pytest.approx((66.67 + 100) / 2)
    assert metrics["map"] == pytest.approx(100 * (1 + 1 / 2 + 0 + 1) / 4)


def test_closed_set_ranks_sequences_or_subjects_by_protocol():
    points = {"a/{g}/1": 0, "a/{g}/2": 1, "b/{g}/1": 9, "b/{p}/1": 2}
    for build_splits, gallery, probe, expected_cmc in [
        (splits.split_grew_local, "01", "02", [0, 0, 100]),
        (split_by_role, "g", "p", [0, 100, 100]),
    ]:
        named = {name.format(g=gallery, p=probe): x for name, x in points.items()}
        assert (
            evaluate_points(build_splits, named)["closed_set"]["all"]["gait"]["cmc"][:3]
            == expected_cmc
        )


def test_decision_metrics_failures_to_acquire_never_improve_rates():
    gallery = {"a/g/1": 0, "b/g/1": 20}
    # Scores of 4 and 2.8 as a, 1 as a, 4 as the wrong subject, and a failure to acquire.
    mated = {"a/p/1": 1, "a/p/2": 2.2, "a/p/3": 4, "b/p/1": -1, "b/p/2": None}
    # A score of 2.45 as b passes only Verify at 1%.
    non_mated = {"x/p/1": 22.55, "x/p/2": 19, "y/p/1": 10, "y/p/2": 50, "y/p/3": None}
    metrics = evaluate_points(split_by_role, gallery | mated | non_mated)
    assert metrics["closed_set"]["all"]["gait"]["rank_1"] == 60
    assert metrics["open_set"] == {
        "enrolled_probes": 5,
        "matched_rightly": 40,
        "matched_wrongly": 20,
        "stranger_probes": 4,
        "strangers_matched": 25,
    }
    # Four mated probes make one false claim each, and four non-mated probes make two.
    attempts = {"owner_attempts": 5, "impostor_attempts": 12}
    assert metrics["verify"] == {
        "0.01": attempts | {"owners_accepted": 40, "impostors_accepted": 100 * 3 / 12},
        "0.001": attempts | {"owners_accepted": 20, "impostors_accepted": 100 * 2 / 12},
    }
    assert metrics["acquisition"]["probes"] == {"walks": 10, "failed": 2, "failure_rate": 20}


def test_fnir_at_fpir_counts_misidentified_and_unacquired_probes():
    non_mated = {f"x/p/{distance}": -distance for distance in range(1, 11)}
    # One non-mated probe in ten is nearer than 2. Of the mated probes, one is too, one is
    # farther, one is misidentified, and one is not acquired.
    mated = {"a/p/1": 1.5, "a/p/2": 3, "a/p/3": 50, "a/p/4": None}
    metrics = evaluate_points(split_by_role, {"a/g/1": 0, "b/g/1": 50} | mated | non_mated)
    assert metrics["fnir_at_fpir"] == {"gait": {"0.1": 75, "0.01": None}}


def test_closed_set_with_color_reports_each_modality():
    gallery = {"a/g/1": (0, 0), "b/g/1": (2, 9)}
    # RGB resolves a near tie; changed clothes make RGB alone wrong; a gray probe has no RGB.
    probes = {"a/p/1": (1.05, 0), "a/p/2": (-2, 20), "b/p/1": 2, "b/p/2": (2, 9)}
    metrics = evaluate_points(split_by_role, gallery | probes)["closed_set"]["all"]
    assert {name: each["rank_1"] for name, each in metrics.items()} == {
        "gait": 75,
        "rgb": 50,
        "fused": 100,
    }
