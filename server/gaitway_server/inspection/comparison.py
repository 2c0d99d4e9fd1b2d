"""Comparison of two tracks: the Verify decision, and the similarity of each body part."""

from dataclasses import dataclass

import numpy as np

from gaitway_models.bundles.manifest import Branch
from gaitway_models.embedding.distance import compute_part_similarities
from gaitway_models.embedding.template import PartEmbeddings
from gaitway_models.errors import UserError
from gaitway_models.matching import Candidate, Decision, Scorer
from gaitway_models.pipeline import select_track
from gaitway_server.inspection.body_parts import BODY_PARTS
from gaitway_server.inspection.inspector import InspectionResult, Inspector

_MIN_VISIBILITY = 0.35


@dataclass(frozen=True)
class Comparison:
    """`similarities` maps modality and body part to a cosine, or to None if it is occluded."""

    track_ids: tuple[int, int]
    scores: Candidate[None]
    decision: Decision
    similarities: dict[str, dict[str, float | None]]


def compare_tracks(
    inspector: Inspector, results: list[InspectionResult], track_ids: tuple[int | None, int | None]
) -> Comparison | None:
    """Compare one track of each result. Return None if either has no usable track.

    Args:
        track_ids: The track of each result; None selects its longest usable track.
    """
    probe_id, reference_id = map(_select_track_id, results, track_ids, strict=True)
    if probe_id is None or reference_id is None:
        return None
    probe = inspector.embedder.embed_sample(results[0].usable_tracks[probe_id].sample)
    reference = inspector.embedder.embed_sample(results[1].usable_tracks[reference_id].sample)
    scorer, manifest = Scorer(inspector.bundle), inspector.bundle.manifest
    (scores,), decision = scorer.verify(probe, None, {None: [reference]})
    similarities = {"Gait": _compare_body_parts(manifest.gait, probe.gait, reference.gait)}
    if manifest.rgb and probe.rgb and reference.rgb:
        similarities["Appearance"] = _compare_body_parts(manifest.rgb, probe.rgb, reference.rgb)
    return Comparison((probe_id, reference_id), scores, decision, similarities)


def _select_track_id(result: InspectionResult, track_id: int | None) -> int | None:
    if track_id is None:
        longest = select_track(result.tracks, allow_multiple=True)
        return longest.track_id if longest and longest.refusal is None else None
    if track_id not in result.usable_tracks:
        usable = ", ".join(map(str, result.usable_tracks)) or "none"
        raise UserError(f"{result.name} has no usable track {track_id}. Usable tracks: {usable}.")
    return track_id


def _compare_body_parts(
    branch: Branch, probe: PartEmbeddings, reference: PartEmbeddings
) -> dict[str, float | None]:
    """Average the embedding parts' cosines, weighted by visibility and body part overlap."""
    cosines = compute_part_similarities(probe, reference)
    visibility = np.minimum(probe.visibility, reference.visibility).astype(float)
    tops, bottoms = np.transpose(branch.parts)
    similarities: dict[str, float | None] = {}
    for name, (top, bottom) in BODY_PARTS.items():
        overlap = (np.minimum(bottoms, bottom) - np.maximum(tops, top)).clip(0) / (bottoms - tops)
        is_visible = overlap @ visibility > _MIN_VISIBILITY * overlap.sum()
        similarities[name] = (
            float(np.average(cosines, weights=overlap * visibility)) if is_visible else None
        )
    return similarities
