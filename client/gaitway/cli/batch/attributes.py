"""The attributes of an enrollment: its overrides, consent reference, expiry and metadata."""

from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any
from unicodedata import normalize

from gaitway import TemplateInfo
from gaitway.cli.batch.item import EnrollmentItem
from gaitway.defaults import DEFAULT_FPS

# The server does not store a call's overrides, so each is stored under a metadata key.
_OVERRIDE_KEYS = {
    "fps": "enrolled at fps",
    "pixel_aspect_ratio": "enrolled at pixel aspect",
    "rotation": "enrolled at rotation",
}
# A lifetime counts from the start of its call. This exceeds a call's duration, and is below the
# minimum lifetime of one hour.
_LIFETIME_TOLERANCE = timedelta(minutes=30)


def build_metadata(item: EnrollmentItem) -> dict[str, str]:
    """Return the item's metadata, with its overrides added."""
    return item.metadata | _format_overrides(item)


def find_changed_attributes(item: EnrollmentItem, stored: TemplateInfo) -> list[str]:
    """Name the attributes that `item` sets to values other than the stored ones."""
    defaults = replace(item, fps=None, pixel_aspect_ratio=None, rotation=0)
    if item.fps is not None and item.is_image_sequence:
        defaults = replace(defaults, fps=DEFAULT_FPS)
    stored_overrides = _format_overrides(defaults) | stored.metadata
    changed_keys = dict(_format_overrides(item).items() - stored_overrides.items())
    consent = normalize("NFC", item.consent_reference)
    metadata_items = {
        (normalize("NFC", k).strip(), normalize("NFC", v)) for k, v in item.metadata.items()
    }
    is_unchanged = {
        "frame rate": _OVERRIDE_KEYS["fps"] not in changed_keys,
        "pixel aspect": _OVERRIDE_KEYS["pixel_aspect_ratio"] not in changed_keys,
        "rotation": _OVERRIDE_KEYS["rotation"] not in changed_keys,
        "consent reference": consent in ("", stored.consent_reference),
        "expiry": _is_expiry_unchanged(item.expire_time, stored),
        "metadata": metadata_items <= stored.metadata.items(),
    }
    return [attribute for attribute, is_same in is_unchanged.items() if not is_same]


def inherit_overrides(item: EnrollmentItem, stored: TemplateInfo) -> EnrollmentItem:
    """Fill the item's unset overrides from `stored`. The server merges the other attributes."""
    inherited: dict[str, Any] = {
        name: float(stored.metadata[key])
        for name, key in _OVERRIDE_KEYS.items()
        if key in stored.metadata and getattr(item, name) is None
    }
    return replace(item, **inherited)


def _format_overrides(item: EnrollmentItem) -> dict[str, str]:
    values = {key: getattr(item, name) for name, key in _OVERRIDE_KEYS.items()}
    return {key: f"{value:g}" for key, value in values.items() if value is not None}


def _is_expiry_unchanged(requested: datetime | timedelta | None, stored: TemplateInfo) -> bool:
    if isinstance(requested, timedelta) and stored.expire_time and stored.create_time:
        return abs(stored.expire_time - stored.create_time - requested) < _LIFETIME_TOLERANCE
    return requested in (None, stored.expire_time)
