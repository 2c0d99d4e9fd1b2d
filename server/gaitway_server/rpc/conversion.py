"""Conversion between the server's values and protobuf messages."""

from datetime import UTC, datetime
from typing import Any

from google.protobuf.timestamp_pb2 import Timestamp

from gaitway.v1 import access_pb2, gallery_pb2, info_pb2, recognition_pb2, track_pb2
from gaitway_models.bundles.bundle import Bundle
from gaitway_models.embedding.template import Template
from gaitway_models.matching import Decision
from gaitway_models.occlusion.kinds import Occlusion
from gaitway_models.samples.track import Track
from gaitway_server import store
from gaitway_server.errors import get_refusal_reason, make_argument_error
from gaitway_server.security.authorization import parse_operations


def read_timestamp(request: Any, field: str) -> datetime | None:
    """Return the Timestamp `field` of `request` in UTC, or None if it is unset."""
    if not request.HasField(field):
        return None
    timestamp: Timestamp = getattr(request, field)
    try:
        return timestamp.ToDatetime(UTC)
    except ValueError, OverflowError:
        raise make_argument_error(
            f"`{field}` is not a time in the years 1 to 9999. Give seconds."
        ) from None


def convert_track(track: Track, template: Template | None = None) -> track_pb2.Track:
    """Convert `track`, with the occlusion and frame count of its `template` if given."""
    message = track_pb2.Track(
        track_id=track.track_id,
        start_seconds=track.start_seconds,
        end_seconds=track.end_seconds,
        boxes=[track_pb2.Box(**vars(box)) for box in track.boxes],
    )
    if track.refusal:
        message.refusal.reason = get_refusal_reason(track.refusal)
        message.refusal.message = track.refusal.message
    if template:
        message.occlusion.CopyFrom(_convert_occlusion(template.occlusion))
        message.frames = template.frame_count
    return message


def convert_candidate(result: store.SearchCandidate) -> recognition_pb2.Candidate:
    return recognition_pb2.Candidate(
        subject_id=result.subject_id,
        score=result.candidate.score,
        gait_score=result.candidate.gait_score,
        rgb_score=result.candidate.rgb_score,
        template_id=result.template_id,
    )


def convert_decision(decision: Decision) -> recognition_pb2.Decision:
    values: dict[str, Any] = vars(decision) | {
        "limited_by": f"DECISION_LIMIT_{decision.limited_by}"
    }
    return recognition_pb2.Decision(**values)


def convert_gallery(record: store.GalleryRecord) -> gallery_pb2.Gallery:
    return gallery_pb2.Gallery(
        name=record.name,
        subject_count=record.subject_count,
        template_count=record.template_count,
        create_time=_convert_time(record.created_at),
    )


def convert_subject(record: store.SubjectRecord) -> gallery_pb2.Subject:
    return gallery_pb2.Subject(
        gallery=record.gallery,
        subject_id=record.subject_id,
        template_count=record.template_count,
        create_time=_convert_time(record.created_at),
        pseudonym=record.pseudonym,
    )


def convert_template_record(record: store.TemplateRecord) -> gallery_pb2.TemplateInfo:
    return gallery_pb2.TemplateInfo(
        template_id=record.template_id,
        gallery=record.gallery,
        subject_id=record.subject_id,
        bundle_id=record.bundle_id,
        create_time=_convert_time(record.created_at),
        expire_time=_convert_time(record.expires_at),
        consent_reference=record.consent_reference,
        metadata=record.metadata,
        frames=record.frames,
        has_rgb=record.has_color,
        occlusion=_convert_occlusion(record.occlusion),
    )


def convert_api_key(record: store.ApiKeyRecord) -> access_pb2.ApiKey:
    return access_pb2.ApiKey(
        key_id=record.key_id,
        name=record.name,
        operations=parse_operations(record.operations),
        galleries=record.galleries,
        create_time=_convert_time(record.created_at),
        revoke_time=_convert_time(record.revoked_at),
    )


def convert_audit_entry(entry: store.AuditEntry) -> access_pb2.AuditEvent:
    return access_pb2.AuditEvent(
        time=_convert_time(entry.time),
        key_id=entry.key_id,
        action=entry.operation,
        gallery=entry.gallery,
        pseudonyms=entry.pseudonyms,
        outcome=entry.outcome,
        request_id=entry.request_id,
    )


def convert_bundle(bundle: Bundle) -> info_pb2.BundleInfo:
    return info_pb2.BundleInfo(
        bundle_id=bundle.id,
        name=bundle.manifest.name,
        description=bundle.manifest.description,
        training_data=bundle.manifest.training_data,
        terms=bundle.manifest.terms,
        calibrated=bundle.calibrated,
    )


def _convert_occlusion(occlusion: Occlusion) -> track_pb2.Occlusion:
    kind = track_pb2.OcclusionKind.Value(f"OCCLUSION_KIND_{occlusion.kind.name}")
    return track_pb2.Occlusion(kind=kind, hidden=occlusion.hidden)


def _convert_time(time: datetime | None) -> Timestamp | None:
    if time is None:
        return None
    timestamp = Timestamp()
    timestamp.FromDatetime(time)
    return timestamp
