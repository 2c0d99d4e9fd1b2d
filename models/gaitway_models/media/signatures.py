"""Detection of file formats by their magic bytes."""

import re

HEADER_LENGTH = 1024

type _Signatures = tuple[tuple[int, bytes], ...]  # offset and magic bytes

# MP4, Matroska, AVI and GIF.
_VIDEOS = ((4, b"ftyp"), (0, b"\x1a\x45\xdf\xa3"), (8, b"AVI "), (0, b"GIF8"))
# PNG, BMP, TIFF and WebP. A JPEG image starts as an MJPEG stream does.
_IMAGES = ((1, b"PNG"), (0, b"BM"), (0, b"II*"), (0, b"MM\0*"), (8, b"WEBP"))
_ARCHIVES = {
    "ZIP": (0, b"PK\x03\x04"),
    "tar": (257, b"ustar"),
    "gzip": (0, b"\x1f\x8b\x08"),
    "bzip2": (4, b"1AY&SY"),
    "xz": (0, b"\xfd7zXZ\0"),
    "Zstandard": (0, b"\x28\xb5\x2f\xfd"),
    "7z": (0, b"7z\xbc\xaf\x27\x1c"),
    "RAR": (0, b"Rar!\x1a\x07"),
}
_MJPEG = re.compile(rb"\xff\xd8|\s*(?=--|HTTP/|Content-).*?image/jpeg", re.DOTALL | re.IGNORECASE)


def is_video(header: bytes) -> bool:
    """Return whether `header` starts a file in one of the common video containers."""
    return _has_magic(header, _VIDEOS)


def is_image(header: bytes) -> bool:
    """Return whether `header` starts a still image other than a JPEG."""
    return _has_magic(header, _IMAGES)


def is_mjpeg(header: bytes) -> bool:
    """Return whether `header` starts a JPEG image, or an HTTP multipart stream of them."""
    return _MJPEG.match(header) is not None


def get_archive_format(header: bytes) -> str | None:
    """Return the name of the archive format that `header` starts, if any."""
    names = (name for name, signature in _ARCHIVES.items() if _has_magic(header, (signature,)))
    return next(names, None)


def _has_magic(header: bytes, signatures: _Signatures) -> bool:
    return any(header.startswith(magic, offset) for offset, magic in signatures)
