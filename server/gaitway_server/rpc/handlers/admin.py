"""RPC handlers for server info, API keys and the audit log."""

import re
from asyncio import to_thread
from importlib.metadata import version

from gaitway.defaults import MAX_MESSAGE_BYTES
from gaitway.v1 import access_pb2 as api
from gaitway.v1 import info_pb2
from gaitway_server.errors import make_argument_error
from gaitway_server.observability.audit_writer import AuditWriter
from gaitway_server.rpc.call_context import CallContext
from gaitway_server.rpc.conversion import (
    convert_api_key,
    convert_audit_entry,
    convert_bundle,
    read_timestamp,
)
from gaitway_server.rpc.request_reader import RequestReader
from gaitway_server.security.authorization import ADMIN, generate_secret, get_operation_name
from gaitway_server.settings import Limits, Settings
from gaitway_server.store import Store
from gaitway_server.workers.pool import WorkerPool

VERSION = version("gaitway")

_OPERATIONS = set(api.Operation.values()) - {api.OPERATION_UNSPECIFIED}
# Filters that take an id. A name would match nothing, which reads as an absence of activity.
_AUDIT_FILTERS = {"key_id": "the list of keys gives", "pseudonym": "a subject's description gives"}


class AdminHandlers:
    def __init__(
        self, settings: Settings, store: Store, pool: WorkerPool, audit: AuditWriter
    ) -> None:
        self._limits = settings.model_dump(include=set(Limits.model_fields))
        self._store = store
        self._pool = pool
        self._audit = audit

    async def get_server_info(
        self, call: CallContext, reader: RequestReader
    ) -> info_pb2.GetServerInfoResponse:
        await reader.read_request()
        return info_pb2.GetServerInfoResponse(
            version=VERSION,
            bundle=convert_bundle((await to_thread(self._store.get_active_bundle)).bundle),
            devices=self._pool.devices,
            limits=self._limits | {"max_message_bytes": MAX_MESSAGE_BYTES},
        )

    async def create_api_key(
        self, call: CallContext, reader: RequestReader
    ) -> api.CreateApiKeyResponse:
        request: api.CreateApiKeyRequest = await reader.read_request()
        if not request.operations or not set(request.operations) <= _OPERATIONS:
            names = ", ".join(map(get_operation_name, sorted(_OPERATIONS)))
            raise make_argument_error(f"`operations` needs one or more of: {names}.")
        operations = [get_operation_name(value) for value in sorted(set(request.operations))]
        if ADMIN in operations and request.galleries:
            raise make_argument_error(
                "An admin key can create any other key, so it cannot be limited to galleries. "
                "List the operations that it needs instead."
            )
        secret = generate_secret()
        record = await call.run_mutation(
            lambda: self._store.keys.create(secret, request.name, operations, request.galleries)
        )
        call.outcome = f"CREATED {record.key_id}"
        return api.CreateApiKeyResponse(key=convert_api_key(record), secret=secret)

    async def list_api_keys(
        self, call: CallContext, reader: RequestReader
    ) -> api.ListApiKeysResponse:
        request: api.ListApiKeysRequest = await reader.read_request()
        page = await to_thread(self._store.keys.list, request.page_size, request.page_token)
        return api.ListApiKeysResponse(
            keys=map(convert_api_key, page.items), next_page_token=page.next_page_token
        )

    async def revoke_api_key(
        self, call: CallContext, reader: RequestReader
    ) -> api.RevokeApiKeyResponse:
        request: api.RevokeApiKeyRequest = await reader.read_request()
        if not (key_id := request.key_id.strip()):
            raise make_argument_error("`key_id` is empty. List the keys to see their ids.")
        record = await call.run_mutation(
            lambda: self._store.keys.revoke(key_id, keep_one_with=ADMIN)
        )
        call.outcome = f"REVOKED {record.key_id}"
        return api.RevokeApiKeyResponse()

    async def list_audit_events(
        self, call: CallContext, reader: RequestReader
    ) -> api.ListAuditEventsResponse:
        request: api.ListAuditEventsRequest = await reader.read_request()
        for name, source in _AUDIT_FILTERS.items():
            if not re.fullmatch(r"\s*([0-9a-f]{16}){0,2}\s*", getattr(request, name)):
                raise make_argument_error(
                    f"`{name}` takes the hexadecimal id that {source}, not a name."
                )
        await self._audit.flush_entries()
        page = await to_thread(
            self._store.audit.list,
            request.page_size,
            request.page_token,
            [call.authorize_gallery(request.gallery)] if request.gallery else call.caller.galleries,
            request.key_id,
            request.pseudonym,
            read_timestamp(request, "since"),
        )
        return api.ListAuditEventsResponse(
            events=map(convert_audit_entry, page.items), next_page_token=page.next_page_token
        )
