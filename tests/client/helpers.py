"""Mask directories and a fault-injecting gRPC proxy for the client's tests."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
from google.rpc import status_pb2
from grpc_status import rpc_status
from PIL import Image

from gaitway.v1.error_pb2 import ErrorDetail
from testing.server import render_small_masks


def write_masks(directory, subject, names=("{}.png",)):
    """Write one mask image per frame to `directory`, cycling through the name patterns."""
    directory.mkdir(parents=True)
    for index, mask in enumerate(render_small_masks(subject)):
        Image.fromarray(mask).save(directory / names[index % len(names)].format(index + 1))
    return directory


@contextmanager
def reserve_unreachable_address():
    """Yield the address of a bound port on which nothing listens."""
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{bound_socket.getsockname()[1]}"


class FaultProxy(grpc.GenericRpcHandler):
    """A proxy for a real server that records each call.

    Each of the first calls is handled by one of `faults`, as `fault(context, forward_call)`.
    """

    def __init__(self, channel, faults):
        self.address = None
        self.calls = []
        self._channel, self._faults = channel, list(faults)

    def service(self, details):
        headers = dict(details.invocation_metadata)
        forwarded_headers = [
            (k, v) for k, v in headers.items() if k in ("authorization", "x-request-id")
        ]

        def handle_call(requests, context):
            messages = list(requests)
            self.calls.append((details.method.rpartition("/")[2], headers, messages))

            def forward_call():
                return self._channel.stream_unary(details.method)(
                    iter(messages), 60, forwarded_headers
                )

            return self._faults.pop(0)(context, forward_call) if self._faults else forward_call()

        return grpc.stream_unary_rpc_method_handler(handle_call)


@contextmanager
def run_proxy(service, *faults):
    """Run a FaultProxy in front of `service`."""
    with grpc.insecure_channel(service.address) as channel:
        handler = FaultProxy(channel, faults)
        server = grpc.server(ThreadPoolExecutor(4), [handler])
        handler.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
        server.start()
        try:
            yield handler
        finally:
            server.stop(0).wait()


def drop_response(context, forward_call):
    """Forward the call, then fail it as if the connection had closed before the response."""
    forward_call()
    context.abort(grpc.StatusCode.UNAVAILABLE, "Socket closed")


def create_error_fault(code, **detail):
    """Create a fault that fails the call with status `code` and these ErrorDetail fields."""

    def inject_fault(context, forward_call):
        status = status_pb2.Status(code=code.value[0], message="Injected fault.")
        status.details.add().Pack(ErrorDetail(**detail))
        context.abort_with_status(rpc_status.to_status(status))

    return inject_fault


def create_hang_fault(started, ended):
    """Create a fault that sets `started`, never responds, and sets `ended` on cancellation."""

    def inject_fault(context, forward_call):
        context.add_callback(ended.set)
        started.set()
        ended.wait(60)
        return b""

    return inject_fault
