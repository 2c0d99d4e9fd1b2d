"""The asyncio client.

It awaits gRPC futures instead of using grpc.aio, so that files are read outside the event loop and
a client is not bound to the loop that created it.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import suppress
from typing import Any, Concatenate, Self

import grpc

from gaitway.sdk import calls
from gaitway.sdk.calls import Call, Page
from gaitway.sdk.connection import Connection
from gaitway.sdk.errors import GaitwayError
from gaitway.sdk.methods import build_checked_call, copy_signature
from gaitway.sdk.retry import RetryingCall


async def _run_call[Result](client: Connection, call: Call[Result]) -> Result:
    with RetryingCall(client, call) as retrying_call:
        while True:
            try:
                attempt = await asyncio.to_thread(retrying_call.start_attempt)
                await _wait_for_attempt(attempt)
                return retrying_call.get_result(attempt)
            except GaitwayError as error:
                await asyncio.sleep(retrying_call.schedule_retry(error))


async def _wait_for_attempt(attempt: grpc.Future[Any]) -> None:
    loop, done_event = asyncio.get_running_loop(), asyncio.Event()

    def set_done_event(_: object) -> None:
        with suppress(RuntimeError):  # The loop may have closed since the call was cancelled.
            loop.call_soon_threadsafe(done_event.set)

    attempt.add_done_callback(set_done_event)
    await done_event.wait()


def _create_method[**P, Result](
    build_call: Callable[P, Call[Result]],
) -> Callable[Concatenate[Connection, P], Coroutine[Any, Any, Result]]:
    async def method(self: Connection, /, *args: P.args, **kwargs: P.kwargs) -> Result:
        call = build_checked_call(build_call, *args, **kwargs)
        return await _run_call(self, call)

    return copy_signature(build_call, method)


def _create_list_method[**P, Result](
    build_call: Callable[P, Call[Page[Result]]],
) -> Callable[Concatenate[Connection, P], AsyncIterator[Result]]:
    async def method(
        self: Connection, /, *args: P.args, **kwargs: P.kwargs
    ) -> AsyncIterator[Result]:
        call: Call[Page[Result]] | None = build_checked_call(build_call, *args, **kwargs)
        while call:
            items, page_token = await _run_call(self, call)
            for item in items:
                yield item
            call = calls.build_next_page_call(call, page_token)

    return copy_signature(build_call, method, AsyncIterator)


class AsyncClient(Connection):
    """Client for asyncio: `await` its methods, and `async for` over the `list_` ones.

    Cancelling a task cancels its call on the server.
    """

    enroll = _create_method(calls.enroll)
    verify = _create_method(calls.verify)
    identify = _create_method(calls.identify)
    embed = _create_method(calls.embed)

    get_gallery = _create_method(calls.get_gallery)
    list_galleries = _create_list_method(calls.list_galleries)
    delete_gallery = _create_method(calls.delete_gallery)
    get_subject = _create_method(calls.get_subject)
    list_subjects = _create_list_method(calls.list_subjects)
    delete_subject = _create_method(calls.delete_subject)
    get_template = _create_method(calls.get_template)
    list_templates = _create_list_method(calls.list_templates)
    delete_template = _create_method(calls.delete_template)

    get_server_info = _create_method(calls.get_server_info)
    is_serving = _create_method(calls.is_serving)
    create_api_key = _create_method(calls.create_api_key)
    list_api_keys = _create_list_method(calls.list_api_keys)
    revoke_api_key = _create_method(calls.revoke_api_key)
    list_audit_events = _create_list_method(calls.list_audit_events)

    async def close(self) -> None:
        """Cancel the calls in flight and close the channels."""
        await asyncio.to_thread(self._close_channels)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()
