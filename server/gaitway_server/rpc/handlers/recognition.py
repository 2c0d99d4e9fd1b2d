"""The Verify, Identify and Embed RPC handlers."""

import asyncio

from gaitway.defaults import DEFAULT_TOP_K
from gaitway.v1 import recognition_pb2 as api
from gaitway_models.matching import IDENTIFY_POLICY, VERIFY_POLICY, Policy
from gaitway_server.errors import make_argument_error
from gaitway_server.observability import metrics
from gaitway_server.rpc.call_context import CallContext
from gaitway_server.rpc.conversion import convert_candidate, convert_decision, convert_track
from gaitway_server.rpc.handlers.track_selection import select_result
from gaitway_server.rpc.media_request import MediaRequestHandler
from gaitway_server.rpc.request_reader import RequestReader
from gaitway_server.settings import Settings
from gaitway_server.store import Store
from gaitway_server.workers.protocol import TrackResult, TrackSelection


class RecognitionHandlers:
    def __init__(
        self, settings: Settings, store: Store, media_handler: MediaRequestHandler
    ) -> None:
        self._max_top_k = settings.max_top_k
        self._store = store
        self._media_handler = media_handler

    async def verify(self, call: CallContext, reader: RequestReader) -> api.VerifyResponse:
        async with self._media_handler.receive_request(call, reader) as media_request:
            request: api.VerifyRequest = media_request.request
            gallery = call.authorize_gallery(request.gallery)
            subject_id = call.record_subject(request.subject_id)
            policy = _read_policy(request, VERIFY_POLICY)
            if media_request.upload.media_type != "template":
                await asyncio.to_thread(self._store.subjects.get, gallery, subject_id)

            async def build_response(
                results: list[TrackResult], bundle_id: str
            ) -> api.VerifyResponse:
                result, probe = select_result(results, request.track_id)
                with call.time_stage("search"):
                    search_result = await asyncio.to_thread(
                        self._store.compare_with_subject, gallery, subject_id, probe, policy
                    )
                (candidate,) = search_result.candidates
                decision = search_result.decision
                assert decision is not None
                call.outcome = "MATCH" if decision.is_match else "NO_MATCH"
                metrics.DECISIONS.labels(call.action, call.outcome.lower()).inc()
                return api.VerifyResponse(
                    decision=convert_decision(decision),
                    candidate=convert_candidate(candidate),
                    track=convert_track(result.track, probe),
                    bundle_id=bundle_id,
                    request_id=call.request_id,
                )

            selection = TrackSelection(request.track_id)
            return await self._media_handler.handle_request(
                media_request, selection, build_response, accepts_template=True
            )

    async def identify(self, call: CallContext, reader: RequestReader) -> api.IdentifyResponse:
        async with self._media_handler.receive_request(call, reader) as media_request:
            request: api.IdentifyRequest = media_request.request
            gallery = call.authorize_gallery(request.gallery)
            top_k = self._read_top_k(request)
            policy = _read_policy(request, IDENTIFY_POLICY)
            if media_request.upload.media_type != "template":
                await asyncio.to_thread(self._store.galleries.get, gallery)

            async def build_response(
                results: list[TrackResult], bundle_id: str
            ) -> api.IdentifyResponse:
                with call.time_stage("search"):
                    tracks = [
                        await asyncio.to_thread(
                            self._identify_track, result, gallery, top_k, policy
                        )
                        for result in results
                    ]
                _record_decisions(call, tracks)
                return api.IdentifyResponse(
                    tracks=tracks, bundle_id=bundle_id, request_id=call.request_id
                )

            return await self._media_handler.handle_request(
                media_request, TrackSelection(), build_response, accepts_template=True
            )

    async def embed(self, call: CallContext, reader: RequestReader) -> api.EmbedResponse:
        async def build_response(results: list[TrackResult], bundle_id: str) -> api.EmbedResponse:
            tracks = [
                api.EmbeddedTrack(
                    track=convert_track(result.track, result.template),
                    template=self._store.seal_template(result.template) if result.template else b"",
                )
                for result in results
            ]
            return api.EmbedResponse(tracks=tracks, bundle_id=bundle_id, request_id=call.request_id)

        async with self._media_handler.receive_request(call, reader) as media_request:
            return await self._media_handler.handle_request(
                media_request, TrackSelection(), build_response, accepts_template=False
            )

    def _read_top_k(self, request: api.IdentifyRequest) -> int:
        if not request.HasField("top_k"):
            return min(DEFAULT_TOP_K, self._max_top_k)
        if not 1 <= request.top_k <= self._max_top_k:
            raise make_argument_error(
                f"`top_k` is {request.top_k}. Ask for 1 to {self._max_top_k} candidates."
            )
        return request.top_k

    def _identify_track(
        self, result: TrackResult, gallery: str, top_k: int, policy: Policy
    ) -> api.IdentifiedTrack:
        identified = api.IdentifiedTrack(track=convert_track(result.track, result.template))
        search_result = result.template and self._store.search_gallery(
            gallery, result.template, top_k, policy
        )
        if search_result and search_result.decision:
            identified.candidates.extend(map(convert_candidate, search_result.candidates))
            identified.decision.CopyFrom(convert_decision(search_result.decision))
            if search_result.decision.is_match:
                identified.match.CopyFrom(identified.candidates[0])
        return identified


def _record_decisions(call: CallContext, tracks: list[api.IdentifiedTrack]) -> None:
    usable = [identified for identified in tracks if not identified.track.HasField("refusal")]
    call.subject_ids = [
        identified.match.subject_id for identified in usable if identified.HasField("match")
    ]
    call.outcome = "MATCH" if call.subject_ids else "NO_MATCH" if usable else "NO_USABLE_TRACK"
    metrics.DECISIONS.labels(call.action, "match").inc(len(call.subject_ids))
    metrics.DECISIONS.labels(call.action, "unknown").inc(len(usable) - len(call.subject_ids))


def _read_policy(request: api.VerifyRequest | api.IdentifyRequest, default: Policy) -> Policy:
    error_rate = request.error_rate if request.HasField("error_rate") else default.error_rate
    if not 0 < error_rate < 1:
        raise make_argument_error(
            f"`error_rate` is {error_rate:g}. Give a fraction between 0 and 1, "
            f"such as {default.error_rate:g} for {default.error_rate:.1%}."
        )
    if not request.modalities:
        return Policy(error_rate, default.uses_rgb)
    if set(request.modalities) - {api.MODALITY_RGB} != {api.MODALITY_GAIT}:
        raise make_argument_error(
            "`modalities` must be gait, or gait and rgb. Appearance alone never makes a match."
        )
    return Policy(error_rate, uses_rgb=api.MODALITY_RGB in request.modalities)
