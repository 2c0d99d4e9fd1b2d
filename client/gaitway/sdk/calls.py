"""Builds the `Call` for each client method. This module does no I/O."""

from collections.abc import Callable, Iterable, Mapping
from copy import replace
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any
from uuid import uuid4

from google.protobuf.message import Message
from grpc_health.v1 import health_pb2

from gaitway.defaults import DEFAULT_GALLERY, DEFAULT_TOP_K
from gaitway.sdk import results
from gaitway.sdk.conversion import convert_message
from gaitway.sdk.enums import Modality, Operation
from gaitway.sdk.errors import InvalidRequestError
from gaitway.sdk.media import Media, MediaOverrides
from gaitway.v1 import access_pb2, gallery_pb2, info_pb2, recognition_pb2, service_pb2

LONG_TIMEOUT_SECONDS = 900.0
"""The default for calls that upload media or delete."""
SHORT_TIMEOUT_SECONDS = 60.0

_PAGE_SIZE = 1000


@dataclass(frozen=True)
class Call[Result]:
    """One RPC: its request, the parser of its response, and its timeout and retry policy."""

    method: str
    request: Any
    parse_response: Callable[[Any], Result]
    timeout: float | None
    default_timeout: float = SHORT_TIMEOUT_SECONDS
    media: Media | None = None
    overrides: MediaOverrides = field(default_factory=MediaOverrides)
    is_idempotent: bool = True
    """Whether the server may safely receive the call twice."""
    service: Any = service_pb2.DESCRIPTOR.services_by_name["GaitwayService"]


type Page[Result] = tuple[list[Result], str]
"""A page's items and the next page's token, which is empty on the last page."""


def build_next_page_call[Result](
    call: Call[Page[Result]], page_token: str
) -> Call[Page[Result]] | None:
    """Return the call for the page at `page_token`, or None if the token is empty."""
    if not page_token:
        return None
    request = type(call.request)()
    request.CopyFrom(call.request)
    request.page_token = page_token
    return replace(call, request=request)


def enroll(
    subject_id: str,
    media: Media,
    *,
    gallery: str = DEFAULT_GALLERY,
    track_id: int | None = None,
    fps: float | None = None,
    pixel_aspect_ratio: float | None = None,
    rotation: int | None = None,
    consent_reference: str = "",
    expire_time: datetime | timedelta | None = None,
    metadata: Mapping[str, str] | None = None,
    replace: bool = False,
    request_id: str | None = None,
    timeout: float | None = None,
) -> Call[results.Enrolment]:
    """Enroll one gait sequence for a subject, creating the subject and the gallery if needed.

    Args:
        track_id: The track to enroll from a clip with several; SeveralPeopleError lists them.
        fps: The true frame rate. If not given, a video's own, or 25 for images.
        pixel_aspect_ratio: A video's pixel width divided by its height, overriding the file's.
        rotation: Clockwise degrees that make a video upright: a multiple of 90.
        consent_reference: A reference to the subject's consent record, such as a form number.
        expire_time: The template's expiry time, or its lifetime. A naive datetime is local.
        metadata: Key-value pairs to store with the template.
        replace: Atomically replace the template that `request_id` stored, keeping its consent,
            expiry and metadata where none is given. The key needs the DELETE operation too.
        request_id: The idempotency key: calls with the same id enroll once. Automatic retries
            share one; give your own to repeat a call safely after a crash or a timeout.
        timeout: Seconds for the whole call, including its upload and retries.
    """
    if isinstance(expire_time, timedelta):
        expire_time = datetime.now(UTC) + expire_time
    request = recognition_pb2.EnrollRequest(
        gallery=gallery,
        subject_id=subject_id,
        track_id=track_id or 0,
        # With a random id, `replace` would add a template. The server rejects an empty one.
        request_id=request_id or ("" if replace else str(uuid4())),
        consent_reference=consent_reference,
        expire_time=_encode_timestamp(expire_time),
        metadata=metadata,
        replace=replace,
    )
    overrides = MediaOverrides(fps, pixel_aspect_ratio, rotation)
    return _build_media_call("Enroll", request, results.Enrolment, media, overrides, timeout)


def verify(
    subject_id: str,
    media: Media,
    *,
    gallery: str = DEFAULT_GALLERY,
    track_id: int | None = None,
    error_rate: float | None = None,
    modalities: Iterable[Modality | str] | None = None,
    fps: float | None = None,
    pixel_aspect_ratio: float | None = None,
    rotation: int | None = None,
    timeout: float | None = None,
) -> Call[results.Verification]:
    """Compare a probe, given as media or as a template, with one subject (1:1).

    Args:
        track_id: The track to verify in a clip with several.
        error_rate: The target false match rate (FMR); 0.001 if not given. Raising it accepts
            more mated probes, and more impostors.
        modalities: The evidence for the decision: ["gait"], the default, or ["gait", "rgb"].
    """
    request = recognition_pb2.VerifyRequest(
        gallery=gallery,
        subject_id=subject_id,
        track_id=track_id or 0,
        error_rate=error_rate,
        modalities=_encode_modalities(modalities),
    )
    overrides = MediaOverrides(fps, pixel_aspect_ratio, rotation)
    return _build_media_call("Verify", request, results.Verification, media, overrides, timeout)


def identify(
    media: Media,
    *,
    gallery: str = DEFAULT_GALLERY,
    top_k: int = DEFAULT_TOP_K,
    error_rate: float | None = None,
    modalities: Iterable[Modality | str] | None = None,
    fps: float | None = None,
    pixel_aspect_ratio: float | None = None,
    rotation: int | None = None,
    timeout: float | None = None,
) -> Call[results.Identification]:
    """Search a gallery for each track of a clip (open-set 1:N identification).

    Args:
        top_k: The maximum number of candidates for each track. It does not affect the decision.
        error_rate: The target false positive identification rate (FPIR); 0.01 if not given.
        modalities: The evidence for the decision: ["gait", "rgb"], the default, or ["gait"].
    """
    request = recognition_pb2.IdentifyRequest(
        gallery=gallery,
        top_k=top_k,
        error_rate=error_rate,
        modalities=_encode_modalities(modalities),
    )
    overrides = MediaOverrides(fps, pixel_aspect_ratio, rotation)
    return _build_media_call("Identify", request, results.Identification, media, overrides, timeout)


def embed(
    media: Media,
    *,
    fps: float | None = None,
    pixel_aspect_ratio: float | None = None,
    rotation: int | None = None,
    timeout: float | None = None,
) -> Call[results.Embedding]:
    """Compute a template for each track of a clip. Nothing is stored."""
    request = recognition_pb2.EmbedRequest()
    overrides = MediaOverrides(fps, pixel_aspect_ratio, rotation)
    return _build_media_call("Embed", request, results.Embedding, media, overrides, timeout)


def get_gallery(
    gallery: str = DEFAULT_GALLERY, *, timeout: float | None = None
) -> Call[results.Gallery]:
    """Get a gallery's counts and creation time."""
    request = gallery_pb2.GetGalleryRequest(gallery=gallery)
    return _build_get_call("GetGallery", request, results.Gallery, "gallery", timeout)


def list_galleries(
    *, page_size: int = _PAGE_SIZE, timeout: float | None = None
) -> Call[Page[results.Gallery]]:
    """Iterate over the galleries that the API key may access."""
    request = gallery_pb2.ListGalleriesRequest(page_size=page_size)
    return _build_list_call("ListGalleries", request, results.Gallery, "galleries", timeout)


def delete_gallery(gallery: str, *, timeout: float | None = None) -> Call[None]:
    """Erase a gallery with all its subjects and templates."""
    request = gallery_pb2.DeleteGalleryRequest(gallery=gallery)
    return Call("DeleteGallery", request, _ignore_response, timeout, LONG_TIMEOUT_SECONDS)


def get_subject(
    subject_id: str, *, gallery: str = DEFAULT_GALLERY, timeout: float | None = None
) -> Call[results.Subject]:
    """Get a subject's template count, creation time and pseudonym."""
    request = gallery_pb2.GetSubjectRequest(gallery=gallery, subject_id=subject_id)
    return _build_get_call("GetSubject", request, results.Subject, "subject", timeout)


def list_subjects(
    *, gallery: str = DEFAULT_GALLERY, page_size: int = _PAGE_SIZE, timeout: float | None = None
) -> Call[Page[results.Subject]]:
    """Iterate over a gallery's subjects."""
    request = gallery_pb2.ListSubjectsRequest(gallery=gallery, page_size=page_size)
    return _build_list_call("ListSubjects", request, results.Subject, "subjects", timeout)


def delete_subject(
    subject_id: str, *, gallery: str = DEFAULT_GALLERY, timeout: float | None = None
) -> Call[None]:
    """Erase a subject and all their templates."""
    request = gallery_pb2.DeleteSubjectRequest(gallery=gallery, subject_id=subject_id)
    return Call("DeleteSubject", request, _ignore_response, timeout, LONG_TIMEOUT_SECONDS)


def get_template(
    template_id: str, *, gallery: str = DEFAULT_GALLERY, timeout: float | None = None
) -> Call[results.TemplateInfo]:
    """Get an enrolled template's attributes, without its biometric data."""
    request = gallery_pb2.GetTemplateRequest(gallery=gallery, template_id=template_id)
    return _build_get_call("GetTemplate", request, results.TemplateInfo, "template", timeout)


def list_templates(
    subject_id: str = "",
    *,
    gallery: str = DEFAULT_GALLERY,
    page_size: int = _PAGE_SIZE,
    timeout: float | None = None,
) -> Call[Page[results.TemplateInfo]]:
    """Iterate over a subject's templates, or over a whole gallery's."""
    request = gallery_pb2.ListTemplatesRequest(
        gallery=gallery, subject_id=subject_id, page_size=page_size
    )
    return _build_list_call("ListTemplates", request, results.TemplateInfo, "templates", timeout)


def delete_template(
    template_id: str, *, gallery: str = DEFAULT_GALLERY, timeout: float | None = None
) -> Call[None]:
    """Erase a template. Erasing a subject's last template also erases the subject."""
    request = gallery_pb2.DeleteTemplateRequest(gallery=gallery, template_id=template_id)
    return Call("DeleteTemplate", request, _ignore_response, timeout, LONG_TIMEOUT_SECONDS)


def get_server_info(*, timeout: float | None = None) -> Call[results.ServerInfo]:
    """Get the server's version, bundle, devices and limits."""
    request = info_pb2.GetServerInfoRequest()
    return Call("GetServerInfo", request, partial(convert_message, results.ServerInfo), timeout)


def is_serving(*, timeout: float | None = None) -> Call[bool]:
    """Query the gRPC health service, without a key. Raises UnavailableError if unreachable."""
    return Call(
        "Check",
        health_pb2.HealthCheckRequest(),
        lambda response: response.status == health_pb2.HealthCheckResponse.SERVING,
        timeout,
        service=health_pb2.DESCRIPTOR.services_by_name["Health"],
    )


def create_api_key(
    name: str,
    operations: Iterable[Operation | str],
    *,
    galleries: Iterable[str] = (),
    timeout: float | None = None,
) -> Call[results.NewApiKey]:
    """Create an API key for `operations` on `galleries`, or on all galleries if none is given."""
    request = access_pb2.CreateApiKeyRequest(
        name=name,
        operations=_encode_enum_names(operations, access_pb2.Operation),
        galleries=_wrap_string(galleries),
    )
    parse_response = partial(convert_message, results.NewApiKey)
    return Call("CreateApiKey", request, parse_response, timeout, is_idempotent=False)


def list_api_keys(
    *, page_size: int = _PAGE_SIZE, timeout: float | None = None
) -> Call[Page[results.ApiKey]]:
    """Iterate over the API keys, revoked ones included."""
    request = access_pb2.ListApiKeysRequest(page_size=page_size)
    return _build_list_call("ListApiKeys", request, results.ApiKey, "keys", timeout)


def revoke_api_key(key_id: str, *, timeout: float | None = None) -> Call[None]:
    """Revoke an API key, with effect from the next call."""
    request = access_pb2.RevokeApiKeyRequest(key_id=key_id)
    return Call("RevokeApiKey", request, _ignore_response, timeout)


def list_audit_events(
    *,
    gallery: str = "",
    key_id: str = "",
    pseudonym: str = "",
    since: datetime | None = None,
    page_size: int = _PAGE_SIZE,
    timeout: float | None = None,
) -> Call[Page[results.AuditEvent]]:
    """Iterate over the audit events that match all the given filters, newest first."""
    request = access_pb2.ListAuditEventsRequest(
        gallery=gallery,
        key_id=key_id,
        pseudonym=pseudonym,
        since=_encode_timestamp(since),
        page_size=page_size,
    )
    return _build_list_call("ListAuditEvents", request, results.AuditEvent, "events", timeout)


def _build_media_call[Result](
    method: str,
    request: Message,
    result_type: type[Result],
    media: Media | None,
    overrides: MediaOverrides,
    timeout: float | None,
) -> Call[Result]:
    if media is None:
        raise InvalidRequestError("media is None. A track with a refusal has no template.")
    parse_response = partial(convert_message, result_type)
    return Call(method, request, parse_response, timeout, LONG_TIMEOUT_SECONDS, media, overrides)


def _build_get_call[Result](
    method: str, request: Message, result_type: type[Result], field_name: str, timeout: float | None
) -> Call[Result]:
    def parse_item(response: Any) -> Result:
        return convert_message(result_type, getattr(response, field_name))

    return Call(method, request, parse_item, timeout)


def _build_list_call[Result](
    method: str, request: Message, result_type: type[Result], field_name: str, timeout: float | None
) -> Call[Page[Result]]:
    def parse_page(response: Any) -> Page[Result]:
        items = [convert_message(result_type, item) for item in getattr(response, field_name)]
        return items, response.next_page_token

    return Call(method, request, parse_page, timeout)


def _ignore_response(response: Message) -> None:
    return None


def _encode_timestamp(time: datetime | None) -> Any:
    """Convert a datetime to UTC for a Timestamp field. Protobuf would read a naive one as UTC."""
    if not isinstance(time, datetime | None):
        raise InvalidRequestError(f"A time must be a datetime, not {type(time).__name__}.")
    return time and time.astimezone(UTC)


def _wrap_string(names: Iterable[str]) -> Iterable[str]:
    return [names] if isinstance(names, str) else names


def _encode_modalities(names: Iterable[str] | None) -> list[Any]:
    if names is None:
        return []
    values = _encode_enum_names(names, recognition_pb2.Modality)
    if recognition_pb2.MODALITY_GAIT not in values:
        raise InvalidRequestError(
            "modalities must include gait, since appearance alone never makes a match."
        )
    return values


def _encode_enum_names(names: Iterable[str], proto_enum: Any) -> list[Any]:
    """Convert case-insensitive member names to the values of a protobuf enum."""
    enum_name = proto_enum.DESCRIPTOR.name.lower()
    values = {
        member.lower().removeprefix(f"{enum_name}_"): value
        for member, value in proto_enum.items()
        if value
    }
    try:
        return [values[str(name).lower()] for name in _wrap_string(names)]
    except KeyError as error:
        raise InvalidRequestError(
            f"There is no {enum_name} {error}. Choose from {', '.join(values)}."
        ) from None
