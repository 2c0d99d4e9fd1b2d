"""Enrollment: validation, idempotency by request id, and replacement.

A request id identifies one enrollment of one subject across API keys, so a retry with a new key
neither stores a duplicate nor restores an erased template. What a replay discloses depends on
the key.
"""

import secrets
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import RowMapping, bindparam, insert, select

from gaitway_models.bundles.bundle import Bundle
from gaitway_server.store.bundles import require_bundle
from gaitway_server.store.db import blobs, queries
from gaitway_server.store.db.queries import SubjectName
from gaitway_server.store.db.schema import TombstoneKind, requests, templates, to_micros
from gaitway_server.store.db.transaction import Transaction
from gaitway_server.store.errors import (
    EnrollmentDeletedError,
    InvalidValueError,
    RequestIdReusedError,
)
from gaitway_server.store.galleries import erasure
from gaitway_server.store.galleries.insertion import (
    NewSubject,
    NewTemplate,
    ensure_gallery,
    insert_template,
)
from gaitway_server.store.index.base import CandidateIndex
from gaitway_server.store.names import MAX_CONSENT_LENGTH, normalize_metadata, normalize_text
from gaitway_server.store.records import EnrollmentRequest, EnrollmentResult, Requester

_SELECT_REQUESTS = select(requests).where(requests.c.digest == bindparam("digest"))
_SELECT_UNEXPIRED_TEMPLATE = queries.select_templates().where(
    templates.c.id == bindparam("id"), queries.is_unexpired(bindparam("now"))
)


def enroll_template(
    transaction: Transaction, index: CandidateIndex, bundle: Bundle, enrollment: EnrollmentRequest
) -> EnrollmentResult:
    """Store the template of `enrollment`, or replay an earlier call with its request id."""
    name = SubjectName.parse(enrollment.gallery, enrollment.subject_id)
    requester = enrollment.requester
    request_rows = _find_requests(transaction, name, enrollment.request_id, requester)
    previous = _replay_request(transaction, name, request_rows, requester) if request_rows else None
    if previous and not enrollment.replace:
        return previous
    require_bundle(transaction, enrollment.template.bundle_id)
    new_template = _create_template(transaction, name, enrollment)
    if previous:
        old_row = _get_unexpired_template(transaction, previous.template.template_id)
        new_template = _inherit_attributes(transaction, new_template, old_row)
        # Skipped for an unreadable template, where the response would confirm a guess at its data.
        if previous.is_readable and _is_unchanged(transaction, new_template, old_row):
            return previous
    digest = transaction.cipher.compute_digest("gallery", name.gallery)
    gallery = ensure_gallery(
        transaction, digest, name.gallery, new_template.revision, new_template.created_at
    )
    insert_template(transaction, index, bundle, gallery, new_template)
    if previous:
        erasure.erase_item(
            transaction, index, TombstoneKind.TEMPLATE, previous.template.template_id
        )
    is_readable = previous is None or previous.is_readable
    if enrollment.request_id:
        values = {
            "digest": _compute_request_digest(transaction, name, enrollment.request_id),
            "template_id": new_template.template_id,
            "subject_digest": new_template.subject.digest,
            "key_id": requester.key_id if is_readable else None,
        }
        transaction.execute(insert(requests), values)
    row = _get_unexpired_template(transaction, new_template.template_id)
    template = queries.read_template_record(transaction, name.gallery, row)
    return EnrollmentResult(template, False, replaced=previous is not None, is_readable=is_readable)


def find_enrollment(
    transaction: Transaction, name: SubjectName, request_id: str, requester: Requester
) -> EnrollmentResult | None:
    """Return the enrollment with `request_id`, or None if `requester` may read none."""
    request_rows = _find_requests(transaction, name, request_id, requester)
    if not any(_may_read_request(requester, request) for request in request_rows):
        return None
    previous = _replay_request(transaction, name, request_rows, requester)
    return previous if previous.is_readable else None


def _find_requests(
    transaction: Transaction, name: SubjectName, request_id: str, requester: Requester
) -> list[RowMapping]:
    """Return the subject's rows of `requests` for `request_id`: one, and one per replacement."""
    if not request_id:
        return []
    digest = _compute_request_digest(transaction, name, request_id)
    all_requests = transaction.fetch_all(_SELECT_REQUESTS, {"digest": digest})
    subject_digest = name.compute_digest(transaction.cipher)
    subject_requests = [row for row in all_requests if row["subject_digest"] == subject_digest]
    if not subject_requests and any(
        row["key_id"] in (None, requester.key_id) for row in all_requests
    ):
        raise RequestIdReusedError(
            f"request_id {request_id[:80]!r} has already enrolled another subject. "
            "Use a unique request_id for each enrollment."
        )
    return subject_requests


def _replay_request(
    transaction: Transaction,
    name: SubjectName,
    request_rows: list[RowMapping],
    requester: Requester,
) -> EnrollmentResult:
    for request in request_rows:
        values = {"id": request["template_id"], "now": transaction.now}
        if row := transaction.fetch_first(_SELECT_UNEXPIRED_TEMPLATE, values):
            template = queries.read_template_record(transaction, name.gallery, row)
            return EnrollmentResult(
                template, replayed=True, is_readable=_may_read_request(requester, request)
            )
    raise EnrollmentDeletedError(
        "The enrollment with this request id has since been deleted or has expired. "
        "To enroll again, use a new request id."
    )


def _may_read_request(requester: Requester, request: RowMapping) -> bool:
    return requester.may_read or request["key_id"] == requester.key_id


def _get_unexpired_template(transaction: Transaction, template_id: str) -> RowMapping:
    return transaction.fetch_one(
        _SELECT_UNEXPIRED_TEMPLATE, {"id": template_id, "now": transaction.now}
    )


def _create_template(
    transaction: Transaction, name: SubjectName, enrollment: EnrollmentRequest
) -> NewTemplate:
    if enrollment.expires_at is not None:
        _check_expiry(enrollment.expires_at, transaction.now)
    return NewTemplate(
        template_id=secrets.token_hex(16),
        subject=NewSubject(
            name.subject_id, name.compute_digest(transaction.cipher), transaction.now
        ),
        revision=transaction.revision,
        created_at=transaction.now,
        expires_at=None if enrollment.expires_at is None else to_micros(enrollment.expires_at),
        details=_create_details(enrollment),
        sample=enrollment.sample,
        template=enrollment.template,
    )


def _create_details(enrollment: EnrollmentRequest) -> dict[str, Any]:
    template = enrollment.template
    return {
        "frames": template.frame_count,
        "has_colour": template.rgb is not None,
        "occlusion": template.occlusion.kind,
        "hidden": template.occlusion.hidden,
        "metadata": normalize_metadata(enrollment.metadata),
        "consent_reference": normalize_text(
            enrollment.consent_reference, "consent reference", MAX_CONSENT_LENGTH
        ),
    }


def _inherit_attributes(
    transaction: Transaction, new_template: NewTemplate, old_row: RowMapping
) -> NewTemplate:
    old_details = queries.read_template_details(transaction.cipher, old_row)
    inherited = {
        "metadata": normalize_metadata(old_details["metadata"] | new_template.details["metadata"]),
        "consent_reference": new_template.details["consent_reference"]
        or old_details["consent_reference"],
    }
    expires_at = new_template.expires_at or old_row["expires_at"]
    return replace(new_template, details=new_template.details | inherited, expires_at=expires_at)


def _is_unchanged(transaction: Transaction, new_template: NewTemplate, old_row: RowMapping) -> bool:
    old_details = queries.read_template_details(transaction.cipher, old_row)
    return (
        new_template.expires_at == old_row["expires_at"]
        and all(
            new_template.details[name] == old_details[name]
            for name in ("metadata", "consent_reference")
        )
        and new_template.sample == blobs.load_sample(transaction, old_row)
    )


def _check_expiry(expiry: datetime, now: int) -> None:
    if expiry.utcoffset() is None:
        raise InvalidValueError(f"The expiry {expiry} has no time zone. Add one, such as UTC.")
    if not now < to_micros(expiry) <= to_micros(datetime.max.replace(tzinfo=UTC)):
        raise InvalidValueError(
            f"The expiry {expiry.isoformat()} must be in the future, before the year 10000."
        )


def _compute_request_digest(transaction: Transaction, name: SubjectName, request_id: str) -> str:
    return transaction.cipher.compute_digest("request", name.gallery, request_id)
