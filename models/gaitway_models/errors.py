"""Errors that the user can fix. Each message names the cause and says what to do."""

from enum import StrEnum


class UserError(Exception):
    """An invalid file, directory or setting. Commands print it without a traceback."""


class BundleError(UserError):
    """A bundle is missing, corrupt, or of a newer format."""


class Reason(StrEnum):
    """Why media or a track is unusable. The API has a reason of the same name for each."""

    EMPTY_MEDIA = "EMPTY_MEDIA"
    NOT_A_VIDEO = "NOT_A_VIDEO"
    DAMAGED_MEDIA = "DAMAGED_MEDIA"
    INVALID_FRAMES = "INVALID_FRAMES"
    INVALID_SILHOUETTES = "INVALID_SILHOUETTES"
    MEDIA_TOO_LARGE = "MEDIA_TOO_LARGE"
    TOO_MANY_TRACKS = "TOO_MANY_TRACKS"
    NO_PERSON = "NO_PERSON"
    TOO_SHORT = "TOO_SHORT"
    TOO_SMALL = "TOO_SMALL"
    STANDING_STILL = "STANDING_STILL"
    BODY_NOT_VISIBLE = "BODY_NOT_VISIBLE"
    NOT_UPRIGHT = "NOT_UPRIGHT"
    NOT_HUMAN_SHAPE = "NOT_HUMAN_SHAPE"


class AcquisitionError(UserError):
    """A failure to acquire: media, or one track in it, is unusable. It is not a non-match."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(reason, message)
        self.reason = reason
        self.message = message

    def __str__(self) -> str:
        return self.message
