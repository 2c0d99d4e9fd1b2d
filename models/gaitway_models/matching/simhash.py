"""SimHash codes, whose Hamming distances preselect candidates for exact scoring."""

import hashlib
from functools import cache

import numpy as np

from gaitway_models.arrays import Floats, Pixels
from gaitway_models.embedding.template import PartEmbeddings

CODE_BITS = 1024


def compute_simhash(parts: PartEmbeddings) -> Pixels:
    """Return the packed signs of a fixed random projection of the visibility-weighted parts.

    The fraction of bits that differ estimates the angle between two embeddings. An occluded part is
    zero, so it does not bias the distance to any other code.
    """
    visible = (parts.embedding.astype(np.float32) * parts.visibility[:, None]).ravel()
    repeated = np.tile(visible, -(-(CODE_BITS + 2) // len(visible)))
    rotated = np.fft.rfft(repeated * generate_random_signs(len(repeated)))[1 : 1 + CODE_BITS // 2]
    return np.packbits(np.concatenate([rotated.real, rotated.imag]) > 0)


@cache
def generate_random_signs(count: int) -> Floats:
    """Return [count] fixed signs. A hash keeps stored codes independent of NumPy's generators."""
    random_bytes = np.frombuffer(hashlib.shake_128(b"gaitway codes").digest(count), np.uint8)
    return np.where(random_bytes & 1, np.float32(1), np.float32(-1))
