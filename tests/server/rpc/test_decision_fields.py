"""Modalities, decision limits and corrupt records, as a caller of a real server sees them."""

import sqlite3
from contextlib import closing

import pytest
from grpc import StatusCode

from gaitway import DecisionLimit, GaitwayError, Reason
from gaitway.v1.recognition_pb2 import MODALITY_GAIT, MODALITY_RGB
from testing import raw_calls
from testing.server import encode_walker_silhouettes, render_small_masks


@pytest.mark.parametrize("modalities", [None, ["gait"], ["gait", "rgb"]])
def test_decision_limit_is_none_only_for_a_match(client, gallery, modalities):
    client.enroll("alice", encode_walker_silhouettes(1), gallery=gallery)
    options = {"gallery": gallery, "modalities": modalities}
    for person, expected in ((1, DecisionLimit.NONE), (2, DecisionLimit.SCORE)):
        verification = client.verify("alice", encode_walker_silhouettes(person), **options)
        (track,) = client.identify(encode_walker_silhouettes(person), **options).tracks
        assert verification.decision.limited_by is track.decision.limited_by is expected


@pytest.mark.parametrize("modalities", [[MODALITY_RGB], [MODALITY_GAIT, 0], [MODALITY_GAIT, 99]])
def test_modalities_invalid_values_are_refused(exact_match_server, modalities):
    media = raw_calls.build_raw_masks(render_small_masks(1))
    request = raw_calls.build_raw_request("Identify", media=media, modalities=modalities)
    code, _, message = raw_calls.parse_rpc_error(
        raw_calls.run_raw_call(exact_match_server, "Identify", request)
    )
    assert (code, "`modalities`" in message) == ("INVALID_ARGUMENT", True)


def test_get_template_corrupt_row_gives_data_loss_and_can_be_deleted(
    exact_match_server, client, gallery
):
    template_id = client.enroll(
        "alice", encode_walker_silhouettes(1), gallery=gallery
    ).template.template_id
    with closing(sqlite3.connect(exact_match_server.data_dir / "gaitway.db")) as database, database:
        database.execute("UPDATE templates SET details = zeroblob(64) WHERE id = ?", [template_id])
    with pytest.raises(GaitwayError, match="gaitway check") as caught:
        client.get_template(template_id, gallery=gallery)
    assert (caught.value.reason, caught.value.code) == (Reason.CORRUPT_DATA, StatusCode.DATA_LOSS)
    client.delete_template(template_id, gallery=gallery)
