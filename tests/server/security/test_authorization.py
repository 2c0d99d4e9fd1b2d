import threading
import time
from dataclasses import replace

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from gaitway import AccessError, GaitwayError, Reason
from testing.raw_calls import (
    SERVICE,
    build_raw_masks,
    build_raw_request,
    parse_rpc_error,
    run_raw_call,
    start_raw_call,
)
from testing.server import (
    connect_client,
    encode_walker_silhouettes,
    list_worker_processes,
    read_log_events,
    read_metric,
    render_small_masks,
    run_exact_match_server,
    wait_until,
)

RPCS_BY_OPERATION = {
    "enroll": {"Enroll"},
    "verify": {"Verify"},
    "identify": {"Identify"},
    "embed": {"Embed"},
    "read": {
        *("GetGallery", "GetSubject", "GetTemplate"),
        *("ListGalleries", "ListSubjects", "ListTemplates"),
    },
    "delete": {"DeleteGallery", "DeleteSubject", "DeleteTemplate"},
    "audit": {"ListAuditEvents"},
}


def build_request(method, **fields):
    action = method.name.removesuffix("Stream")
    request = build_raw_request(action, **fields)
    return build_raw_request(method.name, request=request) if method.client_streaming else request


@pytest.mark.parametrize("method", list(SERVICE.methods), ids=lambda method: method.name)
def test_rpc_without_valid_key_is_unauthenticated(exact_match_server, method):
    for api_key in ("", "gw_wrong", exact_match_server.api_key[:-1]):
        result = run_raw_call(
            exact_match_server, method.name, build_request(method), api_key=api_key
        )
        assert parse_rpc_error(result)[:2] == ("UNAUTHENTICATED", "UNAUTHENTICATED")


def test_unauthenticated_caller_reaches_health_but_not_reflection(exact_match_server):
    listing = [reflection_pb2.ServerReflectionRequest(list_services="")]
    with grpc.insecure_channel(exact_match_server.address) as channel:
        reflect = reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo
        with pytest.raises(grpc.RpcError) as caught:
            next(reflect(iter(listing)))
        response = next(
            reflect(
                iter(listing), metadata=[("authorization", f"Bearer {exact_match_server.api_key}")]
            )
        )
        for service in ("", SERVICE.full_name):
            request = health_pb2.HealthCheckRequest(service=service)
            health = health_pb2_grpc.HealthStub(channel).Check(request)
            assert health.status == health.SERVING
    assert caught.value.code() is grpc.StatusCode.UNAUTHENTICATED
    assert {service.name for service in response.list_services_response.service} == {
        SERVICE.full_name,
        "grpc.health.v1.Health",
        "grpc.reflection.v1alpha.ServerReflection",
    }


@pytest.mark.parametrize("operation", RPCS_BY_OPERATION)
def test_api_key_grants_only_its_operation(exact_match_server, client, operation):
    secret = client.create_api_key(operation, [operation]).secret
    permitted = {
        method.name.removesuffix("Stream")
        for method in SERVICE.methods
        if run_raw_call(exact_match_server, method.name, build_request(method), api_key=secret)
        .code()
        .name
        != "PERMISSION_DENIED"
    }
    assert permitted == RPCS_BY_OPERATION[operation] | {"GetServerInfo"}


def test_api_key_grants_only_its_galleries(exact_match_server, client, gallery):
    allowed_gallery = f"{gallery} Zoë"
    for name in (gallery, allowed_gallery):
        client.enroll("alice", encode_walker_silhouettes(1), gallery=name)
    secret = client.create_api_key(
        "door", list(RPCS_BY_OPERATION), galleries=[allowed_gallery]
    ).secret

    checked_count = 0
    for method in SERVICE.methods:
        if (
            "gallery"
            in build_raw_request(method.name.removesuffix("Stream")).DESCRIPTOR.fields_by_name
        ):
            for name in (gallery, "does not exist"):
                result = run_raw_call(
                    exact_match_server,
                    method.name,
                    build_request(method, gallery=name),
                    api_key=secret,
                )
                assert parse_rpc_error(result)[:2] == ("PERMISSION_DENIED", "PERMISSION_DENIED")
            checked_count += 1
    assert checked_count == 15
    with connect_client(exact_match_server, secret) as restricted_client:
        assert restricted_client.verify(
            "alice", encode_walker_silhouettes(1), gallery=f" {gallery} Zoe\u0308"
        ).is_match
        assert [item.name for item in restricted_client.list_galleries(page_size=1)] == [
            allowed_gallery
        ]
        assert {event.gallery for event in restricted_client.list_audit_events()} == {
            allowed_gallery
        }
        with pytest.raises(AccessError):
            restricted_client.enroll("alice", encode_walker_silhouettes(1))


def test_revoked_key_is_rejected_immediately(exact_match_server, client):
    created = client.create_api_key("short-lived", ["read"])
    with connect_client(exact_match_server, created.secret) as reader:
        reader.get_server_info()
        client.revoke_api_key(created.key.key_id)
        with pytest.raises(AccessError):
            reader.get_server_info()
    keys_by_id = {key.key_id: key for key in client.list_api_keys(page_size=2)}
    assert keys_by_id[created.key.key_id].revoke_time is not None


@pytest.mark.parametrize("rpc", ["EmbedStream", "ListGalleries"])
def test_revoked_key_ends_open_calls(exact_match_server, client, rpc):
    created, revoked = client.create_api_key("held", ["embed", "read"]), threading.Event()

    def generate_messages():
        if rpc == "EmbedStream":
            yield build_raw_request(
                rpc,
                request=build_raw_request("Embed", media=build_raw_masks(render_small_masks(1))),
            )
        revoked.wait(60)
        yield build_raw_request(rpc)

    with grpc.insecure_channel(exact_match_server.address) as channel:
        open_call = start_raw_call(
            channel, created.secret, rpc, generate_messages(), [("x-request-id", f"held-{rpc}")]
        )
        client.embed(encode_walker_silhouettes(1))
        time.sleep(0.3)
        client.revoke_api_key(created.key.key_id)
        revoked.set()
        assert parse_rpc_error(open_call)[0] == "UNAUTHENTICATED"
    (event,) = [e for e in client.list_audit_events() if e.request_id == f"held-{rpc}"]
    assert event.key_id == created.key.key_id  # the call had been admitted before the revocation


def test_enroll_key_revoked_while_queued_stores_nothing(exact_match_server, client, gallery):
    created = client.create_api_key("queued", ["enroll"])
    request = build_raw_request(
        "Enroll", gallery=gallery, subject_id="a", media=build_raw_masks(render_small_masks(1))
    )
    workers = list_worker_processes(exact_match_server)
    with grpc.insecure_channel(exact_match_server.address) as channel:
        try:
            for worker in workers:
                worker.suspend()
            queued = start_raw_call(channel, created.secret, "Enroll", [request])
            wait_until(lambda: read_metric(exact_match_server, "gaitway_workers", state="busy"))
            client.revoke_api_key(created.key.key_id)
        finally:
            for worker in workers:
                worker.resume()
        assert parse_rpc_error(queued)[0] == "UNAUTHENTICATED"
    assert gallery not in [item.name for item in client.list_galleries()]


def test_short_key_is_accepted_only_on_loopback(tmp_path):
    with run_exact_match_server(tmp_path, env={"GAITWAY_API_KEY": "test-key"}) as server:
        assert run_raw_call(server, "GetServerInfo", build_raw_request("GetServerInfo")).result()
        (created,) = [e for e in read_log_events(server) if "from GAITWAY_API_KEY" in e["message"]]
        assert created["loopback_only"]
        with connect_client(server) as client:
            secret = client.create_api_key("long", ["read"]).secret
    with run_exact_match_server(tmp_path, "--host", "0.0.0.0", "--allow-plaintext") as server:
        local = replace(server, address=server.address.replace("0.0.0.0", "127.0.0.1"))
        result = run_raw_call(
            local, "GetServerInfo", build_raw_request("GetServerInfo"), api_key="test-key"
        )
        assert "16 characters" in parse_rpc_error(result)[2]
        assert run_raw_call(
            local, "GetServerInfo", build_raw_request("GetServerInfo"), api_key=secret
        ).result()


def test_revoke_last_admin_key_fails(client):
    with pytest.raises(GaitwayError) as caught:
        client.revoke_api_key(next(client.list_api_keys()).key_id)
    assert caught.value.reason is Reason.LAST_ADMIN_KEY


def test_data_directory_is_private_without_plaintext_names_or_keys(
    exact_match_server, client, gallery
):
    client.enroll("Wilhelmina", encode_walker_silhouettes(1), gallery=gallery)
    secret = client.create_api_key("door", ["read"]).secret
    for path in [exact_match_server.data_dir, *exact_match_server.data_dir.rglob("*")]:
        assert not path.stat().st_mode & 0o077, path
        if path.is_file():
            content = path.read_bytes()
            assert not any(text.encode() in content for text in ("Wilhelmina", gallery, secret))
            assert (exact_match_server.api_key.encode() in content) == (path.name == "admin.key")
