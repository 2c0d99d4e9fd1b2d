from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gaitway_models.bundles.bundle import Bundle
from gaitway_models.bundles.manifest import Calibration, NonMatedDistribution
from gaitway_models.embedding.distance import compute_distances
from gaitway_models.embedding.template import PartEmbeddings, Template
from gaitway_models.matching import IDENTIFY_POLICY, VERIFY_POLICY, Policy, Scorer
from gaitway_models.matching.simhash import compute_simhash
from gaitway_models.occlusion.kinds import Occlusion, OcclusionKind
from testing.tiny_bundle import write_tiny_bundle

NON_MATED = NonMatedDistribution(
    overlaps=[0.5, 1], locations=[8, 10], spreads=[2, 1], people=20, walks=2000
)
HIGH_SENSITIVITY = 100  # gives a sample scale of 1
DIMENSIONS = 50  # the distances of normal vectors then have a mean of 10 and a std of 1
# Unit vectors that are 1 pairs, so that references are as far from each other as from the origin.
DIRECTIONS = (np.eye(DIMENSIONS)[1:] + np.eye(DIMENSIONS)[0]) / np.sqrt(2)


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    directory = tmp_path_factory.mktemp("bundle")
    manifest = write_tiny_bundle(directory).manifest
    calibration = Calibration(data="None", gait=NON_MATED, rgb=NON_MATED)
    changes = {"rgb": manifest.gait, "calibration": calibration}
    return Bundle.write_manifest(directory, manifest.model_copy(update=changes))


def make_parts(position, visibility):
    if np.isscalar(position):
        position = position * DIRECTIONS[0]
    return PartEmbeddings(np.tile(np.float32(position), (4, 1)), np.array(visibility, np.float32))


def make_template(bundle, gait, rgb=None, visibility=(1, 1, 1, 1), sensitivity=HIGH_SENSITIVITY):
    """Every part is at the position `gait` or `rgb`, a number or a vector."""
    rgb_parts = None if rgb is None else make_parts(rgb, visibility)
    return Template(
        bundle.id, make_parts(gait, visibility), rgb_parts, Occlusion(), 25, sensitivity
    )


def verify_alone(bundle, probe, *references, policy=VERIFY_POLICY):
    """Return the candidate and the decision in a gallery of one subject."""
    (candidate,), decision = Scorer(bundle).verify(probe, 0, {0: references}, policy=policy)
    return candidate, decision


def make_gallery(bundle, *subjects):
    """Each subject is its gait's and its RGB's distance from the origin; the latter may be None."""
    return {
        index: [make_template(bundle, gait * direction, None if rgb is None else rgb * direction)]
        for index, ((gait, rgb), direction) in enumerate(zip(subjects, DIRECTIONS, strict=False))
    }


def draw_templates(bundle, rng, count, scale=1.0, offset=0.0):
    """Non-mated templates from a camera that multiplies all distances by `scale`."""
    positions = offset + scale * rng.normal(size=(count, DIMENSIONS))
    return [make_template(bundle, position, sensitivity=8.5 * scale) for position in positions]


def measure_fpir(bundle, probes, references):
    gallery = {index: [reference] for index, reference in enumerate(references)}
    comparisons = Scorer(bundle).compare_with_gallery(probes, gallery)
    return np.mean([each.identify(IDENTIFY_POLICY).decision.is_match for each in comparisons])


def test_euclidean_distance_is_the_weighted_mean_of_the_parts():
    first = PartEmbeddings(np.array([[0, 0], [0, 0], [9, 9]]), np.array([1, 1, 0]))
    second = PartEmbeddings(np.array([[3, 4], [0, 2], [0, 0]]), np.array([1, 0.5, 1]))
    pairs = compute_distances([first], [second], "euclidean")
    assert pairs.distance[0, 0] == pytest.approx((5 + 0.5 * 2) / 1.5, abs=1e-3)
    assert pairs.overlap[0, 0] == pytest.approx(0.5, abs=1e-3)


def test_cosine_distance_ignores_occluded_parts():
    first = PartEmbeddings(np.array([[1, 0], [5, 5]]), np.array([1, 0]))
    second = PartEmbeddings(np.array([[1, 1], [-7, 3]]), np.array([1, 1]))
    distance = compute_distances([first], [second], "cosine").distance[0, 0]
    assert distance == pytest.approx(1 - 0.5**0.5, abs=1e-3)


@pytest.mark.parametrize(("visibility", "expected"), [((1, 1, 1, 1), 4), ((1, 1, 0, 0), 1)])
def test_score_is_z_score_at_same_overlap(bundle, visibility, expected):
    probe = make_template(bundle, 0, visibility=visibility)
    candidate, _ = verify_alone(bundle, probe, make_template(bundle, 6))
    assert candidate.score == pytest.approx(expected, 1e-3)


@pytest.mark.parametrize("visibility", [(0, 0, 1, 1), (0, 0.3, 1, 1)])
def test_verify_small_overlap_is_limited_by_occlusion(bundle, visibility):
    probe = make_template(bundle, 0, visibility=(1, 1, 0, 0))
    reference = make_template(bundle, 0, visibility=visibility)
    _, decision = verify_alone(bundle, probe, reference, policy=Policy(0.1, uses_rgb=True))
    assert (decision.is_match, decision.limited_by) == (False, "OCCLUSION")


@pytest.mark.parametrize("scale", [1, 0.6, 0.3])
@pytest.mark.parametrize("gallery_size", [1, 3, 30])
def test_identify_shared_defect_holds_fpir(bundle, scale, gallery_size):
    rng = np.random.default_rng(0)
    probes, references = (draw_templates(bundle, rng, n, scale) for n in (200, gallery_size))
    assert measure_fpir(bundle, probes, references) <= 0.02


def test_identify_shared_defect_keeps_mated_match(bundle):
    rng = np.random.default_rng(0)
    references = draw_templates(bundle, rng, 10, scale=0.5)
    position = references[3].gait.embedding[0] + 0.1 * rng.normal(size=DIMENSIONS)
    gallery = {index: [reference] for index, reference in enumerate(references)}
    probe = make_template(bundle, position, sensitivity=4)
    candidates, decision = Scorer(bundle).identify(probe, gallery)
    assert (candidates[0].subject, decision.is_match, decision.limited_by) == (3, True, "NONE")


@pytest.mark.parametrize("sensitivity", [4, None], ids=["measured", "stored by 0.1"])
def test_identify_one_defective_reference_in_clean_gallery_holds_fpir(bundle, sensitivity):
    rng = np.random.default_rng(0)
    defective, *probes = draw_templates(bundle, rng, 201, scale=0.45, offset=1)
    references = [replace(defective, sensitivity=sensitivity), *draw_templates(bundle, rng, 10)]
    assert measure_fpir(bundle, probes, references) <= 0.02


def test_decision_names_cohort_or_sample_as_limit(bundle):
    probe, reference = (make_template(bundle, position, sensitivity=5) for position in (0, 4))
    assert verify_alone(bundle, probe, reference)[1].limited_by == "DISTINCTIVENESS"
    gallery = make_gallery(bundle, *((4 + index / 10, None) for index in range(8)))
    assert (
        Scorer(bundle).identify(make_template(bundle, 0), gallery).decision.limited_by == "COHORT"
    )
    assert verify_alone(bundle, probe, make_template(bundle, 9))[1].limited_by == "SCORE"


@pytest.mark.parametrize(
    ("gait", "other_rgb", "policy", "expected"),
    [
        (8.7, 10, IDENTIFY_POLICY, "NONE"),
        (10, 10, IDENTIFY_POLICY, "GAIT_SUPPORT"),
        (10, 10, Policy(0.3, uses_rgb=True), "GAIT_SUPPORT"),
        (8.7, 1.1, IDENTIFY_POLICY, "GAIT_SUPPORT"),
        (8.7, 10, Policy(0.01, uses_rgb=False), "GAIT_SUPPORT"),
    ],
    ids=["supported", "clothes alone", "clothes alone, lax rate", "uniform", "gait only"],
)
def test_identify_rare_appearance_matches_only_with_gait_support(
    bundle, gait, other_rgb, policy, expected
):
    gallery = make_gallery(bundle, (gait, 1), (10.1, other_rgb), (11, 10), (12, 10))
    candidates, decision = Scorer(bundle).identify(
        make_template(bundle, 0, 0), gallery, policy=policy
    )
    assert (candidates[0].subject, decision.limited_by) == (0, expected)
    assert decision.is_match == (expected == "NONE")


def test_verify_uses_appearance_only_on_request(bundle):
    gallery = make_gallery(bundle, (7.5, 1), (10, 10), (11, 10))
    for uses_rgb in (False, True):
        policy = replace(VERIFY_POLICY, uses_rgb=uses_rgb)
        result = Scorer(bundle).verify(make_template(bundle, 0, 0), 0, gallery, policy=policy)
        assert result.decision.is_match == uses_rgb


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    positions=st.lists(
        st.tuples(st.floats(3, 14, allow_subnormal=False), st.floats(0, 14, allow_subnormal=False)),
        min_size=1,
        max_size=6,
    ),
    error_rate=st.sampled_from([0.001, 0.01, 0.05, 0.3]),
)
def test_identify_appearance_never_hides_gait_match(bundle, positions, error_rate):
    gallery, probe = make_gallery(bundle, *positions), make_template(bundle, 0, 0)
    by_gait, fused = (
        Scorer(bundle).identify(probe, gallery, policy=Policy(error_rate, uses_rgb))
        for uses_rgb in (False, True)
    )
    scores = [candidate.score for candidate in fused.candidates]
    assert scores == sorted(scores, reverse=True)
    if by_gait.decision.is_match:
        assert fused.decision.is_match
        assert fused.candidates[0].gait_score >= fused.decision.threshold


def test_score_other_clothes_or_gray_video_equals_gait_score(bundle):
    results = [
        Scorer(bundle).identify(
            make_template(bundle, 0, 0), make_gallery(bundle, (5, rgb), (10, 9))
        )
        for rgb in (20, None)
    ]
    changed, gray = (result.candidates[0] for result in results)
    assert changed.score == gray.score == gray.gait_score
    assert gray.rgb_score is None


def test_several_templates_raise_mated_score_only(bundle):
    probe, far, near = (make_template(bundle, position) for position in (0, 9, 5))
    alone, _ = verify_alone(bundle, probe, far)
    with_near, _ = verify_alone(bundle, probe, far, near)
    assert (with_near.score > alone.score, with_near.best_template) == (True, 1)
    assert verify_alone(bundle, probe, *[far] * 10)[0].score < alone.score
    # Three templates that are each 7.2 from the probe, in different directions.
    references = [make_template(bundle, 7.2 * axis) for axis in np.eye(3)]
    probe = make_template(bundle, np.zeros(3))
    assert not verify_alone(bundle, probe, references[0])[1].is_match
    assert verify_alone(bundle, probe, *references)[1].is_match


def test_threshold_follows_error_rate_and_gallery_size(bundle):
    probe, reference = make_template(bundle, 0), make_template(bundle, 6.5)
    _, verify = verify_alone(bundle, probe, reference)
    large = Scorer(bundle).identify(probe, {0: [reference]}, gallery_size=1000).decision
    assert (verify.threshold, large.threshold) == pytest.approx((3.090, 4.264), abs=1e-3)
    assert (verify.is_match, verify.beyond_calibration, verify.note) == (True, False, "")
    assert (large.is_match, large.beyond_calibration) == (False, True)
    assert "extrapolated" in large.note


def test_decision_reports_segmenter_mismatch(bundle):
    probe, same, other = (replace(make_template(bundle, 0), segmenter_id=name) for name in "aab")
    assert verify_alone(bundle, probe, same)[1].note == ""
    assert "segmenters" in verify_alone(bundle, probe, other)[1].note


def test_uncalibrated_bundle_ranks_by_both_branches_and_matches_nobody(bundle):
    plain = replace(bundle, manifest=bundle.manifest.model_copy(update={"calibration": None}))
    result = Scorer(plain).identify(make_template(plain, 0, 0), make_gallery(plain, (1, 3)))
    assert result.candidates[0].score == pytest.approx(-2, abs=1e-3)
    assert (result.decision.is_match, result.decision.limited_by) == (False, "UNCALIBRATED")
    assert "gaitway calibrate" in result.decision.note


def test_scorer_rejects_template_of_another_bundle(bundle):
    probe = make_template(bundle, 0)
    with pytest.raises(ValueError, match="different bundles"):
        verify_alone(bundle, probe, replace(probe, bundle_id="other"))


def test_simhash_tracks_angle_and_ignores_occluded_parts():
    first, other = np.random.default_rng(0).normal(size=(2, 32, 128))
    seen, top = np.ones(32), np.arange(32) < 16

    def differing(one, two):
        return np.unpackbits(compute_simhash(one) ^ compute_simhash(two)).mean()

    assert differing(PartEmbeddings(first, seen), PartEmbeddings(other, seen)) == pytest.approx(
        0.5, abs=0.04
    )
    assert differing(PartEmbeddings(first, seen), PartEmbeddings(first, top)) == pytest.approx(
        0.25, abs=0.04
    )
    assert (
        differing(
            PartEmbeddings(first, top), PartEmbeddings(np.where(top[:, None], first, other), top)
        )
        == 0
    )


def test_template_serialization_round_trips(bundle):
    stored = replace(
        make_template(bundle, [1.5], [2.5]),
        occlusion=Occlusion(OcclusionKind.TOP, 0.25),
        segmenter_id="a",
    )
    back = Template.from_bytes(stored.to_bytes())
    assert (back.bundle_id, back.occlusion, back.frame_count) == (bundle.id, stored.occlusion, 25)
    assert (back.sensitivity, back.segmenter_id) == (HIGH_SENSITIVITY, "a")
    assert np.array_equal(back.gait.embedding, stored.gait.embedding)
    assert np.array_equal(back.rgb.embedding, stored.rgb.embedding)
