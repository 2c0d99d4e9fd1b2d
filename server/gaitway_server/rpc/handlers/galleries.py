"""RPC handlers that get, list and delete galleries, subjects and templates."""

from asyncio import to_thread

from gaitway.v1 import gallery_pb2 as api
from gaitway_server.errors import make_argument_error
from gaitway_server.rpc.call_context import CallContext
from gaitway_server.rpc.conversion import convert_gallery, convert_subject, convert_template_record
from gaitway_server.rpc.request_reader import RequestReader
from gaitway_server.security.authorization import is_gallery_allowed
from gaitway_server.store import Store


class GalleryHandlers:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def get_gallery(self, call: CallContext, reader: RequestReader) -> api.GetGalleryResponse:
        request: api.GetGalleryRequest = await reader.read_request()
        record = await to_thread(self._store.galleries.get, call.authorize_gallery(request.gallery))
        return api.GetGalleryResponse(gallery=convert_gallery(record))

    async def list_galleries(
        self, call: CallContext, reader: RequestReader
    ) -> api.ListGalleriesResponse:
        request: api.ListGalleriesRequest = await reader.read_request()
        token = request.page_token
        while True:
            page = await to_thread(self._store.galleries.list, request.page_size, token)
            token = page.next_page_token
            allowed = [item for item in page.items if is_gallery_allowed(call.caller, item.name)]
            if allowed or not token:
                galleries = map(convert_gallery, allowed)
                return api.ListGalleriesResponse(galleries=galleries, next_page_token=token)

    async def delete_gallery(
        self, call: CallContext, reader: RequestReader
    ) -> api.DeleteGalleryResponse:
        request: api.DeleteGalleryRequest = await reader.read_request()
        if not request.gallery:
            raise make_argument_error(
                "`gallery` is empty. Name the gallery to erase, even the default one."
            )
        gallery = call.authorize_gallery(request.gallery)
        await call.run_mutation(lambda: self._store.galleries.delete(gallery))
        return api.DeleteGalleryResponse()

    async def get_subject(self, call: CallContext, reader: RequestReader) -> api.GetSubjectResponse:
        request: api.GetSubjectRequest = await reader.read_request()
        key = call.authorize_gallery(request.gallery), call.record_subject(request.subject_id)
        record = await to_thread(self._store.subjects.get, *key)
        return api.GetSubjectResponse(subject=convert_subject(record))

    async def list_subjects(
        self, call: CallContext, reader: RequestReader
    ) -> api.ListSubjectsResponse:
        request: api.ListSubjectsRequest = await reader.read_request()
        gallery = call.authorize_gallery(request.gallery)
        page = await to_thread(
            self._store.subjects.list, gallery, request.page_size, request.page_token
        )
        return api.ListSubjectsResponse(
            subjects=map(convert_subject, page.items), next_page_token=page.next_page_token
        )

    async def delete_subject(
        self, call: CallContext, reader: RequestReader
    ) -> api.DeleteSubjectResponse:
        request: api.DeleteSubjectRequest = await reader.read_request()
        key = call.authorize_gallery(request.gallery), call.record_subject(request.subject_id)
        await call.run_mutation(lambda: self._store.subjects.delete(*key))
        return api.DeleteSubjectResponse()

    async def get_template(
        self, call: CallContext, reader: RequestReader
    ) -> api.GetTemplateResponse:
        request: api.GetTemplateRequest = await reader.read_request()
        key = call.authorize_gallery(request.gallery), _read_template_id(request)
        record = await to_thread(self._store.templates.get, *key)
        call.record_subject(record.subject_id)
        return api.GetTemplateResponse(template=convert_template_record(record))

    async def list_templates(
        self, call: CallContext, reader: RequestReader
    ) -> api.ListTemplatesResponse:
        request: api.ListTemplatesRequest = await reader.read_request()
        gallery = call.authorize_gallery(request.gallery)
        subject_id = call.record_subject(request.subject_id) if request.subject_id else None
        page = await to_thread(
            self._store.templates.list, gallery, subject_id, request.page_size, request.page_token
        )
        return api.ListTemplatesResponse(
            templates=map(convert_template_record, page.items), next_page_token=page.next_page_token
        )

    async def delete_template(
        self, call: CallContext, reader: RequestReader
    ) -> api.DeleteTemplateResponse:
        request: api.DeleteTemplateRequest = await reader.read_request()
        key = call.authorize_gallery(request.gallery), _read_template_id(request)
        if subject_id := await call.run_mutation(lambda: self._store.templates.delete(*key)):
            call.record_subject(subject_id)
        return api.DeleteTemplateResponse()


def _read_template_id(request: api.GetTemplateRequest | api.DeleteTemplateRequest) -> str:
    if not (template_id := request.template_id.strip()):
        raise make_argument_error(
            "`template_id` is empty. List the subject's templates to see their ids."
        )
    return template_id
