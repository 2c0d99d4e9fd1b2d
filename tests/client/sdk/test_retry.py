"""Retries, deadlines, load balancing and failover, through fault-injecting proxies."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from threading import Event

import psutil
import pytest
from grpc import StatusCode

import gaitway
from gaitway import Reason
from gaitway.sdk import endpoints, upload
from testing.clips import ALICE
from testing.server import encode_walker_silhouettes, run_exact_match_server
from tests.client.helpers import (
    create_error_fault,
    create_hang_fault,
    drop_response,
    reserve_unreachable_address,
    run_proxy,
)

OVERLOAD_FAULT = create_error_fault(
    StatusCode.RESOURCE_EXHAUSTED, reason="REASON_OVERLOADED", retry_delay=timedelta(seconds=0.2)
)


@pytest.mark.parametrize("part_bytes", [1 << 20, 10_000], ids=["inline", "streamed"])
def test_enroll_lost_response_stores_one_template(
    connect, service, gallery, monkeypatch, part_bytes
):
    monkeypatch.setattr(upload, "PART_BYTES", part_bytes)
    with run_proxy(service, drop_response) as proxy:
        client = connect(proxy.address, api_key=service.api_key)
        assert client.enroll(
            "alice", encode_walker_silhouettes(ALICE), gallery=gallery
        ).already_enrolled
        first, second = proxy.calls
        assert first == second
        assert client.get_subject("alice", gallery=gallery).template_count == 1


def test_create_api_key_lost_response_is_not_retried(connect, service, gallery):
    def forward_health_check(context, forward_call):
        return forward_call()

    with run_proxy(service, forward_health_check, drop_response) as proxy:
        client = connect(proxy.address, api_key=service.api_key)
        with pytest.raises(gaitway.UnavailableError):
            client.create_api_key(gallery, "read")
        assert [key.name for key in client.list_api_keys()].count(gallery) == 1


def test_retry_overloaded_server_waits_for_retry_delay(connect, service):
    with run_proxy(service, OVERLOAD_FAULT) as proxy:
        started = time.monotonic()
        assert connect(proxy.address).is_serving()
        assert time.monotonic() - started >= 0.2


def test_retry_limit_reached_raises_the_last_error(connect, service):
    with (
        run_proxy(service, OVERLOAD_FAULT, OVERLOAD_FAULT) as proxy,
        pytest.raises(gaitway.UnavailableError) as caught,
    ):
        connect(proxy.address, retries=1).is_serving()
    assert (caught.value.reason, caught.value.retry_delay) == (Reason.OVERLOADED, 0.2)
    assert len(proxy.calls) == 2


@pytest.mark.parametrize(
    ("code", "proto_reason", "reason"),
    [
        (StatusCode.RESOURCE_EXHAUSTED, "REASON_STORAGE_FULL", Reason.STORAGE_FULL),
        (StatusCode.INTERNAL, "REASON_INTERNAL", Reason.INTERNAL),
        (StatusCode.INVALID_ARGUMENT, 999, Reason.UNSPECIFIED),
    ],
)
def test_retry_permanent_error_is_not_retried(connect, service, code, proto_reason, reason):
    fault = create_error_fault(code, reason=proto_reason)
    with run_proxy(service, fault) as proxy, pytest.raises(gaitway.GaitwayError) as caught:
        connect(proxy.address).is_serving()
    assert (caught.value.code, caught.value.reason, len(proxy.calls)) == (code, reason, 1)


def test_round_robin_unreachable_replica_is_skipped(connect, service, gallery):
    with (
        reserve_unreachable_address() as unreachable_address,
        run_proxy(service) as first_replica,
        run_proxy(service) as second_replica,
    ):
        client = connect(
            f"{unreachable_address}, {first_replica.address},{second_replica.address}",
            api_key=service.api_key,
            retries=0,
        )
        assert client.create_api_key(gallery, "read").secret
        for _ in range(6):
            client.get_server_info()
        counts = [
            sum(call[0] != "Check" for call in server.calls)
            for server in (first_replica, second_replica)
        ]
        assert sorted(counts) == [3, 4]


def test_failover_stopped_replica_is_skipped(connect, service):
    with run_proxy(service) as running_replica:
        with run_proxy(service) as stopped_replica:
            client = connect([stopped_replica.address, running_replica.address], retries=0)
            assert client.is_serving() and client.is_serving()
        assert client.is_serving() and client.is_serving()
        assert (len(stopped_replica.calls), len(running_replica.calls)) == (1, 3)


def test_failover_frozen_replica_is_skipped_within_the_default_deadline(service, gallery, tmp_path):
    with run_exact_match_server(tmp_path, env={"GAITWAY_API_KEY": service.api_key}) as replica:
        addresses = [replica.address, service.address]
        clients = [gaitway.Client(addresses, api_key=service.api_key, retries=0) for _ in range(4)]
        reader, writer, uploader, unconnected = clients
        for client in (reader, writer, uploader):
            assert client.is_serving() and client.is_serving()
        process = psutil.Process(replica.process.pid)
        process.suspend()
        try:
            with reader, writer, uploader, unconnected, ThreadPoolExecutor() as threads:
                embedding = threads.submit(
                    uploader.embed, encode_walker_silhouettes(ALICE), timeout=60
                )
                checks = [threads.submit(client.is_serving) for client in (reader, unconnected)]
                assert writer.create_api_key(gallery, "read").secret
                assert [check.result() for check in checks] == [True, True]
                assert embedding.result().tracks[0].template
        finally:
            process.resume()


@pytest.mark.parametrize("has_replicas", [False, True])
def test_upload_delayed_pings_do_not_fail_the_call(service, monkeypatch, has_replicas):
    """A suspended server delays pings as a slow link does."""
    monkeypatch.setitem(endpoints._CHANNEL_OPTIONS, "grpc.keepalive_time_ms", 300)
    monkeypatch.setitem(endpoints._CHANNEL_OPTIONS, "grpc.http2.ping_timeout_ms", 100)
    monkeypatch.setitem(endpoints._UPLOAD_OPTIONS, "grpc.keepalive_time_ms", 1000)
    process = psutil.Process(service.process.pid)
    with reserve_unreachable_address() as unreachable_address, ThreadPoolExecutor() as threads:
        addresses = [service.address, unreachable_address] if has_replicas else service.address
        with gaitway.Client(addresses, api_key=service.api_key, retries=has_replicas) as client:
            client.embed(encode_walker_silhouettes(ALICE))
            process.suspend()
            try:
                call = threads.submit(client.embed, encode_walker_silhouettes(ALICE))
                time.sleep(2)
            finally:
                process.resume()
            assert call.result().tracks[0].template


def test_failover_after_a_deadline_prefers_the_other_replica(connect, service):
    with (
        run_proxy(service, create_hang_fault(Event(), Event())) as slow,
        run_proxy(service) as healthy,
    ):
        client = connect([slow.address, healthy.address])
        with pytest.raises(gaitway.DeadlineError):
            client.is_serving(timeout=0.2)
        assert all(client.is_serving() for _ in range(3))
        assert len(healthy.calls) == 3


def test_client_unreachable_server_raises_unavailable(connect):
    with (
        reserve_unreachable_address() as unreachable_address,
        pytest.raises(gaitway.UnavailableError) as caught,
    ):
        connect(unreachable_address, retries=1).get_server_info()
    assert f"Cannot reach {unreachable_address}" in str(caught.value)
    assert caught.value.code is StatusCode.UNAVAILABLE


def test_client_timeout_raises_deadline_error(connect, service):
    with (
        run_proxy(service, create_hang_fault(Event(), Event())) as slow,
        pytest.raises(gaitway.DeadlineError) as caught,
    ):
        connect(slow.address, timeout=0.2).embed(b"video")
    assert caught.value.code is StatusCode.DEADLINE_EXCEEDED
    assert "0.2 seconds" in str(caught.value)


@pytest.mark.parametrize(
    ("timeout", "min_remaining_seconds"), [(None, 800), (float("inf"), 86_400)]
)
def test_client_default_timeout_allows_a_long_clip(
    connect, service, timeout, min_remaining_seconds
):
    remaining = []

    def record_deadline(context, forward_call):
        remaining.append(context.time_remaining())
        return b""

    with run_proxy(service, record_deadline) as proxy:
        connect(proxy.address).identify(b"video", timeout=timeout)
    assert remaining[0] > min_remaining_seconds


def test_async_client_cancelled_task_cancels_only_its_call(service):
    started, ended = Event(), Event()

    async def cancel_one_call(address):
        async with gaitway.AsyncClient(address) as client:
            blocked_task = asyncio.create_task(client.embed(b"video"))
            assert await asyncio.to_thread(started.wait, 30)
            assert await asyncio.gather(client.is_serving(), client.is_serving()) == [True, True]
            blocked_task.cancel()
            assert await asyncio.to_thread(ended.wait, 30)
            assert await client.is_serving()

    with run_proxy(service, create_hang_fault(started, ended)) as slow:
        asyncio.run(cancel_one_call(slow.address))


def test_client_after_close_raises(client):
    client.close()
    with pytest.raises(gaitway.InvalidRequestError, match="closed"):
        client.is_serving()
