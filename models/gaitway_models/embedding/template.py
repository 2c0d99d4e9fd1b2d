"""A template: the embeddings that a bundle extracts from a sample, and their serialization."""

import json
import math
import struct
from dataclasses import dataclass

import numpy as np

from gaitway_models.arrays import Floats
from gaitway_models.occlusion.kinds import Occlusion, OcclusionKind

# Format 1: version and header length, a JSON header, then each modality's embedding and
# visibility as little-endian float16.
_FORMAT_VERSION = 1
_PREFIX = struct.Struct("<BH")
_STORAGE_DTYPE = np.dtype("<f2")


@dataclass(frozen=True, eq=False)
class PartEmbeddings:
    """One modality's `embedding` [P, D], and `visibility` [P], each part's visible fraction."""

    embedding: Floats
    visibility: Floats

    @classmethod
    def from_network_output(cls, embedding: Floats, visibility: Floats) -> PartEmbeddings:
        """Round to storage precision, so that a template scores the same after it is stored."""
        return cls(embedding.astype(_STORAGE_DTYPE), visibility.astype(_STORAGE_DTYPE))


@dataclass(frozen=True, eq=False)
class Template:
    """A sample's features, comparable only with templates of the same bundle.

    Attributes:
        rgb: None without color.
        frame_count: The sample's length.
        sensitivity: See `shape_sensitivity`. None in a template stored by version 0.1.
        segmenter_id: As in the sample.
    """

    bundle_id: str
    gait: PartEmbeddings
    rgb: PartEmbeddings | None
    occlusion: Occlusion
    frame_count: int
    sensitivity: float | None = None
    segmenter_id: str | None = None

    def to_bytes(self) -> bytes:
        """Serialize the template in the current format."""
        modalities = [self.gait] if self.rgb is None else [self.gait, self.rgb]
        header = json.dumps(
            {
                "bundle_id": self.bundle_id,
                "frames": self.frame_count,
                "occlusion": self.occlusion.kind,
                "hidden": self.occlusion.hidden,
                "sensitivity": self.sensitivity,
                "segmenter_id": self.segmenter_id,
                "shapes": [parts.embedding.shape for parts in modalities],
            }
        ).encode()
        arrays = [array for parts in modalities for array in (parts.embedding, parts.visibility)]
        values = b"".join(array.astype(_STORAGE_DTYPE).tobytes() for array in arrays)
        return _PREFIX.pack(_FORMAT_VERSION, len(header)) + header + values

    @classmethod
    def from_bytes(cls, data: bytes) -> Template:
        """Parse the output of `to_bytes`. Raise ValueError if its format is newer."""
        version, header_length = _PREFIX.unpack_from(data)
        if version != _FORMAT_VERSION:
            raise ValueError(f"template format {version} needs a newer Gaitway")
        header = json.loads(data[_PREFIX.size : _PREFIX.size + header_length])
        values = np.frombuffer(data[_PREFIX.size + header_length :], _STORAGE_DTYPE)
        modalities = []
        for shape in header["shapes"]:
            size = math.prod(shape)
            modalities.append(
                PartEmbeddings(values[:size].reshape(shape), values[size : size + shape[0]])
            )
            values = values[size + shape[0] :]
        gait, *rgb = modalities
        occlusion = Occlusion(OcclusionKind(header["occlusion"]), header["hidden"])
        return cls(
            header["bundle_id"],
            gait,
            rgb[0] if rgb else None,
            occlusion,
            header["frames"],
            header.get("sensitivity"),
            header.get("segmenter_id"),
        )
