"""The audit log, the log and the metrics."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest

from gaitway import GaitwayError, MediaError, Silhouettes
from gaitway_server.store import AuditEntry, Store, StoreLocation
from testing.raw_calls import build_raw_request, run_raw_call
from testing.server import (
    connect_client,
    encode_walker_silhouettes,
    read_log_events,
    read_metric,
    read_metric_samples,
    render_small_masks,
    run_exact_match_server,
    wait_until,
)


def test_audit_log_records_key_action_subject_and_outcome(exact_match_server, client, gallery):
    created = client.create_api_key("door", ["enroll", "verify", "identify"])
    with connect_client(exact_match_server, created.secret) as key_client:
        enrolled = key_client.enroll("alice", encode_walker_silhouettes(1), gallery=gallery)
        key_client.verify("alice", encode_walker_silhouettes(2), gallery=gallery)
        key_client.identify(encode_walker_silhouettes(1), gallery=gallery)
        key_client.identify(encode_walker_silhouettes(2), gallery=gallery)
        with pytest.raises(GaitwayError):
            key_client.verify("alice", b"", gallery=gallery)
        with pytest.raises(GaitwayError):
            key_client.delete_subject("alice", gallery=gallery)

    pseudonyms = (client.get_subject("alice", gallery=gallery).pseudonym,)
    events = list(client.list_audit_events(key_id=created.key.key_id, page_size=4))[::-1]
    assert [(event.action, event.pseudonyms, event.outcome) for event in events] == [
        ("Enroll", pseudonyms, "OK"),
        ("Verify", pseudonyms, "NO_MATCH"),
        ("Identify", pseudonyms, "MATCH"),
        ("Identify", (), "NO_MATCH"),
        ("Verify", pseudonyms, "EMPTY_MEDIA"),
        ("DeleteSubject", (), "PERMISSION_DENIED"),
    ]
    assert (events[0].gallery, events[0].request_id) == (gallery, enrolled.request_id)


def test_audit_log_is_pruned_after_audit_days(tmp_path):
    with (
        run_exact_match_server(tmp_path, "--audit-days", 30, "--sweep-seconds", 0.2) as server,
        Store.open(StoreLocation(server.data_dir)) as store,
    ):
        now = datetime.now(UTC)
        expired, retained = (
            AuditEntry(now - timedelta(days), "k", "Verify", "OK") for days in (31, 29.99)
        )
        store.audit.append([expired, retained])
        wait_until(lambda: "Erased old audit events" in "".join(list(server.log)))
        assert store.audit.list().items == [retained]


@pytest.mark.parametrize(
    ("header", "is_accepted"), [("trace-42", True), ('" forged=1', False), ("", False)]
)
def test_request_id_trailer_matches_log(exact_match_server, header, is_accepted):
    headers = [("x-request-id", header)] if header else []
    result = run_raw_call(
        exact_match_server, "GetServerInfo", build_raw_request("GetServerInfo"), headers=headers
    )
    request_id = dict(result.trailing_metadata())["x-request-id"]

    assert request_id == header if is_accepted else re.fullmatch("[0-9a-f]{32}", request_id)
    (event,) = wait_until(
        lambda: [
            e for e in read_log_events(exact_match_server) if e.get("request_id") == request_id
        ]
    )
    assert (event["rpc"], event["code"]) == ("GetServerInfo", "OK")


def test_logs_and_metrics_omit_names_and_keys(exact_match_server, client, gallery):
    client.enroll(
        "Wilhelmina", encode_walker_silhouettes(1), gallery=gallery, metadata={"badge": "B-771"}
    )
    secret = client.create_api_key("door", ["read"]).secret
    with pytest.raises(GaitwayError) as caught:
        client.verify("Bartholomew", encode_walker_silhouettes(1), gallery=gallery)
    wait_until(lambda: caught.value.request_id in "".join(list(exact_match_server.log)))

    output = str(read_log_events(exact_match_server)) + str(read_metric_samples(exact_match_server))
    for sensitive in (
        "Wilhelmina",
        "Bartholomew",
        "B-771",
        gallery,
        secret,
        exact_match_server.api_key,
    ):
        assert sensitive not in output


def test_metrics_count_calls_decisions_refusals_and_stages(exact_match_server, client, gallery):
    increments = [
        ("gaitway_calls_total", {"rpc": "Identify", "code": "OK"}, 3),
        ("gaitway_call_seconds_count", {"rpc": "Identify"}, 4),
        ("gaitway_decisions_total", {"rpc": "Identify", "decision": "match"}, 1),
        ("gaitway_decisions_total", {"rpc": "Identify", "decision": "unknown"}, 1),
        ("gaitway_refusals_total", {"reason": "GALLERY_NOT_FOUND"}, 1),
        ("gaitway_track_refusals_total", {"reason": "TOO_SHORT"}, 1),
        ("gaitway_stage_seconds_count", {"stage": "embed"}, 4),
        ("gaitway_subjects", {}, 1),
    ]
    before = [read_metric(exact_match_server, name, **labels) for name, labels, _ in increments]
    with pytest.raises(GaitwayError):
        client.identify(encode_walker_silhouettes(1), gallery=gallery)
    client.enroll("alice", encode_walker_silhouettes(1), gallery=gallery)
    for media in (
        encode_walker_silhouettes(1),
        encode_walker_silhouettes(2),
        Silhouettes(render_small_masks(1)[:4]),
    ):
        client.identify(media, gallery=gallery)

    for (name, labels, increment), initial in zip(increments, before, strict=True):
        assert read_metric(exact_match_server, name, **labels) == initial + increment, name
    assert (
        read_metric(
            exact_match_server, "gaitway_info", bundle_id=client.get_server_info().bundle.bundle_id
        )
        == 1
    )
    assert read_metric(exact_match_server, "gaitway_model_info", model="gait") == 1


@pytest.mark.parametrize("method", ["enroll", "verify", "identify", "embed"])
def test_track_metrics_count_each_rpc_once(exact_match_server, client, gallery, method):
    client.enroll("alice", encode_walker_silhouettes(1), gallery=gallery)
    arguments = ("alice",) if method in ("enroll", "verify") else ()
    options = {} if method == "embed" else {"gallery": gallery}
    names = "gaitway_usable_tracks_total", "gaitway_track_refusals_total"
    expected = [read_metric(exact_match_server, name) + 1 for name in names]
    for media in (encode_walker_silhouettes(1), Silhouettes(render_small_masks(1)[:4])):
        with suppress(MediaError):
            getattr(client, method)(*arguments, media, **options)
    assert [read_metric(exact_match_server, name) for name in names] == expected


def test_track_refusal_series_starts_at_zero(exact_match_server):
    series = {
        (s.name, s.labels.get("reason")): s.value for s in read_metric_samples(exact_match_server)
    }
    assert series["gaitway_track_refusals_total", "BODY_NOT_VISIBLE"] == 0


def test_every_metric_is_documented(exact_match_server, pytestconfig):
    manual = (pytestconfig.rootpath / "docs/monitoring.md").read_text()
    names = {
        re.sub("_(bucket|count|sum)$", "", sample.name)
        for sample in read_metric_samples(exact_match_server)
    }
    assert [name for name in names if "gaitway" in name and f"`{name}`" not in manual] == []
