"""Validation and Unicode normalization of names and other text from callers."""

import unicodedata
from collections.abc import Mapping

from gaitway_server.store.errors import InvalidValueError

MAX_NAME_LENGTH = 256
MAX_CONSENT_LENGTH = 2048
MAX_METADATA_LENGTH = 16_384


def normalize_text(text: str, field_name: str, max_length: int) -> str:
    """Return `text` in NFC. Raises InvalidValueError, naming `field_name`, if it is invalid."""
    if len(text) > max_length:
        raise InvalidValueError(
            f"The {field_name} has {len(text)} characters; the maximum is {max_length}."
        )
    if any(unicodedata.category(character) == "Cs" for character in text):
        raise InvalidValueError(f"The {field_name} is not valid Unicode. Send it as UTF-8.")
    return unicodedata.normalize("NFC", text)


def normalize_name(name: str, field_name: str = "name") -> str:
    """Return a subject id, gallery name or metadata key in NFC, without surrounding spaces.

    Raises:
        InvalidValueError: It is empty, too long or has a control character.
    """
    name = normalize_text(name, field_name, MAX_NAME_LENGTH).strip()
    if not name:
        raise InvalidValueError(f"The {field_name} is empty. Give at least one visible character.")
    if any(unicodedata.category(character) in ("Cc", "Zl", "Zp") for character in name):
        raise InvalidValueError(
            f"The {field_name} {name!r} contains a control character. Remove it."
        )
    if len(name) > MAX_NAME_LENGTH:  # NFC lengthens a few characters.
        raise InvalidValueError(f"The {field_name} exceeds {MAX_NAME_LENGTH} characters in NFC.")
    return name


def normalize_gallery_name(name: str) -> str:
    return normalize_name(name, "gallery name")


def normalize_metadata(metadata: Mapping[str, str]) -> dict[str, str]:
    """Return `metadata` with normalized keys and values. Raises InvalidValueError."""
    length = sum(len(key) + len(value) for key, value in metadata.items())
    if length > MAX_METADATA_LENGTH:
        raise InvalidValueError(
            f"The metadata has {length} characters; the maximum is {MAX_METADATA_LENGTH}."
        )
    return {
        normalize_name(key, "metadata key"): normalize_text(value, "metadata", MAX_METADATA_LENGTH)
        for key, value in metadata.items()
    }
