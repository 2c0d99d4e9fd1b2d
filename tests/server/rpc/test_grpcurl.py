import json
import shutil
import subprocess

import pytest
from google.protobuf.json_format import MessageToDict

from testing.raw_calls import SERVICE, build_raw_masks
from testing.server import render_small_masks

pytestmark = pytest.mark.skipif(not shutil.which("grpcurl"), reason="needs grpcurl on the PATH")


def run_grpcurl(server, method, *messages):
    options = "-plaintext", "-H", f"authorization: Bearer {server.api_key}", "-d", "@"
    return subprocess.run(
        ["grpcurl", *options, server.address, method],
        input="\n".join(map(json.dumps, messages)),
        capture_output=True,
        text=True,
    )


def test_grpcurl_calls_every_rpc_through_reflection(exact_match_server, gallery):
    called = set()

    def call_rpc(rpc, *messages):
        called.add(rpc)
        result = run_grpcurl(exact_match_server, f"{SERVICE.full_name}/{rpc}", *messages)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def call_unary_and_stream(rpc, request):
        media = {"media": MessageToDict(build_raw_masks(render_small_masks(1)))}
        streamed = call_rpc(f"{rpc}Stream", {"request": request}, media)["response"]
        return call_rpc(rpc, request | media), streamed

    gallery_fields = {"gallery": gallery}
    subject_fields = gallery_fields | {"subject_id": "alice"}
    enrolled, _ = call_unary_and_stream("Enroll", subject_fields)
    template_fields = gallery_fields | {"template_id": enrolled["template"]["template_id"]}
    assert all(
        response["decision"]["is_match"]
        for response in call_unary_and_stream("Verify", subject_fields)
    )
    assert all(
        response["tracks"][0]["match"]
        for response in call_unary_and_stream("Identify", gallery_fields)
    )
    assert all(response["tracks"][0]["template"] for response in call_unary_and_stream("Embed", {}))
    key = call_rpc("CreateApiKey", {"name": "door", "operations": ["OPERATION_READ"]})["key"]
    for rpc, request in {
        "GetGallery": gallery_fields,
        "ListGalleries": {},
        "GetSubject": subject_fields,
        "ListSubjects": gallery_fields,
        "GetTemplate": template_fields,
        "ListTemplates": subject_fields,
        "GetServerInfo": {},
        "ListApiKeys": {},
        "ListAuditEvents": gallery_fields,
    }.items():
        assert call_rpc(rpc, request)
    call_rpc("RevokeApiKey", {"key_id": key["key_id"]})
    call_rpc("DeleteTemplate", template_fields)
    call_rpc("DeleteSubject", subject_fields)
    call_rpc("DeleteGallery", gallery_fields)

    assert called == {method.name for method in SERVICE.methods}
    assert "SERVING" in run_grpcurl(exact_match_server, "grpc.health.v1.Health/Check", {}).stdout
    failed = run_grpcurl(exact_match_server, f"{SERVICE.full_name}/GetGallery", gallery_fields)
    assert "NotFound" in failed.stderr
    assert "REASON_GALLERY_NOT_FOUND" in failed.stderr
