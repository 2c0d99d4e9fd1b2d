"""The API's enumerations. Each member equals its name as a string."""

from enum import StrEnum, auto


class _NameEnum(StrEnum):
    @staticmethod
    def _generate_next_value_(name: str, start: int, count: int, last_values: list[str]) -> str:
        return name


class Reason(_NameEnum):
    """Why a call failed or a track is unusable. An unknown value maps to UNSPECIFIED."""

    UNSPECIFIED = auto()

    EMPTY_MEDIA = auto()
    NOT_A_VIDEO = auto()
    DAMAGED_MEDIA = auto()
    INVALID_FRAMES = auto()
    INVALID_SILHOUETTES = auto()
    MEDIA_TOO_LARGE = auto()
    TOO_MANY_TRACKS = auto()
    NO_PERSON = auto()
    TOO_SHORT = auto()
    TOO_SMALL = auto()
    STANDING_STILL = auto()
    BODY_NOT_VISIBLE = auto()
    SEVERAL_PEOPLE = auto()
    TRACK_NOT_FOUND = auto()
    NOT_UPRIGHT = auto()
    NOT_HUMAN_SHAPE = auto()

    INVALID_ARGUMENT = auto()
    INVALID_TEMPLATE = auto()
    BUNDLE_MISMATCH = auto()
    REQUEST_ID_REUSED = auto()

    GALLERY_NOT_FOUND = auto()
    SUBJECT_NOT_FOUND = auto()
    TEMPLATE_NOT_FOUND = auto()
    KEY_NOT_FOUND = auto()

    UNAUTHENTICATED = auto()
    PERMISSION_DENIED = auto()
    LAST_ADMIN_KEY = auto()

    OVERLOADED = auto()
    RATE_LIMITED = auto()
    STORAGE_FULL = auto()
    UNAVAILABLE = auto()
    DEADLINE_EXCEEDED = auto()
    CANCELLED = auto()
    INTERNAL = auto()
    CORRUPT_DATA = auto()


class DecisionLimit(_NameEnum):
    """The condition that prevented a match; NONE for a match."""

    UNSPECIFIED = auto()
    NONE = auto()
    UNCALIBRATED = auto()
    SCORE = auto()
    GAIT_SUPPORT = auto()
    COHORT = auto()
    DISTINCTIVENESS = auto()
    OCCLUSION = auto()


class Modality(_NameEnum):
    """A biometric modality that a decision may use as evidence."""

    UNSPECIFIED = auto()
    GAIT = auto()
    RGB = auto()


class OcclusionKind(_NameEnum):
    """The occluded region of the body, in image coordinates."""

    UNSPECIFIED = auto()
    NONE = auto()
    TOP_RIGHT = auto()
    TOP_LEFT = auto()
    BOTTOM_LEFT = auto()
    BOTTOM_RIGHT = auto()
    BOTTOM = auto()
    TOP = auto()
    LEFT = auto()
    RIGHT = auto()


class EnrollWarningKind(_NameEnum):
    """The kind of possible labeling error that an enrollment warning reports."""

    UNSPECIFIED = auto()
    MATCHES_OTHER_SUBJECT = auto()
    UNLIKE_EARLIER_TEMPLATES = auto()


class Operation(_NameEnum):
    """A permission of an API key. ADMIN includes all others, and key management."""

    UNSPECIFIED = auto()
    ENROLL = auto()
    VERIFY = auto()
    IDENTIFY = auto()
    EMBED = auto()
    READ = auto()
    DELETE = auto()
    AUDIT = auto()
    ADMIN = auto()
