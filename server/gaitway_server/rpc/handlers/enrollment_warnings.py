"""Warnings that an enrollment may have the wrong subject id."""

from contextlib import suppress

from gaitway.v1 import recognition_pb2 as api
from gaitway_models.embedding.template import Template
from gaitway_models.matching import IDENTIFY_POLICY
from gaitway_server.rpc.call_context import CallContext
from gaitway_server.security.authorization import is_operation_allowed
from gaitway_server.store import ItemNotFoundError, SearchResult, Store, StoreCorruptError


def find_warnings(
    store: Store, call: CallContext, subject_id: str, probe: Template
) -> list[api.EnrollWarning]:
    """Compare `probe` with `call.gallery`. A corrupt row never fails the enrollment."""
    warnings = []
    with suppress(ItemNotFoundError, StoreCorruptError):
        result = store.search_gallery(call.gallery, probe, top_k=2)
        if result.decision is None:
            return []
        if other_id := _find_other_match(result, subject_id):
            warnings.append(_create_other_subject_warning(call, other_id))
        decision = store.compare_with_subject(
            call.gallery, subject_id, probe, IDENTIFY_POLICY
        ).decision
        if decision and decision.calibrated and not decision.is_match:
            warnings.append(
                api.EnrollWarning(
                    kind=api.ENROLL_WARNING_KIND_UNLIKE_EARLIER_TEMPLATES,
                    message="The walk does not match this subject's earlier walks. Other "
                    "clothes or another view can do that; check that it is the same person.",
                )
            )
    return warnings


def _find_other_match(result: SearchResult, subject_id: str) -> str | None:
    """Return another subject that matches, also if it ranks behind `subject_id`."""
    if not (result.decision and result.decision.is_match):
        return None
    threshold = result.decision.threshold or 0
    matching_ids = (
        each.subject_id for each in result.candidates if each.candidate.score >= threshold
    )
    return next((other_id for other_id in matching_ids if other_id != subject_id), None)


def _create_other_subject_warning(call: CallContext, other_id: str) -> api.EnrollWarning:
    may_identify = is_operation_allowed(call.caller, "identify")
    if may_identify:
        call.subject_ids.append(other_id)
    description = f"the subject {other_id!r}" if may_identify else "another subject"
    return api.EnrollWarning(
        kind=api.ENROLL_WARNING_KIND_MATCHES_OTHER_SUBJECT,
        message=f"The walk matches {description}. Check that it is filed under the right name.",
        other_subject_id=other_id if may_identify else "",
    )
