"""The SDK's exceptions. The class gives the category, and `.reason` the specific cause."""

from grpc import StatusCode

from gaitway.sdk.enums import Reason
from gaitway.sdk.results import Track


class GaitwayError(Exception):
    """A call failed. The message says what to do.

    Attributes:
        reason: The machine-readable cause.
        code: The gRPC status; INVALID_ARGUMENT for an error detected by the client.
        tracks: The clip's tracks, when one must be selected or none is usable.
        retry_delay: Seconds to wait before a retry, if the server specified a delay.
        request_id: The call's id in the server's log; empty if nothing was sent.
    """

    def __init__(
        self,
        message: str,
        reason: Reason = Reason.INVALID_ARGUMENT,
        code: StatusCode = StatusCode.INVALID_ARGUMENT,
        *,
        tracks: tuple[Track, ...] = (),
        retry_delay: float | None = None,
        request_id: str = "",
    ) -> None:
        super().__init__(message)
        self.message = message
        self.reason = reason
        self.code = code
        self.tracks = tracks
        self.retry_delay = retry_delay
        self.request_id = request_id


class InvalidRequestError(GaitwayError):
    """An argument, file name, setting or template is invalid."""


class MediaError(GaitwayError):
    """The media is unusable (failure to acquire). This is never a non-match decision."""


class SeveralPeopleError(MediaError):
    """The clip has several usable tracks. Select one of `.tracks` with `track_id=`."""


class NotFoundError(GaitwayError):
    """There is no such gallery, subject, template or key."""


class AccessError(GaitwayError):
    """The API key is missing, unknown, revoked, or lacks the permission."""


class UnavailableError(GaitwayError):
    """Every server was unreachable, overloaded or out of storage, even after retries."""


class DeadlineError(GaitwayError):
    """The call exceeded its timeout."""


_REASONS_BY_CLASS: dict[type[GaitwayError], tuple[Reason, ...]] = {
    MediaError: (
        Reason.EMPTY_MEDIA,
        Reason.NOT_A_VIDEO,
        Reason.DAMAGED_MEDIA,
        Reason.INVALID_FRAMES,
        Reason.INVALID_SILHOUETTES,
        Reason.MEDIA_TOO_LARGE,
        Reason.TOO_MANY_TRACKS,
        Reason.NO_PERSON,
        Reason.TOO_SHORT,
        Reason.TOO_SMALL,
        Reason.STANDING_STILL,
        Reason.BODY_NOT_VISIBLE,
        Reason.TRACK_NOT_FOUND,
        Reason.NOT_UPRIGHT,
        Reason.NOT_HUMAN_SHAPE,
    ),
    SeveralPeopleError: (Reason.SEVERAL_PEOPLE,),
    InvalidRequestError: (
        Reason.INVALID_ARGUMENT,
        Reason.INVALID_TEMPLATE,
        Reason.BUNDLE_MISMATCH,
        Reason.REQUEST_ID_REUSED,
        Reason.LAST_ADMIN_KEY,
    ),
    NotFoundError: (
        Reason.GALLERY_NOT_FOUND,
        Reason.SUBJECT_NOT_FOUND,
        Reason.TEMPLATE_NOT_FOUND,
        Reason.KEY_NOT_FOUND,
    ),
    AccessError: (Reason.UNAUTHENTICATED, Reason.PERMISSION_DENIED),
    UnavailableError: (
        Reason.OVERLOADED,
        Reason.RATE_LIMITED,
        Reason.STORAGE_FULL,
        Reason.UNAVAILABLE,
    ),
    DeadlineError: (Reason.DEADLINE_EXCEEDED,),
}


def get_error_class(reason: Reason) -> type[GaitwayError]:
    """Return the exception class for `reason`."""
    return next(
        (cls for cls, reasons in _REASONS_BY_CLASS.items() if reason in reasons), GaitwayError
    )


def build_file_error(error: OSError) -> InvalidRequestError:
    """Build the InvalidRequestError for an input file that cannot be read."""
    return InvalidRequestError(
        f"Cannot read {error.filename or 'the file'}: {error.strerror or error}."
    )
