"""The blocking client."""

import time
from collections.abc import Callable, Iterator
from typing import Concatenate, Self

from gaitway.sdk import calls
from gaitway.sdk.calls import Call, Page
from gaitway.sdk.connection import Connection
from gaitway.sdk.errors import GaitwayError
from gaitway.sdk.methods import build_checked_call, copy_signature
from gaitway.sdk.retry import RetryingCall


def _run_call[Result](client: Connection, call: Call[Result]) -> Result:
    with RetryingCall(client, call) as retrying_call:
        while True:
            try:
                return retrying_call.get_result(retrying_call.start_attempt())
            except GaitwayError as error:
                time.sleep(retrying_call.schedule_retry(error))


def _create_method[**P, Result](
    build_call: Callable[P, Call[Result]],
) -> Callable[Concatenate[Connection, P], Result]:
    def method(self: Connection, /, *args: P.args, **kwargs: P.kwargs) -> Result:
        call = build_checked_call(build_call, *args, **kwargs)
        return _run_call(self, call)

    return copy_signature(build_call, method)


def _create_list_method[**P, Result](
    build_call: Callable[P, Call[Page[Result]]],
) -> Callable[Concatenate[Connection, P], Iterator[Result]]:
    def method(self: Connection, /, *args: P.args, **kwargs: P.kwargs) -> Iterator[Result]:
        call: Call[Page[Result]] | None = build_checked_call(build_call, *args, **kwargs)
        while call:
            items, page_token = _run_call(self, call)
            yield from items
            call = calls.build_next_page_call(call, page_token)

    return copy_signature(build_call, method, Iterator)


class Client(Connection):
    """Client for one Gaitway server, or for several replicas in round robin. Thread-safe.

    Every failure raises a GaitwayError. The `list_` methods fetch pages as they are iterated.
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

    def close(self) -> None:
        """Cancel the calls in flight and close the channels."""
        self._close_channels()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
