"""Seeded mutations of synthetic clips that model storage, network and tool corruption."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from testing.clips import create_walk_scene
from testing.video_formats import VIDEO_FORMATS

_FORMAT_NAMES = (
    "plain MP4",
    "MP4 with its index first",
    "fragmented MP4",
    "10-bit HEVC",
    "WebM",
    "MKV with sound",
    "MPEG-TS",
    "MJPEG AVI",
    "GIF",
)
_HEADER_BYTES = 1500
_BOUNDARY_VALUES = tuple(value.to_bytes(4) for value in (0, 2**32 - 1, 2**31 - 1, 1))


@cache
def encode_valid_clips():
    """Return a short, valid clip in each of several containers, as {format name: bytes}."""
    scene = create_walk_scene(seconds=0.8, width=160, height=128, body_fraction=0.8)
    with tempfile.TemporaryDirectory() as directory:
        return {
            name: VIDEO_FORMATS[name](scene, Path(directory)).read_bytes() for name in _FORMAT_NAMES
        }


def generate_mutation(seed):
    """Return the description and the bytes of the mutated clip for `seed`."""
    rng = np.random.default_rng(seed)
    format_name = _FORMAT_NAMES[seed % len(_FORMAT_NAMES)]
    mutate = _MUTATORS[rng.integers(len(_MUTATORS))]
    data = bytearray(encode_valid_clips()[format_name])
    mutate(data, rng)
    return f"seed {seed}: {format_name}, {mutate.__name__.lstrip('_')}", bytes(data)


def generate_mutations(count, first_seed=0):
    return map(generate_mutation, range(first_seed, first_seed + count))


def _sample_offset(data, rng):
    """Return a byte offset. Half are near either end, where headers and indexes are stored."""
    if rng.random() < 0.5:
        return int(rng.integers(len(data)))
    return int(rng.integers(-_HEADER_BYTES, _HEADER_BYTES)) % len(data)


def _sample_span(data, rng):
    start = _sample_offset(data, rng)
    return slice(start, min(start + int(2 ** rng.uniform(0, 12)), len(data)))


def _flip_bits(data, rng):
    for _ in range(int(2 ** rng.uniform(0, 7))):
        data[_sample_offset(data, rng)] ^= 1 << int(rng.integers(8))


def _write_boundary_values(data, rng):
    for _ in range(rng.integers(1, 6)):
        start = _sample_offset(data, rng)
        data[start : start + 4] = _BOUNDARY_VALUES[rng.integers(len(_BOUNDARY_VALUES))]


def _truncate_data(data, rng):
    del data[_sample_offset(data, rng) :]


def _remove_span(data, rng):
    del data[_sample_span(data, rng)]


def _zero_span(data, rng):
    span = _sample_span(data, rng)
    data[span] = bytes(span.stop - span.start)


def _randomize_span(data, rng):
    span = _sample_span(data, rng)
    data[span] = rng.bytes(span.stop - span.start)


def _duplicate_span(data, rng):
    span = _sample_span(data, rng)
    data[span] *= 2


_MUTATORS = (
    _flip_bits,
    _write_boundary_values,
    _truncate_data,
    _remove_span,
    _zero_span,
    _randomize_span,
    _duplicate_span,
)
