"""RPC errors: a typed reason, its gRPC status code, and a message that states the remedy."""

from collections.abc import Sequence

from grpc import StatusCode

from gaitway.v1 import reason_pb2 as reasons
from gaitway_models.errors import AcquisitionError, UserError
from gaitway_models.samples.track import Track
from gaitway_server import store

type Reason = reasons.Reason.ValueType

# Every other reason is INVALID_ARGUMENT.
_STATUS_CODES = {
    reasons.REASON_BUNDLE_MISMATCH: StatusCode.FAILED_PRECONDITION,
    reasons.REASON_REQUEST_ID_REUSED: StatusCode.ALREADY_EXISTS,
    reasons.REASON_GALLERY_NOT_FOUND: StatusCode.NOT_FOUND,
    reasons.REASON_SUBJECT_NOT_FOUND: StatusCode.NOT_FOUND,
    reasons.REASON_TEMPLATE_NOT_FOUND: StatusCode.NOT_FOUND,
    reasons.REASON_KEY_NOT_FOUND: StatusCode.NOT_FOUND,
    reasons.REASON_UNAUTHENTICATED: StatusCode.UNAUTHENTICATED,
    reasons.REASON_PERMISSION_DENIED: StatusCode.PERMISSION_DENIED,
    reasons.REASON_LAST_ADMIN_KEY: StatusCode.FAILED_PRECONDITION,
    reasons.REASON_OVERLOADED: StatusCode.RESOURCE_EXHAUSTED,
    reasons.REASON_RATE_LIMITED: StatusCode.RESOURCE_EXHAUSTED,
    reasons.REASON_STORAGE_FULL: StatusCode.RESOURCE_EXHAUSTED,
    reasons.REASON_UNAVAILABLE: StatusCode.UNAVAILABLE,
    reasons.REASON_DEADLINE_EXCEEDED: StatusCode.DEADLINE_EXCEEDED,
    reasons.REASON_CANCELLED: StatusCode.CANCELLED,
    reasons.REASON_INTERNAL: StatusCode.INTERNAL,
    reasons.REASON_CORRUPT_DATA: StatusCode.DATA_LOSS,
}
_INPUT_ERROR_REASONS: dict[type[BaseException], Reason] = {
    store.InvalidValueError: reasons.REASON_INVALID_ARGUMENT,
    store.InvalidTemplateError: reasons.REASON_INVALID_TEMPLATE,
    store.BundleMismatchError: reasons.REASON_BUNDLE_MISMATCH,
    store.RequestIdReusedError: reasons.REASON_REQUEST_ID_REUSED,
    store.EnrollmentDeletedError: reasons.REASON_REQUEST_ID_REUSED,
    store.GalleryNotFoundError: reasons.REASON_GALLERY_NOT_FOUND,
    store.SubjectNotFoundError: reasons.REASON_SUBJECT_NOT_FOUND,
    store.TemplateNotFoundError: reasons.REASON_TEMPLATE_NOT_FOUND,
    store.ApiKeyNotFoundError: reasons.REASON_KEY_NOT_FOUND,
    store.LastAdminKeyError: reasons.REASON_LAST_ADMIN_KEY,
}
_RETRY_SECONDS = 1.0


class WorkerUnavailableError(UserError):
    """A worker could not start or load its models. The message is for the operator."""


class RpcError(Exception):
    """An error that ends an RPC. `retry_seconds` is set if a retry may succeed."""

    def __init__(
        self,
        reason: Reason,
        message: str,
        tracks: Sequence[Track] = (),
        retry_seconds: float | None = None,
    ) -> None:
        super().__init__(message)
        self.reason = reason
        self.message = message
        self.tracks = tracks
        self.retry_seconds = retry_seconds

    @property
    def code(self) -> StatusCode:
        return _STATUS_CODES.get(self.reason, StatusCode.INVALID_ARGUMENT)


def make_argument_error(message: str) -> RpcError:
    """Return an INVALID_ARGUMENT error."""
    return RpcError(reasons.REASON_INVALID_ARGUMENT, message)


def get_refusal_reason(refusal: AcquisitionError) -> Reason:
    """Return the API's reason for a failure to acquire."""
    return reasons.Reason.Value(f"REASON_{refusal.reason}")


def get_reason_name(reason: Reason) -> str:
    """Return the name that logs, audit events and metrics use, such as "TOO_SHORT"."""
    return str(reasons.Reason.Name(reason)).removeprefix("REASON_")


def translate_input_error(error: BaseException) -> RpcError | None:
    """Return the RpcError for an error caused by the request, or None for a server error."""
    if isinstance(error, RpcError):
        return error
    if isinstance(error, AcquisitionError):
        return RpcError(get_refusal_reason(error), error.message)
    reason = _INPUT_ERROR_REASONS.get(type(error))
    return RpcError(reason, str(error)) if reason else None


def translate_server_error(error: BaseException) -> RpcError:
    """Return the RpcError for a server error, without paths or hosts, which are only logged."""
    if isinstance(error, store.StorageFullError):
        return RpcError(
            reasons.REASON_STORAGE_FULL,
            "The server's disk is full, and nothing was stored. Have its operator free some space.",
        )
    if isinstance(error, store.StoreCorruptError):
        return RpcError(
            reasons.REASON_CORRUPT_DATA,
            "A stored record is corrupt. Have the server's operator run `gaitway check`.",
        )
    if isinstance(error, WorkerUnavailableError):
        return RpcError(
            reasons.REASON_UNAVAILABLE,
            "The server cannot start a worker. Try again, or give its operator the request id.",
            retry_seconds=_RETRY_SECONDS,
        )
    if isinstance(error, store.StoreUnavailableError):
        return RpcError(
            reasons.REASON_UNAVAILABLE,
            "The server cannot reach its database. Try again.",
            retry_seconds=_RETRY_SECONDS,
        )
    return RpcError(
        reasons.REASON_INTERNAL,
        "Internal server error. Give the operator the request id, under which the cause is logged.",
    )
