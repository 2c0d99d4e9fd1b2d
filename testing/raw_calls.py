"""gRPC calls that bypass the SDK, which would normalize or reject the requests under test."""

import grpc
import pytest
from google.protobuf.message_factory import GetMessageClass
from google.rpc import status_pb2

from gaitway.v1 import error_pb2, media_pb2, reason_pb2, service_pb2

SERVICE = service_pb2.DESCRIPTOR.services_by_name["GaitwayService"]


def build_raw_request(rpc, **fields):
    """Build the request message of the method `rpc`."""
    return GetMessageClass(SERVICE.methods_by_name[rpc].input_type)(**fields)


def build_raw_masks(masks, **fields):
    """Build a `Media` message of uncompressed `masks`. `fields` go to its `silhouettes`."""
    encoded = [
        {"raw": {"width": mask.shape[1], "height": mask.shape[0], "pixels": mask.tobytes()}}
        for mask in masks
    ]
    return media_pb2.Media(silhouettes={"masks": encoded, **fields})


def start_raw_call(channel, api_key, rpc, messages, headers=()):
    """Start a call that streams `messages` (protobuf or bytes), and return its future."""
    method = SERVICE.methods_by_name[rpc]
    stub = channel.stream_unary(
        f"/{SERVICE.full_name}/{rpc}",
        lambda request: request if isinstance(request, bytes) else request.SerializeToString(),
        GetMessageClass(method.output_type).FromString,
    )
    metadata = [*headers, *([("authorization", f"Bearer {api_key}")] if api_key else [])]
    return stub.future(iter(messages), timeout=120, metadata=metadata)


def run_raw_call(server, rpc, *messages, api_key=None, headers=()):
    """Run a call to completion and return its future. An empty `api_key` sends no key."""
    with grpc.insecure_channel(server.address) as channel:
        key = server.api_key if api_key is None else api_key
        future = start_raw_call(channel, key, rpc, messages, headers)
        future.exception()
        return future


def parse_rpc_error(future):
    """Assert that the call failed, and return its status name, reason name and message."""
    with pytest.raises(grpc.RpcError):
        future.result()
    trailers = dict(future.trailing_metadata())
    detail = error_pb2.ErrorDetail()
    assert (
        status_pb2.Status.FromString(trailers["grpc-status-details-bin"]).details[0].Unpack(detail)
    )
    assert detail.request_id == trailers["x-request-id"]
    reason = reason_pb2.Reason.Name(detail.reason).removeprefix("REASON_")
    return future.code().name, reason, future.details()
