"""Sketches: compressed gait embeddings for the index, about a tenth of a template's size.

A sketch starts with a SimHash code of the whole embedding, which FAISS scans. The rest holds each
part's norm, its visibility and the signs of a fixed rotation of it. These give an estimate of the
exact score over the parts visible in both templates, which a single code cannot.
"""

import numpy as np

from gaitway_models.arrays import Floats, Integers, Pixels
from gaitway_models.bundles.bundle import Bundle
from gaitway_models.embedding.distance import EmbeddingStack, compute_stacked_distances
from gaitway_models.embedding.template import Template
from gaitway_models.matching.normalization import compute_calibrated_scores
from gaitway_models.matching.simhash import CODE_BITS, compute_simhash, generate_random_signs
from gaitway_server.store.index.parallel import map_chunks

CODE_BYTES = CODE_BITS // 8

_SIGN_WORDS = 64
_WORD_BITS = 64
_FULLY_VISIBLE = 255
_CHUNK_SIZE = 1024  # A chunk fits in the CPU cache.


class SketchEncoder:
    """Encodes and compares the sketches of one bundle."""

    def __init__(self, bundle: Bundle) -> None:
        gait, calibration = bundle.manifest.gait, bundle.manifest.calibration
        parts, words = len(gait.parts), max(1, _SIGN_WORDS // len(gait.parts))
        self._distance = gait.distance
        self._non_mated = calibration.gait if calibration else None
        self._bits_per_part = bits = words * _WORD_BITS
        self._repeats = -(-bits // gait.channels)
        width = self._repeats * gait.channels
        self._sign_flips = generate_random_signs(parts * width).reshape(parts, width)
        self._parts_dtype = np.dtype(
            [("signs", "<u8", (words, parts)), ("norm", "<f4", parts), ("visibility", "u1", parts)],
            align=True,
        )
        # The fraction of signs that differ estimates the angle between two parts.
        self._cosines = np.cos(np.linspace(0, np.pi, bits + 1, dtype=np.float32))
        self.sketch_bytes = CODE_BYTES + self._parts_dtype.itemsize

    def encode_template(self, template: Template) -> Pixels:
        """Return the template's sketch, as [`sketch_bytes`] uint8."""
        embedding = template.gait.embedding.astype(np.float32)
        # The signs of the Hartley transform. A matrix product would wake all of BLAS's threads.
        spectrum = np.fft.fft(np.tile(embedding, self._repeats) * self._sign_flips)[
            :, : self._bits_per_part
        ]
        signs = spectrum.real > spectrum.imag
        parts = np.zeros(1, self._parts_dtype)
        parts["signs"] = np.packbits(signs, axis=1).view("<u8").T
        parts["norm"] = np.sqrt(np.einsum("pd,pd->p", embedding, embedding))
        parts["visibility"] = np.rint(template.gait.visibility.clip(0, 1) * _FULLY_VISIBLE)
        return np.concatenate([compute_simhash(template.gait), parts.view(np.uint8)])

    def estimate_scores(self, probe: Pixels, references: Pixels, row_indices: Integers) -> Floats:
        """Estimate the probe's gait scores against `references[row_indices]`.

        `probe` and each reference are sketches without their first `CODE_BYTES` bytes.
        """
        probe_parts = probe.view(self._parts_dtype)
        probe_stack = _create_stack(probe_parts["norm"], 1, probe_parts["visibility"])

        def score_chunk(chunk: slice) -> Floats:
            reference_parts = references.take(row_indices[chunk], axis=0).view(self._parts_dtype)[
                :, 0
            ]
            differing = np.bitwise_count(reference_parts["signs"] ^ probe_parts["signs"])
            cosines = self._cosines.take(np.einsum("nwp->np", differing.astype(np.uint16)))
            reference_stack = _create_stack(
                reference_parts["norm"], cosines, reference_parts["visibility"]
            )
            distances = compute_stacked_distances(probe_stack, reference_stack, self._distance)
            return compute_calibrated_scores(distances, self._non_mated)

        return np.hstack(map_chunks(score_chunk, len(row_indices), _CHUNK_SIZE)).ravel()


def _create_stack(
    norms: Floats, cosines: Floats | int, quantized_visibility: Pixels
) -> EmbeddingStack:
    """Stack [N, P] arrays. Each part's embedding is its projection on the probe's part."""
    norms = np.ascontiguousarray(norms)
    visibility = quantized_visibility * np.float32(1 / _FULLY_VISIBLE)
    return EmbeddingStack((norms * cosines).T[..., None], np.square(norms).T, visibility.T)
