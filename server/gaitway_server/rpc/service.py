"""Registration of every RPC, and of reflection, behind the middleware."""

from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any, NamedTuple

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1 import health
from grpc_reflection.v1alpha import reflection, reflection_pb2_grpc  # type: ignore[import-untyped]

from gaitway.v1 import service_pb2
from gaitway_server.observability.audit_writer import AuditWriter
from gaitway_server.rpc.call_context import CallContext
from gaitway_server.rpc.handlers.admin import AdminHandlers
from gaitway_server.rpc.handlers.enrollment import EnrollmentHandlers
from gaitway_server.rpc.handlers.galleries import GalleryHandlers
from gaitway_server.rpc.handlers.recognition import RecognitionHandlers
from gaitway_server.rpc.media_request import MediaRequestHandler
from gaitway_server.rpc.middleware import CallMiddleware
from gaitway_server.rpc.request_reader import RequestReader
from gaitway_server.rpc.status import Context
from gaitway_server.security.authorization import ADMIN
from gaitway_server.settings import Settings
from gaitway_server.store import Store
from gaitway_server.workers.pool import WorkerPool

SERVICE = service_pb2.DESCRIPTOR.services_by_name["GaitwayService"]


class Route(NamedTuple):
    """An RPC's handler and the `operation` that the key must grant; None admits any valid key."""

    operation: str | None
    handler: Callable[[CallContext, RequestReader], Awaitable[Message]]


def create_routes(
    settings: Settings, store: Store, pool: WorkerPool, audit: AuditWriter
) -> dict[str, Route]:
    """Return the routes by RPC name. A Stream RPC uses the route of its unary variant."""
    media_handler = MediaRequestHandler(settings, store, pool)
    recognition = RecognitionHandlers(settings, store, media_handler)
    galleries = GalleryHandlers(store)
    admin = AdminHandlers(settings, store, pool, audit)
    return {
        "Enroll": Route("enroll", EnrollmentHandlers(store, media_handler).enroll),
        "Verify": Route("verify", recognition.verify),
        "Identify": Route("identify", recognition.identify),
        "Embed": Route("embed", recognition.embed),
        "GetGallery": Route("read", galleries.get_gallery),
        "ListGalleries": Route("read", galleries.list_galleries),
        "DeleteGallery": Route("delete", galleries.delete_gallery),
        "GetSubject": Route("read", galleries.get_subject),
        "ListSubjects": Route("read", galleries.list_subjects),
        "DeleteSubject": Route("delete", galleries.delete_subject),
        "GetTemplate": Route("read", galleries.get_template),
        "ListTemplates": Route("read", galleries.list_templates),
        "DeleteTemplate": Route("delete", galleries.delete_template),
        "GetServerInfo": Route(None, admin.get_server_info),
        "CreateApiKey": Route(ADMIN, admin.create_api_key),
        "ListApiKeys": Route(ADMIN, admin.list_api_keys),
        "RevokeApiKey": Route(ADMIN, admin.revoke_api_key),
        "ListAuditEvents": Route("audit", admin.list_audit_events),
    }


def add_service(
    server: grpc.aio.Server,
    middleware: CallMiddleware,
    routes: dict[str, Route],
    stall_seconds: float,
) -> None:
    """Register the Gaitway and reflection services on `server`."""

    def create_handler(method: MethodDescriptor) -> grpc.RpcMethodHandler[Any, Any]:
        action = method.name.removesuffix("Stream")
        operation, handler = routes[action]
        response_type: Any = GetMessageClass(method.output_type)

        async def handle_rpc(_: object, context: Context) -> bytes:
            def run_handler(call: CallContext) -> Awaitable[Message]:
                return handler(call, RequestReader(method, context, call, stall_seconds))

            response = await middleware.handle_call(context, action, operation, run_handler)
            if method.client_streaming:
                response = response_type(response=response)
            return response.SerializeToString()

        # Unary and client-streaming calls share a wire format. For a unary handler, gRPC would
        # read and parse up to 64 MiB before the key or the queue could be checked.
        return grpc.stream_unary_rpc_method_handler(handle_rpc)

    handlers = {method.name: create_handler(method) for method in SERVICE.methods}
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler(SERVICE.full_name, handlers)]
    )
    reflection_pb2_grpc.add_ServerReflectionServicer_to_server(
        _AuthenticatedReflection(middleware), server
    )


class _AuthenticatedReflection(reflection.aio.ReflectionServicer):  # type: ignore[misc]
    def __init__(self, middleware: CallMiddleware) -> None:
        super().__init__([SERVICE.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME])
        self._middleware = middleware

    async def ServerReflectionInfo(self, requests: Any, context: Context) -> AsyncIterator[Any]:
        await self._middleware.handle_call(context, "Reflection", None, _handle_noop)
        async for response in super().ServerReflectionInfo(requests, context):
            yield response


async def _handle_noop(call: CallContext) -> None:
    pass
