"""Template extraction with a bundle's networks."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gaitway_models.arrays import Floats, Pixels
from gaitway_models.bundles.bundle import Bundle
from gaitway_models.bundles.manifest import Branch
from gaitway_models.embedding.distance import compute_distances
from gaitway_models.embedding.inputs import Modality, build_branch_inputs, select_frame_indices
from gaitway_models.embedding.shape_sensitivity import SENSITIVITY_FRAME_COUNT, warp_body_shape
from gaitway_models.embedding.template import PartEmbeddings, Template
from gaitway_models.errors import BundleError
from gaitway_models.inference.runtime import Runtime
from gaitway_models.occlusion.geometry import OcclusionGeometry
from gaitway_models.occlusion.kinds import Occlusion, OcclusionKind
from gaitway_models.samples.sample import Sample

_OCCLUSION_KIND_FRAME_COUNT = 4
_LOCATOR_STRIDE = 4  # the other frames are processed only if these show an occlusion


class Embedder:
    """Extracts templates from samples. Thread-safe."""

    def __init__(self, bundle: Bundle, runtime: Runtime) -> None:
        self._bundle = bundle
        self._networks = {
            name: runtime.load_model(name, bundle.directory / file.name).run_batch
            for name, file in bundle.manifest.get_network_files().items()
        }

    def embed_sample(self, sample: Sample) -> Template:
        """Return the sample's template. `rgb` is None without color crops or an RGB branch."""
        manifest = self._bundle.manifest
        sample = replace(sample, silhouettes=sample.get_network_silhouettes())
        geometry = self.estimate_occlusion(sample)
        gait, kind_logits = self._run_branch("gait", manifest.gait, sample, geometry)
        rgb = None
        if manifest.rgb and sample.color is not None:
            rgb, _ = self._run_branch("rgb", manifest.rgb, sample, geometry)
        if kind_logits is None and manifest.occlusion_detector:
            indices = select_frame_indices(len(sample), _OCCLUSION_KIND_FRAME_COUNT)
            _, kind_logits = self._detect_occlusion(sample.silhouettes[indices])
        kind = OcclusionKind.NONE
        if kind_logits is not None:
            kind = list(OcclusionKind)[int(kind_logits.mean(axis=0).argmax())]
        occlusion = geometry.summarize_occlusion(kind) if manifest.locator else Occlusion(kind)
        sensitivity = self._measure_sensitivity(sample, geometry, gait)
        return Template(
            self._bundle.id, gait, rgb, occlusion, len(sample), sensitivity, sample.segmenter_id
        )

    def embed_rgb(self, sample: Sample) -> PartEmbeddings:
        """Return only the RGB embeddings, without occlusion estimation, as for still images."""
        branch = self._bundle.manifest.rgb
        if branch is None:
            raise BundleError(f"The bundle in {self._bundle.directory} has no RGB branch.")
        return self._run_branch(
            "rgb", branch, sample, OcclusionGeometry.create_unoccluded(len(sample))
        )[0]

    def estimate_occlusion(self, sample: Sample) -> OcclusionGeometry:
        """Estimate each frame's occlusion geometry. A bundle without a locator reports none."""
        if "locator" not in self._networks:
            return OcclusionGeometry.create_unoccluded(len(sample))
        frames, indices = sample.get_network_silhouettes(), np.arange(len(sample))
        outputs = self._run_locator(frames[::_LOCATOR_STRIDE])[indices // _LOCATOR_STRIDE]
        geometry, skipped = OcclusionGeometry.from_locator(outputs), indices % _LOCATOR_STRIDE > 0
        if geometry.is_unoccluded or not skipped.any():
            return geometry
        outputs[skipped] = self._run_locator(frames[skipped])
        return OcclusionGeometry.from_locator(outputs)

    def _measure_sensitivity(
        self, sample: Sample, geometry: OcclusionGeometry, gait: PartEmbeddings
    ) -> float:
        """Return the geometric mean distance within warped pairs of the central frames."""
        branch = self._bundle.manifest.gait
        start = max((len(sample) - SENSITIVITY_FRAME_COUNT) // 2, 0)
        window = np.arange(len(sample))[start : start + SENSITIVITY_FRAME_COUNT]
        inputs, _ = self._prepare_inputs(
            "gait", branch, sample.select_frames(window), geometry.select_frames(window)
        )
        warped = warp_body_shape(inputs.pop("frames"))
        batch = {name: np.stack([array] * len(warped)) for name, array in inputs.items()}
        embeddings = self._networks["gait"](batch | {"frames": warped})["embedding"]
        copies = [PartEmbeddings(embedding, gait.visibility) for embedding in embeddings]
        pair_distances = compute_distances(
            copies[::2], copies[1::2], branch.distance
        ).distance.diagonal()
        return round(math.sqrt(pair_distances.clip(0).prod()), 4)

    def _run_locator(self, frames: Pixels) -> Floats:
        return self._networks["locator"]({"frames": frames})["placement"]

    def _detect_occlusion(self, frames: Pixels) -> tuple[Floats, Floats]:
        outputs = self._networks["occlusion_detector"]({"frames": frames})
        return outputs["feature"], outputs["kind_logits"]

    def _prepare_inputs(
        self, modality: Modality, branch: Branch, sample: Sample, geometry: OcclusionGeometry
    ) -> tuple[dict[str, NDArray[Any]], Floats | None]:
        """Return the branch's inputs, and the occlusion detector's logits if it needs them."""
        inputs: dict[str, NDArray[Any]] = {
            **build_branch_inputs(modality, branch.input, sample, geometry)
        }
        kind_logits = None
        if "observed" in inputs:
            inputs["occlusion"], kind_logits = self._detect_occlusion(inputs.pop("observed"))
        return inputs, kind_logits

    def _run_branch(
        self, modality: Modality, branch: Branch, sample: Sample, geometry: OcclusionGeometry
    ) -> tuple[PartEmbeddings, Floats | None]:
        """Return the part embeddings, and the occlusion detector's logits if it was run."""
        inputs, kind_logits = self._prepare_inputs(modality, branch, sample, geometry)
        batch = {name: array[np.newaxis] for name, array in inputs.items()}
        embedding = self._networks[modality](batch)["embedding"][0]
        return PartEmbeddings.from_network_output(
            embedding, geometry.compute_part_visibility(branch.parts)
        ), kind_logits
