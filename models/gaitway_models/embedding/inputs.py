"""Preprocessing of a sample into a branch's input arrays, for both serving and training."""

from dataclasses import replace
from typing import Literal

import numpy as np

from gaitway_models.arrays import Integers, Pixels
from gaitway_models.bundles.manifest import BranchInput
from gaitway_models.embedding.knee_strip import extract_knee_strip, split_intervals
from gaitway_models.occlusion.geometry import OcclusionGeometry
from gaitway_models.samples.sample import Sample

Modality = Literal["gait", "rgb"]
MIN_INPUT_FRAMES = 3  # required by networks with a temporal stride; shorter samples are looped


def select_frame_indices(frame_count: int, count: int | None) -> Integers:
    """Return up to `count` evenly spaced indices below `frame_count`, or all if it is None."""
    count = min(count or frame_count, frame_count)
    return (2 * np.arange(count) + 1) * frame_count // (2 * count)


def build_branch_inputs(
    modality: Modality, spec: BranchInput, sample: Sample, geometry: OcclusionGeometry
) -> dict[str, Pixels]:
    """Return the inputs that `spec` describes, without the batch axis.

    Returns:
        "frames": Realigned silhouettes [T, 64, 64] or color crops [T, 128, 88, 3].
        "knee_strips": [I, L, 44, 3], if `spec.knees` is set.
        "observed": [K, 64, 64] before realignment, unless `spec.occlusion_frames` is 0. They are
            the input of the occlusion detector, whose feature is the branch's input "occlusion".
    """
    if modality == "gait" and not (spec.knees and spec.knees.colour):
        sample = replace(sample, color=None)
    indices = select_frame_indices(len(sample), spec.frames)
    indices = np.resize(
        indices, max(len(indices), min(spec.frames or MIN_INPUT_FRAMES, MIN_INPUT_FRAMES))
    )
    sample = sample.select_frames(indices)
    sample = replace(sample, silhouettes=sample.get_network_silhouettes())
    realigned = geometry.select_frames(indices).realign_sample(sample)
    frames = realigned.silhouettes if modality == "gait" else realigned.color
    if frames is None:
        raise ValueError("the RGB branch needs a sample with color crops")
    inputs = {"frames": frames}
    if spec.knees:
        strip = extract_knee_strip(realigned, spec.knees.colour)
        inputs["knee_strips"] = split_intervals(strip, spec.knees.interval)
    if spec.occlusion_frames != 0:
        indices, step = (
            select_frame_indices(len(sample), spec.occlusion_frames),
            spec.occlusion_step,
        )
        inputs["observed"] = sample.silhouettes[indices[step // 2 :: step]]
    return inputs
