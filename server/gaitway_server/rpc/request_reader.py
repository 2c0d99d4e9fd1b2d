"""Reading of request messages, which starts only after the call has been admitted."""

import asyncio
import time
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from gaitway.v1 import reason_pb2 as reasons
from gaitway_server.errors import RpcError, make_argument_error
from gaitway_server.rpc.call_context import CallContext
from gaitway_server.rpc.status import Context
from gaitway_server.uploads.upload import Upload

_KEY_CHECK_INTERVAL_SECONDS = 1


class RequestReader:
    """Reads the unary and the client-streaming variant of an RPC through one interface."""

    def __init__(
        self, method: MethodDescriptor, context: Context, call: CallContext, stall_seconds: float
    ) -> None:
        self._message_type = GetMessageClass(method.input_type)
        self._is_stream = method.client_streaming
        self._context = context
        self._call = call
        self._stall_seconds = stall_seconds

    async def read_request(self, upload: Upload | None = None) -> Any:
        """Return the request message, with its media moved into `upload`."""
        message = await self._read_message(time.monotonic())
        await self._call.check_key()
        if message is None or (self._is_stream and not message.HasField("request")):
            raise make_argument_error(
                "The call must begin with its request. In a stream, set `request` first."
            )
        request = message.request if self._is_stream else message
        if upload is None:
            return request
        await upload.add_part(request.media)
        request.ClearField("media")
        # Copy it, since a message retains a cleared field's memory and this one may be queued.
        return type(request).FromString(request.SerializeToString())

    async def read_remaining_parts(self, upload: Upload) -> None:
        """Add the stream's remaining media parts to `upload`."""
        progress_time = key_check_time = time.monotonic()
        while self._is_stream and (message := await self._read_message(progress_time)) is not None:
            if message.HasField("request"):
                raise make_argument_error(
                    "Only a stream's first message may set `request`. Send `media`."
                )
            previous_size = upload.spool.size
            await upload.add_part(message.media)
            if time.monotonic() - key_check_time > _KEY_CHECK_INTERVAL_SECONDS:
                await self._call.check_key()
                key_check_time = time.monotonic()
            if upload.spool.size > previous_size:
                progress_time = time.monotonic()
        if self._is_stream:
            await self._call.check_key()
            await self._check_not_cancelled()
        upload.check_complete()

    async def _check_not_cancelled(self) -> None:
        """Detect a cancelled stream, which reads like a complete one but fails on send."""
        try:
            await self._context.send_initial_metadata(())
        except grpc.aio.InternalError:
            raise asyncio.CancelledError from None

    async def _read_message(self, progress_time: float) -> Any:
        try:
            async with asyncio.timeout(progress_time + self._stall_seconds - time.monotonic()):
                data = await self._context.read()
        except TimeoutError:
            raise RpcError(
                reasons.REASON_DEADLINE_EXCEEDED,
                f"No data arrived for {self._stall_seconds:g} seconds. On a slow link, use the "
                "Stream call with smaller parts.",
            ) from None
        try:
            return None if data is grpc.aio.EOF else self._message_type.FromString(data)
        except DecodeError:
            name = self._message_type.DESCRIPTOR.name
            raise make_argument_error(
                f"The message is not a valid {name}. Its text must be UTF-8."
            ) from None
