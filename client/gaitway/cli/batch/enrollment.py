"""Idempotent enrollment of one item.

An item's request id is `DIGEST-GENERATION`. The server rejects the id of an erased template, so an
item that is enrolled again after an erasure uses the next generation.
"""

from itertools import count

from gaitway import Client, Enrolment, GaitwayError, InvalidRequestError, Reason
from gaitway.cli.batch.attributes import build_metadata, find_changed_attributes, inherit_overrides
from gaitway.cli.batch.item import EnrollmentItem
from gaitway.cli.options import resolve_media_argument
from gaitway.sdk.connection import translate_input_errors


def enroll_item(client: Client, item: EnrollmentItem) -> tuple[str, Enrolment]:
    """Enroll `item`. Return its status (enrolled, already_enrolled or replaced) and result."""
    with translate_input_errors():
        request_id, enrollment = _enroll_once(client, item)
        if not enrollment.already_enrolled:
            return "enrolled", enrollment
        stored = enrollment.template
        is_redacted = stored.create_time is None
        changed_attributes = [] if is_redacted else find_changed_attributes(item, stored)
    if item.replaces and (changed_attributes or is_redacted):
        enrollment = _send_item(client, inherit_overrides(item, stored), request_id, replace=True)
    elif changed_attributes:
        raise InvalidRequestError(
            "This sequence is already enrolled with other attributes "
            f"({', '.join(changed_attributes)}). To store the new values, add --replace."
        )
    return "already_enrolled" if enrollment.already_enrolled else "replaced", enrollment


def _enroll_once(client: Client, item: EnrollmentItem) -> tuple[str | None, Enrolment]:
    """Return the request id of the first generation that was not erased, and its enrollment."""
    if (digest := item.compute_digest()) is None:
        return None, _send_item(client, item, None)
    generations = count()
    while True:
        generation = next(generations)
        request_id = f"{digest}-{generation}"
        is_lookup = generation > 0 and not item.again
        try:
            if is_lookup:  # Without media, Enroll can only return what an earlier --again stored.
                return request_id, client.enroll(
                    item.subject_id, b"", gallery=item.gallery, request_id=request_id
                )
            return request_id, _send_item(client, item, request_id)
        except GaitwayError as error:
            if is_lookup and error.reason is Reason.EMPTY_MEDIA:
                message = "This sequence was erased or has expired. To re-enroll it, add --again."
                raise InvalidRequestError(message, Reason.REQUEST_ID_REUSED) from None
            if error.reason is not Reason.REQUEST_ID_REUSED:
                raise


def _send_item(
    client: Client, item: EnrollmentItem, request_id: str | None, replace: bool = False
) -> Enrolment:
    return client.enroll(
        item.subject_id,
        resolve_media_argument(item.path, item.are_silhouettes),
        gallery=item.gallery,
        track_id=item.track_id,
        fps=item.fps,
        pixel_aspect_ratio=item.pixel_aspect_ratio,
        rotation=item.rotation,
        consent_reference=item.consent_reference,
        expire_time=item.expire_time,
        metadata=build_metadata(item),
        replace=replace,
        request_id=request_id,
    )
