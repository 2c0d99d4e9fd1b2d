"""The Enroll RPC handler."""

import asyncio

from gaitway.v1 import gallery_pb2
from gaitway.v1 import recognition_pb2 as api
from gaitway_server.errors import make_argument_error
from gaitway_server.rpc.call_context import CallContext
from gaitway_server.rpc.conversion import convert_template_record, convert_track, read_timestamp
from gaitway_server.rpc.handlers.enrollment_warnings import find_warnings
from gaitway_server.rpc.handlers.track_selection import select_result
from gaitway_server.rpc.media_request import MediaRequestHandler
from gaitway_server.rpc.request_reader import RequestReader
from gaitway_server.security.authorization import is_operation_allowed, make_permission_error
from gaitway_server.store import EnrollmentRequest, EnrollmentResult, Requester, Store
from gaitway_server.store.names import normalize_metadata
from gaitway_server.workers.protocol import TrackResult, TrackSelection

_MAX_REQUEST_ID_LENGTH = 128


class EnrollmentHandlers:
    def __init__(self, store: Store, media_handler: MediaRequestHandler) -> None:
        self._store = store
        self._media_handler = media_handler

    async def enroll(self, call: CallContext, reader: RequestReader) -> api.EnrollResponse:
        async with self._media_handler.receive_request(call, reader) as media_request:
            request: api.EnrollRequest = media_request.request
            gallery = call.authorize_gallery(request.gallery)
            subject_id = call.record_subject(request.subject_id)
            metadata = normalize_metadata(request.metadata)
            expires_at = read_timestamp(request, "expire_time")
            if len(request.request_id) > _MAX_REQUEST_ID_LENGTH:
                raise make_argument_error(
                    f"`request_id` exceeds {_MAX_REQUEST_ID_LENGTH} characters."
                )
            requester = Requester(
                call.caller.key_id, may_read=is_operation_allowed(call.caller, "read")
            )
            if request.replace:
                _check_replace(call, request)
            elif request.request_id and (
                existing := await asyncio.to_thread(
                    self._store.find_enrollment, gallery, subject_id, request.request_id, requester
                )
            ):
                return _build_response(call, existing)

            async def store_template(results: list[TrackResult], _: str) -> api.EnrollResponse:
                result, template = select_result(results, request.track_id)
                with call.time_stage("search"):
                    warnings = await asyncio.to_thread(
                        find_warnings, self._store, call, subject_id, template
                    )
                enrollment = EnrollmentRequest(
                    gallery,
                    subject_id,
                    template,
                    result.encoded_sample,
                    metadata,
                    request.consent_reference,
                    expires_at,
                    request.request_id,
                    request.replace,
                    requester,
                )
                response = _build_response(
                    call, await call.run_mutation(lambda: self._store.enroll_template(enrollment))
                )
                if not response.already_enrolled:
                    response.track.CopyFrom(convert_track(result.track, template))
                    response.warnings.extend(warnings)
                return response

            selection = TrackSelection(request.track_id, include_sample=True)
            return await self._media_handler.handle_request(
                media_request, selection, store_template, accepts_template=False
            )


def _check_replace(call: CallContext, request: api.EnrollRequest) -> None:
    if not is_operation_allowed(call.caller, "delete"):
        raise make_permission_error("the operation 'delete', which `replace` needs")
    if not request.request_id:
        raise make_argument_error("`replace` needs the `request_id` of the enrollment to replace.")


def _build_response(call: CallContext, enrolled: EnrollmentResult) -> api.EnrollResponse:
    if enrolled.replayed:
        call.outcome = "ALREADY_ENROLLED"
    elif enrolled.replaced:
        call.outcome = "REPLACED"
    template = convert_template_record(enrolled.template)
    if not enrolled.is_readable:
        template = gallery_pb2.TemplateInfo(
            template_id=template.template_id,
            gallery=template.gallery,
            subject_id=template.subject_id,
            bundle_id=template.bundle_id,
        )
    return api.EnrollResponse(
        template=template, already_enrolled=enrolled.replayed, request_id=call.request_id
    )
