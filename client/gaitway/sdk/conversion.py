"""Conversion of protobuf messages to result dataclasses and errors.

A result's fields have the names of its message's fields, so one function converts them all.
"""

from collections.abc import Callable
from dataclasses import fields
from datetime import UTC, datetime
from enum import StrEnum
from functools import cache
from types import UnionType
from typing import Any, get_args, get_origin

import grpc
from google.protobuf.message import Message
from google.rpc import status_pb2  # type: ignore[import-untyped, unused-ignore]

from gaitway.sdk import results
from gaitway.sdk.enums import DecisionLimit, EnrollWarningKind, OcclusionKind, Operation, Reason
from gaitway.sdk.errors import GaitwayError, get_error_class
from gaitway.v1 import access_pb2, error_pb2, reason_pb2, recognition_pb2, track_pb2

_PROTO_ENUMS: dict[type[StrEnum], Any] = {
    Reason: reason_pb2.Reason,
    DecisionLimit: recognition_pb2.DecisionLimit,
    OcclusionKind: track_pb2.OcclusionKind,
    EnrollWarningKind: recognition_pb2.EnrollWarningKind,
    Operation: access_pb2.Operation,
}

# For each result type, maps a flattened field to the nested message field that holds it.
_TRACK_FIELDS = {field.name: "track" for field in fields(results.Track)}
_FLATTENED_FIELDS: dict[type, dict[str, str]] = {
    results.IdentifiedTrack: _TRACK_FIELDS,
    results.EmbeddedTrack: _TRACK_FIELDS,
    results.Verification: {"is_match": "decision", "score": "candidate"},
}

# For errors from gRPC or a proxy, which carry no ErrorDetail.
_REASON_BY_STATUS = {
    grpc.StatusCode.UNAVAILABLE: Reason.UNAVAILABLE,
    grpc.StatusCode.DEADLINE_EXCEEDED: Reason.DEADLINE_EXCEEDED,
    grpc.StatusCode.CANCELLED: Reason.CANCELLED,
    grpc.StatusCode.UNAUTHENTICATED: Reason.UNAUTHENTICATED,
    grpc.StatusCode.PERMISSION_DENIED: Reason.PERMISSION_DENIED,
    grpc.StatusCode.INVALID_ARGUMENT: Reason.INVALID_ARGUMENT,
    grpc.StatusCode.RESOURCE_EXHAUSTED: Reason.OVERLOADED,
    grpc.StatusCode.INTERNAL: Reason.INTERNAL,
}


def convert_message[Result](result_type: type[Result], message: Message) -> Result:
    """Build the dataclass `result_type` from the message's fields of the same names."""
    return result_type(*[read_field(message) for read_field in _create_field_readers(result_type)])  # type: ignore[arg-type]


def convert_error(failed_call: grpc.Call, request_id: str) -> GaitwayError:
    """Build the GaitwayError of a failed call. `request_id` is used if the server sent none."""
    code, message = failed_call.code(), failed_call.details() or failed_call.code().name
    detail = error_pb2.ErrorDetail()
    trailers: dict[str, Any] = dict(failed_call.trailing_metadata() or ())
    for packed_detail in status_pb2.Status.FromString(
        trailers.get("grpc-status-details-bin", b"")
    ).details:
        packed_detail.Unpack(detail)
    if detail.reason:
        reason = _create_value_reader(Reason)(detail.reason)
    else:
        reason = _REASON_BY_STATUS.get(code, Reason.UNSPECIFIED)
    has_delay = detail.HasField("retry_delay")
    return get_error_class(reason)(
        message,
        reason,
        code,
        tracks=tuple(convert_message(results.Track, track) for track in detail.tracks),
        retry_delay=detail.retry_delay.ToTimedelta().total_seconds() if has_delay else None,
        request_id=detail.request_id or request_id,
    )


@cache
def _create_field_readers(result_type: Any) -> list[Callable[[Any], Any]]:
    parent_fields = _FLATTENED_FIELDS.get(result_type, {})
    return [
        _create_field_reader(field.name, field.type, parent_fields.get(field.name))
        for field in fields(result_type)
    ]


def _create_field_reader(
    name: str, annotation: Any, parent_field: str | None
) -> Callable[[Any], Any]:
    is_optional = isinstance(annotation, UnionType)
    read_value = _create_value_reader(get_args(annotation)[0] if is_optional else annotation)

    def read_field(message: Any) -> Any:
        message = getattr(message, parent_field) if parent_field else message
        if is_optional and not _is_field_set(message, name):
            return None
        return read_value(getattr(message, name))

    return read_field


def _is_field_set(message: Message, name: str) -> bool:
    if message.DESCRIPTOR.fields_by_name[name].has_presence:
        return message.HasField(name)
    return bool(getattr(message, name))


@cache
def _create_value_reader(annotation: Any) -> Callable[[Any], Any]:
    if get_origin(annotation) is tuple:
        read_item = _create_value_reader(get_args(annotation)[0])
        return lambda items: tuple(map(read_item, items))
    if get_origin(annotation) is dict:
        return lambda mapping: dict(sorted(mapping.items()))
    if annotation is datetime:
        return lambda timestamp: timestamp.ToDatetime(UTC)
    if annotation in _PROTO_ENUMS:
        proto_enum = _PROTO_ENUMS[annotation]
        prefix = proto_enum.Name(0).removesuffix("UNSPECIFIED")
        members = {proto_enum.Value(prefix + member): member for member in annotation}
        return lambda number: members.get(number, members[0])
    if annotation in (bool, int, float, str, results.Template):
        return annotation  # type: ignore[no-any-return]
    return lambda message: convert_message(annotation, message)
