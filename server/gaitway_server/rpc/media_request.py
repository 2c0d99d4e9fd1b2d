"""Steps shared by the RPCs that carry media: admission, upload, and dispatch to a worker."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from typing import Any

from gaitway_models.errors import AcquisitionError, Reason
from gaitway_models.media.frame_rate import FRAMES_PER_SECOND
from gaitway_models.samples.track import Track
from gaitway_server.errors import make_argument_error
from gaitway_server.observability import metrics
from gaitway_server.rpc.call_context import CallContext
from gaitway_server.rpc.request_reader import RequestReader
from gaitway_server.settings import Settings
from gaitway_server.store import BundleMismatchError, Store
from gaitway_server.uploads.spool import MAX_MEMORY_BYTES
from gaitway_server.uploads.upload import Upload
from gaitway_server.workers.pool import WorkerPool
from gaitway_server.workers.protocol import TrackResult, TrackSelection

type ResponseBuilder[Response] = Callable[[list[TrackResult], str], Awaitable[Response]]
"""Builds the response from the track results and the id of the bundle that embedded them."""


@dataclass(frozen=True)
class MediaRequest:
    """A call whose request has been read, and whose media may be incomplete."""

    request: Any
    call: CallContext
    reader: RequestReader
    upload: Upload


class MediaRequestHandler:
    def __init__(self, settings: Settings, store: Store, pool: WorkerPool) -> None:
        self._settings = settings
        self._store = store
        self._pool = pool

    @asynccontextmanager
    async def receive_request(
        self, call: CallContext, reader: RequestReader
    ) -> AsyncIterator[MediaRequest]:
        """Reserve a queue slot and read the request. Exit frees the slot and the upload."""
        with self._pool.admit_call(), closing(Upload(self._settings)) as upload:
            yield MediaRequest(await reader.read_request(upload), call, reader, upload)

    async def handle_request[Response](
        self,
        request: MediaRequest,
        selection: TrackSelection,
        build_response: ResponseBuilder[Response],
        accepts_template: bool,
    ) -> Response:
        """Read the remaining media, embed the tracks in `selection`, and call `build_response`.

        Args:
            accepts_template: Whether the media may be a template from Embed.
        """
        upload = request.upload
        with request.call.time_stage("upload"):
            await request.reader.read_remaining_parts(upload)
        if upload.media_type == "template":
            if not accepts_template:
                raise make_argument_error(
                    f"{request.call.action} does not accept a template. Send the media."
                )
            template = await asyncio.to_thread(
                lambda: self._store.unseal_template(upload.spool.read(0, MAX_MEMORY_BYTES))
            )
            track = Track(1, 0, template.frame_count / FRAMES_PER_SECOND)
            return await build_response([TrackResult(track, template)], template.bundle_id)
        try:
            return await self._process_media(request, selection, build_response)
        except BundleMismatchError:  # an upgrade switched the bundle during this call
            request.call.is_mutating = False
            return await self._process_media(request, selection, build_response)

    async def _process_media[Response](
        self,
        request: MediaRequest,
        selection: TrackSelection,
        build_response: ResponseBuilder[Response],
    ) -> Response:
        bundle = (await asyncio.to_thread(self._store.get_active_bundle)).bundle
        try:
            job_result = await self._pool.process_upload(
                request.upload, selection, bundle.directory
            )
        except AcquisitionError as refusal:
            if refusal.reason is Reason.NOT_A_VIDEO:
                await asyncio.to_thread(self._reject_template, request.upload)
            raise
        metrics.count_tracks(result.track for result in job_result.track_results)
        request.call.stage_seconds |= job_result.stage_seconds
        return await build_response(job_result.track_results, bundle.id)

    def _reject_template(self, upload: Upload) -> None:
        if self._store.is_sealed(upload.spool.read(0, MAX_MEMORY_BYTES)):
            raise AcquisitionError(
                Reason.NOT_A_VIDEO,
                "This is a template, sent as a video. Give it to Verify or Identify as "
                "Template(bytes), as a file that ends in .template, or in the field `template`.",
            )
